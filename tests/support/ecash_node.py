"""The stand-in Routstr node on loopback, banking at a real mint."""

from contextlib import asynccontextmanager

from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.wallets.cashu.mint import Mint
from tests.support.routstr import FakeRoutstr, Till, serve_routstr


@asynccontextmanager
async def ecash_node(mint_url):
    """It makes no invoices, so its credit can only have been bought with ecash that the mint swapped.

    A short answer costs a few sats.
    """
    async with HttpClients() as http:
        till = Till(Mint.at(mint_url, http, NetworkPolicy()))
        node = FakeRoutstr(None, till=till, prompt_token_msat=20, completion_token_msat=100)
        async with serve_routstr(node) as node.url:
            yield node
