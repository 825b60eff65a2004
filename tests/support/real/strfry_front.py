"""Refuses what strfry's default settings refuse, in its words, and passes the rest to a relay behind it.

The rules are those of strfry f8a56a8: strfry.conf, filters.h, events.cpp, RelayIngester.cpp and ReadRestrictor.h.
The relay behind takes 20 filters in a REQ, which is stricter than strfry's 200.
Its one argument is the options as JSON.
"""

import asyncio
import json
import secrets
import sys
import time
from contextlib import suppress

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from dormouse.nostr.events import InvalidEventError, parse_event

FRAME_BYTES = 131_072
EVENT_BYTES = 65_536
EVENT_TAGS = 2000
TAG_VALUE_BYTES = 1024
FUTURE_SECONDS = 900
SUBSCRIPTIONS = 200
SUBSCRIPTION_ID_BYTES = 64
FILTER_TAGS = 3
FILTER_FIELD_BYTES = 65_535  # of one field's distinct values, with keys and ids as 32 bytes each
FILTER_LIMIT = 500  # which the relay behind applies
DM_KINDS = {4, 1059}
AUTH_KIND = 22242
NIP11 = {
    "limitation": {"max_message_length": FRAME_BYTES, "max_subscriptions": SUBSCRIPTIONS, "max_limit": FILTER_LIMIT}
}


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def filter_fault(wanted):
    for name, values in wanted.items():
        if name in ("kinds", "since", "until", "limit"):
            continue
        if name in ("ids", "authors", "#p", "#e"):
            size = 32 * len(set(values))
        elif len(name) == 2 and name[0] == "#":
            size = sum(len(value.encode()) for value in set(values))
        else:
            return f"unrecognised filter item: {name}"
        if size > FILTER_FIELD_BYTES:
            return f"error parsing {name}: total filter items too large"
    return "too many tags in filter" if sum(name[0] == "#" for name in wanted) > FILTER_TAGS else None


def request_fault(name, filters):
    if not 0 < len(name.encode()) <= SUBSCRIPTION_ID_BYTES:
        return "invalid subscription id length"
    return next(filter(None, map(filter_fault, filters)), None)


def event_fault(event):
    if len(event["tags"]) > EVENT_TAGS:
        return f"too many tags: {len(event['tags'])}"
    for name, value, *_ in (tag for tag in event["tags"] if len(tag) > 1):
        if len(name) == 1 and len(value.encode()) > TAG_VALUE_BYTES:
            return f"tag val too large: {len(value.encode())}"
    if event["created_at"] > time.time() + FUTURE_SECONDS:
        return "created_at too late"
    size = len(compact(event).encode())
    return f"event too large: {size}" if size > EVENT_BYTES else None


def wants_only_dms(filters):
    return all(wanted.get("kinds") and DM_KINDS.issuperset(wanted["kinds"]) for wanted in filters)


class Visit:
    """One client's socket, and its own socket to the relay behind."""

    def __init__(self, client, relay, url, auth):
        self._client, self._relay, self._url, self._auth = client, relay, url, auth
        self._subscriptions = set()
        self._challenge = self._pubkey = None

    async def pass_up(self):
        with suppress(ConnectionClosed):
            async for frame in self._client:
                answers = self._own_answers(json.loads(frame))
                for answer in answers:
                    await self._client.send(compact(answer))
                if not answers:
                    await self._relay.send(frame)
        await self._relay.close()

    async def pass_down(self):
        with suppress(ConnectionClosed):
            async for frame in self._relay:
                if frame.startswith('["CLOSED"'):
                    self._subscriptions.discard(json.loads(frame)[1])
                elif self._auth and frame.startswith('["EVENT"') and not self._may_read(json.loads(frame)[2]):
                    continue
                await self._client.send(frame)
        await self._client.close()

    def _own_answers(self, message):
        """There are none to a message that the relay behind should get."""
        match message:
            case ["EVENT", event] if fault := event_fault(event):
                return [["OK", event["id"], False, f"invalid: {fault}"]]
            case ["REQ", name, *filters]:
                return self._subscribe(name, filters)
            case ["CLOSE", name]:
                self._subscriptions.discard(name)
            case ["AUTH", event]:
                fault = self._authenticate(event)
                return [["OK", event["id"], not fault, f"error: {fault}" if fault else "successfully authenticated"]]
        return []

    def _subscribe(self, name, filters):
        if fault := request_fault(name, filters):
            return [["CLOSED", name, f"ERROR: bad req: {fault}"]]
        if self._auth and not self._pubkey and wants_only_dms(filters):
            refusal = ["CLOSED", name, "ERROR: auth-required: requested filter requires authentication"]
            if self._challenge:
                return [refusal]
            self._challenge = secrets.token_hex(11)
            return [["AUTH", self._challenge], refusal]
        if name not in self._subscriptions and len(self._subscriptions) >= SUBSCRIPTIONS:
            return [["NOTICE", "ERROR: too many concurrent REQs"]]
        self._subscriptions.add(name)
        return []

    def _authenticate(self, written):
        try:
            event = parse_event(written)
        except InvalidEventError:
            return "bad signature"
        if event.kind != AUTH_KIND:
            return f"wrong event kind, expected {AUTH_KIND}"
        if self._pubkey:
            return "already authenticated"
        if self._challenge not in event.tag_values("challenge"):
            return "challenge string mismatch"
        if self._url not in (url.rstrip("/") for url in event.tag_values("relay")):
            return f"incorrect or missing relay tag, expected: {self._url}"
        self._pubkey = event.pubkey
        return None

    def _may_read(self, event):
        if event["kind"] not in DM_KINDS:
            return True
        return self._pubkey == event["pubkey"] or any(tag[:2] == ["p", self._pubkey] for tag in event["tags"])


def describe(connection, request):
    return None if "Upgrade" in request.headers else connection.respond(200, compact(NIP11))


async def run(port, behind, auth):
    plain = {"compression": None, "ping_interval": None, "open_timeout": None}

    async def visit(client):
        async with connect(behind, proxy=None, max_size=None, **plain) as relay:
            both = Visit(client, relay, f"ws://127.0.0.1:{port}", auth)
            await asyncio.gather(both.pass_up(), both.pass_down())

    async with serve(visit, "127.0.0.1", port, max_size=FRAME_BYTES, process_request=describe, backlog=1024, **plain):
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(run(**json.loads(sys.argv[1])))
