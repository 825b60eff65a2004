"""One identity's view of the relay pool."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import anyio
from anyio.lowlevel import checkpoint

from dormouse.base.clock import Clock
from dormouse.base.errors import RelayError, UsageError
from dormouse.base.scheduler import Tasks
from dormouse.base.waiting import loop_time
from dormouse.nostr.events import Event
from dormouse.nostr.filters import Filter
from dormouse.nostr.keys import Keys
from dormouse.relays.following import Following, Left
from dormouse.relays.frames import is_denial, printable
from dormouse.relays.link import Link
from dormouse.relays.paging import Pager
from dormouse.relays.relay import Relay
from dormouse.relays.relay_types import Delivery, DmService, Follower, RelayHealth, RelayLimits, RelayState, Verdict
from dormouse.relays.sharing.shared import SharedRelay
from dormouse.relays.taken import Taken

if TYPE_CHECKING:
    from dormouse.relays.sharing.keeping import KeptSeat

# After one relay has answered a lookup: enough for another across the world, and little for a reply to wait.
LOOKUP_GRACE_SECONDS = 1.0


class DeniedError(RelayError):
    """The relay works, and by its own rule does not serve this query to this key."""


class RelayClient:
    """Made by `RelayPool.client`. A malformed URL is a UsageError, except where a method says otherwise."""

    def __init__(
        self, keys: Keys, clock: Clock, relay_at: Callable[[str], Relay], sharing_of: Callable[[Relay], SharedRelay]
    ) -> None:
        self._keys = keys
        self._clock = clock
        self._relay_at = relay_at
        self._sharing_of = sharing_of
        self._followings: list[Following] = []
        self.taken = Taken()
        self.kept: list[KeptSeat] = []
        """The seats of an agent that is being loaded, until its followers have them back."""

    @property
    def needs_agent(self) -> bool:
        """It follows something that no stand-in could."""
        return any(following.needs_agent for following in self._followings)

    def left(self) -> list[Left] | None:
        """Its follows, for stand-ins to go on with. None if one cannot be left just now."""
        left = [each for following in self._followings if (each := following.left())]
        return left if len(left) == len(self._followings) else None

    async def publish(self, url: str, event: Event) -> Delivery:
        """Sends one event and waits for the relay's verdict. A malformed URL is FORBIDDEN."""
        try:
            delivery = await self._link(url).publish(event)
        except UsageError as error:
            delivery = Delivery(Verdict.FORBIDDEN, printable(str(error)))
        if delivery.verdict is not Verdict.ACCEPTED:
            await checkpoint()  # it may have come without a wait, and the caller may try again in a loop
        return delivery

    def slow_lane(self, url: str) -> anyio.Semaphore:
        """Hold it to publish what a whole fleet may have at once, so that no reply waits behind all of that."""
        return self._relay_at(url).slow_lane

    async def query(self, url: str, filter: Filter) -> list[Event]:
        """One answer's stored events, up to the relay's cap. RelayError if it refused or did not answer."""
        await checkpoint()
        link = self._link(url)
        with _naming(link.relay):
            if (shared := await self._read_shared(link, filter)) is not None:
                return shared[::-1]
            page = await link.fetch(filter)
        return list({event.id: event for event in page.events}.values())

    async def history(self, url: str, filter: Filter) -> AsyncIterator[list[Event]]:
        """All stored events, whatever the filter's `limit`: newest page first, oldest first within each."""
        await checkpoint()
        link, pager = self._link(url), Pager(filter)
        with _naming(link.relay):
            shared = await self._read_shared(link, filter)
        if shared is not None:
            if shared:
                yield shared
            return
        while pager.query is not None:
            with _naming(link.relay):
                events = pager.feed(await link.fetch(pager.query))
            if events:
                yield events

    async def lookup(self, urls: Iterable[str], filter: Filter) -> list[Event]:
        """What the relays hold, without waiting for stragglers. RelayError if none of them answered."""
        answers: list[list[Event]] = []
        failures: list[str] = []
        waits: dict[Relay, anyio.CancelScope] = {}
        for url in urls:
            try:
                waits.setdefault(self._relay_at(url), anyio.CancelScope())
            except UsageError as error:
                failures.append(str(error))

        async def ask(relay: Relay) -> None:
            with waits[relay]:
                try:
                    answers.append(await self.query(relay.url, filter))
                except RelayError as error:
                    failures.append(str(error))
                    return
                if len(answers) == 1:
                    now = loop_time()
                    for other, wait in waits.items():
                        # One that was dialled just now, as all are at start-up, gets the same chance.
                        wait.deadline = (now if other.is_connected else other.dialled_at) + LOOKUP_GRACE_SECONDS

        async with anyio.create_task_group() as tasks:
            for relay in waits:
                tasks.start_soon(ask, relay)
        if not answers:
            raise RelayError(f"No relay answered. {'; '.join(failures)}".strip())
        return list({event.id: event for events in answers for event in events}.values())

    def follow(self, tasks: Tasks, url: str, filter: Filter, follower: Follower) -> None:
        """Feeds `follower` until `tasks` are closed. What it raises is a failure among them."""
        link = self._link(url)
        sharing = self._sharing_of(link.relay)
        following = Following(link, sharing, self._keys.pubkey, filter, follower, self._clock, tasks, taken=self.taken)
        self._followings.append(following)
        kept = next(
            (it for it in self.kept if (it.stand_in.sharing, it.stand_in.shape) == (sharing, following.shape)), None
        )
        following.start(kept)
        if kept:
            self.kept.remove(kept)
            kept.release()
        tasks.on_close(partial(self._unfollow, following))

    def _unfollow(self, following: Following) -> None:
        self._followings.remove(following)
        following.stop()

    def health(self, url: str) -> RelayHealth:
        """The relay is "listening" when every one of this client's follows on it is past EOSE."""
        relay = self._relay_at(url)
        followings = [following for following in self._followings if following.relay is relay]
        troubled = sorted((each for each in followings if each.trouble), key=lambda each: each.is_auth_refused)
        refusal = relay.auth_refusals.words_for(self._keys.pubkey)
        state: RelayState = "connected" if relay.is_connected else "connecting"
        words = str(troubled[-1].trouble) if troubled else relay.record.words
        if relay.is_down:
            state, words = "down", relay.record.words
        elif refusal is not None or (troubled and troubled[-1].is_auth_refused):
            state, words = "auth_refused", refusal or words
        elif followings and all(each.is_listening for each in followings):
            state = "listening"
        return RelayHealth(
            relay.url, state, words, relay.record.dials, relay.record.bad_frames, _dm_service(followings)
        )

    def dm_service(self, url: str) -> DmService:
        """Whether the relay hands this client the gift wraps that it follows."""
        relay = self._relay_at(url)
        return _dm_service(following for following in self._followings if following.relay is relay)

    async def limits(self, url: str) -> RelayLimits:
        """The sizes that the relay states, or the defaults. Never raises."""
        try:
            relay = self._relay_at(url)
        except UsageError:
            return RelayLimits()
        return relay.limits.known if relay.is_down else await relay.limits.get()

    async def wait_connected(self, url: str) -> None:
        """Returns once the relay is connected, which may be now or never. Adds no dial to its backoff's."""
        await checkpoint()
        await self._relay_at(url).wait_connected()

    async def _read_shared(self, link: Link, filter: Filter) -> list[Event] | None:
        return await self._sharing_of(link.relay).read(self._keys.pubkey, filter)

    def _link(self, url: str) -> Link:
        return Link(self._relay_at(url), self._keys, self._clock)


def _dm_service(followings: Iterable[Following]) -> DmService:
    return next((each.dm_service for each in followings if each.dm_service != "unknown"), "unknown")


@contextmanager
def _naming(relay: Relay) -> Iterator[None]:
    try:
        yield
    except RelayError as error:
        raise (DeniedError if is_denial(error) else RelayError)(f"{relay.url}: {error}") from error
