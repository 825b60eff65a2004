"""Searches an agent's documents from outside the daemon."""

from dormouse.host.registry import Registry
from dormouse.store.database import AgentStore, open_database
from dormouse.work.search.searcher import Passage, Searcher


async def search(registry: Registry, agent: str, words: str, *, private: bool, limit: int) -> list[Passage]:
    agent_id = registry.get(agent).id
    async with open_database(registry.home.database) as database:
        return await Searcher(AgentStore(database, agent_id)).passages(words, private=private, limit=limit)
