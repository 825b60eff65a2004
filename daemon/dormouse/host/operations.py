"""What the operator does for an agent that needs its wallet or relays, whether or not a daemon runs."""

import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress

import anyio

from dormouse.agent import Agent
from dormouse.base.errors import DormouseError, NotFoundError, UsageError, WalletError
from dormouse.base.scheduler import open_tasks
from dormouse.books import credit, payments, wording
from dormouse.books.payments import OPEN, SETTLED, Intent, Purpose
from dormouse.books.purchases import PaymentRefusedError, Purchase, check_limits, payable_sats, spendable_msat
from dormouse.lightning import memos
from dormouse.lightning.invoices import Invoice
from dormouse.skills.block_type import Power
from dormouse.skills.graph import Library, Skill
from dormouse.skills.nesting import is_paid, powers_of, tools_within
from dormouse.skills.runs import Run
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT, AgentRow, sats_rounded_up
from dormouse.store.connection import together
from dormouse.work import payees
from dormouse.work.commands import parse_sats
from dormouse.work.payees import Target
from dormouse.work.skills import skill_runs
from dormouse.work.skills.cut_off import sweep

OUTCOME_PATIENCE_SECONDS = 10
MAX_SATS = 100_000_000
SHORTEST_HASH_CHARS = 8


def parse_amount(text: str) -> int:
    amount_sats = parse_sats(text)
    if not amount_sats or amount_sats > MAX_SATS:
        raise UsageError(f"Give a whole number of sats from 1 to {MAX_SATS:,}, such as 5000.")
    return amount_sats


class Operations:
    """Each act ends by telling a running daemon to look, so that it saves and sends what came of it."""

    def __init__(self, agent: Agent, warn: Callable[[str], None] = lambda _: None) -> None:
        """`warn` is told before a payment takes what customers have prepaid, and may raise to stop it."""
        self.warn = warn
        self.agent = agent
        self._identity = agent.identity
        self._store = agent.store

    async def read_wallet(self) -> AgentRow:
        """Brings the books up to date. Raises WalletError."""
        await self._store.write(sweep, self._store.folder, self._identity.settings, self._store.now())
        await self.agent.payer.ask_after_open()
        agent = await self.agent.treasury.read()
        await self._store.write(agents.raise_revision)
        return agent

    async def invoice(self, amount_sats: int) -> Invoice:
        return await self.agent.wallet.create_invoice(
            amount_sats * MSAT_PER_SAT, f"{memos.FUNDS} {self._identity.name}"
        )

    async def pay(self, target: Target, sats: int | None, comment: str = "") -> Intent:
        await self.read_wallet()
        return await self._pay(Purpose.OPERATOR, target, sats, comment)

    async def settle(self, target: Target) -> Intent:
        """Pays the operator what is owed, as far as the wallet can; or an invoice for no more than that."""
        agent = await self.read_wallet()
        if agent.owed_msat <= 0:
            raise UsageError("Nothing is owed.")
        if isinstance(target, Invoice):
            return await self._pay(Purpose.SETTLE, target, None, "")
        most_sats = payable_sats(spendable_msat(agent) + agent.owed_msat, self._identity.settings.wallet.kind)
        sats = min(sats_rounded_up(agent.owed_msat), most_sats)
        if not sats:
            raise PaymentRefusedError("The wallet holds nothing to pay with. Fund it, or use --write-off.")
        return await self._pay(Purpose.SETTLE, target, sats, "")

    async def release(self, hash_start: str) -> Intent:
        """Takes a payment in doubt as failed. The wallet is asked first: with no daemon, nobody has asked since."""
        payer = self.agent.payer
        start = hash_start.strip().lower()
        found = await self._store.read(payments.with_hash_like, start)
        if found is None or len(start) < SHORTEST_HASH_CHARS:
            raise NotFoundError(
                f"No payment has that hash. `dormouse status {self._identity.name}` lists the open ones."
            )
        await payer.ask_after_open()
        intent = await payer.give_up(found)
        await self._store.write(agents.raise_revision)
        if intent.state == SETTLED:
            result = wording.payment_result(intent, self._identity.settings)
            raise DormouseError(f"It went through, so do not pay it again. {result}")
        return intent

    async def approve(self, code: str) -> str:
        """Returns what came of the action."""
        with suppress(WalletError):  # a payment is refused then, and a post needs no wallet
            await self.read_wallet()
        result = await self.agent.mind.faculties.approver.approve(code, said_at=None)
        await self._store.write(together(result.effect, agents.raise_revision))
        return result.text

    async def run_skill(self, skill: Skill, library: Library, inputs: Mapping[str, str]) -> Run:
        """It connects to the agent's MCP servers itself, if the skill needs one."""
        async with open_tasks() as connections:
            if self.agent.mind.mcp and any(tool.server for tool in tools_within(skill, library)):
                self.agent.mind.mcp.start(connections)
            return await self._run_trial(skill, library, inputs)

    async def _run_trial(self, skill: Skill, library: Library, inputs: Mapping[str, str]) -> Run:
        trial = self.agent.trial(skill, library, inputs)
        if is_paid(skill, library) or Power.BUY in powers_of(skill, library):
            try:
                await self.read_wallet()
            except WalletError as error:
                self.agent.treasury.problem.set(str(error))
        await trial.begin(skill_runs.COMMAND_LINE)
        try:
            await trial.finish()
        except anyio.get_cancelled_exc_class():  # Ctrl-C
            with anyio.move_on_after(OUTCOME_PATIENCE_SECONDS, shield=True):
                await trial.close()
            raise
        return trial.run

    async def _pay(self, purpose: Purpose, target: Target, sats: int | None, comment: str) -> Intent:
        store = self._store
        agent, prepaid_msat = await store.read(lambda tx: (agents.load(tx), credit.total_msat(tx)))
        purchase, amount_msat = Purchase(f"{purpose}-{secrets.token_hex(8)}", purpose), payees.amount_of(target, sats)
        left_msat = agent.wallet_msat + agent.credit_msat - amount_msat
        if 0 <= left_msat < prepaid_msat:
            # Nobody is asked about a payment that would be refused.
            await store.read(check_limits, purchase, amount_msat, self._identity.settings, store.now())
            prepaid, left = (
                wording.sats(msat // MSAT_PER_SAT, self._identity.settings) for msat in (prepaid_msat, left_msat)
            )
            self.warn(f"Customers hold {prepaid} of credit, and this leaves the agent {left} to serve them with.")
        return await self.send(purchase, target, sats, comment)

    async def send(self, purchase: Purchase, target: Target, sats: int | None, comment: str) -> Intent:
        """Waits a little for the outcome."""
        payer, store = self.agent.payer, self._store
        try:
            intent = await self.agent.payees.pay(purchase, target, sats, comment)
            with anyio.move_on_after(OUTCOME_PATIENCE_SECONDS):
                while intent.state == OPEN:
                    await anyio.sleep(0.5)
                    await payer.ask_after_open()
                    latest = await store.read(payments.get, purchase.id)
                    intent = latest or intent
            return intent
        finally:
            with anyio.CancelScope(shield=True):
                await store.write(agents.raise_revision)
