"""Who may buy without approval, over every situation there is, and how sellers are named."""

import itertools
from dataclasses import replace

import pytest

from dormouse.base.errors import UsageError
from dormouse.books.seller_allowances import Allowance, allowance_for
from dormouse.config.parsing import apply, in_force
from dormouse.config.sellers import read_service
from dormouse.jobs.rights import HEARTBEAT, OWNER, PRIVATE_GOAL, STRANGER, Act
from dormouse.nostr.keys import Keys
from dormouse.work.mind.policy import Ruling, Situation, is_on_allowance, rule

SMALL = 100_000
KEY = "market.trusted_sellers"
SELLER = Keys.parse("5e" * 32)
CASES = [
    (Situation(rights, level, SMALL, tainted, repeat, tried_already=tried, in_skill=block, seller_left_msat=left), msat)
    for rights, level, left, msat, tainted, repeat, tried, block in itertools.product(
        (STRANGER, HEARTBEAT, PRIVATE_GOAL, OWNER),
        ("supervised", "bounded", "autonomous"),
        (None, 0, 1, 10**12),
        (0, SMALL, SMALL + 1),
        *[(False, True)] * 4,
    )
]
ALLOWED = [(at, msat) for at, msat in CASES if rule(Act.BUY, at, msat) is Ruling.ALLOW]


def test_a_stranger_never_buys_and_a_private_goal_always_asks():
    rulings = {(at.rights, rule(Act.BUY, at, msat)) for at, msat in CASES if at.rights in (STRANGER, PRIVATE_GOAL)}
    assert rulings == {(STRANGER, Ruling.REFUSE), (PRIVATE_GOAL, Ruling.ASK)}


def test_outside_text_can_buy_only_on_a_sellers_amount_and_with_no_private_words_in_sight():
    tainted = [at for at, _ in ALLOWED if at.tainted]
    assert tainted
    assert all(is_on_allowance(at) and at.seller_left_msat and not at.rights.sees_private for at in tainted)


def test_naming_a_seller_lifts_no_other_doubt():
    assert not any(at.may_be_repeat or at.tried_already or at.autonomy == "supervised" for at, _ in ALLOWED)
    assert {rule(Act.BUY, replace(at, seller_owes=True), msat) for at, msat in ALLOWED} == {Ruling.ASK}


def test_a_heartbeat_buys_from_a_named_seller_exactly_while_some_of_the_amount_is_left():
    for at, msat in CASES:
        is_in_doubt = at.may_be_repeat or at.tried_already or at.autonomy == "supervised"
        if at.rights is HEARTBEAT and at.seller_left_msat is not None and not is_in_doubt:
            assert rule(Act.BUY, at, msat) is (Ruling.ALLOW if at.seller_left_msat else Ruling.ASK)


def test_any_other_seller_is_ruled_on_as_a_payment_and_an_amount_frees_nothing_but_buying():
    for at, msat in CASES:
        unnamed = replace(at, seller_left_msat=None)
        if at.rights is not PRIVATE_GOAL:
            assert rule(Act.BUY, unnamed, msat) is rule(Act.PAY, at, msat)
        assert all(rule(act, at, msat) is rule(act, unnamed, msat) for act in (Act.PAY, Act.WRITE_GOAL, Act.SEND_DM))


@pytest.mark.parametrize(
    "written",
    [
        f"{SELLER.npub}=100,https://shop.example=5",
        f" nostr:{SELLER.npub.upper()} = 100 ,\r\n HTTPS://Shop.Example:443/ = 5 ",
        f'{{"{SELLER.pubkey}": 100, "shop.example": 5}}',
        [f"{SELLER.npub}/weigh=100", "shop.example=5"],
    ],
)
def test_sellers_are_read_however_they_are_typed(written):
    assert apply({}, {KEY: written}) == {"market": {"trusted_sellers": {SELLER.npub: 100, "https://shop.example": 5}}}


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("shop.example", "SELLER=SATS"),
        ("shop.example=1,000", "SELLER=SATS"),
        ("{nonsense", "SELLER=SATS"),
        ("shop.example=1.5", "whole number"),
        ("shop.example=-1", "0 or more"),
        ("shop.example/alice=5", "whole site"),
        ("shop.example=5,https://SHOP.example/=6", "once"),
        ({"shop": {"example": 5}}, "quotes"),
        (f"{SELLER.nsec()}=5", "an npub"),
        (",".join(f"s{n}.example=1" for n in range(201)), "at most 200"),
    ],
    ids=range(10),
)
def test_a_wrong_list_is_refused_with_advice(written, advice):
    with pytest.raises(UsageError, match=advice) as error:
        apply({}, {KEY: written})
    assert "nsec1" not in str(error.value)


def test_only_the_very_seller_is_trusted():
    named = f"shop.example=1,shop.example/skills/pip=2,mall.example/skills/pip=3,{SELLER.npub}=4"
    settings = in_force(apply({}, {KEY: named, "nostr.relays": "wss://one.example", "wallet.kind": "nwc"}))

    def found(target):
        return allowance_for(read_service(target), settings)

    assert found("https://SHOP.example./any?thing") == Allowance("https://shop.example", 1000)
    assert found("https://shop.example/skills/pip/weigh") == Allowance("https://shop.example/skills/pip", 2000)
    assert found(f"{SELLER.pubkey}/weigh") == Allowance(SELLER.npub, 4000)
    for lookalike in (
        "http://shop.example/",
        "https://shop.example:8443/",
        "https://shop.example.evil.example/",
        "https://my.shop.example/",
        "https://sh\u043ep.example/",
        "https://evil.example/https://shop.example",
        "https://mall.example/skills/pippa/weigh",
        "https://mall.example/skills/pip/../eve/weigh",
        "https://mall.example/skills/pip/%2e%2e/eve/weigh",
        f"https://{SELLER.npub}.example/",
        f"{Keys.generate().npub}/{SELLER.npub}",
    ):
        assert found(lookalike) is None, lookalike
