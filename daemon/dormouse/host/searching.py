"""Gives agents their embedding models, and a command an agent's search, whether or not a daemon runs."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from dormouse.base.network import HttpClients
from dormouse.config.search import DEFAULT_MODEL, OFF, has_search_extra
from dormouse.config.settings import Settings
from dormouse.host.registry import Registry
from dormouse.store.database import AgentStore, open_database
from dormouse.work.search import vector_rows
from dormouse.work.search.indexer import Indexer
from dormouse.work.search.model import SearchModel
from dormouse.work.search.model_files import folder_of, is_offline, weights_in
from dormouse.work.search.searcher import Searcher


class SearchModels:
    """One for each name, however many agents use it."""

    def __init__(self, home: Path, http: HttpClients) -> None:
        self._home = home
        self._http = http
        self._models: dict[str, SearchModel] = {}

    def of(self, settings: Settings) -> SearchModel | None:
        name = settings.mind.search_model
        if name == OFF or not has_search_extra():
            return None
        if name == DEFAULT_MODEL and is_offline() and not weights_in(folder_of(name, self._home)):
            return None  # nobody has asked for it, so nothing is amiss
        if name not in self._models:
            self._models[name] = SearchModel(name, self._home, self._http)
        return self._models[name]


@asynccontextmanager
async def open_searcher(registry: Registry, agent: str, warn: Callable[[str], None]) -> AsyncIterator[Searcher]:
    """A search first makes the vectors that are lacking. `warn` is told at the end if that fell short."""
    from dormouse.host.status import settings_of

    home, row = registry.home, registry.get(agent)
    settings, _ = settings_of(home, row)
    async with open_database(home.database) as database, HttpClients() as http:
        store, model = AgentStore(database, row.id), SearchModels(home.path, http).of(settings)
        searcher = Searcher(store, Indexer(store, model, settings.network.policy) if model else None)
        yield searcher
        if searcher.problem:
            warn(searcher.problem)
        elif searcher.indexer and searcher.indexer.encoder and (count := await store.read(vector_rows.count_lacking)):
            warn(f"{count:,} notes and passages are still found by words alone. A running daemon embeds them.")
