"""The library against other people's wallets, through real mints of both keyset versions."""

import json
import secrets
import time
from dataclasses import replace
from hashlib import sha256

import pytest
from coincurve import PublicKey

from dormouse.base.network import NetworkPolicy
from dormouse.cashu import tokens
from dormouse.cashu.keysets import resolve_id
from dormouse.cashu.locks import Lock, SigningKey, amended_quote_message, lock_of, locked_output, unlock
from dormouse.cashu.proofs import Output, has_valid_dleq, total
from dormouse.cashu.seed import Seed
from dormouse.nostr.curve import verify
from dormouse.wallets.cashu.mint import Mint
from tests.cashu.aids import Purse

pytestmark = [pytest.mark.real, pytest.mark.anyio]


async def open_purse(server, http):
    mint = Mint.at(server.url, http, NetworkPolicy())
    return await Purse(mint, Seed.of_agent(secrets.token_bytes(32)), server.pay).open()


@pytest.fixture(params=["nutshell", "old_nutshell"])
def server(request):
    return request.getfixturevalue(request.param)


async def test_a_locked_token_of_cashu_ts_is_ours_and_cashu_ts_restores_it_from_the_words(server, http, cashu_peers):
    purse = await open_purse(server, http)
    key = purse.seed.lock_key
    token = tokens.decode(cashu_peers.make_token(server, 21, locked_to=key.public, locktime=int(time.time()) + 3600))
    proofs = [replace(proof, keyset_id=resolve_id(proof.keyset_id, purse.infos)) for proof in token.proofs]
    assert (token.mint, token.amount) == (server.url, 21)
    assert all(has_valid_dleq(proof, purse.keyset) for proof in proofs)
    assert {lock_of(proof, key.public, time.time()) for proof in proofs} == {Lock.OURS}
    mine = await purse.swap(await purse.swap([unlock(proof, key) for proof in proofs]))
    assert cashu_peers.restore(server, purse.seed.words, gap=10) == total(mine) >= 19


@pytest.mark.parametrize("version", [3, 4])
async def test_cashu_ts_takes_our_token_with_a_coin_locked_to_it(nutshell, http, cashu_peers, version):
    purse, theirs = await open_purse(nutshell, http), secrets.token_bytes(32)
    output = locked_output(16, purse.keyset.id, SigningKey(theirs).public, purse.seed.entropy("gift"))
    proofs = await purse.swap(await purse.buy(22), [*purse.outputs([1, 4]), output])
    text = tokens.encode(tokens.Token(nutshell.url, tuple(proofs), memo="für dich"), version)
    assert cashu_peers.take_token(nutshell, text, theirs) == 20
    assert await purse.states(proofs) == {"SPENT"}


def test_cashu_ts_signs_the_same_message_for_a_newer_mints_quote(nutshell, cashu_peers):
    secret = secrets.token_bytes(32)
    request = cashu_peers.sign_quote(nutshell, "a-quote", 385, PublicKey.from_secret(secret).format().hex(), secret)
    outputs = [Output(int(each["amount"]), each["id"], "", b"", each["B_"]) for each in request["outputs"]]
    digest = sha256(amended_quote_message("a-quote", outputs)).digest()
    assert verify(bytes.fromhex(SigningKey(secret).public[2:]), digest, bytes.fromhex(request["signature"]))


async def test_a_nutzap_of_ndk_is_ours(old_nutshell, http, cashu_peers, start_relay, nostr_tools):
    purse, relay = await open_purse(old_nutshell, http), start_relay("rust-nostr")
    key, person = purse.seed.lock_key, nostr_tools(relay.url)
    person.publish(10019, tags=[["relay", relay.url], ["mint", old_nutshell.url, "sat"], ["pubkey", key.public[2:]]])
    event = cashu_peers.nutzap(old_nutshell, relay.url, person.pubkey, 21, "hello")
    assert [each["id"] for each in person.query({"kinds": [9321], "#p": [person.pubkey]})] == [event["id"]]
    proofs = tokens.read_proofs([json.loads(tag[1]) for tag in event["tags"] if tag[0] == "proof"])
    assert {lock_of(proof, key.public, time.time()) for proof in proofs} == {Lock.OURS}
    assert purse.keyset.id.startswith("00")
    assert total(await purse.swap([unlock(proof, key) for proof in proofs])) == 21
