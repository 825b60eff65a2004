"""The relays of `dormouse.testing`, with faults that can be switched while they run.

    network = FaultyNetwork(clock)             # a Dialer
    relay = network.add("wss://a.example")
    relay.faults.withhold_ok = True            # any field of Faults, at any time
    relay.stop(); relay.start(); relay.heal()

Chance comes from `random` alone, and only once `lose_ok` or `hang_up_chance` is set.
"""

import asyncio
import json
import random
from collections import Counter, deque
from dataclasses import dataclass, field

import anyio

from dormouse.base.errors import RelayError
from dormouse.nostr import kinds
from dormouse.nostr.events import parse_event
from dormouse.nostr.relay_lists import normalize_relay_url
from dormouse.testing.relays import MemoryNetwork, MemoryRelay, MemorySocket

AUTH_SECONDS_OFF = 600


@dataclass(slots=True)
class Faults:
    # The connection
    down: bool = False  # refuses dials; `stop` also cuts the open sockets
    black_hole: bool = False  # dials never complete
    hang_up_at_once: bool = False
    hang_up_after: int | None = None  # frames sent on one socket
    hang_up_chance: float = 0.0  # at each frame from the client
    silent: bool = False  # sockets stay open; frames are lost both ways until the socket is replaced
    latency: float = 0.0  # seconds for a dial, and for each frame to the client
    # Events
    seconds_per_event: float = 0.0  # during which the socket's later frames wait
    withhold_ok: bool = False  # stores the event and says nothing
    lose_ok: float = 0.0  # the same, by chance
    drop_events: bool = False  # says OK and stores nothing
    refuse_events: str | None = None  # the reason
    rate_limit: tuple[int, float] | None = None  # events in so many seconds
    rate_limit_words: str = "rate-limited: slow down"
    duplicate_is_false: bool = False
    # Subscriptions
    refuse_requests: str | None = None  # the reason
    refused_kinds: tuple[int, ...] | None = None  # only requests for these are refused; None: all are
    withhold_eose: bool = False
    max_subscriptions: int | None = None
    max_filter_values: int | None = None
    max_searched_tags: int | None = None  # a filter with more tag values finds nothing stored, and still listens
    evict_past: int | None = None  # more subscriptions than this push the oldest out, without a word
    listen_late: float = 0.0  # seconds from reading the store to EOSE and listening; misses a CLOSE meanwhile
    until_is_exclusive: bool = False
    # How it refuses
    refuse_by_notice: bool = False
    refuse_without_id: bool = False
    reason_prefix: str = ""  # strfry's is "ERROR: "
    # NIP-42
    auth: str | None = None  # the challenge comes "on_connect", "before_refusal" or "after_refusal"
    auth_kinds: tuple[int, ...] | None = None  # only reading these needs AUTH; None: everything does
    never_demand_auth: bool = False  # like nostr-rs-relay, only leaves out the events of `auth_kinds`
    refuse_auth: str | None = None  # the reason
    withhold_auth_ok: bool = False
    # NIP-11
    information: dict = field(default_factory=dict)


def _tag_values(wanted):
    return sum(len(values) for name, values in wanted.items() if name.startswith("#"))


class FaultyNetwork(MemoryNetwork):
    def add(self, url, **faults):
        url = normalize_relay_url(url)
        self.relays[url] = FaultyRelay(url, self.clock, Faults(**faults))
        return self.relays[url]


class FaultyRelay(MemoryRelay):
    """`max_results`, `max_event_bytes`, `add`, `remove`, `query` and `events` are the embedded relay's."""

    def __init__(self, url, clock, faults):
        super().__init__(url, clock)
        self.faults = faults
        self.dials = []  # loop times
        self.received = Counter()  # frames by verb
        self.accepted_at = deque()

    async def accept(self):
        self.dials.append(anyio.current_time())
        if self.faults.black_hole:
            await anyio.sleep_forever()
        await anyio.sleep(self.faults.latency)
        if self.faults.down:
            raise RelayError("could not connect: connection refused")
        socket = FaultySocket(self)
        if self.faults.hang_up_at_once:
            socket.hang_up()
        elif self.faults.auth == "on_connect":
            socket.send_challenge()
        return socket

    async def information(self):
        if self.faults.down:
            return {}
        self.received["NIP-11"] += 1
        if self.faults.black_hole or self.faults.silent:
            await anyio.sleep_forever()
        return self.faults.information

    def stop(self):
        self.faults.down = True
        self.hang_up()

    def start(self):
        self.faults.down = False

    def heal(self):
        self.faults = Faults(information=self.faults.information)

    def hang_up(self):
        for socket in list(self.sockets):
            socket.hang_up()

    def strand_sockets(self):
        """The open sockets go dead without a word, as after a suspend. New ones work."""
        for socket in self.sockets:
            socket.is_stranded = True

    def close_subscriptions(self, words="error: shutting down idle subscription"):
        for socket in list(self.sockets):
            for name in socket.subscriptions:
                socket.say("CLOSED", name, words)
            self.disconnect(socket.from_core)

    def inject(self, text):
        """Sends any text to every client."""
        for socket in list(self.sockets):
            socket.deliver(text)


def _most_values(filters):
    return max((len(values) for each in filters for values in each.values() if isinstance(values, list)), default=0)


def _asks_for(filters, wanted_kinds):
    return wanted_kinds is None or any(kind in wanted_kinds for each in filters for kind in each.get("kinds", ()))


class FaultySocket(MemorySocket):
    def __init__(self, relay):
        super().__init__(relay)
        self.pubkey = None
        self.challenge = None
        self.is_stranded = False
        self._challenges = 0
        self._frames_sent = 0
        self._due_at = deque()  # of each frame on its way to the client

    @property
    def subscriptions(self):
        return self.relay.subscriptions_of(self.from_core)

    async def _take(self, text):
        faults = self.relay.faults
        verb, *rest = json.loads(text)
        self.relay.received[verb] += 1
        if self._is_dead():
            return
        if faults.hang_up_chance and random.random() < faults.hang_up_chance:
            self.hang_up()
        elif verb == "AUTH":
            self._take_auth(parse_event(rest[0]))
        elif verb == "EVENT":
            if faults.seconds_per_event:
                await anyio.sleep(faults.seconds_per_event)
            self._take_event(rest[0]["id"], text)
        elif verb == "REQ":
            self._take_request(rest[0], rest[1:])
        else:
            self.relay.handle(text, self.from_core)

    async def _travel(self):
        await anyio.sleep(max(self._due_at[0] - anyio.current_time(), 0))
        self._due_at.popleft()

    def deliver(self, text):
        faults = self.relay.faults
        if self.is_open and not self._is_dead():
            self._due_at.append(anyio.current_time() + faults.latency)
            super().from_core(text)
            self._frames_sent += 1
            if faults.hang_up_after is not None and self._frames_sent >= faults.hang_up_after:
                self.hang_up()

    def say(self, *message):
        self.deliver(json.dumps(message))

    def send_challenge(self):
        self._challenges += 1
        self.challenge = f"challenge-{len(self.relay.dials)}-{self._challenges}"
        self.say("AUTH", self.challenge)

    def from_core(self, text):
        faults = self.relay.faults
        if text.startswith('["OK"'):
            _, event_id, accepted, words = json.loads(text)
            if faults.withhold_ok or (faults.lose_ok and random.random() < faults.lose_ok):
                return
            if not accepted:
                self._refuse("OK", event_id, words)
            else:
                self.say("OK", event_id, not (words and faults.duplicate_is_false), words)
        elif text.startswith('["EOSE"'):
            if not faults.withhold_eose:
                self.deliver(text)
        elif not (faults.auth and faults.auth_kinds and self._is_anothers(text)):
            self.deliver(text)

    def _is_dead(self):
        # TCP never loses one frame and then delivers the next.
        self.is_stranded |= self.relay.faults.silent
        return self.is_stranded

    def _is_anothers(self, text):
        """Like strfry, leaves out without a word the private events of anyone but the socket's key."""
        verb, *rest = json.loads(text)
        if verb != "EVENT" or rest[1]["kind"] not in self.relay.faults.auth_kinds:
            return False
        return self.pubkey != rest[1]["pubkey"] and ["p", self.pubkey] not in (t[:2] for t in rest[1]["tags"])

    def _refuse(self, verb, name, words):
        faults = self.relay.faults
        words = faults.reason_prefix + words
        if faults.refuse_by_notice:
            self.say("NOTICE", words)
        elif verb == "OK":
            self.say("OK", "" if faults.refuse_without_id else name, False, words)
        else:
            self.say("CLOSED", name, words)

    def _demand_auth(self, verb, name):
        if self.relay.faults.auth == "before_refusal":
            self.send_challenge()
        self._refuse(verb, name, "auth-required: say who you are")
        if self.relay.faults.auth != "before_refusal" and self.challenge is None:
            self.send_challenge()

    def _take_auth(self, event):
        relay = self.relay
        refusal = relay.faults.refuse_auth
        if (event.kind, event.tag("relay"), event.tag("challenge")) != (
            kinds.AUTH,
            relay.url,
            self.challenge,
        ):
            refusal = "invalid: wrong challenge"
        elif abs(event.created_at - relay.clock()) > AUTH_SECONDS_OFF:
            refusal = "invalid: created_at is too far off"
        if refusal is None:
            self.pubkey = event.pubkey
        if not relay.faults.withhold_auth_ok:
            self.say("OK", event.id, refusal is None, refusal or "")

    def _take_event(self, event_id, text):
        faults = self.relay.faults
        if faults.auth and faults.auth_kinds is None and self.pubkey is None:
            self._demand_auth("OK", event_id)
        elif faults.refuse_events is not None:
            self._refuse("OK", event_id, faults.refuse_events)
        elif faults.rate_limit and not self._is_within_rate(*faults.rate_limit):
            self._refuse("OK", event_id, faults.rate_limit_words)
        elif faults.drop_events:
            self.say("OK", event_id, True, "")
        else:
            self.relay.handle(text, self.from_core)

    def _is_within_rate(self, events, seconds):
        accepted_at, now = self.relay.accepted_at, anyio.current_time()
        while accepted_at and accepted_at[0] <= now - seconds:
            accepted_at.popleft()
        if len(accepted_at) >= events:
            return False
        accepted_at.append(now)
        return True

    def _take_request(self, name, filters):
        faults = self.relay.faults
        is_private = faults.auth_kinds is None or all(
            each.get("kinds") and set(each["kinds"]) <= set(faults.auth_kinds) for each in filters
        )
        if faults.auth and is_private and self.pubkey is None and not faults.never_demand_auth:
            self._demand_auth("CLOSED", name)
        elif faults.refuse_requests is not None and _asks_for(filters, faults.refused_kinds):
            self._refuse("CLOSED", name, faults.refuse_requests)
        elif faults.max_filter_values and _most_values(filters) > faults.max_filter_values:
            self._refuse("CLOSED", name, "invalid: the filter is too large")
        elif faults.max_subscriptions is not None and len(self.subscriptions) >= faults.max_subscriptions:
            self._refuse("CLOSED", name, "error: too many subscriptions")
        elif faults.max_searched_tags and max(map(_tag_values, filters)) > faults.max_searched_tags:
            notice = [json.dumps(["NOTICE", "too many tag values"])] if faults.refuse_by_notice else []
            self._listen(name, filters, [*notice, json.dumps(["EOSE", name])])
        else:
            for each in filters:
                if faults.until_is_exclusive and each.get("until"):
                    each["until"] -= 1
            request = json.dumps(["REQ", name, *filters])
            if faults.listen_late:
                stored = []
                self.relay.handle(request, stored.append)
                self.relay.disconnect(stored.append)
                asyncio.get_running_loop().call_later(faults.listen_late, self._listen, name, filters, stored)
            else:
                self.relay.handle(request, self.from_core)
                self._evict()

    def _listen(self, name, filters, stored):
        if self.is_open:
            for text in stored:
                self.from_core(text)
            self.relay.subscribe(name, filters, self.from_core)
            self._evict()

    def _evict(self):
        if most := self.relay.faults.evict_past:
            for name in self.subscriptions[:-most]:
                self.relay.handle(json.dumps(["CLOSE", name]), self.from_core)
