"""What the client may expect of a mint. Nutshell and the fake must agree, down to the codes of their refusals."""

import secrets
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256

import pytest

from dormouse.base.clock import system_clock
from dormouse.base.network import NetworkPolicy
from dormouse.cashu.amounts import blank_count, split
from dormouse.cashu.locks import locked_output, unlock
from dormouse.cashu.proofs import has_valid_dleq, total
from dormouse.cashu.seed import Seed
from dormouse.lightning.invoices import parse_invoice
from dormouse.testing.wallet import MemoryWallet
from dormouse.wallets.cashu.mint import Mint
from dormouse.wallets.cashu.mint_errors import Code, MintRefusedError, MintUnknownError
from tests.cashu.aids import Purse
from tests.support.fake_mint import FakeMint

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["fake", pytest.param("nutshell", marks=pytest.mark.real)])
def rig(request, http):
    """The client, a payer of the mint's invoices, a maker of invoices that it can pay, and one of others."""
    nowhere = MemoryWallet(system_clock, secrets.token_hex(8), "mainnet")
    if request.param == "nutshell":
        real = request.getfixturevalue("nutshell")
        return Mint.at(real.url, http, NetworkPolicy()), real.pay, real.invoice, lambda: nowhere.issue(5000).bolt11
    fake, shop = FakeMint(system_clock, fee_ppk=100), MemoryWallet(system_clock, "shop")
    fake.lightning.peers.append(shop)

    def unpayable():
        fake.melts = "failed"
        return nowhere.issue(5000).bolt11

    return fake.client(), lambda bolt11, _: fake.pay(bolt11), lambda sats: shop.issue(sats * 1000).bolt11, unpayable


@pytest.fixture
async def purse(rig):
    purse = Purse(rig[0], Seed.of_agent(secrets.token_bytes(32)), rig[1])
    purse.invoice, purse.unpayable_invoice = rig[2:]
    return await purse.open()


@contextmanager
def refused(code):
    with pytest.raises(MintRefusedError) as refusal:
        yield
    assert refusal.value.code == code


async def test_it_describes_itself(purse):
    info = await purse.mint.info()
    assert info.nuts >= {4, 5, 7, 8, 9, 10, 11, 12, 20} and info.description_in_invoices
    assert [(each.id[:2], each.input_fee_ppk) for each in purse.infos.values()] == [("01", 100)]
    with refused(Code.UNSTATED):
        await purse.mint.mint_quote_state("unknown")
    with refused(Code.UNSTATED):
        await purse.mint.melt_quote_state("unknown")


async def test_a_quote_is_minted_once_and_only_when_paid(purse):
    mint, outputs = purse.mint, purse.outputs(split(21))
    quote = await mint.mint_quote(21, "for pip")
    invoice = parse_invoice(quote.invoice)
    assert (quote.state, invoice.amount_msat, invoice.description) == ("UNPAID", 21_000, "for pip")
    with refused(Code.QUOTE_UNPAID):
        await mint.mint(quote.id, outputs)
    purse.pay(quote.invoice, 21)
    assert (await mint.mint_quote_state(quote.id)).state == "PAID"
    with refused(Code.INVALID_TRANSACTION):
        await mint.mint(quote.id, purse.outputs([32]))
    proofs = purse.unblind(outputs, await mint.mint(quote.id, outputs))
    assert total(proofs) == 21 and all(has_valid_dleq(proof, purse.keyset) for proof in proofs)
    assert (await mint.mint_quote_state(quote.id)).state == "ISSUED"
    with refused(Code.OUTPUTS_SIGNED):
        await mint.mint(quote.id, outputs)
    with refused(Code.QUOTE_ISSUED):
        await mint.mint(quote.id, purse.outputs(split(21)))


async def test_a_locked_quote_needs_its_key(purse):
    key, outputs = purse.seed.quote_key, purse.outputs([8])
    quote = await purse.paid_quote(8, pubkey=key.public)
    assert quote.pubkey == key.public
    for wrong in (None, purse.seed.lock_key):
        with refused(Code.QUOTE_SIGNATURE):
            await purse.mint.mint(quote.id, outputs, wrong)
    assert total(await purse.mint.mint(quote.id, outputs, key)) == 8


async def test_a_swap_spends_its_inputs_for_a_fee_and_a_refused_one_moves_nothing(purse):
    proofs = await purse.buy(12)
    with refused(Code.INVALID_TRANSACTION):
        await purse.swap(proofs, purse.outputs([4, 8]))
    with refused(Code.OUTPUTS_SIGNED):
        await purse.swap(proofs, purse.seed.outputs(purse.keyset.id, 0, [1, 2, 8]))
    with refused(Code.INVALID_PROOF):
        await purse.swap([replace(proofs[0], amount=64)])
    with refused(Code.DUPLICATE_INPUTS):
        await purse.swap([proofs[0], proofs[0]])
    assert await purse.states(proofs) == {"UNSPENT"}
    fresh = await purse.swap(proofs)
    assert (total(fresh), await purse.states(fresh), await purse.states(proofs)) == (11, {"UNSPENT"}, {"SPENT"})
    with refused(Code.SPENT):
        await purse.swap(proofs)


async def test_a_locked_coin_needs_its_key(purse):
    key = purse.seed.lock_key
    output = locked_output(8, purse.keyset.id, key.public[2:], purse.seed.entropy("a gift"))
    (locked,) = await purse.swap(await purse.buy(9), [output])
    with refused(Code.INVALID_TRANSACTION):
        await purse.swap([unlock(locked, purse.seed.quote_key)])
    with pytest.raises(MintUnknownError) as no_witness:
        await purse.swap([locked])
    assert no_witness.value.answered
    assert total(await purse.swap([unlock(locked, key)])) == 7


async def test_a_melt_pays_once_and_its_change_can_be_had_again(purse):
    mint, proofs, invoice = purse.mint, await purse.buy(64), purse.invoice(20)
    quote, twin = await mint.melt_quote(invoice), await mint.melt_quote(invoice)
    assert (quote.amount, quote.fee_reserve, quote.state) == (20, 2, "UNPAID")
    blanks = purse.outputs([1] * blank_count(purse.worth(proofs) - 20))
    paid = await mint.melt(quote.id, proofs, blanks)
    assert paid.state == "PAID"
    assert sha256(bytes.fromhex(paid.preimage)).hexdigest() == parse_invoice(invoice).payment_hash
    change = purse.unblind(blanks, paid.change)
    assert (total(change), await purse.states(proofs)) == (43, {"SPENT"})
    assert purse.unblind(blanks, (await mint.melt_quote_state(quote.id)).change) == change
    assert purse.unblind(*zip(*await mint.restore(blanks), strict=True)) == change
    with refused(Code.INVALID_TRANSACTION):
        await mint.melt_quote(invoice)
    for again in (quote, twin):
        with refused(Code.INVALID_TRANSACTION):
            await mint.melt(again.id, change, [])
    assert total(await purse.swap(change)) == 42


async def test_a_melt_that_fails_or_lacks_its_reserve_spends_nothing(purse):
    mint, proofs = purse.mint, await purse.buy(16)
    with refused(Code.INVALID_TRANSACTION):
        await mint.melt((await mint.melt_quote(purse.invoice(14))).id, proofs, [])
    quote, blanks = await mint.melt_quote(purse.unpayable_invoice()), purse.outputs([1] * 4)
    with refused(Code.PAYMENT_FAILED):
        await mint.melt(quote.id, proofs, blanks)
    assert ((await mint.melt_quote_state(quote.id)).state, await purse.states(proofs)) == ("UNPAID", {"UNSPENT"})
    assert await mint.restore(blanks) == []


async def test_it_pays_its_own_invoice_with_no_reserve_and_no_preimage(purse):
    mint, proofs = purse.mint, await purse.buy(8)
    deposit = await mint.mint_quote(7)
    quote = await mint.melt_quote(deposit.invoice)
    paid = await mint.melt(quote.id, proofs, [])
    assert (quote.fee_reserve, paid.state, paid.preimage) == (0, "PAID", None)
    assert (await mint.mint_quote_state(deposit.id)).state == "PAID"


async def test_the_seed_restores_coins_across_a_gap_without_knowing_their_amounts(purse):
    proofs = await purse.buy(5)
    purse.counter = 120
    proofs += await purse.buy(48)
    restored = await purse.mint.restore(purse.seed.outputs(purse.keyset.id, 0, [1] * 150))
    assert purse.unblind(*zip(*restored, strict=True)) == proofs
