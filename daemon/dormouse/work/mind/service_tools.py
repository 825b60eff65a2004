"""The tool that finds what others sell."""

from pydantic import Field

from dormouse.config.identity import Identity
from dormouse.jobs.rights import Act
from dormouse.relays.lookups import Lookups
from dormouse.store.database import AgentStore
from dormouse.work.mind.actions import Result
from dormouse.work.mind.reading_tools import MAX_LIST_CHARS
from dormouse.work.mind.toolkit import Arguments, Tick, built_in


class _Query(Arguments):
    words: str = Field(max_length=500)


class ServiceTools:
    def __init__(self, identity: Identity, store: AgentStore, lookups: Lookups) -> None:
        self._identity = identity
        self._store = store
        self._lookups = lookups

    @built_in(Act.READ, _Query, "Search the services that others sell.", most_per_tick=4)
    async def find_services(self, tick: Tick, arguments: _Query) -> Result:
        from dormouse.work.buying import finding

        found = await finding.find_services(self._lookups, self._store, self._identity.keys.pubkey, arguments.words)
        if not found:
            return Result("No service matches. Try other words.")
        return Result("\n".join(each.line() for each in found), untrusted=True, max_chars=MAX_LIST_CHARS)


TOOLS = (ServiceTools.find_services,)
