"""Adds a job when a scheduled skill or handler is due. Turns that were missed collapse into one."""

from dormouse.base.scheduler import Routine, Tasks
from dormouse.config.identity import Identity
from dormouse.config.schedules import next_turn, parse_schedule
from dormouse.config.senders import NOBODY, OPERATOR
from dormouse.jobs import inbox
from dormouse.jobs.job import Channel, HandlerCall, Job, Request, SkillCall
from dormouse.jobs.seams import Delivery, Receipt
from dormouse.skills.nesting import is_paid
from dormouse.store.connection import Effect, Tx
from dormouse.store.database import AgentStore
from dormouse.work.handlers import records
from dormouse.work.skills import skills, trials
from dormouse.work.skills.running import log_errors


def add_due(tx: Tx, now: int) -> list[int]:
    """Returns when each is next due."""
    dates = []
    for name, due_at in skills.due_dates(tx).items():
        skill = skills.get(tx, name)
        if due_at <= now:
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

    def __init__(self, identity: Identity, store: AgentStore, tasks: Tasks, delivery: Delivery) -> None:
        self._identity = identity
        self._store = store
        self._delivery = delivery
        self._routine = Routine(self._keep_dates, tasks)

    def look_again(self) -> None:
        self._routine.wake()

    async def look(self) -> list[int]:
        """Returns the times at which there will be more to do."""
        store, now = self._store, self._store.now()
        due_dates, (cut_off, deadlines) = await store.write(
            lambda tx: (add_due(tx, now), trials.sweep(tx, store.folder, self._identity.settings, now))
        )
        log_errors(self._identity.log, *cut_off)
        return due_dates + deadlines

    async def answer(self, job: Job, text: str, receipt: Receipt | None) -> Effect:
        return await self.notify(self._identity.settings.owner.pubkey or OPERATOR, text)

    async def notify(self, reader: str, text: str) -> Effect:
        return await self._delivery.notify(reader, text)

    async def _keep_dates(self) -> None:
        if dates := await self.look():
            self._routine.wake_at(min(dates))
