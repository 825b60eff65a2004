"""An agent on a fake mint, and people who send it ecash."""

import json
from dataclasses import replace

import anyio

from dormouse.cashu.tokens import encode
from dormouse.nostr import kinds
from tests.money.aids import live, row
from tests.support.fake_mint import FakeMint

MINT = "https://mint.example"


async def live_on_mint(world, settings=None, *, funds=20_000, fee_ppk=0, dleq=False):
    """Its funds come as a token from its owner."""
    mint = world.mints[MINT] = FakeMint(world.clock, MINT, fee_ppk=fee_ppk, dleq=dleq)
    await live(world, {"wallet.kind": "cashu", "wallet.url": MINT, **(settings or {})})
    if funds:
        world.owner.dm(encode(mint.issue(funds)))
        await anyio.sleep(3)
    return mint


def lock_key(world):
    """As a sender learns it."""
    return "02" + world.published(kinds.NUTZAP_TERMS)[0].tag("pubkey")


def locked(world, sats, **options):
    return world.mints[MINT].issue(sats, lock_key(world), **options)


def nutzap(person, token, comment="", **options):
    tags = [["proof", json.dumps(proof.to_json())] for proof in token.proofs]
    tags += [["u", token.mint], ["unit", token.unit], ["p", person.world.keys.pubkey]]
    return person.publish(kinds.NUTZAP, comment, tags, **options)


def forged(token, nonce="x"):
    """With a true lock and a signature that is a point, so only the mint can tell."""
    proof = token.proofs[-1]
    secret = proof.secret.replace('"nonce":"', f'"nonce":"{nonce}') if "nonce" in proof.secret else f"{nonce:0>64}"
    return replace(token, proofs=(replace(proof, secret=secret, dleq=None),))


def held_sats(world):
    agent = row(world)
    assert agent.drift_msat == 0
    return agent.wallet_msat // 1000


def thanks(sats):
    return f"⚡ Thank you for the zap of {sats:,} sats!"
