"""Fixtures for the whole suite. Those that start outside programs belong to tests marked `real`."""

import gc
import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from dormouse.base.network import HttpClients
from dormouse.cli.main import YOUNG_OBJECTS
from tests.support.console import Console
from tests.support.real.cashu_peers import CashuPeers
from tests.support.real.chromium import Visits, open_browser
from tests.support.real.llama import Llama
from tests.support.real.lnbits import Lnbits
from tests.support.real.nutshell import Nutshell
from tests.support.real.nwc import NwcService
from tests.support.real.people import NostrTools, Person
from tests.support.real.relays import Relay
from tests.support.real.tools import absent

collect_ignore = ["image", "lightning"]  # each has a make target of its own
os.environ["HF_HUB_OFFLINE"] = "1"  # so an agent searches by words alone, unless a test gives it a model


def pytest_collection_finish():
    """As in the daemon: the collector need not walk every imported module again and again."""
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)


@pytest.fixture(autouse=True)
def _own_import_path():
    """Loading a plug-in adds its folder, where a later test would find another test's bot.py."""
    before = [*sys.path]
    yield
    sys.path[:] = before


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def vectors():
    """The folder of test vectors that others published."""
    folder = os.environ.get("DORMOUSE_TEST_VECTORS")
    if not folder or not Path(folder).is_dir():
        absent("DORMOUSE_TEST_VECTORS does not name a folder of test vectors")
    return Path(folder)


@pytest.fixture(scope="module")
async def http():
    async with HttpClients() as clients:
        yield clients


@pytest.fixture(scope="session")
def lnbits(tmp_path_factory):
    """One LNbits for all tests; each test makes its own wallets."""
    with Lnbits(tmp_path_factory.mktemp("lnbits")) as server:
        yield server


@pytest.fixture(scope="session")
def nutshell(lnbits, tmp_path_factory):
    """One Cashu mint for all tests, on a wallet of `lnbits`: keysets of version 01, and an input fee."""
    with Nutshell(tmp_path_factory.mktemp("nutshell"), lnbits) as server:
        yield server


@pytest.fixture(scope="session")
def old_nutshell(lnbits, tmp_path_factory):
    """Another, with keysets of version 00 and no fee, as NDK's wallet needs."""
    with Nutshell(tmp_path_factory.mktemp("nutshell"), lnbits, version="00", fee_ppk=0) as server:
        yield server


@pytest.fixture(scope="session")
def cashu_peers(tmp_path_factory):
    """Other people's Cashu wallets: cashu-ts, and NDK's for nutzaps."""
    return CashuPeers(tmp_path_factory.mktemp("cashu-peers"))


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    with Llama(tmp_path_factory.mktemp("llama")) as server:
        yield server


@pytest.fixture(scope="session")
def chat_llama(tmp_path_factory):
    """The same model, kept from seeing tools, for tests that need it to answer."""
    with Llama(tmp_path_factory.mktemp("llama"), tools=False) as server:
        yield server


@pytest.fixture
def start_relay(tmp_path_factory):
    """`start_relay(kind, **options)` gives a running `Relay`, which is stopped when the test ends."""
    with ExitStack() as running:

        def start(kind, **options):
            return running.enter_context(Relay(tmp_path_factory.mktemp("relay"), kind, **options))

        yield start


@pytest.fixture
def nwc_service(lnbits, tmp_path_factory):
    """`nwc_service(relay_url, lnbits_wallet, **options)` gives a running `NwcService`, with its `uri`."""
    with ExitStack() as running:

        def start(relay_url, wallet, **options):
            folder = tmp_path_factory.mktemp("nwc")
            return running.enter_context(NwcService(folder, relay_url, lnbits, wallet, **options))

        yield start


@pytest.fixture
def nostr_tools(tmp_path_factory):
    """`nostr_tools(*relay_urls)` gives a new `Person` who uses those relays."""
    with closing(NostrTools(tmp_path_factory.mktemp("people"))) as client:
        yield lambda *relay_urls: Person(client, relay_urls)


@pytest.fixture
def console(tmp_path):
    """A daemon with its console and no agent yet."""
    with Console(tmp_path / "home") as running:
        yield running


@pytest.fixture(scope="module")
def browser(request):
    """Chromium, unless the test is marked `in_both_browsers`. Its module can hold no async test: see `open_browser`."""
    with open_browser(getattr(request, "param", "chromium")) as opened:
        yield opened


@pytest.fixture
def visit(browser):
    """`visit(console, path, phone=, dark=)` gives a logged-in Playwright page.

    An uncaught error, a breach of the content security policy or a request to elsewhere fails the test.
    """
    with Visits(browser) as visits:
        yield visits
