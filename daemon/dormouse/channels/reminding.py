"""Sends the reminders that are due.

One transaction puts a reminder in the outbox and moves it on. It does not pass through the inbox, where it would wait
behind a slow answer to the owner. Its DM names its turn as any answer names its job, so a revived agent finds it.
"""

from dormouse.base.clock import MINUTE
from dormouse.config.schedules import next_turn, parse_schedule
from dormouse.config.senders import OPERATOR
from dormouse.config.settings import Settings
from dormouse.config.zones import local_time
from dormouse.jobs import earlier_life
from dormouse.jobs.job import Channel, Job, Notice
from dormouse.jobs.seams import Delivery
from dormouse.store import history
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.store.history import HistoryEntry
from dormouse.work.mind import conversations, reminders
from dormouse.work.mind.acting_tools import OUTSIDE_WARNING
from dormouse.work.mind.reminders import Reminder

LATE_SECONDS = 2 * MINUTE


async def send(reminder: Reminder, settings: Settings, store: AgentStore, delivery: Delivery) -> None:
    """Turns that were missed collapse into one. Raises RelayError if the way to the owner cannot be looked up."""
    reader, now, due_at = settings.owner.pubkey or OPERATOR, store.now(), reminder.due_at or 0
    next_at = next_turn(parse_schedule(reminder.schedule), due_at, now)
    # Named by the turn that follows, on which two lives agree however many turns the snapshot lags.
    name, turn = f"reminder {reminder.id} of {reminder.created_at}", f"before {next_at}" if next_at else f"at {due_at}"
    is_late = now - due_at >= LATE_SECONDS
    late = f"\n\n(This is late. It was due {local_time(due_at, settings.schedule.timezone)}.)" if is_late else ""
    said = f"Reminder {reminder.id}: {reminder.text}"
    text = said + late + OUTSIDE_WARNING * reminder.untrusted
    letter = await delivery.answer(Job(earlier_life.id_of(name, turn), Channel.DM, reader, 0, Notice(text)), text, None)

    def commit(tx: Tx) -> None:
        if reminders.first(tx) != reminder:  # it was moved, cancelled or sent meanwhile
            return
        was_sent = earlier_life.has_taken(tx, name, turn)
        if not was_sent:
            letter(tx)
            detail = f"reminder {reminder.id}" + ", late" * is_late
            history.add(tx, HistoryEntry(now, "reminder", reader, "sent", detail))
        conversations.add_unasked(tx, reader, said if was_sent else text, untrusted=reminder.untrusted, now=now)
        reminders.mark_sent(tx, reminder, next_at, now)
        tx.save(at_once=reader == OPERATOR)  # no relay holds a record of what the chat has shown

    await store.write(commit)
