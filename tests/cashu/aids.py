"""A bare wallet for tests of the protocol: counters and keys, and nothing stored."""

from dormouse.cashu.amounts import split
from dormouse.cashu.keysets import choose_active, input_fee
from dormouse.cashu.proofs import total, unblind


class Purse:
    """`pay(bolt11, sats)` is a stranger who pays the mint's invoices."""

    def __init__(self, mint, seed, pay):
        self.mint = mint
        self.seed = seed
        self.pay = pay
        self.counter = 0

    async def open(self):
        self.infos = {info.id: info for info in await self.mint.keysets()}
        self.keyset = await self.mint.keys(choose_active(self.infos.values(), now=0))
        return self

    def outputs(self, amounts):
        first, self.counter = self.counter, self.counter + len(amounts)
        return self.seed.outputs(self.keyset.id, first, amounts)

    def unblind(self, outputs, signatures):
        return [unblind(output, each, self.keyset) for output, each in zip(outputs, signatures, strict=False)]

    def worth(self, proofs):
        return total(proofs) - input_fee(proofs, self.infos)

    async def paid_quote(self, sats, **options):
        quote = await self.mint.mint_quote(sats, **options)
        self.pay(quote.invoice, sats)
        return quote

    async def buy(self, sats):
        outputs = self.outputs(split(sats))
        return self.unblind(outputs, await self.mint.mint((await self.paid_quote(sats)).id, outputs))

    async def swap(self, proofs, outputs=None):
        outputs = outputs or self.outputs(split(self.worth(proofs)))
        return self.unblind(outputs, await self.mint.swap(proofs, outputs))

    async def states(self, proofs):
        return set((await self.mint.states([proof.y for proof in proofs])).values())
