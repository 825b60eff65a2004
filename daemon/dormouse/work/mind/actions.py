"""The things that may need the owner's approval, as data: described exactly, stored, and done once."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, TypeAdapter

from dormouse.base.text import quoted
from dormouse.books import wording
from dormouse.books.payments import FAILED, Purpose
from dormouse.books.purchases import OnReserve, Purchase
from dormouse.config.settings import Settings
from dormouse.jobs.rights import Act
from dormouse.lightning.invoices import Invoice
from dormouse.lightning.lnurl_links import PayLink
from dormouse.store.agents import MSAT_PER_SAT, sats_rounded_up
from dormouse.work import payees
from dormouse.work.mind.action_base import BaseAction
from dormouse.work.mind.action_base import Result as Result
from dormouse.work.mind.buy_action import Buy as Buy
from dormouse.work.mind.goal_actions import WriteGoal as WriteGoal
from dormouse.work.mind.publishing.publisher import Publisher
from dormouse.work.mind.publishing.writings import Writing
from dormouse.work.payees import Payees

if TYPE_CHECKING:
    from dormouse.work.buying.buyer import Buyer


class Pay(BaseAction):
    act: ClassVar[Act] = Act.PAY
    kind: Literal["pay"] = "pay"
    to: str
    sats: int | None
    comment: str = ""

    @property
    def amount_msat(self) -> int:
        return payees.amount_of(payees.read_target(self.to), self.sats)

    def describe(self, settings: Settings) -> str:
        target = payees.read_target(self.to)
        amount = wording.sats(sats_rounded_up(self.amount_msat), settings)
        if isinstance(target, Invoice):
            memo = f", which describes itself as {quoted(target.description)}" if target.description else ""
            return f"Pay {amount} to node {target.payee} for the invoice with hash {target.payment_hash}{memo}"
        verb = "Zap" if isinstance(target, payees.ZapTarget) else "Pay"
        comment = f" with the comment {quoted(self.comment)}" if self.comment else ""
        # One host serves many payees, so its name alone does not say who is paid.
        url = target.url if isinstance(target, PayLink) and "@" not in target.name else None
        where = f" through the LNURL {quoted(url)}" if url else ""
        return f"{verb} {amount} to {target.name}{where}{comment}"

    def _gist(self) -> tuple[str, str]:
        return f"a payment of {self.amount_msat // MSAT_PER_SAT} sats", self.to


Action = Pay | Buy | WriteGoal | Writing


def load_action(json_text: str) -> Action:
    adapter: TypeAdapter[Action] = TypeAdapter(Annotated[Action, Field(discriminator="kind")])
    return adapter.validate_json(json_text)


class Performer:
    def __init__(
        self,
        settings: Settings,
        clock: Callable[[], int],
        publisher: Publisher,
        payees: Payees,
        buyer: Callable[[], "Buyer"],
    ) -> None:
        self._settings = settings
        self._now = clock
        self._publisher = publisher
        self._payees = payees
        self._buyer = buyer

    async def perform(
        self, action: Action, key: str, cause: str, *, may_be_repeat: bool = False, on_reserve: OnReserve | None = None
    ) -> Result:
        """`key` names it among all of the agent's, so that a payment is made once."""
        match action:
            case Pay():
                purchase = Purchase(key, Purpose.AGENT, cause)
                intent = await self._payees.pay(purchase, payees.read_target(action.to), action.sats, action.comment)
                text = wording.payment_result(intent, self._settings, with_words=False)
                reason = "the wallet could not make the payment" if intent.state == FAILED else ""
                return Result(text, outcome=intent.state, reason=reason)
            case Buy():
                from dormouse.work.buying.order import Order
                from dormouse.work.mind.buy_results import result_of

                purchase = Purchase(key, Purpose.SERVICE, cause, on_reserve=on_reserve)
                order = Order(action.target, action.inputs, action.max_sats, action.step)
                return result_of(await self._buyer().buy(order, purchase), self._settings)
            case WriteGoal():
                return action.performed(self._settings, self._now())
            case _:
                return await self._publisher.prepare(action, may_be_repeat=may_be_repeat)

    async def check(self, action: Action) -> None:
        """Raises DormouseError if it is a writing that could not be done now."""
        if isinstance(action, Writing):
            await self._publisher.prepare(action)
