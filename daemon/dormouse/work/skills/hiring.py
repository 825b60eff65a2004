"""The Buy block. Its target and its price are the owner's, and whoever runs the skill can choose only the inputs."""

from dataclasses import replace

import anyio

from dormouse.base.text import json_object
from dormouse.books import payments
from dormouse.config.settings import Settings
from dormouse.jobs import earlier_life
from dormouse.jobs.job import Job
from dormouse.jobs.journal import Step
from dormouse.models.base import ToolCall
from dormouse.skills.runner import Value
from dormouse.skills.values import BlockError, storable
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.work.mind.buying_tools import BuyingTools
from dormouse.work.mind.toolbox import Toolbox
from dormouse.work.mind.toolkit import Tick
from dormouse.work.skills.hiring_terms import LOST_TOO_MUCH, for_customer, has_lost_too_much

_FAILURES = {
    "needs approval": "it waits for the owner's approval, and the owner gets the result.",
    "refused": "the purchase is not allowed here.",
    "undelivered": "the seller was paid, and did not deliver.",
}


class Hiring:
    """The purchases of one run."""

    def __init__(self, settings: Settings, store: AgentStore, toolbox: Toolbox, tick: Tick) -> None:
        self._settings = settings
        self._store = store
        self._toolbox = toolbox
        self._tick = tick
        self._turn = anyio.Lock()  # each must see what the others have cost

    async def buy(self, arguments: str, key: str, *, tainted: bool) -> Value:
        """`arguments` are the tool's, as JSON. A failure is recorded too, since it may have cost money."""
        tick, job = self._tick, self._tick.job
        before = dict(tick.counts)
        tick.counts["buy"] = before.get("buy", 0) + 1

        async def act() -> Step:
            may_be_repeat = tick.situation.may_be_repeat or await self._store.read(earlier_life.may_have_had, job)
            situation = replace(tick.situation, tainted=tainted, may_be_repeat=may_be_repeat, in_skill=True)
            if job.price_msat:
                situation = for_customer(situation)
                max_msat = (json_object(arguments) or {})["max_sats"] * MSAT_PER_SAT
                await self._store.read(self._check_sale, job, f"{job.id}/{key}", max_msat)
            asking, call = replace(tick, situation=situation, counts=before), ToolCall(key, "buy", arguments)
            result = await self._toolbox.use(BuyingTools().buy(), asking, call, f"{job.id}/{key}")
            return Step([result.bought if result.outcome == "done" else result.text, result.outcome], result.effect)

        async with self._turn:
            text, outcome = await tick.journal.step(f"block/{key}", act)
        if outcome != "done":
            raise BlockError(_FAILURES.get(outcome, "the service could not be bought."), storable(text))
        return Value(text, untrusted=True)

    def _check_sale(self, tx: Tx, job: Job, purchase_id: str, max_msat: int) -> None:
        if payments.get(tx, purchase_id):
            return
        if payments.spent_by(tx, job.id) + max_msat > job.price_msat:
            raise BlockError("the run's purchases could cost more than its price.")
        if has_lost_too_much(tx, job.sender, job.price_msat, self._settings, self._store.now()):
            raise BlockError(f"{LOST_TOO_MUCH}.")
