"""What one run of a handler does, each thing through the job's journal.

A step's key is its kind and how many of that kind came before it, so a handler that runs again meets its own record.
Calls within a step of the handler's own are counted apart, since they are not made again. So are those of its other
tasks and threads, by what they are about, since those may come in another order.
"""

import asyncio
import json
import math
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any

import anyio
from anyio.abc import TaskGroup
from anyio.from_thread import BlockingPortal
from anyio.lowlevel import checkpoint_if_cancelled

from dormouse.base import threads
from dormouse.base.errors import DormouseError, RelayError, StorageError, UsageError
from dormouse.base.waiting import loop_time
from dormouse.books.reservations import UnaffordableError
from dormouse.config.senders import NOBODY
from dormouse.jobs import stages
from dormouse.jobs.inbox import JobGoneError
from dormouse.jobs.job import Job
from dormouse.jobs.journal import Journal, Step
from dormouse.jobs.rights import granted, rights_of
from dormouse.lightning.invoices import Invoice
from dormouse.models.base import ModelError
from dormouse.plugins.awaiting import Calls
from dormouse.plugins.base import Handler
from dormouse.plugins.context import ActionResult, PurchaseResult, within_step
from dormouse.skills.limits import MAX_MODEL_CALLS
from dormouse.store.connection import together
from dormouse.work.buying.inputs import checked
from dormouse.work.handlers import state
from dormouse.work.handlers.abilities import Abilities
from dormouse.work.mind.conversations import person_of
from dormouse.work.mind.memory import situation_for
from dormouse.work.mind.toolkit import Tick
from dormouse.work.payees import read_target

MOST_PER_RUN = {"reply": 20, "post": 3, "pay": 8, "buy": 8, "ask": MAX_MODEL_CALLS}
MAX_STEPS = 1000  # of all kinds

_ENDED = "The handler has ended, so it can do nothing more."


def _payee_in(to: object) -> object:
    """A handler that runs again may fetch a new invoice for the same thing, so one is known only by its amount."""
    with suppress(DormouseError):  # the payment will say what is wrong with it
        if isinstance(to, str) and isinstance(target := read_target(to), Invoice):
            return f"an invoice for {target.amount_msat} msat"
    return to


class JournaledActions:
    def __init__(
        self,
        abilities: Abilities,
        handler: Handler,
        job: Job,
        journal: Journal,
        scope: anyio.CancelScope,
        portal: BlockingPortal,
        tasks: TaskGroup,
    ) -> None:
        """The `scope` ends the handler. Its deadline stands still while the agent works for it."""
        self.portal, self.loop_thread = portal, threading.get_ident()
        self.calls = Calls()
        self.interruption: Exception | None = None
        """Why the job has to wait. The handler is cancelled for it, so that no `except` of its own can hide it."""
        self._abilities = abilities
        self._handler = handler
        self._job = job
        self._journal = journal
        self._scope = scope
        self._tasks = tasks
        self._task = asyncio.current_task()
        self._paying = anyio.Lock()  # the policy adds up a job's payments, and must see each before the next
        self._counts: Counter[str] = Counter()
        self._series: Counter[str] = Counter()
        self._readings: dict[str, Any] = {}
        self._questions: list[anyio.CancelScope] = []
        self._under_way, self._seconds_left, self._is_closed = 0, 0.0, False

    @property
    def has_replied(self) -> bool:
        return any(key.startswith(f"{self._handler.name}/reply/") for key in self._journal.recorded)

    def close(self) -> None:
        self._is_closed = True
        for question in self._questions:
            question.cancel()

    async def reply(self, text: str) -> None:
        key = self._key("reply", text)
        await self._step(key, partial(self._abilities.reply, self._job, key, text))

    async def post(self, text: str) -> ActionResult:
        key = self._key("post", text)

        async def post() -> Step:
            return await self._abilities.post(await self._tick(), key, text)

        return ActionResult(*await self._step(key, post))

    async def pay(self, to: str, sats: int | None) -> ActionResult:
        key = self._key("pay", _payee_in(to))

        async def pay() -> Step:
            await self._abilities.begin(self._job)
            await self._record_readings()
            return await self._abilities.pay(await self._tick(), key, to, sats)

        return ActionResult(*await self._step(key, pay, self._paying))

    async def buy(self, target: str, inputs: Mapping[str, Any], max_sats: int) -> PurchaseResult:
        given = checked(dict(inputs) if isinstance(inputs, Mapping) else inputs)
        key = self._key("buy", target and f"{target} {json.dumps(given, sort_keys=True)}")

        async def buy() -> Step:
            await self._abilities.begin(self._job)
            await self._record_readings()
            arguments = {"target": target, "inputs": given, "max_sats": max_sats}
            return await self._abilities.buy(await self._tick(), key, arguments)

        return PurchaseResult(*await self._step(key, buy, self._paying))

    async def ask(self, prompt: str, instructions: str) -> str:
        key = self._key("ask", prompt)
        action = partial(self._abilities.ask, self._job, self._counts["ask"], prompt, str(instructions))
        self._questions.append(question := anyio.CancelScope())
        try:
            answer = await self._step(key, action, scope=question)
        finally:
            question.cancel()  # unlike a payment, it can be given up halfway
        if "error" in answer:
            raise DormouseError(answer["error"])
        return str(answer["text"])

    async def get(self, key: str, *, of_sender: bool) -> Any:
        step_key = self._key(f"get {of_sender:d} {key}")
        if step_key in self._journal.recorded:
            return self._journal.recorded[step_key]
        with self._deadline_stopped():
            self._readings[step_key] = await self._abilities.get(self._person(of_sender), key)
        return deepcopy(self._readings[step_key])

    async def change(self, key: str, change: Callable[[Any], Any], *, of_sender: bool) -> Any:
        action = partial(self._abilities.change, self._person(of_sender), key, change)
        return await self._step(self._key(f"change {of_sender:d} {key}"), action, self._abilities.changing_state)

    async def begin_step(self, name: str) -> tuple[str, bool]:
        key = self._key(f"step {name}")
        if key not in self._journal.recorded:
            await self._carry_out(self._record_readings)
        return key, key in self._journal.recorded

    async def end_step(self, key: str, value: object) -> Any:
        async def record() -> Step:
            return Step(json.loads(state.as_json(value)))

        return await self._step(key, record)

    def _key(self, kind: str, subject: object = "any") -> str:
        if not (isinstance(subject, str) and subject.strip()):
            raise UsageError(f"The first argument of {kind} must be text, and not empty.")
        self._counts[kind] += 1
        if self._counts[kind] > MOST_PER_RUN.get(kind, MAX_STEPS):
            raise UsageError(f"A handler can {kind.split()[0]} at most {self._counts[kind] - 1:,} times in one run.")
        if self._counts.total() > MAX_STEPS:
            raise UsageError(f"A handler can take at most {MAX_STEPS:,} steps in one run.")
        is_in_order = asyncio.current_task() is self._task or threads.serves_own_thread.get()
        series = f"{self._handler.name}/{kind}"
        if within_step.get() or not is_in_order:
            series += "/" + sha256(ascii([within_step.get(), is_in_order or subject]).encode()).hexdigest()[:16]
        self._series[series] += 1
        return f"{series}/{self._series[series]}"

    async def _step(
        self,
        key: str,
        action: Callable[[], Awaitable[Step]],
        lock: anyio.Lock | None = None,
        scope: anyio.CancelScope | None = None,
    ) -> Any:
        async def act() -> Step:
            step = await action()
            await self._record_readings()
            return replace(step, effect=together(partial(stages.begin, queued=self._job), step.effect))

        async def take() -> None:
            with scope or nullcontext():
                async with lock or nullcontext():
                    await self._journal.step(key, act)

        if key not in self._journal.recorded:
            await self._carry_out(take)
        if key not in self._journal.recorded:
            raise UsageError(_ENDED)
        return self._journal.recorded[key]

    async def _record_readings(self) -> None:
        """Only once something is done that may rest on them, so that jobs which wait hold no copies of the state."""

        async def reading(value: object) -> Step:
            return Step(value)

        for key, value in list(self._readings.items()):
            await self._journal.step(key, partial(reading, value))

    async def _carry_out(self, work: Callable[[], Awaitable[None]]) -> None:
        """In a task of the agent's own, which the handler can neither cut off nor leave running after its job."""
        if self._is_closed or self.interruption:
            raise UsageError(_ENDED)
        done = anyio.Event()
        failure: Exception | None = None

        async def run() -> None:
            nonlocal failure
            try:
                with self._deadline_stopped():
                    await self._abilities.check_wanted(self._job)
                    await work()
            except (UnaffordableError, ModelError, RelayError, StorageError, JobGoneError) as error:
                self.interruption, failure = self.interruption or error, UsageError(_ENDED)
                self._scope.cancel()
            except Exception as error:
                failure = error
            finally:
                done.set()

        self._tasks.start_soon(run)
        await done.wait()
        await checkpoint_if_cancelled()
        if failure:
            raise failure

    @contextmanager
    def _deadline_stopped(self) -> Iterator[None]:
        if not self._under_way:
            self._seconds_left, self._scope.deadline = self._scope.deadline - loop_time(), math.inf
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1
            if not self._under_way:
                self._scope.deadline = loop_time() + self._seconds_left

    async def _tick(self) -> Tick:
        job, settings = self._job, self._abilities.settings
        rights = granted(rights_of(job.channel, job.sender, settings), self._handler.rights)
        may_be_repeat = await self._abilities.may_be_repeat(job)
        situation = replace(situation_for(rights, settings), may_be_repeat=may_be_repeat, in_skill=True)
        return Tick(job, self._journal, person_of(job.sender, settings), situation, [])

    def _person(self, of_sender: bool) -> str:
        return person_of(self._job.sender, self._abilities.settings) if of_sender else NOBODY
