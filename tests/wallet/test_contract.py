"""The public contract, on every wallet. To add one, write a `NAME_rig` and list it in `RIGS`."""

import time
from contextlib import asynccontextmanager
from functools import partial
from unittest import SkipTest

import pytest

from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.host.play_wallet import PlayWallet
from dormouse.lightning.invoices import parse_invoice
from dormouse.lightning.nwc_uri import parse_nwc_uri
from dormouse.nostr.keys import Keys
from dormouse.relays.pool import RelayPool
from dormouse.relays.transport import WebSocketDialer
from dormouse.store import agents
from dormouse.store.database import AgentStore, open_database
from dormouse.testing.contracts import WALLET_CHECKS, WalletRig
from dormouse.testing.contracts.wallets import more_payments_than_a_page_are_listed
from dormouse.testing.wallet import MemoryWallet
from dormouse.wallets.base import PayState
from dormouse.wallets.lnbits import LnbitsWallet
from dormouse.wallets.nwc import NwcWallet
from tests.support.fakes import FakeWallet
from tests.support.relays import FaultyNetwork
from tests.support.scripted_http import DROP, scripted_server
from tests.wallet.cashu_rigs import fake_mint_rig, nutshell_rig, old_fake_mint_rig
from tests.wallet.memory_nwc import MemoryNwc
from tests.wallet.memory_rig import MemoryRig
from tests.wallet.nwc_wallets import WALLETS, stand_in
from tests.wallet.old_lnbits import SERVERS, OtherLnbits

pytestmark = pytest.mark.anyio


class LnbitsRig(WalletRig):
    def __init__(self, server, connect, cut_off):
        self.server, self._cut_off = server, cut_off
        self.account, self.other = server.new_wallet(), server.new_wallet()
        server.credit(self.other, 1_000_000)
        self.wallet = connect(self.account)

    async def pay(self, bolt11):
        self.server.pay(self.other, bolt11)

    async def bill(self, sats):
        return parse_invoice(self.server.invoice(self.other, sats))

    async def cut_off(self):
        self._cut_off()


def stop_for_good(fixture, *relays):
    fixture("monkeypatch").setattr("dormouse.wallets.nwc_channel.RECONNECT_SECONDS", 0.01)  # each call would wait
    for relay in relays:
        relay.stop()


class NwcRig(MemoryRig):
    def __init__(self, fixture):
        super().__init__()
        self.network, self._fixture = FaultyNetwork(self.clock), fixture

    async def cut_off(self):
        stop_for_good(self._fixture, *self.network.relays.values())


class PlayRig(MemoryRig):
    memo_suffix = " (play money)"
    knows_preimages = False

    async def pay(self, bolt11):
        await self.wallet.receive(parse_invoice(bolt11))

    async def cut_off(self):
        raise SkipTest("Play money has no server.")


@asynccontextmanager
async def lnbits_rig(fixture, clients=lambda http: http):
    server = fixture("lnbits")
    async with HttpClients() as http, scripted_server(DROP) as silent:

        def connect(account, url=server.url):
            return LnbitsWallet(url, account.admin_key, clients(http), NetworkPolicy())

        def cut_off():
            rig.wallet = connect(rig.account, silent.url)

        rig = LnbitsRig(server, connect, cut_off)
        yield rig


@asynccontextmanager
async def old_lnbits_rig(fixture):
    async with lnbits_rig(fixture, partial(OtherLnbits, **SERVERS["lnbits_1_3"])) as rig:
        rig.dates_settling = False
        yield rig


@asynccontextmanager
async def alby_rig(fixture):
    server, serve, relay = fixture("lnbits"), fixture("nwc_service"), fixture("start_relay")("rust-nostr", fast=True)
    async with HttpClients() as http, RelayPool(WebSocketDialer(http), time.time) as pool:

        def connect(account):
            return NwcWallet(parse_nwc_uri(serve(relay.url, account).uri), pool, NetworkPolicy(), time.time)

        yield LnbitsRig(server, connect, partial(stop_for_good, fixture, relay))


@asynccontextmanager
async def play_rig(fixture):
    rig, pubkey = PlayRig(), Keys.generate().pubkey
    async with open_database(fixture("tmp_path") / "play.db") as database:
        tx = await database.run(lambda db: agents.create(db, "hazel", pubkey, "", now=rig.now, horizon=0))
        rig.wallet = PlayWallet(AgentStore(database, tx.agent), rig.clock)
        yield rig


@asynccontextmanager
async def fake_rig(fixture):
    yield MemoryRig()


@asynccontextmanager
async def users_rig(fixture):
    """The wallet that users' tests get."""

    class Rig(MemoryRig):
        async def cut_off(self):
            raise SkipTest("It has no server.")

    yield Rig(MemoryWallet)


@asynccontextmanager
async def fees_rig(fixture):
    rig = MemoryRig()
    rig.fee_msat = rig.books.fee_msat = 700
    yield rig


@asynccontextmanager
async def memory_nwc_rig(fixture):
    rig = NwcRig(fixture)
    relays = [rig.network.add("wss://a.example")]
    async with RelayPool(rig.network, rig.clock) as pool, MemoryNwc(rig.books, relays) as service:
        rig.wallet = NwcWallet(service.uri, pool, NetworkPolicy(), rig.clock)
        yield rig


@asynccontextmanager
async def odd_nwc_rig(name, fixture):
    rig, habits = NwcRig(fixture), WALLETS[name]
    rig.hashes_memos = habits.get("hashes") == "always the description"
    if rig.hashes_memos or habits.get("hashes") == "never":
        rig.max_hashed_bytes = habits.get("max_description_bytes", 0)
    rig.knows_preimages = not habits.get("peers_are_users")
    rig.hints_at_payments = habits.get("notifies") != ()
    # Coinos has one code for every failure, which proves nothing from a server that is not known to be Coinos.
    rig.refuses_for_certain = name != "coinos_elsewhere"
    async with RelayPool(rig.network, rig.clock) as pool, stand_in(name, rig.books, rig.network) as service:
        rig.wallet = NwcWallet(service.uri, pool, NetworkPolicy(), rig.clock)
        yield rig


def named(rig, *marks):
    return pytest.param(rig, id=rig.__name__.removesuffix("_rig"), marks=marks)


RIGS = [
    *(named(rig, pytest.mark.real) for rig in (lnbits_rig, old_lnbits_rig, alby_rig, nutshell_rig)),
    *map(named, (play_rig, fake_rig, users_rig, fees_rig, memory_nwc_rig, fake_mint_rig)),
    named(old_fake_mint_rig, pytest.mark.slow),
    *(pytest.param(partial(odd_nwc_rig, name), id=name, marks=pytest.mark.slow) for name in WALLETS),
]


@pytest.fixture(params=RIGS)
async def rig(request):
    async with request.param(request.getfixturevalue) as opened:
        yield opened


@pytest.mark.parametrize(
    "check",
    [named(each, *[pytest.mark.slow] * (each is more_payments_than_a_page_are_listed)) for each in WALLET_CHECKS],
)
async def test_contract(rig, check):
    await check(rig)


@pytest.mark.parametrize("rig", [play_rig], indirect=True)
async def test_play_money_pays_no_real_or_expired_invoice(rig):
    await rig.pay((await rig.wallet.create_invoice(100_000, "")).bolt11)
    expired = await rig.bill(1)
    rig.now += 3600
    for bill, words in [(FakeWallet(rig.clock, "real", "mainnet").issue(1000), "regtest"), (expired, "expired")]:
        outcome = await rig.wallet.pay(bill)
        assert outcome.state is PayState.FAILED
        assert words in outcome.words
    assert await rig.wallet.balance_msat() == 100_000
