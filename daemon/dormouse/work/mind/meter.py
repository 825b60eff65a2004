"""The one way to the model: each call is covered by the job's reservation first, and its true cost is booked."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from dormouse.base.errors import describe
from dormouse.base.waiting import loop_time
from dormouse.books import payments, reservations
from dormouse.books.limits import Refusal
from dormouse.books.prepaid import Prepaid
from dormouse.books.reservations import UnaffordableError
from dormouse.config.identity import Identity
from dormouse.config.settings import ModelSection
from dormouse.jobs.job import Job
from dormouse.jobs.journal import Tracer
from dormouse.jobs.outages import Outages
from dormouse.jobs.waitlist import UnderWay
from dormouse.models.base import (
    Completion,
    ContextOverflowError,
    Message,
    Model,
    ModelError,
    OutOfCreditError,
    PromptRefusedError,
    ToolCall,
    ToolSpec,
)
from dormouse.models.sizes import most_prompt_tokens
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.work.mind.nodes import ChosenNode, Nodes

FRAMING_TOKENS = 500  # a server's chat template, and its own words on how to call tools

_Priced = tuple[Completion, int | None]  # None is the flat rate


def priced_msat(model: ModelSection, prompt_tokens: int, completion_tokens: int) -> int:
    sats_per_million = prompt_tokens * (model.input_sats_per_million or 0) + completion_tokens * (
        model.output_sats_per_million or 0
    )
    return math.ceil(round(sats_per_million * MSAT_PER_SAT / 1_000_000, 6))


class Meter:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        *,
        model: Model,
        frugal_model: Model,
        nodes: Nodes | None,
        outages: Outages,
        tracer: Tracer | None = None,
    ) -> None:
        self._tracer = tracer
        self._identity = identity
        self._store = store
        self._models = {False: model, True: frugal_model}
        self._nodes = nodes
        self._outages = outages
        self._reasons = {False: False, True: False}  # whether the model does, and whether the frugal one does
        self._under_way: dict[str, list[int | None]] = {}  # for each job, the most that its unanswered calls can cost

    def model_name(self, *, frugal: bool) -> str:
        """Of the model that the next call goes to."""
        if self._nodes:
            return self._nodes.in_order()[0].models[frugal][0]
        settings = self._identity.settings
        return (settings.low_balance.model if frugal else None) or settings.model.label

    async def complete(
        self, job: Job, messages: Sequence[Message], tools: Sequence[ToolSpec], *, frugal: bool
    ) -> Completion:
        """Raises ModelError, or UnaffordableError if the most that the call can cost does not fit the limits."""
        try:
            completion = await self._with_room_to_reason(partial(self._call, job, messages, tools, frugal), frugal)
        except ModelError as error:
            if not isinstance(error, PromptRefusedError):
                await self._outages.failed(job, error)
            raise
        await self._outages.answered()
        return completion

    async def cover(self, job: Job, msat: int) -> None:
        """Makes the job's reservation hold that much beyond what it has spent. Raises UnaffordableError."""

        def extend(tx: Tx, now: int) -> None:
            reservations.extend(tx, job.id, msat, payments.spent_by(tx, job.id), self._identity.settings, now)

        await self._store.write(extend, self._store.now())

    async def book_cut_short(self, job: Job) -> None:
        """Calls that were cancelled may be charged in full."""
        for most_msat in self._under_way.pop(job.id, ()):
            await self._store.write(reservations.spend, job.id, most_msat)

    async def _with_room_to_reason(self, call: Callable[[int], Awaitable[Completion]], frugal: bool) -> Completion:
        """A model that reasons is given `model.reasoning_tokens` more, if the limits and its context have room.

        The call that shows it to be one is made again if it was cut off.
        """
        settings = self._identity.settings.model
        roomy_tokens = settings.max_tokens + settings.reasoning_tokens
        if self._reasons[frugal] and settings.reasoning_tokens:
            try:
                return await call(roomy_tokens)
            except (ContextOverflowError, UnaffordableError) as error:
                if isinstance(error, UnaffordableError) and error.refusal is not Refusal.TICK_LIMIT:
                    raise
                return await call(settings.max_tokens)
        first = await call(settings.max_tokens)
        if not (first.cut_off and first.reasons and settings.reasoning_tokens):
            return first
        try:
            return await call(roomy_tokens)
        except (ContextOverflowError, UnaffordableError):
            return first

    async def _call(
        self, job: Job, messages: Sequence[Message], tools: Sequence[ToolSpec], frugal: bool, max_tokens: int
    ) -> Completion:
        traced = partial(self._traced, job, messages, tools, max_tokens)

        async def at_node(node: ChosenNode) -> Completion:
            call = partial(self._at_node, job, messages, tools, frugal, max_tokens, node)
            return await traced(node.models[frugal][0], call)

        if self._nodes:
            completion = await self._nodes.ask(at_node)
        else:
            call = partial(self._at_server, job, messages, tools, frugal, max_tokens)
            completion = await traced(self.model_name(frugal=frugal), call)
        self._reasons[frugal] = completion.reasons
        return completion

    async def _traced(
        self,
        job: Job,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec],
        max_tokens: int,
        model_name: str,
        call: Callable[[], Awaitable[_Priced]],
    ) -> Completion:
        if (tracer := self._tracer) is None:
            return (await call())[0]
        prompt = {"messages": list(map(_shown, messages)), "tools": list(map(asdict, tools)), "max_tokens": max_tokens}
        await tracer.note(job.id, "prompt", model=model_name, **prompt)
        began = loop_time()
        try:
            completion, cost_msat = await call()
        except (ModelError, UnaffordableError) as error:
            reason = error.refusal if isinstance(error, UnaffordableError) else describe(error)
            await tracer.note(job.id, "no answer", reason=reason)
            raise
        answer = {name: getattr(completion, name) for name in ("text", "prompt_tokens", "completion_tokens", "cut_off")}
        answer |= {"tool_calls": _shown_calls(completion.tool_calls), "cost_msat": cost_msat}
        await tracer.note(job.id, "answer", seconds=round(loop_time() - began, 3), **answer)
        return completion

    async def _at_server(
        self, job: Job, messages: Sequence[Message], tools: Sequence[ToolSpec], frugal: bool, max_tokens: int
    ) -> _Priced:
        settings = self._identity.settings.model
        ask = partial(self._models[frugal].complete, messages, tools, max_tokens)

        async def at_flat_rate() -> _Priced:
            return await ask(), None

        if not settings.is_metered:
            return await self._booked(job, None, at_flat_rate)
        size = most_prompt_tokens(messages, tools)
        most_msat = priced_msat(settings, size + FRAMING_TOKENS, max_tokens)
        return await self._booked(job, most_msat, partial(self._by_tokens, ask, size, max_tokens, most_msat))

    async def _at_node(
        self,
        job: Job,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec],
        frugal: bool,
        max_tokens: int,
        node: ChosenNode,
    ) -> _Priced:
        prepaid, (name, model) = node.prepaid, node.models[frugal]
        ask = partial(model.complete, messages, tools, max_tokens)
        most_msat = await prepaid.node.max_cost_msat(name, messages, tools, max_tokens)
        try:
            priced = await self._booked(job, most_msat, partial(_on_credit, prepaid, job, most_msat, ask))
        except OutOfCreditError as error:  # the node's own figure, once; it took nothing
            most_msat = max(most_msat, error.needed_msat or 0)
            priced = await self._booked(job, most_msat, partial(_on_credit, prepaid, job, most_msat, ask))
        await prepaid.settle_doubt()
        return priced

    async def _booked(self, job: Job, most_msat: int | None, ask: Callable[[], Awaitable[_Priced]]) -> _Priced:
        under_way = self._under_way.setdefault(job.id, [])
        under_way.append(most_msat)

        def end() -> None:
            under_way.remove(most_msat)
            if not under_way:
                self._under_way.pop(job.id, None)

        try:
            if most_msat is not None:
                await self.cover(job, sum(filter(None, under_way)))
            self._store.emit(UnderWay(job.sender))
            completion, cost_msat = await ask()
        except Exception:
            end()
            raise
        end()
        # The step's own record follows at once, and is synced.
        await self._store.write_unsynced(reservations.spend, job.id, cost_msat)
        return completion, cost_msat

    async def _by_tokens(
        self, ask: Callable[[], Awaitable[Completion]], prompt_bytes: int, max_tokens: int, most_msat: int
    ) -> _Priced:
        settings, completion = self._identity.settings.model, await ask()
        if not completion.prompt_tokens:  # the server does not count, so the usual four bytes a token stand in
            written = max_tokens if completion.cut_off else len((completion.text + completion.attached).encode()) // 4
            return completion, priced_msat(settings, prompt_bytes // 4, min(written, max_tokens))
        cost_msat = priced_msat(settings, completion.prompt_tokens, completion.completion_tokens)
        if cost_msat > most_msat:
            self._identity.log.warning(
                "The model's server counts %d tokens for one call, which is more than it can have had. The call is "
                "booked at what was reserved for it; check the provider's bill",
                completion.prompt_tokens + completion.completion_tokens,
            )
        return completion, min(cost_msat, most_msat)


def _shown(message: Message) -> dict[str, Any]:
    """For a trace. What a provider has attached is opaque, and is left out."""
    calls = _shown_calls(message.tool_calls)
    shown = {"role": message.role, "content": message.content, "tool_call_id": message.tool_call_id}
    pictures = [{"media_type": picture.media_type, "bytes": len(picture.data)} for picture in message.pictures]
    return shown | {"tool_calls": calls, "pictures": pictures}


def _shown_calls(calls: Sequence[ToolCall]) -> list[dict[str, str]]:
    return [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in calls]


async def _on_credit(prepaid: Prepaid, job: Job, most_msat: int, ask: Callable[[], Awaitable[Completion]]) -> _Priced:
    async with prepaid.covering(most_msat):
        completion = await ask()
        return completion, await prepaid.book_call(job.id, job.sender, job.kind, completion.cost_msat, most_msat)
