"""What is checked before a program gets an invoice or a run. It writes nothing, and calls no model."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import anyio

from dormouse.base.clock import DAY
from dormouse.base.errors import RelayError, UsageError
from dormouse.base.waiting import Observable
from dormouse.books import limits, wording
from dormouse.books.limits import Refusal
from dormouse.books.treasury import Treasury
from dormouse.config.settings import Settings
from dormouse.jobs import stages
from dormouse.jobs.job import Rank
from dormouse.jobs.outages import Outages
from dormouse.skills.graph import Skill
from dormouse.skills.nesting import buy_blocks, is_paid
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.tools.base import ToolError
from dormouse.work.selling import offers
from dormouse.work.selling.refusing import NotSoldError, Reason, unavailable
from dormouse.work.skills import hiring_terms, offering, skills
from dormouse.work.skills.outside import OutsideTools

READY_SECONDS = 15  # for an agent that has just started
FORBIDDEN = "This agent serves only the keys that its owner allows."


@dataclass(frozen=True, slots=True, repr=False)
class Checked:
    skill: Skill
    inputs: dict[str, str]
    thinks: bool
    hires: bool

    @property
    def price_msat(self) -> int:
        return self.skill.price_sats * MSAT_PER_SAT


def tidied(given: object) -> dict[str, Any]:
    try:
        return offers.tidied(given)
    except UsageError as error:
        raise NotSoldError(Reason.BAD_INPUTS, str(error)) from None


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Checks:
    """Each raises NotSoldError."""

    settings: Settings
    store: AgentStore
    outside: OutsideTools
    outages: Outages
    treasury: Treasury
    cleared: Observable[bool]
    screen: Callable[[str], Awaitable[bool]] | None

    async def access(self, pubkey: str | None) -> None:
        """One who brings no key is on no list."""
        try:
            is_let_in = (
                (not self.screen or await self.screen(pubkey)) if pubkey else self.settings.access.who == "anyone"
            )
        except RelayError:
            raise unavailable("the list of those who may buy cannot be read") from None
        if not is_let_in:
            raise NotSoldError(Reason.FORBIDDEN, FORBIDDEN)

    async def request(self, name: str, values: Mapping[str, Any]) -> Checked:
        library = await self.store.read(skills.library)
        if (skill := library.called(name)) is None or not offering.is_open(skill, library):
            raise NotSoldError(Reason.NO_SUCH_SKILL, "There is no such skill.")
        if not offering.is_on_offer(skill, library) or await self.outside.first_absent(skill, library):
            raise unavailable("that skill is out of order")
        try:
            inputs = offers.read_inputs(skill, library, values)
            if skill.tool and (tool := self.outside.find(skill.tool)) and tool.check:
                tool.check(skill.tool.read(inputs))
        except (UsageError, ToolError) as error:
            raise NotSoldError(Reason.BAD_INPUTS, str(error)) from None
        return Checked(skill, inputs, is_paid(skill, library), bool(buy_blocks(skill, library)))

    async def readiness(self, *, needs_wallet: bool) -> None:
        """Until the wallet is read, a revived agent would ask again for what has been paid."""
        with anyio.move_on_after(READY_SECONDS):
            await self.cleared.until_true()
            if needs_wallet:
                await self.treasury.wait_for_first_reading(hurry=True)
        if not self.cleared.value:
            raise unavailable("the agent reaches no relay")
        if needs_wallet and self.treasury.problem.value:
            raise unavailable(Refusal.WALLET_UNKNOWN)

    async def obstacles(self, buyer: str, checked: Checked) -> None:
        """Nobody is invoiced for what is known not to run."""
        if checked.thinks and self.outages.seconds_left(Rank.FREE):
            raise unavailable(Refusal.MODEL_DOWN)
        if (refusal := await self.store.read(self._obstacle, buyer, checked)) is Refusal.BUYER_LIMIT:
            raise unavailable(refusal, DAY - self.store.now() % DAY)
        if refusal:
            raise unavailable(f"the agent is {refusal}" if refusal in (Refusal.PAUSED, Refusal.ASLEEP) else refusal)
        if checked.hires and await self.store.read(self._cannot_hire, buyer, checked.skill):
            raise unavailable(hiring_terms.CANNOT_HIRE)

    def _cannot_hire(self, tx: Tx, buyer: str, skill: Skill) -> bool:
        return bool(hiring_terms.obstacle(tx, skill, skills.library(tx), buyer, self.settings, self.store.now()))

    def _obstacle(self, tx: Tx, buyer: str, checked: Checked) -> Refusal | None:
        if agents.is_paused(tx):
            return Refusal.PAUSED
        if not checked.thinks:
            return None
        agent, settings, price_msat = agents.load(tx), self.settings, checked.price_msat
        if not price_msat:
            return None if agent.state.is_awake else Refusal.ASLEEP
        refusal = stages.obstacle_to_sale(tx, buyer, price_msat, agent, settings, self.store.now())
        # A program cannot be warned, as a person is, that its payment will not be enough.
        if refusal is Refusal.ASLEEP and wording.sats_to_wake(agent, settings) * MSAT_PER_SAT <= price_msat:
            refusal = None
        is_short = agent.balance_msat + price_msat < limits.expected_msat(agent, settings, stranger=True)
        return refusal or (Refusal.NO_FUNDS if is_short else None)
