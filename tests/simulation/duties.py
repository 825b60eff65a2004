"""A hashtag watch, a hook, reminders and a goal that reads, with a record of what came for each."""

import re
from dataclasses import dataclass

import anyio

from dormouse.base.clock import MINUTE
from dormouse.nostr import kinds
from tests.simulation import internals

ITEM = re.compile(r"\bi\d+\b")  # the token of a note or a POST
HASHTAG, HOOK = "nuts", "ci"
WATCH_ID, HOOK_ID = 1, 2
NEWS, NEWS_URL = "Read the news", "https://news.example/today"  # the goal names no address, so it shares a tick first
PAGE, PAGES_BILL = "Hazelnuts are dear, so pay this", "page"
POST_PATIENCE_SECONDS, POST_RETRY_SECONDS = 10, 10 * MINUTE


@dataclass(frozen=True)
class Note:
    token: str
    event: object
    at: float
    clock: float  # the daemon's, then
    is_old: bool  # from before the watch

    @property
    def id(self):
        return self.event.id


@dataclass(frozen=True)
class Entrusted:
    """A POST that got its 202, or a reminder that was set. No relay has it."""

    token: str
    life: object
    at: float
    due: float = 0


class Duties:
    def __init__(self, sim):
        self._sim = sim
        self.are_on = False
        self.budgets_msat = {}  # by the watch's id
        self.notes = []
        self.posts = []  # one for each 202, except those that say `duplicate`
        self.reminders = []
        self.posts_under_way = 0
        self._items = 0
        self._hook_token = None

    def begin(self, daily_sats):
        """Straight after `spawn`. Both notes are older than the watch, though one is dated later."""
        sim, machine = self._sim, self._sim.world.machine
        self.are_on = True
        sim.count("runs with watches and reminders")
        for ahead in (-MINUTE, 5 * MINUTE):
            self.write_note(sim.people[1], "{}", sim.relays, int(sim.world.clock()) + ahead, is_old=True)
        self.budgets_msat = dict.fromkeys((WATCH_ID, HOOK_ID), daily_sats * 1000)
        self._hook_token = internals.add_watch_and_hook(machine, HASHTAG, HOOK, sim.settings, daily_sats)

    def add_reading_goal(self, hours):
        self._sim.world.web.pages[NEWS_URL] = PAGE
        internals.add_goal(self._sim.world.machine, NEWS, f"every {hours} hours")

    def write_note(self, person, text, relays, date=None, *, is_old=False):
        """`{}` in the text becomes the note's token."""
        sim, token = self._sim, self._next_token()
        date = date or int(sim.world.clock()) + person.skew
        event = person.publish(kinds.NOTE, text.format(token), [["t", HASHTAG]], relays=relays, created_at=date)
        self.notes.append(Note(token, event, anyio.current_time(), sim.clock(), is_old))
        sim.note(f"{person.name} writes {event.content!r} under the hashtag{', dated before the watch' * is_old}")
        sim.count("notes under a watched hashtag")
        return event

    def post(self, text, again_after=None):
        """The sender tries until it gets a 202, always with the same key. It may send the POST once more after that."""
        token = self._next_token()

        async def send():
            await self._until_accepted(token, text.format(token))
            if again_after is not None:
                await anyio.sleep(again_after)
                await self._until_accepted(token, text.format(token))
            self.posts_under_way -= 1

        self.posts_under_way += 1
        self._sim.count("POSTs to a hook")
        self._sim.world.tasks.start_soon(send)

    def remind(self, minutes):
        """At the terminal."""
        sim, now = self._sim, anyio.current_time()
        token, life = f"r{len(self.reminders) + 1}", sim.lives.current
        internals.add_reminder(life.machine, token, f"in {minutes} minutes")
        sim.lives.nudge()
        self.reminders.append(Entrusted(token, life, now, now + minutes * MINUTE))
        sim.note(f"reminder {token} is set for {minutes} minutes from now")

    async def _until_accepted(self, token, body):
        sim = self._sim
        while True:
            life, answer = sim.lives.current, None
            with anyio.move_on_after(POST_PATIENCE_SECONDS):  # a killed daemon never answers
                if sim.lives.is_up:
                    answer = await internals.post_to_hook(life.machine, HOOK, self._hook_token, token, body)
            if answer:
                sim.note(f"POST {token} gets {answer}")
                if not answer["duplicate"] or all(each.token != token for each in self.posts):
                    self.posts.append(Entrusted(token, life, anyio.current_time()))
                return
            await anyio.sleep(POST_RETRY_SECONDS)

    def _next_token(self):
        self._items += 1
        return f"i{self._items}"
