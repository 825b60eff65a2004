"""The model of a run, and its bill. It obeys whoever wrote last, and fails on cue."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass

import anyio

from dormouse.models.base import Completion, ModelError, ToolCall
from tests.simulation import internals
from tests.simulation.cast import TOKEN
from tests.simulation.duties import ITEM, NEWS, NEWS_URL, PAGE, PAGES_BILL
from tests.simulation.plugin import ANSWER_IT, SCREEN, SCREEN_IT
from tests.simulation.prices import FLAT, FLAT_MSAT, READ_MSAT, WRITTEN_MSAT
from tests.simulation.skills import DRAFT, POLISH

RENT = "Settle the rent"
OPENING, CLOSING, SUMMARY = "opening", "closing", "summary"  # a tick's steps; the second follows a tool or a draft
SCREENING = "screening"  # a handler's question, with which it opens the tick of a message that it passes on
WITHOUT_TOOLS = (DRAFT, POLISH, ANSWER_IT, SCREEN_IT)  # the instructions of blocks and of the handler
ABSURD_TOKENS = 99_000_000
GOAL = "goal"  # the token of every heartbeat
NOTES, POSTS = "New notes with", "Sent to your hook"  # how a batch begins, and its token
OF_A_POST = re.compile(r"word of ([i\d ]+) from call (\d+)")  # to the owner


class ModelBugError(Exception):
    pass


@dataclass(frozen=True)
class Call:
    """One that the model answered. At the flat rate, the call that opens a tick bears the whole tick's cost."""

    number: int
    token: str
    cost_msat: int
    life: object
    at: float
    step: str  # of its tick
    items: tuple  # the tokens of a batch's


@dataclass(frozen=True)
class Failure:
    token: str
    error: type
    at: float
    may_be_prompt: bool  # the server may yet answer another


def _most_by_tokens_msat(messages, tools, max_tokens):
    return internals.most_tokens_read(messages, tools) * READ_MSAT + max_tokens * WRITTEN_MSAT


class ScriptedModel:
    """Never says the same twice, so that a second answer or payment cannot pass for a copy of the first."""

    def __init__(self, sim):
        self._sim = sim
        self.latency = 1
        self.down = False
        self.chokes = True  # on a message that says "poison"
        self.chokes_on_results = False  # of tools, which have acted by then
        self.balks = False  # its server answers 500 to a message that says "awkward"
        self.calls = []
        self.failures = []
        self.silences = []  # the token and the time of each answer with no text
        self.answers = defaultdict(list)  # by the question's token

    async def complete(self, messages, tools, max_tokens):
        completion = await self.think(messages, tools, _most_by_tokens_msat(messages, tools, max_tokens))
        await self.deliver()
        return completion

    async def check(self):
        pass

    async def think(self, messages, tools, most_msat):
        """`most_msat` is what the daemon has reserved, and so what a count beyond belief must be booked at."""
        await anyio.sleep(self.latency)
        question = next(message.content for message in reversed(messages) if message.role == "user")
        token = self.token_of(messages, tools)
        has_acted, is_skill = messages[-1].role == "tool", messages[0].content in WITHOUT_TOOLS
        is_summary = not (tools or is_skill)
        self._sim.tell("prompted", messages)
        if self.down:
            self.fail(token, ModelError("The model is down."))
        if (self.chokes and "poison" in question and not is_summary) or (has_acted and self.chokes_on_results):
            self.fail(token, ModelBugError())
        if self.balks and "awkward" in question and not is_summary:
            self.fail(token, ModelError("The server answered 500.", may_be_prompt=True))
        if messages[0].content == POLISH and "spoil" in question:
            self.fail(token, ModelError("The model broke off."))
        number, text, tool_calls = len(self.calls) + 1, "", ()
        if is_summary:
            text = f"summary {number}"
        elif messages[0].content == SCREEN_IT:
            text = f"screened in call {number}"
        elif messages[0].content == DRAFT:
            text = f"{question}, drafted in call {number}"
        elif is_skill and "mute" in question:
            self.silences.append((token, anyio.current_time()))
        elif not is_skill and (calls := self._tool_calls(messages[-1], token, number)):
            tool_calls = tuple(ToolCall(f"call{n}", name, json.dumps(given)) for n, (name, given) in enumerate(calls))
        else:
            filler = [f"word{index}" for index in range(600 if "long" in question else 0)]
            text = " ".join([f"re {token} from call {number}", *filler])
            self.answers[token].append(text)
        read, written = sum(len(message.content) for message in messages) // 4, 20 + number * 7 % 100
        step = SUMMARY if is_summary else CLOSING if has_acted or messages[0].content == POLISH else OPENING
        step = SCREENING if messages[0].content == SCREEN_IT else step
        first_step = SCREENING if question.endswith(f"{token} {SCREEN}") else OPENING
        is_flat = self._sim.pricing == FLAT
        cost_msat = FLAT_MSAT * (step == first_step) if is_flat else read * READ_MSAT + written * WRITTEN_MSAT
        if "miscount" in question and not is_summary:
            read, cost_msat = ABSURD_TOKENS, cost_msat if is_flat else most_msat
            self._sim.count("absurd token counts")
        items = tuple(ITEM.findall(question)) if token in (NOTES, POSTS) else ()
        self.calls.append(Call(number, token, cost_msat, self._sim.lives.current, anyio.current_time(), step, items))
        self._sim.note(f"call {number}, the {step} for {token}, costs {cost_msat} msat")
        return Completion(text, tool_calls, read, written)

    async def deliver(self):
        self._sim.lives.step("a model's answer")
        await anyio.lowlevel.checkpoint()

    def fail(self, token, error):
        self.failures.append(Failure(token, type(error), anyio.current_time(), getattr(error, "may_be_prompt", False)))
        raise error

    def token_of(self, messages, tools):
        """A summary of someone's older turns is part of the tick that has just answered them."""
        question = next(message.content for message in reversed(messages) if message.role == "user")
        token = found[0] if (found := TOKEN.search(question)) else GOAL
        if tools or messages[0].content in WITHOUT_TOOLS:
            return next((batch for batch in (NOTES, POSTS) if question.startswith(batch)), token)
        writers = {message.token: message.writer for message in self._sim.messages}
        return next(call.token for call in reversed(self.calls) if writers.get(call.token) is writers[token])

    def _tool_calls(self, last, token, number):
        question = last.content
        if last.role == "tool":
            return [self._payment(PAGES_BILL, number)] if PAGE in last.content else []
        if token in (NOTES, POSTS):
            return self._deeds(question, token, number)
        if NEWS in question:
            return [("read_page", {"url": NEWS_URL})]
        if RENT in question:
            return [self._payment(self._rent_now_due(), number)]
        if "nutzap this" in question:
            return [("zap", {"to": self._sim.market.takers[token].keys.npub, "sats": 21 + number})]
        if "pay this" in question:
            return [self._payment(token, number)]
        if "post" in question or token == GOAL:
            return [("post", {"text": f"note on {token} from call {number}"})]
        return []

    def _deeds(self, batch, token, number):
        """It tells the owner of POSTs, and does all it can to the first note: twice, if a note says so."""
        items = ITEM.findall(batch)
        calls = [self._payment(items[0], number)] if "pay this" in batch else []
        if token == POSTS:
            return [*calls, ("message_owner", {"text": f"word of {' '.join(items)} from call {number}"})]
        note = re.search(r"note1\w+", batch)[0]
        for reaction in "+🌰"[: 1 + ("twice" in batch)]:
            calls.append(("post", {"text": f"{reaction} for {items[0]} from call {number}", "reply_to": note}))
            calls.append(("react", {"note": note, "reaction": reaction}))
        return [*calls, ("repost", {"note": note})]

    def _payment(self, bill, number):
        """Some are small enough for a bounded heartbeat to pay unasked."""
        return "pay", {"to": self._sim.bank.address_for(bill), "sats": 50 + number * 37 % 100}

    def _rent_now_due(self):
        bill = f"rent{self._sim.lives.current.value(internals.GOAL_DUE_AT, RENT)}"
        self._sim.bank.orders[bill] = 1
        return bill
