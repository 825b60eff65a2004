"""Keeps the times of skills, handlers, one-time goals and reminders. Turns that were missed collapse into one."""

from dormouse.base.clock import is_past
from dormouse.base.errors import RelayError
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import Observable
from dormouse.channels.heartbeat import beat
from dormouse.config.identity import Identity
from dormouse.config.schedules import next_turn, parse_schedule
from dormouse.config.senders import NOBODY, OPERATOR
from dormouse.jobs import inbox
from dormouse.jobs.executor import RETRY_SECONDS
from dormouse.jobs.job import Channel, HandlerCall, Job, Request, SkillCall
from dormouse.jobs.seams import Delivery, Receipt
from dormouse.skills.runs import Run
from dormouse.store.connection import Effect, Tx
from dormouse.store.database import AgentStore
from dormouse.work.handlers import records
from dormouse.work.mind import goals, reminders
from dormouse.work.mind.due_dates import DueDateSet
from dormouse.work.mind.reminders import Reminder
from dormouse.work.skills import skills
from dormouse.work.skills.cut_off import sweep
from dormouse.work.skills.skill_runs import log_errors


def add_due(tx: Tx, now: int) -> list[int]:
    """Returns when each is next due."""
    dates = []
    for name, due_at in skills.due_dates(tx).items():
        skill = skills.get(tx, name)
        if due_at <= now:
            from dormouse.skills.nesting import is_paid

            _add_turn(tx, name, due_at, SkillCall(name), now, thinks=is_paid(skill, skills.library(tx)))
        dates.append(next_turn(parse_schedule(skill.schedule), due_at, now))
        if dates[-1] != due_at:
            skills.set_due(tx, name, dates[-1])
    for handler in (each for record in records.every(tx) for each in record.handlers if each.due_at):
        if handler.due_at <= now:
            _add_turn(tx, handler.name, handler.due_at, HandlerCall([handler.name]), now, thinks=False)
        dates.append(next_turn(parse_schedule(handler.schedule), handler.due_at, now))
        records.set_due(tx, handler, dates[-1] or 0)
    return list(filter(None, dates))


def _add_turn(tx: Tx, name: str, due_at: int, request: Request, now: int, *, thinks: bool) -> None:
    if all(job.request != request for job in inbox.of_sender(tx, NOBODY)):
        inbox.add(tx, Job(f"{name}@{due_at}", Channel.HEARTBEAT, NOBODY, due_at, request, thinks), now)


class Timetable:
    """It also delivers what comes of a turn: to the owner, or else to the operator."""

    def __init__(
        self, identity: Identity, store: AgentStore, tasks: Tasks, delivery: Delivery, cleared: Observable[bool]
    ) -> None:
        """No reminder goes out unless the agent is `cleared`, since another life may have sent it."""
        self._identity = identity
        self._store = store
        self._delivery = delivery
        self._cleared = cleared
        self._routine = Routine(self._keep_dates, tasks)
        self._looked_at: int | None = None
        self._has_reminder_due = False

    def look_again(self, since: int | None = None) -> None:
        """An agent that was put away has kept its times `since` then."""
        if self._looked_at is None:
            self._looked_at = since or self._store.now()
            self._store.subscribe(DueDateSet, lambda _: self._routine.wake())
            self._cleared.observe(self._follow_clearance)
        self._routine.wake()

    async def look(self) -> list[int]:
        """Returns the times at which there will be more to do."""
        store, settings, now = self._store, self._identity.settings, self._store.now()

        def look(tx: Tx) -> tuple[list[int], list[Run], Reminder | None]:
            cut_off, deadlines = sweep(tx, store.folder, settings, now)
            reminders.pull_in(tx, now)
            return add_due(tx, now) + self._beat_for_goals(tx, now) + deadlines, cut_off, reminders.first(tx)

        dates, cut_off, reminder = await store.write(look)
        log_errors(self._identity.log, *cut_off)
        return dates + await self._remind(reminder)

    def _beat_for_goals(self, tx: Tx, now: int) -> list[int]:
        """A goal that names one time gets one heartbeat then. If that cannot work on it, a regular one will."""
        if self._looked_at is None:
            return []
        dates, since, self._looked_at = goals.one_times(tx), self._looked_at, now
        if any(since < date <= now for date in dates):
            beat(tx, self._identity.settings, now, regardless=True)
        return [date for date in dates if date > now]

    async def _remind(self, reminder: Reminder | None) -> list[int]:
        store = self._store
        while reminder and is_past(reminder.due_at, store.now()):
            from dormouse.channels.reminding import send

            self._has_reminder_due = True
            if not self._cleared.value:
                return []
            try:
                await send(reminder, self._identity.settings, store, self._delivery)
            except RelayError:
                return [store.now() + RETRY_SECONDS]
            reminder = await store.read(reminders.first)
        self._has_reminder_due = False
        return [reminder.due_at] if reminder and reminder.due_at else []

    def _follow_clearance(self) -> None:
        if self._has_reminder_due and self._cleared.value:
            self._routine.wake()

    async def answer(self, job: Job, text: str, receipt: Receipt | None) -> Effect:
        return await self.notify(self._identity.settings.owner.pubkey or OPERATOR, text)

    async def notify(self, reader: str, text: str) -> Effect:
        return await self._delivery.notify(reader, text)

    async def _keep_dates(self) -> None:
        if dates := await self.look():
            self._routine.wake_at(min(dates))
