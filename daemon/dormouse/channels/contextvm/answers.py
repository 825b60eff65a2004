"""What a buyer is told of a call, as signed events in the envelope that its request came in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dormouse.base.clock import HOUR, MINUTE
from dormouse.nostr.contextvm import envelopes, rpc
from dormouse.nostr.contextvm.rpc import Body, Code, RequestId
from dormouse.nostr.events import Event, compact_json, expiration_tags
from dormouse.nostr.keys import Keys
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.work.selling.calls import Call, State
from dormouse.work.selling.refusing import NotSoldError, Reason

LIFE_SECONDS = HOUR  # then the outbox gives it up: some relays refuse an ephemeral event that is a minute old
MAX_AHEAD_SECONDS = MINUTE
MAX_WORDS_CHARS = 2000
CUT = "\n[The rest is cut off: it does not fit a Nostr event.]"

_CODES = {Reason.NO_SUCH_SKILL: Code.INVALID_PARAMS, Reason.BAD_INPUTS: Code.INVALID_PARAMS}


@dataclass(frozen=True, slots=True)
class Address:
    """Where an answer goes. A call keeps it until the answer is due."""

    reader: str
    event: str
    date: int
    envelope: int
    request_id: RequestId | None = None


def write(keys: Keys, to: Address, body: Body, now: int, tags: Iterable[Sequence[str]] = ()) -> Event:
    """Raises TooLargeError."""
    date = max(now, min(to.date, now + MAX_AHEAD_SECONDS))  # a client hears nothing dated before it began to listen
    expiration = expiration_tags(date + LIFE_SECONDS)
    own_tags = [("e", to.event), *tags, *(expiration if to.envelope == envelopes.PLAIN else ())]
    return envelopes.enclose(
        envelopes.sign(keys, to.reader, body, own_tags, date), to.reader, to.envelope, date, expiration
    )


def about(keys: Keys, to: Address, call: Call, now: int) -> Event | None:
    """None for a free call that runs."""
    sats = call.price_msat // MSAT_PER_SAT
    if call.state is State.DONE:
        return _result(keys, to, call, now)
    if call.state is State.RUNNING:
        return write(keys, to, rpc.payment_accepted(sats), now) if sats else None
    if call.state is State.INVOICED:
        bill = rpc.payment_required(sats, call.invoice, f"One run of {call.skill}", call.invoice_expires_at - now)
        return write(keys, to, bill, now)
    return write(keys, to, rpc.result(to.request_id, _failure(call)), now)


def refusal(to: Address, error: NotSoldError) -> Body:
    code = _CODES.get(error.reason, Code.REFUSED)
    return rpc.error(to.request_id, code, str(error)[:MAX_WORDS_CHARS], error.retry_seconds or None)


def _failure(call: Call) -> Body:
    if not call.price_msat:
        return rpc.tool_failure(call.error)
    if call.is_final:
        return rpc.tool_failure(f"{call.error} No try is left. What you paid is your key's credit for another call.")
    words = f"{call.error} Call again to retry without paying; tries left: {call.tries_left}."
    return rpc.tool_failure(words, call.retry_seconds)


def _result(keys: Keys, to: Address, call: Call, now: int) -> Event:
    """MCP has the outputs twice, as text and as an object. If that is too long, the text alone is sent."""
    outputs = dict(call.outputs)
    whole = text = next(iter(outputs.values())) if len(outputs) == 1 else compact_json(outputs)
    kept = min(len(whole), envelopes.MAX_EVENT_BYTES)
    while True:
        try:
            return write(keys, to, rpc.result(to.request_id, rpc.tool_result(text, outputs)), now)
        except envelopes.TooLargeError:
            if not outputs:
                kept = kept * 9 // 10
                text = whole[:kept] + CUT
            outputs = {}
