"""A line to one ContextVM server: sends it signed requests, and keeps what it says to each."""

from collections.abc import Callable, Sequence

import anyio

from dormouse.base.clock import MINUTE
from dormouse.base.errors import RelayError
from dormouse.base.scheduler import Tasks
from dormouse.base.waiting import Changes, owned_tasks
from dormouse.nostr.contextvm import envelopes
from dormouse.nostr.events import Event
from dormouse.nostr.keys import Keys
from dormouse.relays.client import RelayClient
from dormouse.relays.relay_types import Verdict

SKEW_SECONDS = 10 * MINUTE  # the server dates its answers by its own clock
MAX_REPLIES = 64  # kept for one request; the newest stay, since the result comes last

Wanted = Callable[[Event], object]


class Line:
    def __init__(self, keys: Keys, relays: RelayClient, tasks: Tasks, server: str, urls: Sequence[str]) -> None:
        self._keys = keys
        self._relays = relays
        self._tasks = tasks
        self._server = server
        self._urls = urls
        self._ears: dict[str, _Ear] = {}
        self._replies: dict[str, dict[str, Event]] = {}
        self.changes = Changes()

    def listen_for(self, request: Event) -> None:
        """The first request sets how far back the relays are read, which finds the answers that they store."""
        self._replies.setdefault(request.id, {})
        for url in self._urls:
            if url not in self._ears:
                self._ears[url] = ear = _Ear(self, request.created_at - SKEW_SECONDS)
                self._relays.follow(self._tasks, url, {"kinds": list(envelopes.KINDS), "#p": [self._keys.pubkey]}, ear)

    async def hear(self, request: Event, wanted: Wanted, seconds: float) -> list[Event]:
        """Waits for replies that are `wanted`. Empty if none comes in time."""

        def found() -> list[Event]:
            return list(filter(wanted, self._replies[request.id].values()))

        self.listen_for(request)
        await self.changes.wait_until(found, seconds)
        return found()

    async def ask(self, request: Event, sent: Event, wanted: Wanted, seconds: float) -> list[Event]:
        """The same, after sending the request in its envelope. Raises RelayError if no relay took that."""
        problems = dict.fromkeys(self._urls, "it could not be listened to")

        async def send(url: str) -> None:
            await self.changes.until(lambda: self._ears[url].is_live)  # a relay keeps no ephemeral answer
            delivery = await self._relays.publish(url, sent)
            if delivery.verdict is Verdict.ACCEPTED:
                del problems[url]
            else:
                problems[url] = delivery.words or delivery.verdict

        self.listen_for(request)
        async with owned_tasks() as sending:
            for url in self._urls:
                sending.start_soon(send, url)
            replies = await self.hear(request, wanted, seconds)
        if not replies and len(problems) == len(self._urls):
            words = "; ".join(f"{url}: {problem}" for url, problem in problems.items())
            raise RelayError(f"No relay took the request ({words}).")
        return replies

    def take(self, event: Event) -> None:
        message = envelopes.open_envelope(self._keys, event)
        if message and message.pubkey == self._server:
            replies = self._replies.get(message.tag("e") or "")
            if replies is not None:
                replies[message.id] = message
                if len(replies) > MAX_REPLIES:
                    del replies[next(iter(replies))]
                self.changes.notify()


class _Ear:
    """Follows one relay."""

    def __init__(self, line: Line, since: int) -> None:
        self._line = line
        self._since = since
        self.is_live = False

    def since(self) -> int:
        return self._since

    async def take(self, events: list[Event], *, stored: bool) -> None:
        for event in events:
            self._line.take(event)
            await anyio.lowlevel.checkpoint()

    async def caught_up(self, as_of: int) -> None:
        self.is_live = True
        self._line.changes.notify()

    def interrupted(self) -> None:
        self.is_live = False
