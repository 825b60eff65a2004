"""The bounded tool loop.

Each step of the model is in the journal before it is acted on, and each tool's result together with what it did. A tick
that runs again after a crash replays that record, because the model might choose differently the second time.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from dormouse.base.clock import is_past
from dormouse.base.errors import DormouseError, StorageError
from dormouse.base.waiting import loop_time
from dormouse.books.limits import MAX_STEPS, Refusal
from dormouse.books.reservations import UnaffordableError
from dormouse.config.senders import is_stranger
from dormouse.config.settings import Settings
from dormouse.jobs.journal import Step
from dormouse.jobs.rights import OWNER, READING_ACTS, STRANGER, Act
from dormouse.models.base import Completion, ContextOverflowError, Message, ModelError, ToolCall, ToolSpec
from dormouse.models.written_calls import calls_in, is_copied, without_written_call
from dormouse.nostr.events import clean_text
from dormouse.store.connection import Effect
from dormouse.store.database import AgentStore
from dormouse.work.mind import conversations
from dormouse.work.mind import prompt as prompts
from dormouse.work.mind.actions import Result
from dormouse.work.mind.agenda import WANTS_TO_READ
from dormouse.work.mind.answers import finished_text
from dormouse.work.mind.call_reasons import line_of, reason_of, recorded
from dormouse.work.mind.conversations import Turn, without_outside_text
from dormouse.work.mind.meter import Meter
from dormouse.work.mind.prompt import Prompt
from dormouse.work.mind.toolbox import Toolbox
from dormouse.work.mind.toolkit import Tick

MAX_CALLS_PER_STEP = 8
SQUEEZED_RESULT_CHARS = 1000
TURNS_AFTER_FOLDING = 12

CALL_AS_TEXT = "the model wrote a tool call as text"
CONTEXT_FULL = "the model's context is full"
OUT_OF_TOKENS = "model.max_tokens and model.reasoning_tokens ran out before the answer began"

_WITHHELD = "It did not work."
_REPEATED = Result(
    "Refused: you have made this call already. Answer in plain text.",
    outcome="refused",
    reason="it repeats an earlier call of the tick",
)


@dataclass(frozen=True, slots=True, repr=False)
class MadeCall:
    call: ToolCall
    act: Act | None
    outcome: str


@dataclass(frozen=True, slots=True, repr=False)
class Thought:
    text: str
    tainted: bool
    steps: int
    tools: list[dict[str, str]]  # each call's name and outcome
    ended_by: str = ""  # if it was not the model
    lacks_tools: bool = False  # the model cannot call any
    calls: Sequence[MadeCall] = ()  # those that were not refused, and did not fail


def _essence(call: ToolCall) -> tuple[str, str]:
    """The same for two calls that differ only in spacing or in the order of their arguments."""
    try:
        return call.name, json.dumps(json.loads(call.arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return call.name, call.arguments


def _will_pass(error: Exception) -> bool:
    return isinstance(error, UnaffordableError) and error.refusal is not Refusal.TICK_LIMIT


class Thinker:
    """One run of one tick."""

    def __init__(
        self, tick: Tick, prompt: Prompt, toolbox: Toolbox, meter: Meter, store: AgentStore, *, frugal: bool
    ) -> None:
        self.tick = tick
        self._store = store
        self._toolbox = toolbox
        self._meter = meter
        self.is_frugal = frugal
        self.prompt = prompt
        self._exchange: list[Message] = []
        self._is_squeezed = False
        self._steps = 0
        self._tools: list[dict[str, str]] = []
        self._effective: list[MadeCall] = []
        self._calls_made: set[tuple[str, str]] = set()
        self._has_repeated = False  # a model that repeats itself will not stop
        self._lacks_tools = False
        self._began = loop_time()

    @property
    def seconds(self) -> float:
        return loop_time() - self._began

    async def think(self) -> Thought:
        """Raises ModelError, and UnaffordableError if the job must wait. The owner is rather told how far it got."""
        job, journal = self.tick.job, self.tick.journal
        is_beat = not job.owes_answer
        for number in range(MAX_STEPS):
            # With no tools on offer, the last step has to be an answer. A heartbeat owes none.
            must_answer = not is_beat and (self._has_repeated or number == MAX_STEPS - 1)
            if (key := f"model/{number}") not in journal.recorded and is_past(job.expires_at, self._store.now()):
                return self._thought("", "the message expired")
            try:
                step = await journal.step(key, partial(self._take_step, with_tools=not must_answer))
            except (UnaffordableError, ContextOverflowError) as error:
                if not number or (self.tick.situation.rights is STRANGER and _will_pass(error)):
                    raise
                return self._thought("", error.refusal if isinstance(error, UnaffordableError) else CONTEXT_FULL)
            self._steps += 1
            self._taint(step["tainted"])
            if self.tick.is_shared and any(self._act_of(call["name"]) in READING_ACTS for call in step["calls"]):
                return self._thought("", WANTS_TO_READ)
            if not step["calls"]:
                return self._thought(step["text"], step["fault"])
            if must_answer:
                break
            await self._run_calls(step, number)
            if is_beat and self._has_repeated:
                break
        return self._thought("", "" if self._has_repeated else "too many steps")

    async def fold_old_turns(self, coming: Sequence[Turn], settings: Settings) -> Effect | None:
        """If the conversation has outgrown its room, the change that puts a summary in place of its older turns."""
        person, public = self.tick.person, self.tick.job.is_public
        summary, stored = await self._store.read(
            lambda tx: (
                conversations.summary(tx, person, public=public),
                conversations.turns(tx, person, public=public),
            )
        )
        turns, room = [*stored, *coming], prompts.budget_bytes(settings) * (1 - prompts.SUMMARY_SHARE)
        if len(turns) < conversations.TURNS_KEPT and len(prompts.recent_turns(turns, room)) == len(turns):
            return None
        # Well under the room, so that the next summary is many replies away.
        old = stored[: len(turns) - len(prompts.recent_turns(turns[-TURNS_AFTER_FOLDING:], room / 3))]
        old = [turn for turn in old if turn.expires_at is None]  # a summary would outlast the others
        if not (public or is_stranger(person, settings)):  # a summary lasts, and so would its taint
            old = list(map(without_outside_text, old))

        async def summarise() -> Step:
            completion = await self._complete(prompts.summary_prompt(summary, old, settings), ())
            return Step(finished_text(completion.text, cut_off=completion.cut_off)[: prompts.budget_bytes(settings)])

        with suppress(ModelError, UnaffordableError):  # the turns are kept, and the next reply tries again
            if old and (text := await self.tick.journal.step("summary", summarise)):
                new = Turn("summary", text, any(turn.untrusted for turn in [*old, *([summary] if summary else ())]))
                return lambda tx: conversations.fold_into_summary(tx, person, new, len(old), public=public)
        return None

    def _thought(self, text: str, ended_by: str = "") -> Thought:
        ended_by = ended_by or ("a repeated call" if self._has_repeated else "")
        tainted = self.tick.situation.tainted
        return Thought(text, tainted, self._steps, self._tools, ended_by, self._lacks_tools, self._effective)

    def _act_of(self, name: str) -> Act | None:
        return self._toolbox.act_of(name, self.tick.situation)

    def _taint(self, untrusted: bool) -> None:
        if untrusted:
            self.tick.situation = replace(self.tick.situation, tainted=True)

    async def _take_step(self, *, with_tools: bool) -> Step:
        now = self._store.now()
        self._is_squeezed |= is_past(self.prompt.expires_at, now)
        known = [tool.spec for tool in self._toolbox.offered(self.tick.situation).values()]
        specs = known if with_tools else []
        try:
            completion = await self._complete(self._messages(), specs)
        except (ContextOverflowError, UnaffordableError) as error:
            if isinstance(error, UnaffordableError) and error.refusal is not Refusal.TICK_LIMIT:
                raise
            before, self._is_squeezed = self._messages(), True
            if self._messages() == before:
                raise
            completion = await self._complete(self._messages(), specs)
        calls = [asdict(call) for call in self._calls_of(completion, specs)[:MAX_CALLS_PER_STEP]]
        prose = without_written_call(completion.text, known)
        text = finished_text(prose, cut_off=completion.cut_off)
        fault = CALL_AS_TEXT if prose != completion.text else OUT_OF_TOKENS if completion.cut_off and not text else ""
        self._lacks_tools |= completion.lacks_tools
        step = {"text": text, "fault": fault, "tainted": self.tick.situation.tainted, "at": now}
        step |= {"shared": self.tick.is_shared, "goals": list(self.tick.goal_ids)}
        return Step(step | {"calls": calls, "attached": completion.attached if calls else ""})

    def _calls_of(self, completion: Completion, offered: Sequence[ToolSpec]) -> Sequence[ToolCall]:
        """A text that is nothing but calls is those calls, unless the model only repeats what an outsider wrote."""
        if completion.tool_calls or completion.lacks_tools or not offered:
            return completion.tool_calls
        calls, situation = calls_in(completion.text, offered), self.tick.situation
        owners_words = self.prompt.messages[-1] if situation.rights is OWNER else None
        outside = [each.content for each in self._messages() if situation.tainted and each is not owners_words]
        return () if any(is_copied(call, outside) for call in calls[:MAX_CALLS_PER_STEP]) else calls

    def _messages(self) -> list[Message]:
        if not self._is_squeezed:
            return [*self.prompt.messages, *self._exchange]
        return [*self.prompt.bare, *(replace(m, content=m.content[:SQUEEZED_RESULT_CHARS]) for m in self._exchange)]

    async def _complete(self, messages: list[Message], specs: Sequence[ToolSpec]) -> Completion:
        return await self._meter.complete(self.tick.job, messages, specs, frugal=self.is_frugal)

    async def _run_calls(self, step: dict[str, Any], number: int) -> None:
        calls = tuple(ToolCall(**call) for call in step["calls"])
        self._exchange.append(Message("assistant", step["text"], calls, attached=step.get("attached", "")))
        for index, call in enumerate(calls):
            is_repeat = _essence(call) in self._calls_made
            self._calls_made.add(_essence(call))
            self._has_repeated |= is_repeat
            self._take_in(call, await self._run(call, f"{number}/{index}", is_repeat=is_repeat))

    async def _run(self, call: ToolCall, place: str, *, is_repeat: bool) -> Any:
        tick = self.tick
        failure: Result | None = None

        async def act() -> Step:
            if failure or is_repeat:
                result = await recorded(tick, call, failure or _REPEATED)
            else:
                result = await self._toolbox.call(tick, call, f"{tick.job.id}/{place}")
            if tick.is_shared and result.untrusted:  # as a payee's or a relay's own words are
                result = replace(result, text=_WITHHELD, untrusted=False)
            text = clean_text(result.text[: result.max_chars])
            what = {"text": text, "untrusted": result.untrusted, "outcome": result.outcome, "reason": result.reason}
            return Step(what, result.effect)

        try:
            return await tick.journal.step(f"tool/{place}", act)
        except StorageError:
            raise
        except DormouseError as error:  # its effect could not be had, as with a goal that is gone
            failure = Result(f"Not done: {error}", outcome="failed", reason=reason_of(error))
        return await tick.journal.step(f"tool/{place}", act)

    def _take_in(self, call: ToolCall, result: dict[str, Any]) -> None:
        tick, act = self.tick, self._act_of(call.name)
        self._taint(result["untrusted"])
        if result["untrusted"] and self._toolbox.may_browse(call.name):
            tick.situation = replace(tick.situation, has_browsed=True)
        if result["outcome"] not in ("failed", "refused"):
            tick.counts[call.name] = tick.counts.get(call.name, 0) + 1
            self._effective.append(MadeCall(call, act, result["outcome"]))
        if result["untrusted"] and result["outcome"] == "done" and not self._toolbox.is_echo(call.name):
            tick.shown.append(result["text"])
        self._exchange.append(Message("tool", result["text"], tool_call_id=call.id))
        # A name that the model made up could be a piece of the conversation, and history holds none.
        name = call.name if self._toolbox.knows(call.name) else "unknown"
        self._tools.append(line_of(name, result["outcome"], result.get("reason", "")))
