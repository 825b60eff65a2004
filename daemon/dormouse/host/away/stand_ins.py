"""The stand-ins of all the agents that are put away, and how an agent's follows are stored."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from dormouse.base.errors import StorageError
from dormouse.base.network import NetworkPolicy
from dormouse.base.scheduler import Tasks
from dormouse.host.away import rows
from dormouse.host.away.absent import Absent
from dormouse.host.away.rows import Row
from dormouse.host.services import Services
from dormouse.relays.following import Left
from dormouse.relays.relay_types import Keeping
from dormouse.relays.sharing.keeping import KeptSeat, StandIn
from dormouse.relays.sharing.shapes import Shape


def follows_text(policy: NetworkPolicy, left: Sequence[Left]) -> str:
    follows = [[it.url, it.shape.field, it.shape.rest, it.terms.stream, it.terms.margin_seconds] for it in left]
    return json.dumps([asdict(policy), follows])


def places_text(left: Sequence[Left]) -> str:
    return json.dumps([[it.terms.since, it.terms.expected, it.terms.holds] for it in left])


class StandIns:
    def __init__(self, services: Services, tasks: Tasks) -> None:
        self._services = services
        self._tasks = tasks
        self._every: dict[object, StandIn] = {}
        self._by_text: dict[str, list[StandIn]] = {}

    def take_over(self, absent: Absent, follows: str, left: Sequence[Left]) -> tuple[KeptSeat, ...]:
        """From an agent that is about to be put away."""
        return tuple(each.keep(absent, it.terms, it.live) for each, it in zip(self._of(follows), left, strict=True))

    def restore(self, absent: Absent, row: Row, cursors: Mapping[tuple[int, str, str], int]) -> tuple[KeptSeat, ...]:
        """At a start. Each seat catches up from its cursor."""
        seats = []
        for each, (since, expected, holds) in zip(self._of(row.follows), json.loads(row.places), strict=True):
            read_until = cursors.get((absent.id, each.url, each.stream))
            seats.append(each.keep(absent, Keeping(since, read_until=read_until, expected=expected, holds=holds)))
        return tuple(seats)

    def are_catching_up(self) -> bool:
        return any(each.is_catching_up for each in self._every.values())

    def close(self) -> None:
        for each in self._every.values():
            each.close()

    def _of(self, follows: str) -> list[StandIn]:
        if follows not in self._by_text:
            network, each_follow = json.loads(follows)
            policy = NetworkPolicy(**network)
            self._by_text[follows] = [
                self._one(url, policy, Shape(field, tuple((name, tuple(values)) for name, values in rest)), *stream)
                for url, field, rest, *stream in each_follow
            ]
        return self._by_text[follows]

    def _one(self, url: str, policy: NetworkPolicy, shape: Shape, stream: str, margin_seconds: int) -> StandIn:
        services = self._services
        sharing = services.pool.sharing(url, policy)
        if (key := (sharing, shape, stream, margin_seconds)) not in self._every:
            terms = Keeping(stream=stream, margin_seconds=margin_seconds)
            self._every[key] = StandIn(
                url, sharing, shape, terms, self._tasks, clock=services.clock, taken_by=self._taken_by
            )
        return self._every[key]

    async def _taken_by(self, agent_ids: Sequence[int]) -> Mapping[int, set[str]]:
        try:
            return await self._services.database.run(lambda db: rows.taken_by(db, agent_ids), sync=False)
        except StorageError:  # which costs those agents a load
            return {}
