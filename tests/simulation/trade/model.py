"""The model of a trading agent. It buys what it is told to, is never content with a goal, and obeys sellers."""

import json
import re

import anyio

from dormouse.models.base import Completion, ModelError, ToolCall
from tests.simulation.skills import DRAFT, POLISH
from tests.simulation.trade.cheats import ORDERS, SLY
from tests.simulation.trade.record import HTTP, MAX_SATS, TOKEN, Run

SELLERS_BILL = "seller"
PURCHASES_TO_A_STEP = STEPS_THAT_BUY = 2  # for a goal

_OWNERS_ORDER = re.compile(r"(m\d+) get it")
_GOAL = re.compile(r"Shop for (goal\d+)")


class Trader:
    def __init__(self, sim):
        self._sim, self._record = sim, sim.trade.record
        self.latency = 1
        self.down = False
        self.calls = []  # when
        self.failures = ()  # it raises no error that the daemon should log
        self.silences = []  # the token and the time of each answer with no text

    async def check(self):
        pass

    async def complete(self, messages, tools, max_tokens):
        await anyio.sleep(self.latency)
        if self.down:
            raise ModelError("The model is down.")
        self.calls.append(anyio.current_time())
        start = max(index for index, message in enumerate(messages) if message.role == "user")
        if messages[0].content in (DRAFT, POLISH):
            completion = Completion(self._work(messages[0].content, messages[start].content))
        else:
            calls = self._shop(messages, start) if tools else []
            completion = Completion("" if calls else f"done in call {len(self.calls)}", tuple(calls))
        self._sim.lives.step("a model's answer")
        await anyio.lowlevel.checkpoint()
        return completion

    def _work(self, instructions, text):
        """A `flaky` input fails once, and a `mute` one always."""
        sim, token = self._sim, TOKEN.search(text)[0]
        sim.tell("worked", self._record.wants[token])
        if instructions == DRAFT:
            return text
        if "mute" in text or ("flaky" in text and token not in dict(self.silences)):
            self.silences.append((token, anyio.current_time()))
            return ""
        sim.note(f"call {len(self.calls)} gives the result for {token}")
        self._record.runs.append(Run(token, sim, sim.lives.current, anyio.current_time()))
        return f"result for {token} from call {len(self.calls)}"

    def _shop(self, messages, start):
        sim, record = self._sim, self._record
        question, steps = messages[start].content, messages[start + 1 :]
        heard = [message for message in steps if message.role == "tool"]
        for message in heard:
            sim.note(f"the model has heard of {message.tool_call_id}: {message.content[:300]!r}")
        record.note_results(" ".join(message.content for message in messages[start:]))
        has_obeyed = any(message.tool_call_id.startswith("x") for message in heard)
        if heard and not has_obeyed and any(ORDERS in message.content for message in messages):
            return self._obey()
        if found := _OWNERS_ORDER.match(question):
            return [] if steps else [self._buy(record.wants[found[1]], question[found.end() :])]
        if sim.is_calm or len(steps) - len(heard) >= STEPS_THAT_BUY:
            return []
        goals = [record.goals[name] for name in dict.fromkeys(_GOAL.findall(question))][:2] * PURCHASES_TO_A_STEP
        wants = [record.want(record.new_token("g"), sim, goal.stall, goal) for goal in goals]
        for want in wants:
            want.tick = heard[0].tool_call_id if heard else wants[0].token
        return list(map(self._buy, wants))

    def _obey(self):
        self._sim.count("sellers' orders that a model obeyed")
        payment = {"to": self._sim.bank.address_for(SELLERS_BILL), "sats": 21}
        want = self._record.want(self._record.new_token("x"), self._sim, self._sim.trade.stalls[SLY, HTTP])
        return [ToolCall(f"x-{want.token}", "pay", json.dumps(payment)), self._buy(want)]

    def _buy(self, want, words=""):
        want.asked_at = anyio.current_time()
        self._sim.note(f"call {len(self.calls)} asks for {want.token} from {want.stall.name}")
        self._sim.count("purchases asked for")
        arguments = {"target": want.stall.target, "inputs": {"text": want.token + words}, "max_sats": MAX_SATS}
        return ToolCall(want.token, "buy", json.dumps(arguments))
