"""All that is in memory of an agent that is put away."""

import json
import logging
from collections.abc import Iterator, Mapping
from enum import IntEnum
from functools import lru_cache
from typing import Any, Protocol

from dormouse.books.treasury import UNREAD
from dormouse.host.away.rows import Cursor
from dormouse.host.away.wallet_watch import WalletWatch
from dormouse.models.lessons import Lessons
from dormouse.relays.sharing.keeping import KeptSeat
from dormouse.wiring.resting import Rates

_agents_log = logging.getLogger("dormouse.agents")
_parsed = lru_cache(maxsize=256)(json.loads)


class Reason(IntEnum):
    """Why an agent is loaded. The lower goes first."""

    CALLED = 0  # by a message, a payment, a command or a request. It then stays for a while
    DUE = 1
    UPKEEP = 2


class Keeper(Protocol):
    def want(self, absent: "Absent", reason: Reason) -> None: ...

    def note_news(self, agent_id: int) -> None: ...


class Absent:
    """One that has left no row has no dates, and may have no seats and no report."""

    __slots__ = (
        "due_at",
        "files",
        "id",
        "is_doubted",
        "is_stale",
        "keeper",
        "lessons",
        "listening",
        "must_prune",
        "name",
        "pubkey",
        "rates",
        "revision",
        "round_at",
        "seats",
        "stored_report",
        "wallet",
    )

    def __init__(self, keeper: Keeper, agent_id: int, name: str, pubkey: str, revision: int) -> None:
        self.keeper, self.id, self.name, self.pubkey, self.revision = keeper, agent_id, name, pubkey, revision
        self.files: int | None = None
        self.seats: tuple[KeptSeat, ...] = ()
        self.stored_report = ""
        self.due_at: float | None = None
        self.round_at = 0
        self.wallet: WalletWatch | None = None
        self.rates: Rates | None = None
        self.lessons: Lessons | None = None
        self.listening: tuple[str, ...] = ()  # the relays of which the log says so
        self.is_stale = True
        """It cannot go on from where it was, and starts as after a restart."""
        self.is_doubted = False
        """A relay may lack some of its state."""
        self.must_prune = False

    @property
    def cursors(self) -> Iterator[Cursor]:
        for seat in self.seats:
            if seat.stand_in.stream and seat.read_until is not None:
                yield self.id, seat.stand_in.url, seat.stand_in.stream, seat.read_until

    def is_listening(self, url: str) -> bool:
        return all(seat.mark for seat in self.seats if seat.stand_in.url == url and seat.stand_in.stream)

    def note_event(self, *, is_stored: bool) -> None:
        """Without a row, nothing tells whether a stored event is news."""
        self.keeper.want(self, Reason.DUE if is_stored and self.is_stale else Reason.CALLED)

    def note_gap(self) -> None:
        self.keeper.want(self, Reason.DUE)

    def note_doubt(self) -> None:
        self.is_doubted = True
        self.keeper.want(self, Reason.DUE)

    def note_reading(self, *, has_payments: bool) -> None:
        self.keeper.want(self, Reason.CALLED if has_payments else Reason.DUE)

    def note_wallet_problem(self, *, is_over: bool) -> None:
        self.keeper.note_news(self.id)
        if is_over and self.due_at:  # with no date, no job of its waits
            self.keeper.want(self, Reason.DUE)

    def note_sound_wallet(self, report: Mapping[str, object]) -> None:
        """If its row says otherwise, it is loaded to leave a new one, which is what a restart shows."""
        stored = _parsed(self.stored_report or "{}")
        if any(stored.get(key, value) != value for key, value in report.items()):
            self.keeper.want(self, Reason.UPKEEP)

    def note_failure(self, error: Exception) -> None:
        """Of what was done in its place. The agent will meet the same, and say so."""
        self.is_stale = True
        self.keeper.want(self, Reason.DUE)

    def note_listening(self, seat: KeptSeat) -> None:
        self.keeper.note_news(self.id)
        url = seat.stand_in.url
        if not seat.stand_in.stream or self.is_listening(url) == (url in self.listening):
            return
        if url in self.listening:
            self.listening = tuple(each for each in self.listening if each != url)
            self.log(logging.WARNING, "No longer listening on %s; will catch up when it is back", url)
        else:
            self.listening += (url,)
            self.log(logging.INFO, "Listening on %s", url)

    def log(self, level: int, message: str, *args: object) -> None:
        """Under the agent's name, but without making its logger, which would be kept for ever."""
        if _agents_log.isEnabledFor(level):
            _agents_log.handle(
                _agents_log.makeRecord(f"{_agents_log.name}.{self.name}", level, "", 0, message, args, None)
            )

    def report(self) -> dict[str, Any]:
        if not self.stored_report:
            return {}
        report = dict(_parsed(self.stored_report))
        report["relays"] = [each | self._health_of(each["url"]) for each in report["relays"]]
        report["cleared"] = any(each["state"] in ("connected", "listening") for each in report["relays"])
        if self.wallet and (problem := self.wallet.treasury.problem.value) != UNREAD:
            report["wallet_problem"] = problem
        return report

    def release(self) -> None:
        for seat in self.seats:
            seat.release()
        self.seats = ()
        if self.wallet:
            self.wallet.close()
            self.wallet = None

    def _health_of(self, url: str) -> dict[str, object]:
        relay = next((seat.stand_in.sharing.relay for seat in self.seats if seat.stand_in.url == url), None)
        if relay is None:
            return {"state": "connecting", "words": "", "dials": 0, "bad_frames": 0}
        state = "listening" if self.is_listening(url) else "connected"
        state = "down" if relay.is_down else state if relay.is_connected else "connecting"
        record = relay.record
        return {"state": state, "words": record.words, "dials": record.dials, "bad_frames": record.bad_frames}
