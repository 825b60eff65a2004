"""The node that sells the model's calls for prepaid credit, with a record of what it quoted, sold and charged."""

import math
from types import SimpleNamespace

import anyio

from dormouse.models.base import UnknownCostError
from dormouse.models.routstr_prices import find_price, read_prices
from tests.simulation import internals
from tests.simulation.prices import READ_MSAT, WRITTEN_MSAT
from tests.support.fakes import FakeWallet
from tests.support.routstr import MODEL, FakeRoutstr


class Provider(FakeRoutstr):
    def __init__(self, sim):
        self._sim = sim
        self.seller = FakeWallet(sim.world.clock, "provider")
        super().__init__(
            lambda msat: self.seller.create_invoice(msat, "credit"),
            prompt_token_msat=READ_MSAT,
            completion_token_msat=WRITTEN_MSAT,
        )
        self.brain = SimpleNamespace(complete=self._think)
        self.highest_quote_msat = 0
        self.unanswered = set()  # the numbers of calls that were charged for, and whose answer was lost
        self.refusals = []  # when it was asked while down
        self.key_in_use = None
        self.credit_read_at = 0
        self.stale_offers = []  # when it made an invoice that had already expired by the agent's clock
        self.trusted_at = []  # when the operator gave up what it had taken for nothing
        self._charged = []  # each call, and what was taken for it
        self._unused_quotes = []  # the token, the time and the amount of each that no call has followed
        self._credit_at = []  # the time of each quote and each charge, and the credit then

    def was_short(self, since, until):
        """A call was quoted and never made, and the credit did not cover it."""
        return any(
            quoted_at <= at <= until and credit_msat < quote_msat
            for _, quoted_at, quote_msat in self._unused_quotes
            if quoted_at >= since
            for at, credit_msat in self._credit_at
        )

    def loss_msat(self, life, until):
        """What it took beyond its quotes, or for answers that never reached that life, less what it earned since."""
        since, loss_msat = max((at for at in self.trusted_at if at <= until), default=0), 0
        for call, msat in (each for each in self._charged if since <= each[0].at <= until):
            is_heard = call.number not in self.unanswered and call.at not in call.life.ends
            earned_msat = min(msat, call.cost_msat) * (is_heard and life.descends_from(call.life, call.at))
            loss_msat = max(0, loss_msat - earned_msat) + msat - earned_msat
        return loss_msat

    def order_of(self, sending):
        return next(order for order in self.orders.values() if order.invoice.payment_hash == sending.hash)

    def shows_at(self, sending):
        """When the purchase is there for the asking."""
        return self.order_of(sending).shows or math.inf

    def model(self, *arguments, **options):
        model = super().model(*arguments, **options)
        complete, scripted = model.complete, self._sim.model

        async def watched(messages, tools, max_tokens):
            try:
                return await complete(messages, tools, max_tokens)
            except UnknownCostError as error:  # it took too long, or its answer was lost
                scripted.fail(scripted.token_of(messages, tools), error)

        model.complete = watched
        return model

    async def request_top_up(self, sats, key):
        top_up = await super().request_top_up(sats, key)
        if top_up.invoice.expires_at <= self._sim.clock():
            self.stale_offers.append(anyio.current_time())
        return top_up

    async def credit_msat(self, key):
        msat = await super().credit_msat(key)
        self.credit_read_at = anyio.current_time()
        return msat

    async def max_cost_msat(self, model, messages, tools, max_tokens):
        quote_msat = await super().max_cost_msat(model, messages, tools, max_tokens)
        self.highest_quote_msat = max(self.highest_quote_msat, quote_msat)
        self._unused_quotes.append((self._sim.model.token_of(messages, tools), anyio.current_time(), quote_msat))
        self._note_credit()
        return quote_msat

    async def complete(self, key, model, messages, tools, max_tokens):
        token = self._sim.model.token_of(messages, tools)
        if quotes := [each for each in self._unused_quotes if each[0] == token]:
            self._unused_quotes.remove(quotes[-1])
        try:
            completion = await super().complete(key, model, messages, tools, max_tokens)
        except UnknownCostError:
            self.unanswered.add(self._sim.model.calls[-1].number)
            self._charged.append((self._sim.model.calls[-1], self.charges[-1]))
            raise
        self._charged.append((self._sim.model.calls[-1], self.charges[-1]))
        self.key_in_use = key
        self._note_credit()
        await self._sim.model.deliver()
        return completion

    def _note_credit(self):
        key = self._sim.lives.current.value(internals.PROVIDERS_KEY)
        self._credit_at.append((anyio.current_time(), self.credit.get(key, 0)))

    async def _think(self, messages, tools, max_tokens):
        quote_msat = find_price(read_prices([self.listing()]), MODEL).max_cost_msat(messages, tools, max_tokens)
        return await self._sim.model.think(messages, tools, quote_msat)

    async def _request(self, key=None):
        if self.down:
            self.refusals.append(anyio.current_time())
        await super()._request(key)
