"""The model's tools for reminders. None needs approval, so code tells the owner of what a page may have changed."""

from pydantic import Field

from dormouse.base.text import quoted, shortened
from dormouse.config.identity import Identity
from dormouse.config.schedules import EXAMPLES
from dormouse.config.senders import OPERATOR
from dormouse.jobs.rights import Act
from dormouse.jobs.seams import Messenger
from dormouse.store.connection import Effect, together
from dormouse.store.database import AgentStore
from dormouse.work.mind import reminders
from dormouse.work.mind.action_base import Result
from dormouse.work.mind.reminders import Reminder
from dormouse.work.mind.toolkit import Arguments, Tick, built_in

MOST_PER_TICK = 10
LISTED = 25  # as many as fit in a tool's result
LISTED_CHARS = 100
HIDDEN = "(its text drew on outside text, and is shown only with show_all)"


class _New(Arguments):
    text: str = Field(description="Sent exactly as written")
    when: str = Field(description=f"In the owner's time, such as {EXAMPLES}")


class _Which(Arguments):
    id: int


class _Move(_Which):
    when: str


class _Listing(Arguments):
    containing: str = ""
    show_all: bool = False


class ReminderTools:
    def __init__(self, identity: Identity, store: AgentStore, messenger: Messenger) -> None:
        self._identity = identity
        self._store = store
        self._messenger = messenger
        self._zone = identity.settings.schedule.timezone

    @built_in(Act.REMIND, _New, "Send your owner a fixed text at a time.", most_per_tick=MOST_PER_TICK, speaks=True)
    async def set_reminder(self, tick: Tick, arguments: _New) -> Result:
        store, tainted = self._store, tick.situation.tainted
        new = await store.read(
            reminders.drafted, arguments.text, arguments.when, self._zone, store.now(), tainted=tainted
        )
        return Result(f"Reminder {new.id} is set: {self._when(new)}.", effect=lambda tx: reminders.put(tx, new))

    @built_in(Act.REMIND, _Move, "Snooze a reminder, or change its time.", most_per_tick=MOST_PER_TICK)
    async def move_reminder(self, tick: Tick, arguments: _Move) -> Result:
        store, tainted = self._store, tick.situation.tainted
        old = await store.read(reminders.get, arguments.id)
        new = await store.read(reminders.moved, old.id, arguments.when, self._zone, store.now(), tainted=tainted)
        text = reminders.word_of_move(old.id, new, self._zone)
        return Result(text, effect=together(lambda tx: reminders.put(tx, new), await self._told(tick, old, text)))

    @built_in(Act.REMIND, _Which, "Cancel a reminder.", most_per_tick=MOST_PER_TICK)
    async def cancel_reminder(self, tick: Tick, arguments: _Which) -> Result:
        old = await self._store.read(reminders.get, arguments.id)
        text = f"Reminder {old.id} is cancelled."
        return Result(text, effect=together(lambda tx: reminders.remove(tx, old.id), await self._told(tick, old, text)))

    @built_in(Act.REMIND, _Listing, "List the reminders to come.")
    async def list_reminders(self, tick: Tick, arguments: _Listing) -> Result:
        words = arguments.containing.casefold()
        found = [each for each in await self._store.read(reminders.every) if words in each.text.casefold()]
        listed, shows_all = found[:LISTED], arguments.show_all
        lines = [
            f"- Reminder {each.id} ({self._when(each)}): "
            + (HIDDEN if each.untrusted and not shows_all else quoted(shortened(each.text, LISTED_CHARS)))
            for each in listed
        ]
        more = [f"There are {len(found) - LISTED} later ones."] if len(found) > LISTED else []
        untrusted = shows_all and any(each.untrusted for each in listed)
        return Result("\n".join(lines + more) or "There are none.", untrusted=untrusted)

    def _when(self, reminder: Reminder) -> str:
        return reminders.when_due(reminder, self._zone)

    async def _told(self, tick: Tick, old: Reminder, change: str) -> Effect | None:
        """With all that the owner needs to set it again. The model's own answer might leave the change out."""
        if not tick.situation.tainted:
            return None
        reader = OPERATOR if tick.job.sender == OPERATOR else self._identity.settings.owner.pubkey or OPERATOR
        was = f"It was {quoted(old.text)}" + (f" ({self._when(old)})" if old.due_at else "")
        return await self._messenger.notify(reader, f"{change} {was}.\n\n(I did this after reading outside text.)")


TOOLS = (
    ReminderTools.set_reminder,
    ReminderTools.move_reminder,
    ReminderTools.cancel_reminder,
    ReminderTools.list_reminders,
)
