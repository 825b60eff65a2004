from dataclasses import replace

import pytest

from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.tools import pages
from dormouse.tools.base import ToolError
from dormouse.tools.page_text import MAX_PAGE_BYTES
from tests.support.pages import page, redirect, web_site
from tests.support.scripted_http import DROP, HANG, Answer
from tests.support.socks import socks_proxy

pytestmark = pytest.mark.anyio

LOCAL = NetworkPolicy(allow_private=True)


async def read(url, policy=LOCAL):
    async with HttpClients() as http:
        try:
            return await pages.read_page(url, http, policy, 5000)
        except ToolError as error:
            return f"refused: {error}"


async def test_links_are_relative_to_the_last_hop():
    async with web_site({"/old/place": redirect("../article#top")}) as site:
        text = await read(f" <{site.url.upper()}/old/place>\n")
    assert text.startswith("Title: Dormice & winter")
    assert f"<{site.url}/nests>" in text


async def test_a_feed():
    async with web_site() as site:
        assert f"09:30 UTC: Nuts & berries\n  {site.url}/nuts" in await read(f"{site.url}/feed.rss")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer(b"their words", 503), "HTTP status 503"),
        (redirect("/it"), "more than 5 times"),
        (redirect("file:///their/words"), "not like https://"),
        (redirect("http://[their words"), "The site|not like"),
        (page("their words", "image/png"), "not a web page"),
        (Answer(bytes(MAX_PAGE_BYTES + 1)), "larger than 5 MiB"),
        (DROP, "broke off"),
    ],
)
async def test_refusals_are_in_our_words(answer, words):
    async with web_site({"/it": answer}) as site, HttpClients() as http:
        with pytest.raises(ToolError, match=words) as raised:
            await pages.read_page(f"{site.url}/it", http, LOCAL, 100)
    assert "their" not in str(raised.value)


async def test_deadlines(monkeypatch):
    async with web_site({"/slow": HANG}) as site:
        monkeypatch.setattr(pages, "PAGE_LIMITS", replace(pages.PAGE_LIMITS, seconds=0.01))
        assert "too complex" in await read(f"{site.url}/article")
        monkeypatch.setattr(pages, "FETCH_SECONDS", 0.05)
        assert "did not answer in time" in await read(f"{site.url}/slow")


async def test_private_addresses_are_not_dialled_on_any_hop():
    async with (
        web_site() as private,
        web_site({"/go": redirect(f"{private.url}/article")}) as public,
        socks_proxy({"hedge.example": int(public.url.rpartition(":")[2])}) as proxy,
    ):
        assert "private network" in await read(f"{private.url}/article", NetworkPolicy())
        policy = NetworkPolicy(proxy.url, proxy_bypass=("127.0.0.1",))
        assert "private network" in await read("http://hedge.example/go", policy)
    assert (len(public.requests), private.requests) == (1, [])


async def test_addresses_as_typed():
    async with socks_proxy({}) as proxy:
        policy = NetworkPolicy(proxy.url)
        for url in ("", "ftp://a.example", "mailto:a@a.example", "http://a.example:99999", "http://u:p@a.example"):
            assert "address" in await read(url, policy)
        assert proxy.requests == []
        for url in ("Hedge.example/a:b", "hedge.example:8443", "//hedge.example"):
            assert "through the proxy" in await read(url, policy)
    assert proxy.requests == [("hedge.example", 443), ("hedge.example", 8443), ("hedge.example", 443)]
