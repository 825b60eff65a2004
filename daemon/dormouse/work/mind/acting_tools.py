"""Tools that pay, bill, and write to the owner."""

from pydantic import Field

from dormouse.books import wording
from dormouse.books.invoicing import MAX_INVOICE_SATS, Invoicer
from dormouse.config.identity import Identity
from dormouse.config.senders import NOBODY
from dormouse.jobs.rights import Act
from dormouse.jobs.seams import Messenger
from dormouse.store.connection import Tx, together
from dormouse.store.database import AgentStore
from dormouse.tools.base import ToolError
from dormouse.work import payees
from dormouse.work.mind import conversations
from dormouse.work.mind.actions import Action, Pay, Result
from dormouse.work.mind.toolkit import Arguments, Tick, built_in

MAX_MESSAGE_CHARS = 4000
OUTSIDE_WARNING = "\n\n(I wrote this after reading outside text.)"


class _Text(Arguments):
    text: str = Field(min_length=1, max_length=MAX_MESSAGE_CHARS)


class _Amount(Arguments):
    sats: int = Field(ge=1, le=MAX_INVOICE_SATS)


class _Payment(Arguments):
    to: str = Field(max_length=5000, description="An invoice or a Lightning address")
    sats: int | None = Field(None, ge=0, le=10**9, description="Not needed for an invoice")


class _Zap(Arguments):
    to: str = Field(max_length=5000, description="An npub or a note id")
    sats: int = Field(ge=1, le=10**9)
    comment: str = Field("", max_length=280)


class ActingTools:
    def __init__(self, identity: Identity, store: AgentStore, *, messenger: Messenger, invoicer: Invoicer) -> None:
        self._identity = identity
        self._store = store
        self._messenger = messenger
        self._invoicer = invoicer

    @built_in(Act.PAY, _Payment, "Pay sats over Lightning.")
    async def pay(self, tick: Tick, arguments: _Payment) -> Action:
        return Pay(to=arguments.to, sats=arguments.sats)

    @built_in(Act.PAY, _Zap, "Zap a person or a note.", speaks=True)
    async def zap(self, tick: Tick, arguments: _Zap) -> Action:
        if not isinstance(payees.read_target(arguments.to), payees.ZapTarget):
            raise ToolError.fixed("A zap goes to an npub or a note. Use pay for anything else.")
        return Pay(to=arguments.to, sats=arguments.sats, comment=arguments.comment)

    @built_in(Act.MAKE_INVOICE, _Amount, "Make an invoice with which this person can pay you.", most_per_tick=2)
    async def make_invoice(self, tick: Tick, arguments: _Amount) -> Result:
        sender = tick.job.sender
        invoice = await self._invoicer.make(arguments.sats, sender)
        if invoice is None:
            raise ToolError.fixed("No invoice can be made just now.")
        offer = wording.invoice_offer(invoice, self._identity.name, self._identity.settings)
        if sender == NOBODY or tick.job.is_public:
            return Result(offer)
        # Sent as it is, because a model that copies 300 characters often gets one wrong.
        return Result(
            "The invoice has been sent to them. Do not repeat it.", effect=await self._messenger.notify(sender, offer)
        )

    @built_in(Act.MESSAGE_OWNER, _Text, "Send your owner a private message.", most_per_tick=2, speaks=True)
    async def message_owner(self, tick: Tick, arguments: _Text) -> Result:
        owner = self._identity.settings.owner.pubkey
        if owner is None:
            raise ToolError.fixed("You have no owner.")
        # A page could otherwise word a request for money that seems to be the daemon's own.
        tainted = tick.situation.tainted
        send = await self._messenger.notify(owner, arguments.text + OUTSIDE_WARNING * tainted)

        def keep(tx: Tx) -> None:
            if not tick.job.owes_answer:  # in a talk with the owner, the answer is what is kept
                conversations.add_unasked(tx, owner, arguments.text, untrusted=tainted, now=self._store.now())

        return Result("Sent.", effect=together(send, keep))


TOOLS = (ActingTools.make_invoice, ActingTools.pay, ActingTools.zap, ActingTools.message_owner)
