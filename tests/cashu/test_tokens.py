"""Tokens as wallets write them, as people paste them, and as strangers bend them."""

import base64
import json
import random
import subprocess
import sys
import textwrap
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote

import cbor2
import pytest

from dormouse.base.ecash_text import from_base64, take_tokens
from dormouse.cashu.errors import InvalidCashuError
from dormouse.cashu.tokens import MAX_TOKEN_CHARS, decode, encode, is_whole
from dormouse.cashu.urls import normal_mint_url
from tests.support.fake_mint import FakeMint

MINT = FakeMint(lambda: 0)
TOKEN = replace(MINT.issue(21), memo="für dich ???>>>")
OTHER = encode(MINT.issue(2))
both_versions = pytest.mark.parametrize("text", [encode(TOKEN, 3), encode(TOKEN, 4)], ids=["v3", "v4"])


def v3(*proofs, **entry):
    body = {"token": [{"mint": MINT.url, "proofs": proofs} | entry]}
    return "cashuA" + base64.b64encode(json.dumps(body).encode()).decode()


def v4(data):
    return "cashuB" + base64.urlsafe_b64encode(data).decode()


def proof(**changes):
    return TOKEN.proofs[0].to_json() | changes


def taken(text):
    return take_tokens(text, "[ecash]", is_whole)


@both_versions
def test_untidy_tokens_are_the_same_token(text):
    standard = text[:6] + base64.b64encode(from_base64(text[6:])).decode()
    wrapped = "\r\n".join(textwrap.wrap(text, 76))
    for untidy in (text, standard, wrapped, f"\ufeff cashu:{text}\n", f'"web+cashu://{text}"', "C" + text[1:]):
        assert decode(untidy) == TOKEN


def test_a_token_keeps_the_order_of_coins_from_several_keysets():
    first, second, third = TOKEN.proofs
    mixed = replace(TOKEN, proofs=(first, replace(second, keyset_id="00" * 8, witness="{}", dleq=None), third))
    assert decode(encode(mixed)) == mixed


BAD = {
    "not an ecash token": ["", "lnbc1", "cashu"],
    "unknown version": ["cashuC" + OTHER[6:]],
    "cut off or damaged": [
        "cashuB",
        OTHER[:-9],
        v3(proof())[:-9],
        v4(b"\x81" * 5000),
        v4(b"\x9b" + b"\x7f" * 8),
        v4(cbor2.dumps({"t": cbor2.CBORTag(35, "(a+)+")})),
        "cashuA" + base64.b64encode(b"[" * 50_000).decode(),
    ],
    "amount": [v3(proof(amount=amount)) for amount in (0, -1, True, 1.0, "1", 2**63, None)],
    "secret": [v3(proof(secret=secret)) for secret in ("", 5, "\ud800", "x" * 1025)],
    "signature": [v3(proof(C=point)) for point in ("02" + "00" * 32, "zz" * 33, "02", None)],
    "keyset id": [v3(proof(id=keyset_id)) for keyset_id in ("../../admin/x?a=", "I2yN+iRYfkzT", None)],
    "DLEQ": [v3(proof(dleq={"e": "00"}))],
    "no proof, or the same one twice": [v3(), v3(proof(), proof(amount=2))],
    "more than 1000": [v3(*[{}] * 1001)],
    "address": [v3(proof(), mint=url) for url in ("file:///x", "https://a@mint.example", "https://a\n.example")],
    "at most 1,000,000": ["cashuB" + "A" * MAX_TOKEN_CHARS],
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_token_is_refused_with_its_reason(reason):
    for text in BAD[reason]:
        with pytest.raises(InvalidCashuError, match=reason):
            decode(text)


@both_versions
def test_no_damage_raises_another_error_or_shows_a_secret(text):
    dice, data = random.Random(1), from_base64(text[6:])
    for _ in range(400):
        bent = bytearray(data)
        for _ in range(dice.randint(1, 3)):
            bent[dice.randrange(dice.choice([60, len(bent)]))] = dice.randrange(256)
        with suppress(InvalidCashuError):
            token = decode(text[:6] + base64.b64encode(bent).decode())
            assert not any(each.secret in repr(token) for each in TOKEN.proofs)


@both_versions
@pytest.mark.parametrize(
    ("written", "left"),
    [
        ("here: {}, thanks", "here: [ecash], thanks"),
        ("(cashu:{}).", "([ecash])."),
        ("`web+cashu://{}`", "`[ecash]`"),
        ("给你{}谢谢", "给你[ecash]谢谢"),
        ("see https://wallet.example/?token={} now", "see [ecash] now"),
        ("[gift](https://wallet.example/#{})", "[gift]([ecash])"),
        ("{}\nnpub1thatisquitealongwordindeed", "[ecash]\nnpub1thatisquitealongwordindeed"),
        ("{0} and again {0}", "[ecash] and again [ecash]"),
    ],
)
def test_a_token_is_taken_from_the_words_around_it(text, written, left):
    assert taken(written.format(text)) == (left, [text])


@both_versions
def test_a_token_is_found_in_any_disguise(text):
    hidden = "".join(chr(0xE0100 + ord(letter) - 16) for letter in text)
    escaped = quote(f"cashu:{text[:6]}{base64.b64encode(from_base64(text[6:])).decode()}", safe="")
    lines = [
        gap.join(textwrap.wrap(text, width)) for gap in ("\r\n", "\n> ", "\u200b") for width in (40, len(text) - 3)
    ]
    for written in (hidden, f"https://wallet.example/?t={escaped}", *lines):
        left, (found,) = taken(f"take {written} please")
        assert (left.split(), decode(found)) == (["take", "[ecash]", "please"], TOKEN)


@both_versions
def test_tokens_with_nothing_between_them_are_told_apart(text):
    assert taken(text + OTHER) == ("[ecash][ecash]", [text, OTHER])


@both_versions
@pytest.mark.parametrize("check", [is_whole, None])
def test_a_damaged_token_is_taken_out_too(text, check):
    for damaged in (
        text[:-30],
        text[:20],
        text.lower(),
        text.upper(),
        text[1:],
        *(text[at:] for at in range(200, 204)),
    ):
        left, (found,) = take_tokens(f"take {damaged} please", "[ecash]", check)
        assert left == "take [ecash] please" and not is_whole(found)


def test_other_text_is_left_alone():
    texts = [
        "",
        "Cashu is ecash; tokens start with cashuA or cashuB. See cashuBalance and CashuAPI.",
        "https://github.com/cashubtc/nuts/blob/main/tests/some/very/long/path/of/many/folders",
        f"lnbc{'qpzry9x8gf' * 30} {'ab' * 32} {base64.b64encode(random.Random(1).randbytes(3000)).decode()}",
        "❤\ufe0f" * 50,
    ]
    assert [taken(text) for text in texts] == [(text, []) for text in texts]


@pytest.mark.slow
def test_finding_tokens_loads_no_cashu():
    code = "import sys, dormouse.base.ecash_text; assert not {'dormouse.cashu', 'cbor2', 'coincurve'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_mint_has_one_spelling():
    for untidy in ("\ufeff HTTPS://Mint.Example:443/Bitcoin//\r\n", "mint.example/Bitcoin"):
        assert normal_mint_url(untidy) == "https://mint.example/Bitcoin"
    assert normal_mint_url("http://[::1]:443/") == "http://[::1]:443"
    for bad in ("", "ftp://mint.example", "https://mint.example?a", "https://a\\.example", "https://mint.example:x"):
        with pytest.raises(InvalidCashuError):
            normal_mint_url(bad)
