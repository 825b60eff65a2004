"""Joins the one purchase to the sellers' protocols. It is imported for an agent's first purchase."""

from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial

from dormouse.books.payer import Payer
from dormouse.config.identity import Identity
from dormouse.config.sellers import Service, WebService
from dormouse.relays.client import RelayClient
from dormouse.store.database import AgentStore
from dormouse.wiring.adapters import Adapters
from dormouse.work.buying.buyer import Buyer
from dormouse.work.buying.contextvm import open_contextvm
from dormouse.work.buying.l402 import L402Seller
from dormouse.work.buying.seam import Seller
from dormouse.work.selling import tickets


def make_buyer(
    identity: Identity, store: AgentStore, adapters: Adapters, relays: RelayClient, payer: Payer, *, by_operator: bool
) -> Buyer:
    """An address that the operator has typed may be a private one, as a wallet's or a model's may."""

    def open_seller(service: Service) -> AbstractAsyncContextManager[Seller]:
        if isinstance(service, WebService):
            send, is_own = partial(adapters.send, identity), partial(tickets.unseal, identity.keys)
            return nullcontext(L402Seller(service, send, identity.keys.npub, is_own, may_be_private=by_operator))
        return open_contextvm(identity, store.now, relays, service)

    return Buyer(identity, store, payer, open_seller)
