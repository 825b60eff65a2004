"""Tells a buyer who asks again from one who buys again.

MCP has no mark for a retry, and a relay does not say who has read an answer. So a new request with the same tool and
inputs belongs to the last purchase unless all suggests that the buyer has had its result. Within one MCP session a
client says when it gives a request up, so only there does silence suggest that at once.
"""

import json
from dataclasses import asdict, dataclass, fields, replace

from dormouse.base.clock import MINUTE
from dormouse.nostr.contextvm.rpc import RequestId
from dormouse.store import program_calls
from dormouse.store.connection import Tx
from dormouse.work.selling import calls
from dormouse.work.selling.calls import Call

PATIENCE_SECONDS = 50  # MCP's clients give up after 60
DOUBT_SECONDS = 5 * MINUTE
MAX_EVENTS = 16  # remembered of one purchase, besides its first
EVENT_CHARS = 16  # of an id; only the buyer could make two that share these


@dataclass(frozen=True, slots=True)
class Asking:
    event: str
    buyer: str
    terms: str  # a digest of the tool, its inputs, and whether the request is encrypted
    request_id: RequestId
    session: str  # empty if the buyer is not known to have begun one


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
    session: str = ""
    is_missed: bool = False  # the buyer has given it up, or no relay could carry its answer


def is_repeat(last: Purchase, call: Call | None, asking: Asking, now: int) -> bool:
    if call is None:
        return not last.call
    if not call.is_final or last.is_missed or call.at - last.asked_at > PATIENCE_SECONDS:
        return True
    is_next_in_session = last.session == asking.session != "" and last.request_id != json.dumps(asking.request_id)
    return not is_next_in_session and now - call.at < DOUBT_SECONDS


def key_of_event(tx: Tx, buyer: str, event: str) -> str | None:
    """The purchase that this very request has belonged to, whatever its envelope."""
    key: str | None = tx.value(
        "SELECT key FROM mcp_purchases WHERE agent = :agent AND buyer = :buyer AND (key = :id OR instr(events, :mark))",
        buyer=buyer,
        id=event,
        mark=event[:EVENT_CHARS],
    )
    return key


def key_for(tx: Tx, asking: Asking, now: int) -> str:
    """The purchase that it belongs to, which is recorded before any invoice or run."""
    if key := key_of_event(tx, asking.buyer, asking.event):
        return key
    last = _last_purchase(tx, asking.buyer, asking.terms)
    if last and is_repeat(last, calls.get(tx, last.call), asking, now):
        events = [*last.events.split(), asking.event[:EVENT_CHARS]][-MAX_EVENTS:]
        purchase = replace(last, events=" ".join(events), is_missed=False)
    else:
        program_calls.prune(tx, now)
        purchase = Purchase(asking.event, asking.buyer, asking.terms, last.number + 1 if last else 1)
    _put(tx, replace(purchase, request_id=json.dumps(asking.request_id), asked_at=now, session=asking.session))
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


def _last_purchase(tx: Tx, buyer: str, terms: str) -> Purchase | None:
    names = ", ".join(each.name for each in fields(Purchase))
    sql = f"SELECT {names} FROM mcp_purchases WHERE agent = :agent AND buyer = :buyer AND terms = :terms"
    rows = tx.rows(f"{sql} ORDER BY number DESC LIMIT 1", buyer=buyer, terms=terms)
    return Purchase(*rows[0]) if rows else None


def _put(tx: Tx, purchase: Purchase) -> None:
    tx.execute("DELETE FROM mcp_purchases WHERE agent = :agent AND key = :key", key=purchase.key)
    tx.insert("mcp_purchases", asdict(purchase))
