"""Tells a buyer who asks again from one who buys again.

MCP has no mark for a retry, and a relay does not say who has read an answer. So a new request with the same tool and
inputs belongs to the last purchase unless all suggests that the buyer has had its result.
"""

import json
from dataclasses import asdict, dataclass, fields, replace

from dormouse.base.clock import MINUTE
from dormouse.nostr.contextvm.rpc import RequestId
from dormouse.store import program_calls
from dormouse.store.connection import Tx
from dormouse.work.market import calls
from dormouse.work.market.calls import Call

PATIENCE_SECONDS = 50  # MCP's clients give up after 60
DOUBT_SECONDS = 5 * MINUTE
MAX_EVENTS = 16  # remembered of one purchase, besides its first
EVENT_CHARS = 16  # of an id; only the buyer could make two that share these


@dataclass(frozen=True, slots=True)
class Asking:
    event: str
    buyer: str
    terms: str  # a digest of the tool and its inputs
    request_id: RequestId
    run: str  # of the daemon


@dataclass(frozen=True, slots=True)
class Purchase:
    key: str  # the id of its first event
    buyer: str
    terms: str
    number: int  # among those of that buyer and those terms
    call: str = ""
    events: str = ""  # the later ones
    # The rest is about its latest request.
    request_id: str = ""
    asked_at: int = 0
    run: str = ""
    is_missed: bool = False  # the buyer has given it up, or no relay could carry its answer


def is_repeat(last: Purchase, call: Call | None, asking: Asking, now: int) -> bool:
    if call is None:
        return not last.call
    if not call.is_final or last.is_missed or call.at - last.asked_at > PATIENCE_SECONDS:
        return True
    is_doubtful = last.request_id == json.dumps(asking.request_id) or last.run != asking.run
    return is_doubtful and now - call.at < DOUBT_SECONDS


def key_for(tx: Tx, asking: Asking, now: int) -> str:
    """The purchase that it belongs to, which is recorded before any invoice or run."""
    mark, known = asking.event[:EVENT_CHARS], _purchases(tx, asking.buyer, asking.terms)
    if same := next((each for each in known if each.key == asking.event or mark in each.events.split()), None):
        return same.key
    if known and is_repeat(last := known[-1], calls.get(tx, known[-1].call), asking, now):
        purchase = replace(last, events=" ".join([*last.events.split(), mark][-MAX_EVENTS:]), is_missed=False)
    else:
        program_calls.prune(tx, now)
        purchase = Purchase(asking.event, asking.buyer, asking.terms, known[-1].number + 1 if known else 1)
    _put(tx, replace(purchase, request_id=json.dumps(asking.request_id), asked_at=now, run=asking.run))
    return purchase.key


def note_call(tx: Tx, key: str, call: Call) -> None:
    """A free call has no repeats but the same event."""
    sql = "UPDATE mcp_purchases SET call = :call WHERE agent = :agent AND key = :key AND call != :call"
    if not call.price_msat:
        tx.execute("DELETE FROM mcp_purchases WHERE agent = :agent AND key = :key", key=key)
    elif tx.execute(sql, key=key, call=call.id).rowcount:
        tx.save()


def note_missed(tx: Tx, buyer: str, request_id: object) -> None:
    sql = "UPDATE mcp_purchases SET is_missed = 1 WHERE agent = :agent AND buyer = :buyer AND request_id = :id"
    if tx.execute(f"{sql} AND NOT is_missed", buyer=buyer, id=json.dumps(request_id)).rowcount:
        tx.save()


def note_unsent(tx: Tx) -> None:
    """At a start. A result that is still in the outbox will come too late for a buyer who has stopped waiting."""
    tx.execute(
        "UPDATE mcp_purchases SET is_missed = 1 WHERE agent = :agent AND call IN (SELECT calls.id FROM outbox "
        "JOIN program_calls AS calls ON (calls.agent, calls.buyer, calls.at) = (outbox.agent, reader, queued_at) "
        "WHERE outbox.agent = :agent AND state != 'running')"
    )


def has_paid(tx: Tx, buyer: str) -> bool:
    sql = "SELECT 1 FROM program_calls WHERE agent = :agent AND buyer = :buyer AND price_msat AND state != 'invoiced'"
    return bool(tx.value(f"{sql} LIMIT 1", buyer=buyer))


def _purchases(tx: Tx, buyer: str, terms: str) -> list[Purchase]:
    names = ", ".join(each.name for each in fields(Purchase))
    sql = f"SELECT {names} FROM mcp_purchases WHERE agent = :agent AND buyer = :buyer AND terms = :terms"
    return [Purchase(*row) for row in tx.rows(f"{sql} ORDER BY number", buyer=buyer, terms=terms)]


def _put(tx: Tx, purchase: Purchase) -> None:
    tx.execute("DELETE FROM mcp_purchases WHERE agent = :agent AND key = :key", key=purchase.key)
    tx.insert("mcp_purchases", asdict(purchase))
