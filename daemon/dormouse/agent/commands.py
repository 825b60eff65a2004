"""Commands by DM. They call no model, cost nothing, and work in every state."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import anyio

from dormouse.agent import funding, wording
from dormouse.agent.context import Context
from dormouse.agent.intake import COMMAND
from dormouse.agent.rates import PerMinute, PerMinuteEach
from dormouse.errors import WalletError
from dormouse.store import agents, inbox, people
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.store.inbox import Trigger

MAX_INVOICE_SATS = 10_000_000
INVOICES_PER_MINUTE = 30  # for all strangers; more could use up the wallet's own rate limit
INVOICES_PER_MINUTE_EACH = 10  # so that one stranger cannot take them all

_AMOUNT = re.compile(r"(\d{1,12}|\d{1,3}(?:[,_ ]\d{3}){1,3})\s*(?:sats?)?[.!]?", re.IGNORECASE | re.ASCII)

HELP = """\
Write to me and I will answer. These commands are free, even while I sleep:
/status - my state and runway
/fund SATS - an invoice that keeps me running
/ping TEXT - check that I am listening
/forget - erase what I remember of our conversation
/help - this list"""


@dataclass(frozen=True, slots=True, repr=False)
class Answer:
    text: str
    name: str
    effect: Callable[[Tx], bool] | None = None
    """Runs in the transaction that queues the answer. Returns whether a snapshot should follow at once."""


def parse_sats(text: str) -> int | None:
    """1.000 is not taken: it is a thousand to some and one to others."""
    found = _AMOUNT.fullmatch(text.strip())
    return int(re.sub(r"\D", "", found[1])) if found else None


class Commands:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._invoices = PerMinute(INVOICES_PER_MINUTE)
        self._invoices_each = PerMinuteEach(INVOICES_PER_MINUTE_EACH)
        self._handlers: dict[str, Callable[[Trigger, str], Awaitable[Answer]]] = {
            "help": self._help,
            "status": self._status,
            "fund": self._fund,
            "ping": self._ping,
            "forget": self._forget,
        }

    async def run(self, trigger: Trigger) -> Answer:
        found = COMMAND.fullmatch(trigger.text)
        if found is None or (handler := self._handlers.get(found[1].lower())) is None:
            return Answer("I do not know that command. Send /help for the list.", "unknown command")
        return await handler(trigger, found[2] or "")

    async def invoice_text(self, amount_sats: int, reader: str) -> str | None:
        """How to pay the agent this much, or None if no invoice can be made now."""
        context = self._context
        if reader != context.owner:
            now = anyio.current_time()
            if self._invoices_each.wait_seconds(reader, now) or not self._invoices.take(now):
                return None
            self._invoices_each.take(reader, now)
        try:
            invoice = await context.wallet.create_invoice(amount_sats * MSAT_PER_SAT, f"Funds for {context.name}")
        except WalletError as error:
            context.log.warning("Could not make an invoice: %s", error)
            return None
        return wording.how_to_pay(invoice, context.name, context.settings)

    async def _help(self, trigger: Trigger, argument: str) -> Answer:
        return Answer(HELP, "/help")

    async def _ping(self, trigger: Trigger, argument: str) -> Answer:
        return Answer(f"pong {argument}", "/ping")

    async def _status(self, trigger: Trigger, argument: str) -> Answer:
        agent, paused = await self._context.store.run(lambda tx: (agents.load(tx), agents.is_paused(tx)))
        return Answer(wording.status(agent, self._context.settings, paused=paused), "/status")

    async def _fund(self, trigger: Trigger, argument: str) -> Answer:
        amount_sats = parse_sats(argument)
        if not amount_sats or amount_sats > MAX_INVOICE_SATS:
            text = f"Give a whole number of sats from 1 to {MAX_INVOICE_SATS:,}, as in: /fund 1000"
        elif how := await self.invoice_text(amount_sats, trigger.sender):
            text = f"Here is an invoice for {wording.sats(amount_sats, self._context.settings)}. Thank you!\n\n{how}"
        else:
            text = "I cannot make an invoice just now. Please try again in a few minutes."
        return Answer(text, "/fund")

    async def _forget(self, trigger: Trigger, argument: str) -> Answer:
        context = self._context

        def forget(tx: Tx) -> bool:
            waiting = inbox.words_before(tx, trigger)
            for trigger_id in waiting:
                if earlier := inbox.get(tx, trigger_id):
                    funding.abandon(tx, earlier, context.settings, context.now())
                    inbox.remove(tx, trigger_id)
            turns = people.forget_turns(tx, trigger.sender)
            if turns or waiting:
                agents.update(tx, scrub=True)
            return turns > 0

        return Answer("Done. I have forgotten our conversation, and any message that still waited.", "/forget", forget)
