"""Two Routstr nodes in a World."""

import anyio

from dormouse.books import node_credit
from dormouse.cli.nodes import chosen_by
from dormouse.config.secrets import Secrets
from dormouse.host.identity import load_identity
from tests.money.aids import entries, row
from tests.support.fakes import FakeWallet
from tests.support.routstr import MODEL, FakeRoutstr
from tests.support.world import NAME

FIRST, SECOND = "https://first.example/v1", "https://second.example/v1"
TWO_NODES = chosen_by([f"{FIRST}#{MODEL}", f"{SECOND}#other/name"]) | {"model.top_up_sats": 100}


def open_nodes(world, payer=None):
    """`payer` is the Lightning wallet that their invoices are paid from."""
    payer, seller = payer or world.wallet, FakeWallet(world.clock, "seller")
    payer.peers.append(seller)

    async def is_paid(invoice):
        return seller.has_received(invoice.payment_hash)

    for url in (FIRST, SECOND):
        node = world.web.nodes[url] = FakeRoutstr(lambda msat: seller.create_invoice(msat, "credit"), is_paid=is_paid)
        node.url = url
    node.model_id = "other/name"
    return world.web.nodes.values()


async def rechoose(world, *nodes, seconds=5):
    await world.machine.stop()
    none = dict.fromkeys(("model.kind", "model.url", "model.name", "model.fallbacks"))
    world.machine.registry.change_settings(NAME, chosen_by(nodes) or none)
    world.machine.start()
    await anyio.sleep(seconds)


def accounts(world):
    registry = world.machine.registry
    chosen = load_identity(registry.home, registry.get(NAME), Secrets()).settings.model.nodes
    with registry.reading(NAME) as tx:
        return node_credit.accounts(tx, chosen)


def shares(world):
    return {each.url: each.credit_msat for each in accounts(world)}


def assert_credit_agrees(world, *nodes):
    held = {node.url: sum(node.credit.values()) for node in nodes}
    assert {url: msat for url, msat in shares(world).items() if url in held} == held
    assert row(world).credit_msat == sum(held.values()) == sum(entry.credit_msat for entry in entries(world))
