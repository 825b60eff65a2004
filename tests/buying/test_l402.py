"""The buyer's side of L402, without money."""

import json

import pytest

from dormouse.base.errors import UsageError
from dormouse.base.network import NetworkPolicy
from dormouse.config.sellers import read_seller, read_service
from dormouse.lightning.l402_challenge import read_challenge
from dormouse.nostr.keys import Keys
from dormouse.tools.base import ToolError
from dormouse.tools.pages import read_page
from dormouse.work.buying import inputs
from dormouse.work.buying.l402 import L402Seller
from dormouse.work.buying.seam import NotYetError, SellerError
from tests.buying.paywall import SELLER, URL, page
from tests.support.fakes import FakeWallet
from tests.support.scripted_http import Answer, scripted_server

pytestmark = pytest.mark.anyio

NPUB = Keys(b"\1" * 32).npub
DEMAND = page(402, www_authenticate='LSAT macaroon="m", invoice="lnbc1"')
CLAIM = json.dumps(["POST", "L402", "m"])


def seller_of(*pages, url=URL):
    """And the requests that it sends."""
    answers, sent = iter(pages), []

    async def send(request):
        sent.append(request)
        return next(answers)

    return L402Seller(read_service(url), send, NPUB, lambda token: False, may_be_private=True), sent


@pytest.mark.parametrize(
    ("header", "scheme"),
    [
        ('L402 macaroon="a+b/c==", invoice="ln1"', "L402"),
        ('l402 version="0", Token="a+b/c==",invoice="ln1"', "L402"),
        ("LSAT invoice=ln1, macaroon=a+b/c==", "LSAT"),
        ('LSAT macaroon="old", invoice="ln0", L402 macaroon="a+b/c==", invoice="ln1"', "L402"),
        ('Bearer token="no", realm="L402", L402 token="a+b/c==", invoice="ln1", Other invoice="no"', "L402"),
    ],
)
def test_a_challenge_is_read_in_each_of_its_spellings(header, scheme):
    challenge = read_challenge(header)
    assert (challenge.scheme, challenge.token, challenge.invoice) == (scheme, "a+b/c==", "ln1")


@pytest.mark.parametrize("header", ["", 'L402 invoice="ln1"', 'L402 token="a\r\nb", invoice="ln1"', '="' * 50_000])
def test_anything_else_is_no_challenge(header):
    assert read_challenge(header) is None


@pytest.mark.parametrize(
    ("written", "seller"),
    [
        ("\ufeff <HTTPS://Shop.Example.:443/a?b=1#c>\r\n", SELLER),
        ("shop.example/", SELLER),
        (f"{SELLER}/skills/Ann/answer/", f"{SELLER}/skills/ann"),
        (f"{SELLER}/skills/ann/../bob/answer", f"{SELLER}/skills/bob"),
        (f"{SELLER}/skills/ann/%2e%2e%2fbob", SELLER),
        (f" nostr:{NPUB.upper()}/Answer/ ", NPUB),
    ],
)
def test_a_seller_has_one_name(written, seller):
    assert read_service(written).seller == read_seller(written) == read_seller(seller) == seller


@pytest.mark.parametrize("written", ["", "answer", NPUB, f"{NPUB}/a b", "ftp://a.example", "https://u:p@a.example"])
def test_what_is_no_service_is_refused(written):
    with pytest.raises(UsageError):
        read_service(written)


def test_values_take_the_types_that_the_seller_wants():
    kinds = {"n": "integer", "x": "number", "b": "boolean", "zip": "string", "list": "array", "bad": "integer"}
    schema = {name: {"type": kind} for name, kind in kinds.items()} | {"opt": {"anyOf": [{"type": "integer"}, 3]}}
    words = ["n= 3", "x=-1.5", "b=Yes", "zip:=12", "list=[1]", "bad=1.5", "opt=7", "other=4", "eq=a=b"]
    expected = {"n": 3, "x": -1.5, "b": True, "zip": "12", "list": [1], "bad": "1.5", "opt": 7, "other": "4"}
    assert inputs.typed(inputs.read_words(words), {"properties": schema}) == expected | {"eq": "a=b"}


@pytest.mark.parametrize(
    ("text", "kind", "sent"),
    [
        ("0.1", "number", 0.1),
        ("12345678901234567890.123", "number", "12345678901234567890.123"),
        ("12345678901234567891.0", "number", 12345678901234567891),
        ("1e30", "integer", 10**30),
        ("9007199254740992.5", "integer", "9007199254740992.5"),
    ],
)
def test_a_number_is_never_rounded(text, kind, sent):
    assert inputs.typed({"n": text}, {"properties": {"n": {"type": kind}}}) == {"n": sent}


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("a.example/skills/pip/ask", "https://A.example/skills/Pip/Ask/", True),
        ("a.example/page?q=1", "a.example/page/?q=1", True),
        ("a.example/page?q=1", "a.example/page?q=1/", False),
        ("a.example/page", "a.example/Page", False),
    ],
)
def test_a_purchase_is_the_same_however_its_address_is_typed(one, other, is_same):
    assert (inputs.fingerprint(read_service(one), {}) == inputs.fingerprint(read_service(other), {})) is is_same


@pytest.mark.parametrize(
    "words", [["a"], ["=a"], ["a=1", "a=2"], ["a:=x"], ["a:=NaN"], ["a=" + "é" * 10_000], ["a:=" + "[" * 30 + "]" * 30]]
)
def test_wrong_inputs_are_refused(words):
    with pytest.raises(UsageError):
        inputs.read_words(words)


async def test_a_seller_who_takes_only_get_gets_the_inputs_in_the_query():
    seller, sent = seller_of(page(405), DEMAND, page(200, "ok"), url=f"{URL}?k=1")
    offer = await seller.ask({"q": "a&b", "n": True}, "key")
    assert (await seller.collect({"q": "a&b", "n": True}, offer.claim, "ff")).text == "ok"
    assert [each.method for each in sent] == ["POST", "GET", "GET"]
    assert (sent[-1].url, sent[-1].headers["Authorization"]) == (f"{URL}?k=1&q=a%26b&n=true", "LSAT m:ff")


async def test_the_credential_and_the_inputs_stay_at_their_origin():
    elsewhere = f"{SELLER}.evil.example/file"
    seller, sent = seller_of(page(307, location="/next"), page(307, location=elsewhere), page(200, "ok"))
    assert (await seller.collect({"q": 1}, CLAIM, "ff")).text == "ok"
    given = [("Authorization" in each.headers, each.body, each.is_trusted) for each in sent]
    assert given == [(True, b'{"q": 1}', True)] * 2 + [(False, None, False)]


@pytest.mark.parametrize("location", ["https://other.example/", f"{SELLER}/skills/bob/x", "file:///etc", f"{NPUB}:"])
async def test_no_other_seller_is_asked_for_a_price(location):
    seller, sent = seller_of(page(404), page(307, location=location), url=f"{SELLER}/skills/ann/x")
    with pytest.raises(SellerError, match="redirects"):
        await seller.ask({"q": 1}, "key")
    assert len(sent) == 2


async def test_work_in_progress_is_asked_after_where_the_seller_says():
    seller, sent = seller_of(page(202, location="/jobs/1"), page(200, "ok"))
    with pytest.raises(NotYetError):
        await seller.collect({}, CLAIM, "ff")
    assert (await seller.collect({}, CLAIM, "ff")).text == "ok"
    assert (sent[1].method, sent[1].url) == ("GET", f"{SELLER}/jobs/1")


async def test_a_catalogues_price_binds_the_seller():
    catalogue = page(200, {"skills": [{"name": "x", "price_sats": 3}]})
    seller, _ = seller_of(catalogue, DEMAND, url=f"{SELLER}/skills/ann/x")
    assert (await seller.ask({}, "key")).stated_msat == 3000


async def test_reading_a_page_behind_a_paywall_gives_its_price(http):
    invoice = FakeWallet(lambda: 0).issue(21_000).bolt11
    async with scripted_server(Answer(b"", 402, {"WWW-Authenticate": f'L402 token="t", invoice="{invoice}"'})) as site:
        with pytest.raises(ToolError, match=r"costs 21 sats\. The buy tool can get it"):
            await read_page(site.url, http, NetworkPolicy(allow_private=True), 100)
