"""Keeps one relay holding the agent's announcements and its latest snapshot, sending only what it lacks."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

import anyio

from dormouse.agent import announcements
from dormouse.agent.announcements import Draft
from dormouse.agent.context import Context
from dormouse.agent.rates import retry_seconds
from dormouse.agent.state import format as state_format
from dormouse.agent.state.snapshot import Sealed
from dormouse.clock import HOUR, MINUTE
from dormouse.errors import RelayError
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, sign_event
from dormouse.nostr.relay_types import Delivery, RelayLimits, Verdict
from dormouse.store import snapshots
from dormouse.waiting import Signal

AUDIT_SECONDS = 6 * HOUR  # relays drop events without saying so

_TOO_LARGE = re.compile(r"large|too (long|big)|size|less than|characters", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Wanted:
    sealed: Sealed | None
    active: bool


@dataclass(frozen=True, slots=True)
class _Held:
    fingerprint: bytes | None  # None while it is unknown whether the last attempt arrived
    created_at: int


class Mirror:
    def __init__(
        self,
        context: Context,
        url: str,
        wanted: Callable[[], Wanted],
        judge: Callable[[Event], Awaitable[object]],
    ) -> None:
        self._context = context
        self.url = url
        self._wanted = wanted
        self._judge = judge
        self._held: dict[tuple[int, str], _Held] = {}
        self._profile = ""
        self._audit_at = 0.0
        self._work = Signal()
        self._hurry = Signal()
        self._max_chars: int | None = None
        self.is_checked = False
        """The relay is connected, and has shown that it holds no later life of this agent."""
        self.holds: Sealed | None = None
        self.tried: Wanted | None = None
        self.problem: str | None = None

    async def limits(self) -> RelayLimits:
        """As the relay states them, or as its refusals have shown."""
        stated = await self._context.relays.limits(self.url)
        if self._max_chars is None:
            return stated
        return replace(stated, max_content_chars=min(self._max_chars, stated.max_content_chars or self._max_chars))

    def update(self, *, hurry: bool = False) -> None:
        self._work.set()
        if hurry:
            self.tried = None
            self._hurry.set()

    def doubt(self) -> None:
        """What the relay holds may not be what it was sent."""
        self._audit_at = 0
        self._work.set()

    async def run(self) -> None:
        context = self._context
        failures = 0
        while True:
            await context.watch.until(lambda: self.is_checked and context.sole_writer)
            self._work.clear()
            self._hurry.clear()
            wanted = self._wanted()
            try:
                if anyio.current_time() >= self._audit_at:
                    await self._audit()
                failure = await self._send(wanted)
            except RelayError as error:
                failure = Delivery(Verdict.UNREACHABLE, str(error))
            self.tried = wanted
            context.watch.notify()
            if failure is None:
                failures = 0
                await self._work.wait(self._audit_at - anyio.current_time())
            elif failure.verdict is Verdict.RATE_LIMITED:
                failures += 1
                await self._hurry.wait(retry_seconds(failures, first=15, longest=HOUR))
            else:
                failures += 1
                await self._work.wait(retry_seconds(failures, first=5, longest=30 * MINUTE))

    async def _audit(self) -> None:
        context = self._context
        latest: dict[tuple[int, str], tuple[tuple[int, str], _Held]] = {}
        wanted = {"kinds": [*announcements.KINDS, kinds.AGENT_STATE], "authors": [context.keys.pubkey]}
        async for page in context.relays.history(self.url, wanted):
            for event in page:
                draft = Draft(event.kind, event.tags, event.content)
                if draft.address == (kinds.AGENT_STATE, state_format.HEAD):
                    await self._judge(event)
                rank = (-event.created_at, event.id)  # some relays serve replaced versions too
                if draft.address not in latest or rank < latest[draft.address][0]:
                    latest[draft.address] = rank, _Held(_fingerprint(draft), event.created_at)
                    if event.kind == kinds.PROFILE:
                        self._profile = event.content
        self._held = {address: held for address, (_, held) in latest.items()}
        self._audit_at = anyio.current_time() + AUDIT_SECONDS

    async def _send(self, wanted: Wanted) -> Delivery | None:
        """Returns the failure that matters most. A refused announcement does not hold up the state."""
        context = self._context
        failure = None
        drafts = announcements.announcements(
            context.name, context.settings, active=wanted.active, published_profile=self._profile
        )
        for draft in drafts:
            failure = await self._put(draft) or failure
            if failure and failure.verdict is not Verdict.REFUSED:
                break
        else:
            failure = (await self._send_state(wanted.sealed) if wanted.sealed else None) or failure
        problem = failure and (failure.words or failure.verdict)
        if problem and not self.problem:
            context.log.warning("%s has not taken the agent's state or profile: %s", self.url, problem)
        self.problem = problem
        return failure

    async def _send_state(self, sealed: Sealed) -> Delivery | None:
        """Parts first and the head last, into slots that the last snapshot does not use, so a cut leaves that whole."""
        for draft in sealed.drafts():
            if failure := await self._put(draft):
                if failure.verdict is Verdict.REFUSED and _TOO_LARGE.search(failure.words):
                    self._learn_size(len(draft.content))
                return failure
        if self.holds is not sealed:
            await self._context.store.run(snapshots.confirm, sealed.position.number, sealed.saved_at)
            self.holds = sealed
        for kind, name in list(self._held):  # emptied, because what they held may have been forgotten on request
            slot = state_format.slot_of(name) if kind == kinds.AGENT_STATE else None
            if (
                slot is not None
                and slot not in sealed.parts
                and (failure := await self._put(state_format.part_draft(slot, "")))
            ):
                return failure
        return None

    def _learn_size(self, refused_chars: int) -> None:
        if self._max_chars is None or refused_chars <= self._max_chars:
            self._max_chars = refused_chars * 3 // 4
            self._context.save_soon()

    async def _put(self, draft: Draft) -> Delivery | None:
        context = self._context
        fingerprint = _fingerprint(draft)
        held = self._held.get(draft.address, _Held(None, 0))
        if held.fingerprint == fingerprint:
            return None
        if not (self.is_checked and context.sole_writer):
            return Delivery(Verdict.UNREACHABLE, "the connection was lost")
        # On a tie in the date the lowest id wins, so a second save within one second must be dated later.
        created_at = max(context.now(), held.created_at + 1)
        self._held[draft.address] = _Held(None, created_at)
        event = sign_event(context.keys, draft.kind, draft.content, draft.tags, created_at)
        delivery = await context.relays.publish(self.url, event)
        if delivery.verdict is Verdict.ACCEPTED:
            self._held[draft.address] = _Held(fingerprint, created_at)
            return None
        if delivery.verdict is not Verdict.UNREACHABLE:
            self._held[draft.address] = held
        return delivery


def _fingerprint(draft: Draft) -> bytes:
    return hashlib.sha256(repr((draft.tags, draft.content)).encode()).digest()
