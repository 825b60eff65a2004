"""One REQ's events, held within bounds between the socket's reader and whoever asked."""

from collections.abc import Callable
from typing import Protocol

from dormouse.base.errors import RelayError
from dormouse.base.waiting import Changes, loop_time
from dormouse.nostr.events import Event, InvalidEventError, parse_event
from dormouse.nostr.filters import Filter, matches
from dormouse.relays.paging import CROWDED_SECOND_EVENTS, Page
from dormouse.relays.slots import Traffic

# Past these, the rest of an answer is left for the next page, as if the relay had capped it.
MAX_STORED_EVENTS = CROWDED_SECOND_EVENTS
MAX_STORED_CHARS = 8 << 20
# Past these, the subscription is dropped: the relay is a better queue than our memory.
MAX_LIVE_EVENTS = 2000
MAX_LIVE_CHARS = 4 << 20


class StaleSubscriptionError(RelayError):
    """We gave the subscription up, through no fault of the relay."""


class Heir(Protocol):
    """Takes a live subscription's news as it comes, without waiting."""

    def wants(self, body: dict[str, object]) -> bool:
        """Asked before the event is verified, so that a flood for nobody costs little."""

    def put(self, event: Event, chars: int) -> None: ...

    def prove(self, loop_seconds: float) -> None: ...

    def end(self, error: RelayError) -> None: ...


class Subscription:
    def __init__(self, subscription_id: str, wanted: Filter, use: Traffic, *, rank: int) -> None:
        self.id = subscription_id
        self.use = use
        self.rank = rank
        """How many others were open on the socket when it was sent."""
        self.sent_at = loop_time()
        self.frames = self.chars = 0
        self.is_live = False
        """EOSE has come."""
        self.proved_at: float | None = None
        """A loop time before which all that the relay sent has arrived here."""
        self.error: RelayError | None = None
        self.changes = Changes()
        """Of `is_live` and `error`."""
        self.on_news: Callable[[], None] | None = None
        """Called when a live event, a proof or an error comes."""
        self._wanted = wanted
        self._page = Page()
        self._stored_chars = 0
        self._newest_left_out: int | None = None
        self._live: list[Event] = []
        self._live_chars = 0
        self._heir: Heir | None = None

    @property
    def overflowed(self) -> bool:
        return len(self._live) > MAX_LIVE_EVENTS or self._live_chars > MAX_LIVE_CHARS

    @property
    def has_news(self) -> bool:
        return bool(self._live) or self.proved_at is not None or self.error is not None

    def add(self, body: dict[str, object], chars: int) -> bool:
        """Keeps the event if it is genuine and was asked for; False if it is not."""
        self.frames += 1
        if not self.is_live and not self._note_stored(body.get("created_at"), chars):
            return True
        if self._heir and not self._heir.wants(body):
            return True
        try:
            event = parse_event(body)
        except InvalidEventError:
            return False
        if not matches(self._wanted, event):
            return False
        if self._heir:
            self._heir.put(event, chars)
        elif self.is_live:
            self._put(event, chars)
        else:
            self._page.events.append(event)
        return True

    def put_if_wanted(self, event: Event, chars: int) -> None:
        """For a live event that another subscription has verified."""
        if matches(self._wanted, event):
            self._put(event, chars)

    def _put(self, event: Event, chars: int) -> None:
        self._live.append(event)
        self._live_chars += chars
        self._tell()

    def hand_over(self, heir: Heir | None) -> None:
        """From now on its news goes to `heir`. What it holds is dropped."""
        self._heir = heir
        self.pop_page()
        self.pop_live()

    def _note_stored(self, date: object, chars: int) -> bool:
        """Records an event's date for paging; False if there is no room for the event."""
        if type(date) is not int or not self._wanted.get("since", 0) <= date <= self._wanted.get("until", date):
            return True  # it cannot match
        self._stored_chars += chars
        if len(self._page.dates) >= MAX_STORED_EVENTS or self._stored_chars > MAX_STORED_CHARS:
            self._newest_left_out = max(date, self._newest_left_out or 0)
            return False
        self._page.dates.append(date)
        return True

    def go_live(self) -> None:
        self.frames += 1
        self.is_live = True
        self.changes.notify()

    def prove(self, loop_seconds: float) -> None:
        if self._heir:
            self._heir.prove(loop_seconds)
        elif self.error is None:
            self.proved_at = loop_seconds
            self._tell()

    def end(self, error: RelayError) -> None:
        self.error = error
        self.changes.notify()
        self._tell()
        if self._heir:
            self._heir.end(error)

    def pop_page(self) -> Page:
        page, self._page = self._page, Page()
        if self._newest_left_out is not None:
            # Whatever order the relay sent them in, the page reaches back no further than this.
            page.dates = [max(date, self._newest_left_out) for date in page.dates]
        return page

    def pop_live(self) -> list[Event]:
        events, self._live, self._live_chars = self._live, [], 0
        return events

    def _tell(self) -> None:
        if self.on_news:
            self.on_news()
