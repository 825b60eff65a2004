"""The client's side of Routstr's routes for ecash."""

import pytest

from dormouse.base.clock import system_clock
from dormouse.base.network import NetworkPolicy
from dormouse.books.token_top_ups import plain_text
from dormouse.cashu.proofs import make_output, unblind
from dormouse.cashu.tokens import Token, decode
from dormouse.models.base import ModelError, UnknownKeyError
from dormouse.models.routstr import MAX_REFUND_CHARS, RoutstrNode
from dormouse.wallets.cashu.mint import Mint
from tests.support.fake_mint import FakeMint
from tests.support.routstr import FakeRoutstr, Till, serve_routstr
from tests.support.scripted_http import DROP, Answer, scripted_server

pytestmark = pytest.mark.anyio


async def buy_and_refund(http, mint, first, second):
    """Two tokens of 64 sats, at a mint that takes a sat for each ten proofs. The node has no money for fees."""
    async with serve_routstr(FakeRoutstr(None, till=Till(mint))) as url:
        node = RoutstrNode(url, http, NetworkPolicy())
        assert (await node.takes_mint(mint.url + "/"), await node.takes_mint("https://other.example")) == (True, False)
        key = await node.deposit(first, None)
        assert (await node.key_made_by(first), await node.deposit(second, key)) == (key, key)
        with pytest.raises(ModelError):
            await node.deposit(second, key)
        assert (await node.key_made_by(second), await node.credit_msat(key)) == (None, 126_000)
        token = await node.refund(key)
        assert (await node.refund(key), await node.credit_msat(key), decode(token).amount) == (token, 0, 124)
        with pytest.raises(UnknownKeyError):
            await node.refund("sk-unknown")
    assert await Till(mint).take(token) == 123


async def test_tokens_buy_credit_once_and_a_refund_can_be_asked_for_again(http):
    mint = FakeMint(system_clock, fee_ppk=100, dleq=False)
    await buy_and_refund(http, mint.client(), plain_text(mint.issue(64)), plain_text(mint.issue(64)))


@pytest.mark.real
async def test_the_same_at_a_real_mint(http, nutshell):
    mint = Mint.at(nutshell.url, http, NetworkPolicy())
    keyset = await mint.keys(next(info for info in await mint.keysets() if info.active))
    quote = await mint.mint_quote(128)
    nutshell.pay(quote.invoice, 128)
    outputs = [make_output(64, keyset.id, f"{quote.id} {n}", bytes([n] * 32)) for n in (1, 2)]
    await mint.mint_quote_state(quote.id)
    proofs = [unblind(*pair, keyset) for pair in zip(outputs, await mint.mint(quote.id, outputs), strict=True)]
    await buy_and_refund(http, mint, *(plain_text(Token(mint.url, (proof,))) for proof in proofs))


@pytest.mark.parametrize(
    "answer",
    [
        DROP,
        Answer({"detail": "Cannot refund key. There are ongoing requests for this api key."}, 400),
        Answer({"detail": "cashuBsecret"}, 503),
        Answer({"token": "cashuBsecret" + "A" * MAX_REFUND_CHARS}),
        Answer({"token": 7}),
    ],
    ids=["lost", "busy", "failed", "too long", "odd"],
)
async def test_only_a_nodes_clear_word_ends_a_refund_and_no_error_quotes_it(http, answer):
    async with scripted_server(answer, Answer({"detail": "Balance too small to refund"}, 400)) as server:
        node = RoutstrNode(server.url, http, NetworkPolicy())
        with pytest.raises(ModelError) as raised:
            await node.refund("sk-secret")
        assert ("secret" in str(raised.value), await node.refund("sk-secret")) == (False, None)
