"""The story of the demo. It says what the visitor does; every answer, state and figure is read from the agent."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Protocol

from dormouse.base.clock import DAY
from dormouse.config.values import MAX_SATS
from dormouse.sandbox.stage import NAME, NEIGHBOUR, Stage, Status
from dormouse.skills.graph import INPUT, OUTPUT, Block, End, Link, Skill
from dormouse.skills.templates import TEMPLATES
from dormouse.store.agents import MSAT_PER_SAT

TICK_SATS = 100
FUND_SATS = 400
ZAP_SATS = 1000
PRICE_SATS = 50

# Thresholds this low fit a whole life into three replies.
SETTINGS = {
    "runway.cost_per_tick_sats": TICK_SATS,
    "runway.hibernate_threshold_sats": 200,
    "runway.low_balance_days": 3,
    "schedule.heartbeat_seconds": DAY,
    "limits.daily_sats": MAX_SATS,
    "model.max_tokens": 200,
    "market.sell": ["nostr"],
    "owner.alerts": False,  # they come in their own time, which in a life of seconds is a step too late
}


class Audience(Protocol):
    async def step(self, name: str, text: str) -> None:
        """The next part of the story begins."""

    def act(self, text: str) -> None: ...

    def message(self, speaker: str, text: str) -> None: ...

    def status(self, status: Status) -> None: ...


class Tour:
    def __init__(self, stage: Stage, audience: Audience) -> None:
        self._stage = stage
        self._audience = audience

    @asynccontextmanager
    async def told(self) -> AsyncIterator[None]:
        """Tells the life of the agent that the stage has spawned. Within the block, the revived agent still runs."""
        stage, step = self._stage, self._audience.step
        await step("spawn", f"{NAME} gets a Nostr key and an empty wallet.")
        self.show_outcome()
        async with stage.running():
            await self._live()

        await step("lose the disk", "The daemon is stopped and its home deleted. You keep the key.")
        stage.lose_disk()
        question = "Do you remember me?"
        self._audience.message("you", question)
        stage.visitor.write(question)

        await step("revive", "The key alone fetches its encrypted state from the relay.")
        await stage.revive()
        async with stage.running():
            await stage.catch_up()
            self.show_outcome()
            yield

    def show_outcome(self) -> None:
        for text in self._stage.visitor.unread():
            self._audience.message(NAME, text)
        self._audience.status(self._stage.status())

    async def _live(self) -> None:
        stage, step = self._stage, self._audience.step
        await step("fund", f"You pay its invoice for {FUND_SATS:,} sats.")
        await stage.fund(FUND_SATS)
        self.show_outcome()

        await step("talk", f"You send an encrypted DM. Each reply costs it {TICK_SATS} sats.")
        await self._say("Hi! I like hazelnuts. Call me Ada.")
        self.show_outcome()

        await step("run low", "With under three days of runway, it still works.")
        await self._say("How do you pay your way?")
        self.show_outcome()

        await step("sleep", "One more reply leaves it too poor to think. It only listens.")
        await self._say("Tell me a joke.")
        self.show_outcome()
        rest_sats = stage.status()["balance_sats"]
        self._audience.act(f"You withdraw its last {rest_sats:,} sats.")
        await stage.withdraw(rest_sats)
        await self._say("What do I like?")
        self.show_outcome()

        await step("zap", f"You zap it {ZAP_SATS:,} sats.")
        await stage.zap(ZAP_SATS)

        await step("wake", "Its wallet confirms the zap. It wakes and answers what waited.")
        self.show_outcome()

        await step("sell", f"You give it a skill that adds numbers, for {PRICE_SATS} sats a run. Bob tries it.")
        await self._sell()

        await step("hire", f"A second agent, {NEIGHBOUR}, cannot add. To double a number, it hires {NAME} over Nostr.")
        await self._hire()

    async def _sell(self) -> None:
        stage, audience, order = self._stage, self._audience, "/add 19 23"
        stage.offer(replace(TEMPLATES["Calculator"], name="add", price_sats=PRICE_SATS))
        audience.message("bob", order)
        await stage.say(order, stage.buyer)
        offer = "\n".join(stage.buyer.unread())
        audience.message(NAME, offer)
        audience.act("Bob pays the invoice.")
        await stage.pay_for_buyer(offer)
        for text in stage.buyer.unread():
            audience.message(NAME, text)
        self.show_outcome()

    async def _hire(self) -> None:
        stage, audience, order = self._stage, self._audience, "/double 64"
        owner = await stage.add_neighbour({"owner.alerts": False}, ZAP_SATS)
        stage.offer(_doubling(f"{stage.npub}/add"), NEIGHBOUR)
        audience.message("you", order)
        await stage.say(order, owner, NEIGHBOUR)
        for text in owner.unread():
            audience.message(NEIGHBOUR, text)
        spent_sats = stage.report(NEIGHBOUR).costs_msat // MSAT_PER_SAT
        earned_sats = stage.report(NAME).by_channel()["mcp"] // MSAT_PER_SAT
        audience.act(f"By their books, {NEIGHBOUR} paid {spent_sats} sats and {NAME} earned {earned_sats}.")
        self.show_outcome()

    async def _say(self, text: str) -> None:
        self._audience.message("you", text)
        await self._stage.say(text)


def _doubling(target: str) -> Skill:
    buy = Block("buy", "buy", config={"target": target, "max_sats": str(PRICE_SATS), "inputs": "a, b"})
    links = [Link(End("number", "value"), End("buy", port)) for port in ("a", "b")]
    return Skill(
        "double",
        "Doubles a number",
        (Block("number", INPUT, "number"), buy, Block("result", OUTPUT, "result")),
        (*links, Link(End("buy", "result"), End("result", "value"))),
    )
