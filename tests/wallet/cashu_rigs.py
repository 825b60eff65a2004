"""The wallet contract's rigs for the Cashu wallet."""

import time
from contextlib import asynccontextmanager

import anyio

from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.lightning.invoices import parse_invoice
from dormouse.nostr.keys import Keys
from dormouse.store import agents
from dormouse.store.database import AgentStore, open_database
from dormouse.testing.contracts import WalletRig
from dormouse.wallets.cashu.mint import Mint
from dormouse.wallets.cashu.wallet import CashuWallet
from tests.support.fake_mint import FakeMint
from tests.support.scripted_http import DROP, scripted_server
from tests.wallet.memory_rig import MemoryRig


class Ecash(WalletRig):
    max_hashed_bytes = 0  # a mint quote has no field for a description hash
    sets_expiry = False  # nor for an expiry
    knows_preimages = False  # and its answer has none for the preimage
    asks_before_paying = True  # for a melt quote

    async def arrival(self, bolt11):
        """The wallet has the money once it has fetched the ecash: by its watcher, or when asked."""
        payment_hash = parse_invoice(bolt11).payment_hash
        for _ in range(1000):
            if await self.wallet.received_preimage(payment_hash) is not None:
                return
            await anyio.sleep(0.02)
        raise AssertionError("The ecash never came.")


class FakeMintRig(Ecash, MemoryRig):
    def __init__(self, **options):
        super().__init__()
        self.mint = FakeMint(self.clock, lightning=self.books, **options)

    async def pay(self, bolt11):
        self.mint.pay(bolt11)
        self.now += 2 * (self.wallet._watcher is not None)
        await self.arrival(bolt11)

    async def cut_off(self):
        self.mint.down = True
        self.wallet = self.connect(self.mint.client())


class NutshellRig(Ecash):
    fee_msat = 1000  # 100 ppk, for up to ten proofs

    def __init__(self, server):
        self.server = server

    async def pay(self, bolt11):
        self.server.pay(bolt11, parse_invoice(bolt11).amount_msat // 1000)
        await self.arrival(bolt11)

    async def bill(self, sats):
        return parse_invoice(self.server.invoice(sats))

    async def cut_off(self):
        self.wallet = self.connect(self.silent)


@asynccontextmanager
async def _with_wallet(rig, fixture, mint, clock):
    keys = Keys.generate()
    async with open_database(fixture("tmp_path") / "cashu.db") as database:
        tx = await database.run(lambda db: agents.create(db, "hazel", keys.pubkey, "", now=int(clock()), horizon=0))
        rig.connect = lambda mint: CashuWallet(mint, keys, AgentStore(database, tx.agent, clock))
        rig.wallet = rig.connect(mint)
        yield rig


def _on_fake_mint(fixture, **options):
    fixture("monkeypatch").setattr("dormouse.wallets.cashu.quotes.SOONEST_SECONDS", 0.05)
    rig = FakeMintRig(**options)
    return _with_wallet(rig, fixture, rig.mint.client(), rig.clock)


def fake_mint_rig(fixture):
    fixture("monkeypatch").setattr("dormouse.wallets.cashu.audit.GAP", 1)
    return _on_fake_mint(fixture, dleq=False)


def old_fake_mint_rig(fixture):
    return _on_fake_mint(fixture, version="00")


@asynccontextmanager
async def nutshell_rig(fixture):
    rig = NutshellRig(fixture("nutshell"))
    async with HttpClients() as http, scripted_server(DROP) as silent:
        rig.silent = Mint.at(silent.url, http, NetworkPolicy())
        async with _with_wallet(rig, fixture, Mint.at(rig.server.url, http, NetworkPolicy()), time.time):
            yield rig
