"""Keeps one relay holding the agent's announcements and its latest snapshot, sending only what it lacks."""

import math
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from hashlib import sha256

from dormouse.base.clock import HOUR, MINUTE
from dormouse.base.errors import RelayError
from dormouse.base.retry import retry_seconds
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import Observable, loop_time
from dormouse.config.identity import Identity
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, sign_event
from dormouse.relays.client import RelayClient
from dormouse.relays.relay_types import Delivery, Keeping, RelayLimits, Verdict
from dormouse.relays.taken import short_id
from dormouse.state import announcements, snapshots
from dormouse.state import format as state_format
from dormouse.state.announcements import Draft
from dormouse.state.announcer import Announcer
from dormouse.state.fetching import own_events
from dormouse.state.share import Share
from dormouse.state.snapshots import Outline
from dormouse.store.connection import Changed, HealthChanged
from dormouse.store.database import AgentStore

AUDIT_SECONDS = 6 * HOUR  # relays drop events without saying so
TAKEOVER_AUDIT_SECONDS = MINUTE  # an earlier life may write over a part before it sees this one's head

_TOO_LARGE = re.compile(r"large|too (long|big)|size|less than|characters|bytes", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Wanted:
    outline: Outline | None
    active: bool
    lacks_turns: bool = False  # they follow once a relay has this much


@dataclass(frozen=True, slots=True)
class _Held:
    fingerprint: bytes | None  # None while it is unknown whether the last attempt arrived
    created_at: int
    short_id: str = ""


_NOTHING = _Held(None, 0)
OWED = Keeping(expected="")
"""No head has that id, so the agent is loaded when the relay has next been read."""


def digest_of(events: Iterable[Event]) -> str:
    """Of what a relay holds of an agent's own, as a mirror would give it."""
    oldest_first = sorted(events, key=lambda event: (-event.created_at, event.id), reverse=True)
    return _digest({Draft(event.kind, event.tags).address: short_id(event.id) for event in oldest_first}.values())


def _digest(short_ids: Iterable[str]) -> str:
    return short_id(sha256("".join(sorted(short_ids)).encode()).hexdigest())


class _NotYetError(Exception):
    """The routine is woken again: when its turn comes, or when the snapshot that is being made is there."""


class Mirror:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        tasks: Tasks,
        relays: RelayClient,
        sole_writer: Observable[bool],
        url: str,
        wanted: Callable[[], Wanted | None],
        judge: Callable[[Event], Awaitable[bool]],
        announcer: Announcer,
    ) -> None:
        self._identity = identity
        self._store = store
        self._relays = relays
        self._sole_writer = sole_writer
        self._chores = tasks.scheduler.chores
        self._routine = Routine(self._bring_up_to_date, tasks, is_upkeep=True)
        self._share = Share()
        self.url = url
        self._wanted = wanted
        self._judge = judge
        self._held: dict[tuple[int, str], _Held] = {}
        self._announcer = announcer
        self._found_slots: set[int] = set()
        self._taking_over = False
        self._resized_for = 0
        self._audit_at = self._watched_until = 0.0
        self._failures = 0
        self._rest_until = 0.0
        self._is_started = self._is_urgent = self.was_doubted = False
        self.is_awaited = False
        """A payment or a shutdown waits for the snapshot, which therefore takes no turns."""
        self.learned_max_chars: int | None = None
        self.is_checked = False
        """The relay is connected, and has shown that it holds no later life of this agent."""
        self.is_audited = False
        self.holds: Outline | None = None
        self.tried: Wanted | None = None
        self.problem: str | None = None

    async def limits(self) -> RelayLimits:
        """As the relay states them, or as its refusals have shown."""
        stated = await self._relays.limits(self.url)
        if (learned := self.learned_max_chars) is None:
            return stated
        return replace(stated, max_content_chars=min(learned, stated.max_content_chars or learned))

    def slots_needed(self) -> set[int]:
        """Those that the relay's last whole snapshot may rest on."""
        return self.holds.slots if self.holds else self._found_slots

    @property
    def is_settled(self) -> bool:
        """It has done what it can for now: the relay has everything, or has refused, or is down."""
        if not (self._is_started and self.is_checked):
            return True
        return self.tried == self._wanted() and self._audit_at > 0

    @property
    def recheck_at(self) -> float:
        """The loop's time of the audit that follows a takeover, while that is still to come."""
        return self._audit_at if 0 < self._audit_at <= self._watched_until else math.inf

    @property
    def is_up_to_date(self) -> bool:
        if not self._is_started:
            return not self.was_doubted
        wanted = self._wanted()
        is_held = wanted is not None and wanted.outline is not None and self.holds == wanted.outline
        return is_held and self.is_settled and not self.problem and self.recheck_at == math.inf

    def keeping(self, before: Keeping | None) -> Keeping:
        if not self.is_up_to_date:
            return OWED
        if not self._is_started:
            return before or OWED
        head = self._held.get((kinds.AGENT_STATE, state_format.HEAD), _NOTHING)
        holds = _digest(each.short_id for each in self._held.values())
        return Keeping(head.created_at, expected=head.short_id, holds=holds)

    def start(self) -> None:
        if not self._is_started:
            self._is_started = True
            self._sole_writer.observe(self.update)
            self.update()

    def update(self, *, hurry: bool = False) -> None:
        if hurry:
            self.tried, self._is_urgent, self._rest_until = None, True, 0
        if self._is_started:
            self._routine.wake()

    def doubt(self) -> None:
        """What the relay holds may not be what it was sent."""
        self._audit_at, self.was_doubted = 0, True
        self.update()

    async def _bring_up_to_date(self) -> None:
        now = loop_time()
        if not (self.is_checked and self._sole_writer.value):
            return
        if now < self._rest_until:
            self._routine.wake_in(self._rest_until - now)
            return
        is_audit_due = now >= self._audit_at
        is_large = self.holds is not None and len(self.holds.fingerprints) > 1
        if is_audit_due and is_large and not (self._is_urgent or self._routine.has_turn(self._chores)):
            return  # or a whole fleet's state is in memory at once
        self._is_urgent = False
        try:
            if is_audit_due:
                await self._audit()
            wanted = self._wanted()
            failure = await self._send(wanted) if wanted else None
        except _NotYetError:
            return
        except RelayError as error:
            self._audit_at = 0
            wanted, failure = self._wanted(), Delivery(Verdict.UNREACHABLE, str(error))
            self.problem = failure.words
        self.tried = wanted
        self._failures = self._failures + 1 if failure else 0
        if failure is None:
            self._routine.wake_in(self._audit_at - loop_time())
        elif failure.verdict is Verdict.RATE_LIMITED:
            seconds = retry_seconds(self._failures, first=15, longest=15 * MINUTE)
            self._rest_until = 0 if self._is_urgent else loop_time() + seconds
            self._routine.wake_in(seconds)
        else:
            self._routine.wake_in(retry_seconds(self._failures, first=5, longest=30 * MINUTE))
        self._store.emit(HealthChanged())

    async def _audit(self) -> None:
        self._audit_at = loop_time() + AUDIT_SECONDS  # first, so that a doubt raised meanwhile stands
        found_slots: set[int] = set()
        latest: dict[tuple[int, str], tuple[tuple[int, str], _Held]] = {}
        async for event in own_events(self._relays, self.url, self._identity.keys.pubkey, announcements.KINDS):
            draft = Draft(event.kind, event.tags, event.content)
            if state_format.is_head(event) and not await self._judge(event):
                self._taking_over = True
            elif event.content and (slot := _slot_of(draft.address)) is not None:
                found_slots.add(slot)
            rank = (-event.created_at, event.id)  # some relays serve replaced versions too
            if draft.address not in latest or rank < latest[draft.address][0]:
                latest[draft.address] = rank, _Held(draft.fingerprint(), event.created_at, short_id(event.id))
                self._announcer.note_published(event)
        self._held = {address: held for address, (_, held) in latest.items()}
        self._found_slots, self.is_audited = found_slots, True
        if self.holds and self._lacking(self.holds):
            self.holds = None

    def _has(self, draft: Draft) -> bool:
        return self._held.get(draft.address, _NOTHING).fingerprint == draft.fingerprint()

    def _lacking(self, outline: Outline) -> list[tuple[int, str]]:
        held = self._held
        return [
            address for address, it in outline.fingerprints.items() if held.get(address, _NOTHING).fingerprint != it
        ]

    async def _send(self, wanted: Wanted) -> Delivery | None:
        """Returns the failure that matters most. A refused announcement does not hold up the state."""
        failure = None
        for draft in self._announcer.drafts(active=wanted.active):
            failure = await self._put(draft) or failure
            if failure and failure.verdict is not Verdict.REFUSED:
                break
        else:
            failure = (await self._send_state(wanted.outline) if wanted.outline else None) or failure
        problem = failure and (failure.words or failure.verdict)
        if problem and not self.problem:
            self._identity.log.warning("%s has not taken the agent's state or profile: %s", self.url, problem)
        self.problem = problem
        return failure

    async def _send_state(self, outline: Outline) -> Delivery | None:
        if self._lacking(outline):
            async with self._relays.slow_lane(self.url):  # only those within have any of their state in memory
                latest = self._wanted()
                outline = (latest and latest.outline) or outline
                if failure := await self._put_all(outline):
                    return failure
        if self.holds != outline:
            await self._store.write(snapshots.confirm, outline.position.number, outline.saved_at)
            self.holds, self._resized_for = outline, 0
            self._store.emit(HealthChanged())
        if self._taking_over:
            self._taking_over = False
            self._watched_until = loop_time() + TAKEOVER_AUDIT_SECONDS
            self._audit_at = min(self._audit_at, self._watched_until)
        # Slots that are no longer used are emptied, because what they held may have been forgotten on request.
        for slot in sorted(self._filled_slots() - outline.slots):
            self._take_turn()
            if failure := await self._put(state_format.part_draft(slot, "")):
                return failure
        return None

    def _filled_slots(self) -> set[int]:
        slots = (slot for slot in map(_slot_of, self._held) if slot is not None)
        return {slot for slot in slots if not self._has(state_format.part_draft(slot, ""))}

    async def _put_all(self, outline: Outline) -> Delivery | None:
        """Parts first and the head last, into slots that the last snapshot does not use, so a cut leaves that whole."""
        # Some relays hang up on a frame that is too long, which would cost the agent its subscriptions.
        max_chars = state_format.content_chars(state_format.room_within(await self.limits()))
        if outline.longest > max_chars:
            if self._resized_for != max_chars:
                self._resized_for = max_chars
                self._store.emit(Changed(is_urgent=True))
            return Delivery(Verdict.REFUSED, f"it takes no more than {max_chars:,} characters in an event")
        for address in self._lacking(outline):
            draft = await self._store.read(snapshots.draft, address[1])
            if draft.fingerprint() != outline.fingerprints[address]:
                raise _NotYetError
            self._take_turn()
            if failure := await self._publish(draft):
                if failure.verdict is Verdict.REFUSED and _TOO_LARGE.search(failure.words):
                    self._learn_size(len(draft.content))
                return failure
        return None

    def _take_turn(self) -> None:
        if not self.is_awaited and (seconds := self._share.wait_seconds()):
            self._routine.wake_in(seconds)
            raise _NotYetError

    def _learn_size(self, refused_chars: int) -> None:
        if self.learned_max_chars is None or refused_chars <= self.learned_max_chars:
            self.learned_max_chars = refused_chars * 3 // 4
            self._store.emit(Changed(is_urgent=True))

    async def _put(self, draft: Draft) -> Delivery | None:
        if self._has(draft):
            return None
        async with self._relays.slow_lane(self.url):
            return await self._publish(draft)

    async def _publish(self, draft: Draft) -> Delivery | None:
        held = self._held.get(draft.address, _NOTHING)
        if not (self.is_checked and self._sole_writer.value):
            return Delivery(Verdict.UNREACHABLE, "the connection was lost")
        # On a tie in the date the lowest id wins, so a second save within one second must be dated later.
        created_at = max(self._store.now(), held.created_at + 1)
        self._held[draft.address] = _Held(None, created_at)
        event = sign_event(self._identity.keys, draft.kind, draft.content, draft.tags, created_at)
        delivery = await self._relays.publish(self.url, event)
        if delivery.verdict is Verdict.ACCEPTED or (
            delivery.verdict is Verdict.UNREACHABLE and await self._serves(event)
        ):
            self._held[draft.address] = _Held(draft.fingerprint(), created_at, short_id(event.id))
            self._share.note_accepted()
            return None
        if delivery.verdict is Verdict.RATE_LIMITED:
            self._share.note_refused()
        if delivery.verdict is not Verdict.UNREACHABLE:
            self._held[draft.address] = held
        return delivery

    async def _serves(self, event: Event) -> bool:
        """Some relays store an event and send no OK."""
        try:
            return bool(await self._relays.query(self.url, {"ids": [event.id], "kinds": [event.kind]}))
        except RelayError:
            return False


def _slot_of(address: tuple[int, str]) -> int | None:
    kind, name = address
    return state_format.slot_of(name) if kind == kinds.AGENT_STATE else None
