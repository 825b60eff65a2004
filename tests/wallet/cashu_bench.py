"""A Cashu wallet on a disk in memory and a fake mint, on virtual time: to crash it, or take its disk, at any step."""

import inspect
import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

import anyio

from dormouse.nostr.keys import Keys
from dormouse.store import agents
from dormouse.store.connection import Tx, connect
from dormouse.store.database import AgentStore
from dormouse.testing.virtual_time import START, VirtualClock, run_virtual
from dormouse.wallets.cashu.mint import Mint
from dormouse.wallets.cashu.wallet import CashuWallet
from tests.support.fake_mint import FakeMint
from tests.support.fakes import FakeWallet

KEYS = Keys(b"\x07" * 32)


class CrashError(Exception):
    pass


def copy_of(db):
    db.backup(copy := sqlite3.connect(":memory:"))
    copy.row_factory = sqlite3.Row
    return copy


@cache
def _new_disk():
    with tempfile.TemporaryDirectory() as folder, closing(connect(Path(folder) / "new.db")) as db:
        agents.create(db, "hazel", KEYS.pubkey, "", now=int(START), horizon=0)
        return copy_of(db)


class Disk:
    """As `Database`."""

    def __init__(self, bench, db):
        self.path, self.db, self._bench = bench.folder / "none.db", db, bench

    async def run(self, work, *, sync=True, on_commit=None):
        await anyio.lowlevel.checkpoint()
        changes = self.db.total_changes
        with self.db:
            result = work(self.db)
        if self.db.total_changes != changes:
            self._bench.on_step("commit")
        if on_commit:
            on_commit()
        return result

    read = run


class Bench:
    """A step is a commit that changes something, or a request that the mint has answered."""

    def __init__(self, folder, **options):
        self.folder, self.clock = folder, VirtualClock(START)
        self.mint = FakeMint(self.clock, lightning=FakeWallet(self.clock, "mint"), **{"dleq": False} | options)
        self.payee = FakeWallet(self.clock, "payee")
        self.mint.lightning.peers = [self.payee]
        self.url = self.mint.url
        self.on_step = lambda step: None
        self.db = copy_of(_new_disk())
        self.restart()

    async def request(self, path, seconds, body=None):
        reply = await self.mint.request(path, seconds, body)
        self.on_step(path)
        return reply

    def wallet_on(self, db):
        return CashuWallet(Mint(self), KEYS, AgentStore(Disk(self, db), 1, self.clock))

    def restart(self):
        self.on_step = lambda step: None
        self.wallet = self.wallet_on(self.db)

    def snapshot(self):
        return copy_of(self.db)

    def revive(self, snapshot=None):
        self.db = copy_of(snapshot or _new_disk())
        with self.db:
            agents.update(Tx(self.db, 1), epoch=agents.load(Tx(self.db, 1)).epoch + 1)
        self.restart()

    def rows(self, table):
        return [dict(row) for row in self.db.execute(f"SELECT * FROM cashu_{table}")]

    async def fund(self, sats, memo="", wallet=None):
        invoice = await (wallet or self.wallet).create_invoice(sats * 1000, memo)
        self.mint.pay(invoice)
        assert await (wallet or self.wallet).received_preimage(invoice.payment_hash) is not None
        return invoice

    def bill(self, sats):
        return self.payee.issue(sats * 1000)

    async def balance_sats(self):
        """Also checks that the payments and the proofs add up to it."""
        await anyio.sleep(3)
        balance_msat, listed = await self.wallet.balance_msat(), await self.wallet.settled_since(0)
        assert balance_msat == sum(each.amount_msat - each.fee_msat for each in listed)
        counted = [row for row in self.rows("proofs") if row["held_by"] not in ("stray", "expired")]
        assert balance_msat == 1000 * sum(row["amount"] for row in counted)
        return balance_msat // 1000


def on_bench(test):
    """Runs an async test on virtual time. Its first argument makes a `Bench`, from the options of a fake mint."""

    def run(**fixtures):
        with tempfile.TemporaryDirectory() as folder:
            run_virtual(lambda: test(lambda **options: Bench(Path(folder), **options), **fixtures))

    signature = inspect.signature(test)
    run.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    run.__name__, run.__doc__ = test.__name__, test.__doc__
    return run
