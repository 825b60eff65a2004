"""An agent's search without the agent, and a model that knows a few topics."""

import re
from contextlib import asynccontextmanager
from pathlib import Path

from dormouse.base.network import NetworkPolicy
from dormouse.config.secrets import Secrets
from dormouse.host.registry import Registry
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore, open_database
from dormouse.testing.machine import _empty_database
from dormouse.work import documents
from dormouse.work.mind import notes
from dormouse.work.mind.notes import Note
from dormouse.work.mind.scopes import Scope
from dormouse.work.search.indexer import Indexer
from dormouse.work.search.model import SearchModel
from dormouse.work.search.model_files import SearchModelError
from dormouse.work.search.searcher import Searcher

MINE = Scope("operator")
TOPICS = ("car volvo tesla", "pet cat dog", "drink tea coffee")


class Topics(SearchModel):
    """Texts are alike if they name the same topics. All others have a topic of their own length."""

    def __init__(self, identity="topics", topics=TOPICS):
        super().__init__(identity, Path("/nowhere"), None)
        self.identity, self.topics = identity, topics
        self.embedded, self.loads, self.is_away = [], 0, False

    async def _load(self, policy):
        self.loads += 1
        if self.is_away:
            raise SearchModelError("the hub is away")
        return self

    def encode(self, text):
        self.embedded.append(text)
        words = set(re.findall(r"\w+", text.lower()))
        named = [100 * bool(words & set(topic.split())) for topic in self.topics]
        return bytes([*named, *(100 * (not any(named) and len(text) % 61 == index) for index in range(61))])


def give_model(world, model):
    """From the agent's next start."""
    make = world.adapters

    def adapters():
        made = make()
        made.search_model = lambda identity: model
        return made

    world.adapters = adapters
    return model


class Shelves:
    def __init__(self, store, model=None):
        self.store = store
        self.searcher = Searcher(store, model and Indexer(store, model, NetworkPolicy()))

    async def keep(self, *texts, scope=MINE, untrusted=False, expires_at=None):
        for text in texts:
            await self.store.write_unsynced(notes.add, scope, Note(text, 0, untrusted, expires_at), keep=50)

    async def shelve(self, source, texts, *, public=False):
        """Without texts, it keeps those that it has."""
        document = documents.Document(source, source, "", "", public, True, len(texts or ()), 0)
        await self.store.write_unsynced(documents.put, document, texts and [("", text) for text in texts])

    async def notes(self, text, scope=MINE, **options):
        return [note.text for note in await self.searcher.notes(text, scope, **options)]

    async def passages(self, text, *, private=True, **options):
        return [each.text for each in await self.searcher.passages(text, private=private, **options)]


@asynccontextmanager
async def two_agents(folder, model=None):
    (folder / "dormouse.db").write_bytes(_empty_database())
    registry, settings = Registry(folder), {"nostr.relays": ["wss://relay.example"], "wallet.kind": "play"}
    ids = [registry.spawn(name, settings, Secrets()).id for name in ("pip", "pop")]
    async with open_database(registry.home.database) as database:
        yield [Shelves(AgentStore(database, agent), model) for agent in ids]


def index_bytes(tx: Tx, name):
    return b"".join(row[0] for row in tx.rows(f"SELECT block FROM {name}_search_data"))
