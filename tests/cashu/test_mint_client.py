"""The client says "refused" only when it is sure, and believes no answer that does not fit its question."""

import pytest

from dormouse.base.network import NetworkPolicy
from dormouse.cashu.locks import amended_quote_message
from dormouse.cashu.proofs import total
from dormouse.cashu.seed import Seed
from dormouse.testing.virtual_time import VirtualClock, run_virtual
from dormouse.wallets.cashu.mint import Mint
from dormouse.wallets.cashu.mint_errors import Code, MintRefusedError, MintUnknownError
from tests.cashu.aids import Purse
from tests.support.fake_mint import FAULTS, FakeMint
from tests.support.fake_mint_books import is_signed
from tests.support.scripted_http import DROP, Answer, scripted_server

SEED = Seed.of_agent(bytes(32))
KEYSET = "00" * 8
OUTPUTS = SEED.outputs(KEYSET, 0, [1, 2])
SIGNATURES = [{"amount": each.amount, "id": KEYSET, "C_": each.blinded} for each in OUTPUTS]
MELT = {"quote": "q", "amount": 1, "fee_reserve": 0, "state": "PAID"}


async def ask(http, answer, call):
    async with scripted_server(answer) as server:
        try:
            return await call(Mint.at(server.url, http, NetworkPolicy()))
        except (MintRefusedError, MintUnknownError) as error:
            assert "127.0.0.1" in str(error) and "SECRET" not in str(error)
            return error


def swap(mint):
    return mint.swap([], OUTPUTS)


@pytest.mark.anyio
@pytest.mark.parametrize(("sent", "read"), [(11001, Code.SPENT), (10002, Code.OUTPUTS_SIGNED), (31001, 31001)])
async def test_a_refusal_has_its_code(http, sent, read):
    assert (await ask(http, Answer({"detail": "SECRET", "code": sent}, 400), swap)).code == read


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("answer", "call"),
    [
        (DROP, swap),
        (Answer({"detail": "SECRET", "code": 11001}, 500), swap),
        (Answer({"detail": "SECRET", "code": 0}, 400), swap),
        (Answer({"code": 50000}, 400), swap),
        (Answer(b"<html>SECRET", 400), swap),
        (Answer(b"<html>SECRET"), swap),
        (Answer(None, 307, {"Location": "/elsewhere"}), swap),
        (Answer({"signatures": SIGNATURES[:1]}), swap),
        (Answer({"signatures": SIGNATURES[::-1]}), swap),
        (Answer({"states": []}), lambda mint: mint.states([OUTPUTS[0].blinded])),
        (Answer({"outputs": [OUTPUTS[0].to_json()], "signatures": []}), lambda mint: mint.restore(OUTPUTS)),
        (Answer({"outputs": [OUTPUTS[0].to_json()], "signatures": SIGNATURES[:1]}), lambda m: m.restore(OUTPUTS[1:])),
        (Answer(MELT), lambda mint: mint.melt_quote_state("another")),
        (Answer(MELT | {"state": "SECRET"}), lambda mint: mint.melt_quote_state("q")),
        (Answer(MELT | {"unit": "usd"}), lambda mint: mint.melt_quote("lnbc")),
        (Answer(MELT | {"fee_reserve": -1}), lambda mint: mint.melt_quote("lnbc")),
    ],
)
async def test_anything_else_leaves_the_outcome_unknown(http, answer, call):
    error = await ask(http, answer, call)
    assert isinstance(error, MintUnknownError) and error.sent


@pytest.mark.anyio
async def test_a_rate_limit_moved_nothing_and_says_how_long_to_wait(http):
    error = await ask(http, Answer({}, 429, {"Retry-After": "7"}), swap)
    assert (error.sent, error.retry_after) == (False, 7)


@pytest.mark.anyio
async def test_an_old_mints_habits_are_understood(http):
    listed = [{"id": each, "unit": "sat", "active": True, "input_fee_ppk": None} for each in ("I2yN+iRYfkzT", KEYSET)]
    assert [each.id for each in await ask(http, Answer({"keysets": listed}), Mint.keysets)] == [KEYSET]
    method = {"method": "bolt11", "unit": "sat", "description": True, "min_amount": 500}
    nuts = {"4": {"methods": [method]}, "5": {"methods": [method], "disabled": True}, "9": {"supported": False}}
    info = await ask(http, Answer({"name": "a\x1bb", "nuts": nuts}), Mint.info)
    assert (info.name, info.nuts, info.description_in_invoices, info.min_mint_sats) == ("ab", {4}, True, 500)


@pytest.mark.anyio
async def test_a_newer_mint_gets_the_signature_that_it_wants(http):
    def newer(request):
        if is_signed(SEED.quote_key.public, amended_quote_message("q", OUTPUTS), request.body["signature"]):
            return Answer({"signatures": SIGNATURES})
        return Answer({"code": 20008}, 400)

    assert total(await ask(http, newer, lambda mint: mint.mint("q", OUTPUTS, SEED.quote_key))) == 3


async def funded():
    fake = FakeMint(VirtualClock())
    purse = await Purse(fake.client(), SEED, lambda bolt11, _: fake.pay(bolt11)).open()
    return fake, purse, await purse.buy(64)


@pytest.mark.parametrize("fault", FAULTS)
def test_asking_the_mint_settles_what_became_of_a_swap(fault):
    async def run():
        fake, purse, proofs = await funded()
        fake.fail_next("swap", fault)
        outputs = purse.outputs([32, 32])
        with pytest.raises(MintUnknownError):
            await purse.swap(proofs, outputs)
        fake.deliver_late()
        assert fake.outstanding == 64
        return await purse.states(proofs), len(await purse.mint.restore(outputs))

    did_nothing = fault in ("request lost", "rate limited", "error")
    assert run_virtual(run) == (({"UNSPENT"}, 0) if did_nothing else ({"SPENT"}, 2))


@pytest.mark.parametrize(("paid", "outcome"), [(True, ("PAID", {"SPENT"}, 53)), (False, ("UNPAID", {"UNSPENT"}, 0))])
def test_a_pending_melt_holds_its_coins_until_it_ends_even_across_a_rotation(paid, outcome):
    async def run():
        fake, purse, proofs = await funded()
        fake.melts, fake.routing_fee = "pending", 1
        quote = await purse.mint.melt_quote(FakeMint(fake.clock, "https://b.example").lightning.issue(10_000).bolt11)
        assert (await purse.mint.melt(quote.id, proofs, purse.outputs([1] * 6))).state == "PENDING"
        with pytest.raises(MintRefusedError, match="in flight"):
            await purse.swap(proofs)
        fake.rotate()
        with pytest.raises(MintRefusedError, match="retired"):
            await purse.buy(1)
        fake.settle(quote.id, paid)
        ended = await purse.mint.melt_quote_state(quote.id)
        return ended.state, await purse.states(proofs), total(ended.change)

    assert run_virtual(run) == outcome
