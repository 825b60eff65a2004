"""The upkeep of agents that are put away, done for many at once and without loading any that needs nothing."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import anyio

from dormouse.base.clock import HOUR, MINUTE
from dormouse.base.errors import RelayError, StorageError
from dormouse.host.away import rows
from dormouse.host.away.absent import Absent, Reason
from dormouse.host.services import Services
from dormouse.nostr import kinds
from dormouse.relays.frames import RefusedError
from dormouse.relays.sharing.keeping import KeptSeat, StandIn
from dormouse.relays.sharing.shapes import Shape
from dormouse.state import announcements
from dormouse.state.mirror import AUDIT_SECONDS, digest_of
from dormouse.store import agents
from dormouse.store.connection import Changed, Tx
from dormouse.work.pruning import prune

ROUND_SECONDS = AUDIT_SECONDS
CURSORS_SECONDS = HOUR  # a cursor that lags costs only a longer read after a crash
CURSORS_AT_ONCE = 500
AGENTS_AT_ONCE = 32

_OWN_EVENTS = Shape("authors", (("kinds", (*announcements.KINDS, kinds.AGENT_STATE)),))


def first_round_at(agent_id: int, now: int) -> int:
    """Agents that were put away together have theirs at different times, a few in the same minute."""
    return now + ROUND_SECONDS - (now + agent_id // AGENTS_AT_ONCE * 7 * MINUTE) % (ROUND_SECONDS - HOUR)


async def store_cursors(services: Services, everyone: Sequence[Absent]) -> None:
    for first in range(0, len(everyone), CURSORS_AT_ONCE):
        some = everyone[first : first + CURSORS_AT_ONCE]
        with suppress(StorageError):
            await services.database.run(partial(_store_cursors, some=some), sync=False)
        await anyio.sleep(0.05)


def _store_cursors(db: sqlite3.Connection, some: Sequence[Absent]) -> None:
    rows.move_cursors(db, (cursor for absent in some if not absent.is_stale for cursor in absent.cursors))


async def do_round(services: Services, some: Sequence[Absent]) -> None:
    """Prunes their tables, and checks that their relays still hold what they did."""
    async with anyio.create_task_group() as tasks:
        by_relay: defaultdict[StandIn, list[KeptSeat]] = defaultdict(list)
        for absent in some:
            tasks.start_soon(_prune, services, absent)
            for seat in absent.seats:
                if seat.holds and seat.is_whole:
                    by_relay[seat.stand_in].append(seat)
        for stand_in, seats in by_relay.items():
            tasks.start_soon(_audit, stand_in, seats)


async def _audit(stand_in: StandIn, seats: Sequence[KeptSeat]) -> None:
    try:
        found = await stand_in.sharing.read_all(_OWN_EVENTS, {seat.owner.pubkey: 0 for seat in seats})
    except RefusedError:  # it may show each agent its own
        found = {}
    except RelayError:  # the heads are looked at when it is back
        return
    for seat in seats:
        events = found.get(seat.owner.pubkey)
        if not seat.is_spent and (events is None or digest_of(events) != seat.holds):
            seat.owner.note_doubt()


class _NeedsAgentError(Exception):
    """Pruning would change what a snapshot holds, or end a job."""


async def _prune(services: Services, absent: Absent) -> None:
    def prune_quietly(tx: Tx, now: int) -> None:
        sql = "UPDATE away SET round_at = :at WHERE agent = :agent"
        if absent.is_stale or not tx.execute(sql, at=absent.round_at).rowcount:
            return
        rows.move_cursors(tx.db, absent.cursors)
        saved = partial(tx.value, "SELECT count(*) FROM saved_rows WHERE agent = :agent AND name != 'memory'")
        before = saved()
        prune(tx, rows.stored_settings(agents.load(tx).settings)[1], now)
        if saved() != before or not all(isinstance(event, Changed) for event in tx.events):
            raise _NeedsAgentError

    store = services.store_of(absent.id)
    try:
        await store.write_unsynced(prune_quietly, store.now())
    except StorageError:
        pass
    except Exception:  # also one that the agent will meet itself, and that must not end the others
        absent.must_prune = True
        absent.keeper.want(absent, Reason.UPKEEP)
