from contextlib import ExitStack

import pytest

from tests.lightning.aids import Agent, obedient_model
from tests.support.command import in_background
from tests.support.real.lightning import lightning_network
from tests.support.real.lnbits import Lnbits
from tests.support.real.nutshell import Nutshell
from tests.support.real.regtest import sid_version
from tests.support.scripted_http import scripted_server


@pytest.fixture(scope="session", autouse=True)
def versions():
    """Debian sid moves, so a run says what it met."""
    print(f"\nElectrum {sid_version('electrum')} on Bitcoin Knots {sid_version('bitcoin-knots')}")


@pytest.fixture
def lightning(start_relay, tmp_path):
    """New for each test, so that the node has no money or history but the agent's."""
    with lightning_network(tmp_path, start_relay("rust-nostr", fast=True).url) as network:
        yield network


@pytest.fixture(params=["nwc", "lnbits"])
def wallet_kind(request):
    return request.param


@pytest.fixture
def node_lnbits(lightning, tmp_path):
    """LNbits on our node."""
    settings = {
        "LNBITS_BACKEND_WALLET_CLASS": "NWCWallet",
        "NWC_PAIRING_URL": lightning.ours.new_nwc_uri(),
        # Electrum's notification of a payment does not say "settled", so LNbits drops it.
        # By default it would look again in half an hour.
        "LNBITS_FUNDING_SOURCE_PENDING_INTERVAL_SECONDS": "2",
    }
    with Lnbits(tmp_path / "lnbits", **settings) as lnbits:
        yield lnbits


@pytest.fixture
def mint(node_lnbits, tmp_path):
    """Nutshell on that LNbits, with no money but what reaches it over Lightning."""
    with Nutshell(tmp_path / "nutshell", node_lnbits, node_lnbits.new_wallet()) as nutshell:
        yield nutshell


@pytest.fixture
def wallet(wallet_kind, lightning, request):
    """The options and the variables with which `spawn` reaches our node."""
    if wallet_kind == "nwc":
        return ["--nwc"], {"DORMOUSE_NWC_URI": lightning.ours.new_nwc_uri()}
    if wallet_kind == "cashu":
        return ["--mint", request.getfixturevalue("mint").url], {}
    lnbits = request.getfixturevalue("node_lnbits")
    return ["--lnbits", lnbits.url], {"DORMOUSE_LNBITS_KEY": lnbits.new_wallet().admin_key}


@pytest.fixture
def agent(wallet, wallet_kind, start_relay, nostr_tools, tmp_path):
    """Spawned on that wallet, and not yet running."""
    relay = start_relay("rust-nostr", fast=True)
    with ExitStack() as running:
        model = running.enter_context(in_background(scripted_server(obedient_model)))
        agent = Agent(tmp_path, running, relay.url, nostr_tools(relay.url), wallet_kind)
        options, variables = wallet
        agent.spawn(*options, "--model-url", f"{model.url}/v1", "--model", "obedient", **variables)
        yield agent
