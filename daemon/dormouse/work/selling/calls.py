"""A program's call of a skill, from its invoice to its kept result. Each try at it is an ordinary job and sale."""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from typing import Any

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.books import credit, ledger, sales
from dormouse.books.ledger import EntryKind
from dormouse.config.settings import Settings
from dormouse.jobs import inbox, stages
from dormouse.jobs.job import Channel, Job, ProgramCall
from dormouse.skills.nesting import is_paid
from dormouse.store import program_calls
from dormouse.store.connection import Tx
from dormouse.work.skills import skills

MAX_FAILURES = 4  # the first run, and three more
RETRY_SECONDS = (5, 20, 60)  # after each failure, so that a short outage does not use up the tries
REFUSED_RETRY_SECONDS = 60
KEPT_SECONDS = 7 * DAY
FREE_KEPT_SECONDS = 15 * MINUTE
LATE_SECONDS = HOUR  # how long an order outlasts its invoice, since a payment may settle late
MAX_ADDRESSES = 8
DROPPED = "The run was dropped before it ended."


class State(StrEnum):
    INVOICED = "invoiced"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    REFUSED = "refused"  # it did not start, so it counts as no try


@dataclass(frozen=True, slots=True)
class _Room:
    condition: str
    rows: int
    chars: int


# Those with a price travel in every snapshot.
_ORDERS = _Room("state = 'invoiced'", 500, 1_000_000)
_RESULTS = _Room("state IN ('done', 'failed', 'refused') AND price_msat > 0", 10_000, 4_000_000)
_FREE_RESULTS = _Room("state IN ('done', 'failed', 'refused') AND price_msat = 0", 500, 2_000_000)
_FREE_RUNS = _Room(
    "state = 'running' AND price_msat = 0 AND job IN (SELECT id FROM inbox WHERE agent = :agent)", 100, 1_000_000
)


@dataclass(frozen=True, slots=True, repr=False)
class Call:
    id: str
    channel: Channel
    buyer: str
    skill: str
    price_msat: int
    state: State = State.INVOICED
    at: int = 0  # when it came to that state
    expires_at: int = 0  # when it may be erased
    reference: str = ""  # of its payment
    job: str = ""  # of its latest try
    failures: int = 0
    invoice: str = ""
    error: str = ""
    addresses: list[Mapping[str, Any]] = field(default_factory=list)  # of those who asked and have no answer yet
    inputs: Mapping[str, str] = field(default_factory=dict)  # until it starts
    outputs: Mapping[str, str] = field(default_factory=dict)

    @property
    def invoice_expires_at(self) -> int:
        """While it is INVOICED."""
        return self.expires_at - LATE_SECONDS

    @property
    def has_failed(self) -> bool:
        return self.state in (State.FAILED, State.REFUSED)

    @property
    def tries_left(self) -> int:
        return max(0, MAX_FAILURES - self.failures) if self.price_msat else 0

    @property
    def retry_seconds(self) -> int:
        """How long its buyer should wait, once it has failed. 0 if no try is left."""
        if self.state is State.REFUSED:
            return REFUSED_RETRY_SECONDS
        return RETRY_SECONDS[self.failures - 1] if self.tries_left else 0

    @property
    def is_final(self) -> bool:
        return self.state is State.DONE or self.failures >= MAX_FAILURES


class CallChanged:
    """One has started or ended."""


_NAMES = [each.name for each in fields(Call)]
_AS_JSON = ("addresses", "inputs", "outputs")


def _select(tx: Tx, condition: str, **values: Any) -> list[Call]:
    rows = tx.rows(f"SELECT {', '.join(_NAMES)} FROM program_calls WHERE agent = :agent AND {condition}", **values)
    read: dict[str, Any] = {"channel": Channel, "state": State} | dict.fromkeys(_AS_JSON, json.loads)
    return [Call(**dict(row) | {name: read[name](row[name]) for name in read}) for row in rows]


def get(tx: Tx, call_id: str) -> Call | None:
    call = next(iter(_select(tx, "id = :id", id=call_id)), None)
    if call and call.state is State.RUNNING and not inbox.has(tx, call.job):
        return replace(call, state=State.REFUSED, error=DROPPED)
    return call


def put(tx: Tx, call: Call) -> Call:
    row = {name: getattr(call, name) for name in _NAMES}
    row |= {name: json.dumps(row[name], ensure_ascii=name == "addresses") for name in _AS_JSON}
    row["size"] = sum(len(row[name]) for name in (*_AS_JSON, "invoice", "error"))
    tx.execute("DELETE FROM program_calls WHERE agent = :agent AND id = :id", id=call.id)
    tx.insert("program_calls", row)
    if call.price_msat:
        tx.save()
    return call


def with_address(call: Call, *addresses: Mapping[str, Any]) -> Call:
    new = [each for each in addresses if each not in call.addresses]
    return replace(call, addresses=[*call.addresses, *new][-MAX_ADDRESSES:])


def order(tx: Tx, call: Call, now: int) -> Call:
    """The oldest make room. Whoever pays one of those has credit, from which it runs when they ask again."""
    program_calls.prune(tx, now)
    put(tx, call)
    _drop_oldest(tx, _ORDERS)
    return call


def has_room_for_free(tx: Tx) -> bool:
    return _fits(tx, _FREE_RUNS)


def can_pay(tx: Tx, call: Call) -> bool:
    """Credit that came back from a failed run is kept for that call, while it has tries left."""
    kept_msat = tx.value(
        "SELECT total(price_msat) FROM program_calls WHERE agent = :agent AND buyer = :buyer AND id != :id "
        "AND state IN ('failed', 'refused') AND failures < :most",
        buyer=call.buyer,
        id=call.id,
        most=MAX_FAILURES,
    )
    return not call.price_msat or credit.of(tx, call.buyer) - (0 if call.job else kept_msat) >= call.price_msat


def attribute(tx: Tx, reference: str, buyer: str) -> bool:
    """Whether the ledger shows that payment. Some wallets lose the memo that says whose credit it is."""
    if (income := ledger.payment(tx, EntryKind.INCOME, reference)) and not income.who:
        ledger.attribute(tx, reference, buyer, "credit")
        credit.buy(tx, buyer, income.wallet_msat + income.fee_msat, income.at)
    return income is not None


def newly_paid(tx: Tx, references: Sequence[str]) -> list[Call]:
    paid = "state = 'invoiced' AND reference IN (SELECT value FROM json_each(:paid))"
    return _select(tx, paid, paid=json.dumps(references)) if references else []


def start(tx: Tx, call: Call, settings: Settings, now: int) -> Call:
    """The caller has seen that the credit covers it. The price is taken here, so that nothing else can use it first."""
    if call.job and (parked := inbox.get(tx, call.job)):
        stages.drop(tx, parked, settings, now)
    library = skills.library(tx)
    skill = library.called(call.skill)
    request, thinks = ProgramCall(call.skill, inputs=dict(call.inputs)), bool(skill and is_paid(skill, library))
    job = Job(secrets.token_hex(16), call.channel, call.buyer, now, request, thinks, call.price_msat, {"call": call.id})
    inbox.add(tx, job, now)
    if call.price_msat:
        sales.sell(tx, job.id, call.buyer, call.price_msat)
        tx.save(at_once=True)
    tx.emit(CallChanged())
    return put(tx, _in_state(replace(call, job=job.id, inputs={}, invoice="", error=""), State.RUNNING, now))


def end(tx: Tx, job: Job, state: State, outputs: Mapping[str, str], error: str, now: int) -> Call | None:
    """Returns it with the addresses that are now due an answer. None if that job is not its latest try."""
    call = get(tx, job.address["call"])
    if call is None or call.job != job.id:
        return None
    failures = call.failures + (state is State.FAILED)
    call = _in_state(replace(call, outputs=outputs, error=error, failures=failures), state, now)
    put(tx, replace(call, addresses=[]))
    _drop_oldest(tx, _RESULTS if call.price_msat else _FREE_RESULTS)
    tx.emit(CallChanged())
    return call


def why_it_waits(tx: Tx, call: Call) -> str:
    sql = "SELECT skipped FROM inbox WHERE agent = :agent AND id = :id AND stage != 'admitted'"
    return str(tx.value(sql, id=call.job) or "")


def _in_state(call: Call, state: State, now: int) -> Call:
    return replace(call, state=state, at=now, expires_at=now + (KEPT_SECONDS if call.price_msat else FREE_KEPT_SECONDS))


def _fits(tx: Tx, room: _Room) -> bool:
    [(count, size)] = tx.rows(
        f"SELECT count(*), total(size) FROM program_calls WHERE agent = :agent AND {room.condition}"
    )
    return bool(count <= room.rows and size <= room.chars)


def _drop_oldest(tx: Tx, room: _Room) -> None:
    if not _fits(tx, room):
        tx.execute(
            "DELETE FROM program_calls WHERE rowid IN (SELECT number FROM (SELECT rowid AS number, "
            "count(*) OVER newer AS place, sum(size) OVER newer AS chars FROM program_calls "
            f"WHERE agent = :agent AND {room.condition} WINDOW newer AS (ORDER BY at DESC, rowid DESC)) "
            "WHERE place > :rows OR chars > :chars)",
            rows=room.rows,
            chars=room.chars,
        )
