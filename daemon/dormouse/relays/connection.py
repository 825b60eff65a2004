"""One open socket to a relay, from the handshake until it is lost or retired.

The reader never waits for a consumer, so nothing can queue behind a slow one. Liveness is proved with a REQ
rather than a ping, because a proxy or a stuck relay will answer pings.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from dormouse.base.errors import RelayError
from dormouse.base.waiting import Changes, loop_time
from dormouse.nostr.filters import Filter
from dormouse.relays import frames
from dormouse.relays.frames import DisconnectedError, NoAnswerError, RefusedError
from dormouse.relays.receipts import Receipts
from dormouse.relays.slots import Room, SubscriptionLimit, Traffic
from dormouse.relays.subscription import StaleSubscriptionError, Subscription
from dormouse.relays.subscription_table import SubscriptionTable
from dormouse.relays.transport import Socket

# For an OK, and for the next frame of an answer. Several round trips even over Tor.
ANSWER_SECONDS = 10
# For a whole answer, so that a relay cannot trickle one for ever.
WHOLE_ANSWER_SECONDS = 120
# Often enough to keep a NAT's mapping open.
PROBE_SECONDS = 60
# Each proof makes every follower store its cursor.
PROOF_SECONDS = 300
# An event stored just before a probe may still be on its way to the subscription.
PROOF_MARGIN_SECONDS = 5
IDLE_SECONDS = 60
CLOSE_SECONDS = 1
# A REQ left unanswered behind this many others, with a NOTICE, has met a limit whatever the wording.
LEAST_UNSTATED_LIMIT = 8
# rust-nostr's relay hangs up on a socket after 6,000 frames, and forgives 100 for each whole second of silence.
FRAMES_AT_ONCE = 4000
FRAMES_FORGIVEN = 80

# It names a kind, or a relay that guards DMs would ask who we are.
_PROBE: Filter = {"ids": ["0" * 64], "kinds": [1], "limit": 1}


@dataclass(slots=True)
class RelayRecord:
    """What all sockets to one relay have learnt of it."""

    words: str = ""
    dials: int = 0
    bad_frames: int = 0
    subscription_limit: SubscriptionLimit = field(default_factory=SubscriptionLimit)
    changes: Changes = field(default_factory=Changes)
    """A socket has come or gone, or has more room."""


class Connection:
    def __init__(self, socket: Socket, record: RelayRecord, on_change: Callable[["Connection"], None]) -> None:
        """`on_change` is called when the relay first speaks, and when the connection ends."""
        self.opened_at = self.used_at = loop_time()
        """`used_at` is set by whoever hands the connection out, so probes do not count as use."""
        self.heard_at: float | None = None
        self.error: DisconnectedError | None = None
        self.retired = False
        self.challenge: str | None = None
        self.changes = Changes()
        """Of `challenge` and `error`, and a wish for a probe."""
        self._loop = asyncio.get_running_loop()
        self._socket = socket
        self._record = record
        self._on_change = on_change
        self._scope = anyio.CancelScope()
        self._outgoing: deque[str] = deque()
        self._queued = Changes()
        self._receipts = Receipts()
        self._subscriptions = SubscriptionTable(record.subscription_limit, self._send, record.changes.notify)
        self._frames_heard = 0
        self._frames_owed, self._sent_at = 0, self.opened_at
        self._probe_wanted = False
        self._notice = ""
        self._notice_at = -math.inf

    @property
    def idle_seconds(self) -> float:
        return 0 if self._subscriptions or self._receipts else loop_time() - self.used_at

    @property
    def is_overworked(self) -> bool:
        return self._frames_owed > FRAMES_AT_ONCE and self._frames_owed_at(loop_time()) > FRAMES_AT_ONCE

    def _frames_owed_at(self, now: float) -> int:
        """A relay that lags sees less of a silence, so it counts only from the relay's answer."""
        heard_at = self.heard_at or 0
        silent_at = heard_at if heard_at > self._sent_at else self._sent_at + ANSWER_SECONDS
        return max(0, self._frames_owed - max(0, int(now - silent_at)) * FRAMES_FORGIVEN)

    def room(self, use: Traffic) -> Room:
        room = self._subscriptions.room(use)
        if room is Room.SOON and self._subscriptions.unsettled:
            self.probe_soon()  # its answer shows that the relay is past the abandoned queries
        return room

    async def run(self, is_needed: Callable[[], bool], stretch: float) -> None:
        """Serves the socket until it ends. It is retired when idle, unless `is_needed`."""
        try:
            with self._scope:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._write)
                    tasks.start_soon(self._watch, is_needed, stretch)
                    await self._read()
        finally:
            self.retire()
            with anyio.move_on_after(CLOSE_SECONDS, shield=True):
                await self._socket.close()

    def retire(self) -> None:
        if self.error is None:
            self.retired = True
            self._end("the connection was closed")

    def probe_soon(self) -> None:
        self._probe_wanted = True
        self.changes.notify()

    def drop_live_subscriptions(self, words: str) -> None:
        for subscription in self._subscriptions.live:
            self._subscriptions.close(subscription, StaleSubscriptionError(words))

    async def submit(self, verb: str, event_id: str, event_json: str, seconds: float = ANSWER_SECONDS) -> str:
        """Sends an EVENT or AUTH and returns the words of its OK. Raises RelayError for any other outcome."""
        if self.error:
            raise DisconnectedError(self.error)
        sent_at = loop_time()
        receipt = self._receipts.expect(event_id)
        try:
            if receipt.waiters == 1:
                self._send(f'["{verb}",{event_json}]')
            await receipt.changes.wait_until(lambda: receipt.ok or self.error, seconds)
        finally:
            # Some relays never answer AUTH, so its OK is not counted as still to come.
            self._receipts.release(event_id, receipt, still_due=verb == "EVENT")
        if receipt.ok is None:
            raise DisconnectedError(self.error) if self.error else self._unanswered(sent_at)
        if not receipt.ok.accepted:
            raise RefusedError(receipt.ok.words or "refused without a reason")
        return receipt.ok.words

    async def subscribe(self, wanted: Filter, use: Traffic) -> Subscription:
        """Returns at EOSE, with the subscription open; the caller must `unsubscribe`."""
        if self.error:
            raise DisconnectedError(self.error)
        subscription = self._subscriptions.open(wanted, use)
        try:
            await self._wait_for_eose(subscription)
        except BaseException:
            self.unsubscribe(subscription)
            raise
        return subscription

    def unsubscribe(self, subscription: Subscription) -> None:
        self._subscriptions.close(subscription)

    async def _wait_for_eose(self, subscription: Subscription) -> None:
        for _ in range(WHOLE_ANSWER_SECONDS // ANSWER_SECONDS):
            frames_before = subscription.frames
            await subscription.changes.wait_until(lambda: subscription.is_live or subscription.error, ANSWER_SECONDS)
            if subscription.is_live:
                return
            if subscription.error:
                raise subscription.error
            if subscription.frames == frames_before:
                break
        drew_notice = not subscription.frames and self._notice_at >= subscription.sent_at
        if drew_notice and subscription.rank >= LEAST_UNSTATED_LIMIT and not frames.is_about_rate(self._notice):
            raise self._subscriptions.learn_limit(subscription, self._notice)
        raise self._unanswered(subscription.sent_at)

    def _unanswered(self, sent_at: float) -> NoAnswerError:
        self.probe_soon()
        return NoAnswerError(self._notice if self._notice_at >= sent_at else frames.NO_ANSWER)

    def _send(self, text: str) -> None:
        now = self._loop.time()
        self._frames_owed, self._sent_at = self._frames_owed_at(now) + 1, now
        self._outgoing.append(text)
        self._queued.notify()

    def _end(self, words: str) -> None:
        if self.error is not None:
            return
        self.error = DisconnectedError(words)
        self._on_change(self)
        self._subscriptions.end_all(words)
        self._receipts.wake_all()
        self.changes.notify()
        self._scope.cancel()

    async def _write(self) -> None:
        try:
            while True:
                await self._queued.until(lambda: self._outgoing)
                with anyio.fail_after(ANSWER_SECONDS) as patience:
                    while self._outgoing:
                        deadline = loop_time() + ANSWER_SECONDS
                        if deadline > patience.deadline + 1:  # each move costs a timer
                            patience.deadline = deadline
                        await self._socket.send(self._outgoing.popleft())
        except TimeoutError:
            self._end("the relay stopped reading")
        except RelayError as error:
            self._end(str(error))

    async def _watch(self, is_needed: Callable[[], bool], stretch: float) -> None:
        proof_due = self.opened_at + PROOF_SECONDS
        while self.error is None:
            await self.changes.wait_until(lambda: self._probe_wanted, PROBE_SECONDS * stretch)
            if self.idle_seconds >= IDLE_SECONDS and not is_needed():
                self.retire()
                return
            asked_at = loop_time()
            live = self._subscriptions.live
            if await self._probe() and asked_at >= proof_due:
                proof_due = asked_at + PROOF_SECONDS
                for subscription in live:
                    subscription.prove(asked_at - PROOF_MARGIN_SECONDS)

    async def _probe(self) -> bool:
        """Whether the relay answered, if only to refuse. Ends the connection if it said nothing at all."""
        frames_before, unsettled = self._frames_heard, set(self._subscriptions.unsettled)
        try:
            self.unsubscribe(await self.subscribe(_PROBE, Traffic.QUERY))
        except RefusedError:
            pass
        except RelayError:
            if self._frames_heard == frames_before:
                self._end("the relay went silent")
            return False
        finally:
            self._probe_wanted = False
            self._subscriptions.settle(unsettled)
        return True

    async def _read(self) -> None:
        while self.error is None:
            try:
                text = await self._socket.receive()
            except RelayError as error:
                self._end(str(error))
                return
            if (frame := frames.parse_frame(text)) is None:
                self._record.bad_frames += 1
                continue
            self._frames_heard += 1
            self.heard_at = loop_time()
            if self._frames_heard == 1:
                self._on_change(self)
            self._dispatch(frame, len(text))

    def _dispatch(self, frame: frames.Frame, chars: int) -> None:
        if isinstance(frame, frames.Ok):
            self._receipts.settle(frame)
        elif isinstance(frame, frames.Challenge):
            self.challenge = frame.text
            self.changes.notify()
        elif isinstance(frame, frames.Notice):
            self._take_notice(frame.words)
        elif not self._subscriptions.take(frame, chars):
            self._record.bad_frames += 1

    def _take_notice(self, words: str) -> None:
        if self._subscriptions.take_notice(words):
            return
        if frames.is_about_identity(words):
            self._receipts.settle(frames.Ok("", accepted=False, words=words))
        self._record.words = self._notice = words
        self._notice_at = loop_time()
