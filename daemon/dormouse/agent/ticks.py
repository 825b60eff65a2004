"""One trigger, from admission to the single transaction that ends it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from dormouse.agent import funding, intake, wording
from dormouse.agent.admission import Refusal
from dormouse.agent.commands import Commands
from dormouse.agent.context import Context
from dormouse.agent.courier import Courier
from dormouse.agent.funding import Standing
from dormouse.agent.prompt import build_prompt
from dormouse.agent.rates import retry_seconds
from dormouse.agent.replies import Replies
from dormouse.agent.thinking import think
from dormouse.agent.tools import tools_for
from dormouse.agent.treasury import announce, what_is_left
from dormouse.clock import HOUR, MINUTE
from dormouse.lifecycle import LifecycleState
from dormouse.managed import current_trace_id
from dormouse.model.base import ContextOverflowError, Message, ModelError, PromptRefusedError
from dormouse.store import agents, goals, history, inbox, outbox, people
from dormouse.store.connection import Tx
from dormouse.store.history import Happening
from dormouse.store.inbox import Trigger, TriggerKind
from dormouse.store.outbox import Letter
from dormouse.store.people import Turn

MAX_ERRORS = 3  # then the message is parked
MAX_LONE_FAILURES = 8  # of the model on one message, with answers to others in between; chance rarely gives so many
SUSPECTS_KEPT = 1000


@dataclass(frozen=True, slots=True, repr=False)
class Ending:
    outcome: str
    detail: str = ""
    letters: list[Letter] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    thought: bool = False  # the model did the work, so it is paid for
    effect: Callable[[Tx], bool] | None = None


def needs_model(trigger: Trigger) -> bool:
    if trigger.kind is TriggerKind.ZAP:
        return bool(trigger.text)
    return trigger.kind in (TriggerKind.DM, TriggerKind.MENTION, TriggerKind.HEARTBEAT)


class Ticks:
    def __init__(self, context: Context, replies: Replies, commands: Commands, courier: Courier) -> None:
        self._context = context
        self._replies = replies
        self._commands = commands
        self._courier = courier
        self._model_failures = 0
        self._model_answers = 0
        self._suspects: dict[str, tuple[int, int]] = {}  # trigger id -> answers at its last failure, lone failures
        self.model_retry_at = 0.0

    async def answer_free(self, trigger: Trigger) -> None:
        effect = None
        if trigger.kind is TriggerKind.COMMAND:
            answer = await self._commands.run(trigger)
            text, detail, effect = answer.text, answer.name, answer.effect
        elif trigger.kind is TriggerKind.ZAP:
            text, detail = wording.thanks(trigger.amount_msat, self._context.settings), "thanks"
        else:
            text, detail = wording.too_long(intake.MAX_MESSAGE_CHARS), "too long"
        await self.end(trigger, Ending("answered", detail, await self._replies.answer(trigger, text), effect=effect))

    async def think(self, trigger: Trigger) -> Refusal | None:
        """Runs the trigger through the model, or says why not."""
        context = self._context
        if trigger.kind is TriggerKind.ZAP:
            await self._replies.dm_kind_for(trigger.sender)  # if this fails, let it be before any cost
        standing, admitted = await context.store.run(
            self._admit, trigger.id, self._outage(), current_trace_id() or "", context.now()
        )
        if standing:
            announce(context, standing)
        if isinstance(admitted, Refusal):
            return admitted
        if admitted is None:
            return None
        trigger, prompt = admitted
        try:
            thought = await think(context, trigger, prompt, tools_for(trigger, context.settings))
        except ContextOverflowError:
            if trigger.kind is TriggerKind.HEARTBEAT:
                raise
            letters = await self._replies.answer(trigger, wording.TOO_LONG_FOR_MODEL)
            await self.end(trigger, Ending("answered", "too long for the model", letters))
            context.opportunity.set()  # its reservation is free again
            return None
        except PromptRefusedError:
            raise
        except ModelError as error:
            if self._fails_alone(trigger.id):
                raise
            await self._model_failed(trigger, error)
            return Refusal.MODEL_DOWN
        self._model_answered()
        text = thought.text
        if trigger.kind is TriggerKind.ZAP:
            text = text or wording.thanks(trigger.amount_msat, context.settings)
        letters = [letter for post in thought.effects.posts for letter in await self._replies.post(post)]
        turns = []
        if text and trigger.kind is not TriggerKind.HEARTBEAT:
            letters += await self._replies.answer(trigger, text)
            turns = [Turn("user", trigger.text), Turn("assistant", text[: intake.MAX_MESSAGE_CHARS])]
        outcome = "answered" if turns else "posted" if letters else "silent"
        if not text and trigger.kind is TriggerKind.DM:  # silence would look like a lost message
            letters += await self._replies.answer(trigger, wording.POSTED if letters else wording.NO_ANSWER)
        detail = ", ".join([f"{thought.steps} step{'s' * (thought.steps != 1)}", *thought.effects.used])
        await self.end(trigger, Ending(outcome, detail, letters, turns, thought=True))
        return None

    async def end(self, trigger: Trigger, ending: Ending) -> None:
        context = self._context
        ended = await context.store.run(self._end, trigger.id, ending, current_trace_id() or "", context.now())
        if ended is None:
            return
        standing, cost_msat, urgent = ended
        self._courier.queued(ending.letters)
        if trigger.kind is not TriggerKind.HEARTBEAT or ending.thought:
            context.store.changed.set()
        if urgent:
            context.save_soon()
        if ending.thought:
            cost = wording.sats(cost_msat / 1000, context.settings)
            context.log.info("Tick for a %s: %s (%s), %s", trigger.kind, ending.outcome, ending.detail, cost)
        if standing:
            announce(context, standing)
            if standing.agent.state is LifecycleState.LOW_BALANCE and not standing.changed:
                context.log.warning("Low balance: %s", what_is_left(context, standing.agent))

    async def count_error(self, trigger: Trigger, description: str) -> bool:
        """Returns whether the trigger will be tried again."""
        context = self._context
        trace_id = current_trace_id() or ""
        return await context.store.change(self._count_error, trigger.id, description, trace_id, context.now())

    def _outage(self) -> Refusal | None:
        if self._context.wallet_problem:
            return Refusal.WALLET_UNKNOWN
        return Refusal.MODEL_DOWN if anyio.current_time() < self.model_retry_at else None

    def _admit(
        self, tx: Tx, trigger_id: str, outage: Refusal | None, trace_id: str, now: int
    ) -> tuple[Standing | None, tuple[Trigger, list[Message]] | Refusal | None]:
        """Load the state, update the lifecycle, then reserve the cost or say why not."""
        settings = self._context.settings
        trigger = inbox.get(tx, trigger_id)
        if trigger is None:
            return None, None
        if agents.is_paused(tx):  # a command's pause holds before the daemon has heard of it
            return None, Refusal.PAUSED
        if outage is Refusal.WALLET_UNKNOWN:
            return None, outage
        standing = funding.update_state(tx, settings, now)
        is_beat = trigger.kind is TriggerKind.HEARTBEAT
        due = goals.every(tx) if is_beat else []
        if is_beat and not due and standing.agent.state.is_awake:
            self._end(tx, trigger_id, Ending("idle", "no goal"), trace_id, now)
            return standing, None
        if outage and (standing.agent.state.is_awake or trigger.reserved_msat is not None):
            return standing, outage
        if trigger.reserved_msat is None:  # else it was admitted before a restart, and finishes
            reserved = funding.reserve(tx, trigger, standing.agent, settings, now)
            if isinstance(reserved, Refusal):
                return standing, reserved
            trigger = reserved
        turns = people.turns(tx, trigger.sender, public=trigger.kind is TriggerKind.MENTION)
        return standing, (trigger, build_prompt(trigger, standing.agent, settings, turns, due, now))

    def _end(
        self, tx: Tx, trigger_id: str, ending: Ending, trace_id: str, now: int
    ) -> tuple[Standing | None, int, bool] | None:
        settings = self._context.settings
        trigger = inbox.get(tx, trigger_id)
        if trigger is None:  # found to be answered already, or dropped, while this ran
            return None
        cost_msat = funding.settle(tx, trigger, now) if ending.thought else funding.abandon(tx, trigger, settings, now)
        urgent = ending.effect(tx) if ending.effect else False
        inbox.remove(tx, trigger_id)
        for letter in ending.letters:
            outbox.add(tx, letter, now)
        if ending.turns:
            people.add_turns(tx, trigger.sender, ending.turns, public=trigger.kind is TriggerKind.MENTION, now=now)
        history.add(
            tx,
            Happening(now, trigger.kind, trigger.sender, ending.outcome, ending.detail, cost_msat, trace_id),
        )
        standing = funding.update_state(tx, settings, now) if trigger.reserved_msat is not None else None
        return standing, cost_msat, urgent

    def _count_error(self, tx: Tx, trigger_id: str, description: str, trace_id: str, now: int) -> bool:
        trigger = inbox.get(tx, trigger_id)
        if trigger is None:
            return False
        if trigger.errors + 1 < MAX_ERRORS:
            inbox.update(tx, trigger_id, errors=trigger.errors + 1)
            return True
        cost_msat = funding.abandon(tx, trigger, self._context.settings, now)
        if trigger.kind is TriggerKind.HEARTBEAT:
            inbox.remove(tx, trigger_id)  # the next beat is its retry
        else:
            inbox.update(tx, trigger_id, parked=description, steps="[]")
        history.add(tx, Happening(now, trigger.kind, trigger.sender, "parked", description, cost_msat, trace_id))
        return False

    def _fails_alone(self, trigger_id: str) -> bool:
        """Counts a failure. One prompt that always times out or breaks the server must not pass for an outage."""
        answers, failures = self._suspects.pop(trigger_id, (self._model_answers, 0))
        failures += answers != self._model_answers
        self._suspects[trigger_id] = self._model_answers, failures
        if len(self._suspects) > SUSPECTS_KEPT:
            del self._suspects[next(iter(self._suspects))]
        return failures >= MAX_LONE_FAILURES

    async def _model_failed(self, trigger: Trigger, error: ModelError) -> None:
        context = self._context
        if anyio.current_time() >= self.model_retry_at:  # ticks that failed side by side count as one
            self._model_failures += 1
            seconds = retry_seconds(self._model_failures, first=5, longest=5 * MINUTE)
            self.model_retry_at = anyio.current_time() + max(seconds, min(error.retry_after or 0, HOUR))
        if context.model_problem != str(error):
            context.log.warning("Messages wait, because the model is unavailable: %s", error)
        context.model_problem = str(error)

        def release_unless_begun(tx: Tx) -> None:
            if (current := inbox.get(tx, trigger.id)) and current.steps == "[]":
                funding.release(tx, current, context.settings, context.now())

        await context.store.change(release_unless_begun)

    def _model_answered(self) -> None:
        if self._context.model_problem:
            self._context.log.info("The model answers again")
        self._context.model_problem = None
        self._model_failures = 0
        self._model_answers += 1
