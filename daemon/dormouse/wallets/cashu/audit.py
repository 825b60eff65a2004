"""Finds what happened to the agent's ecash that this disk did not see: in an earlier life, by a twin, or by the owner.

Everything here needs the purse's turn.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from hashlib import sha256

from dormouse.base.clock import DAY, MINUTE
from dormouse.cashu.proofs import Proof
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.wallets.base import RECOVERED_MEMO, Payment
from dormouse.wallets.cashu import holdings, operations
from dormouse.wallets.cashu.holdings import EXPIRED, FREE, STRAY
from dormouse.wallets.cashu.purse import Purse

BATCH = 100
GAP = 300  # unsigned counters in a row that end a scan, as NUT-13 advises
STRAY_BLANKS = 32  # the most counters that a payment in flight may be keeping for its change


class Auditor:
    def __init__(self, purse: Purse, explain: Callable[[], Awaitable[None]]) -> None:
        """`explain` may record payments that account for a difference, before the rest is booked as one sum."""
        self._purse = purse
        self._explain = explain

    async def check_proofs(self) -> bool:
        """Returns whether any was not as the tables had it. It always reaches the mint."""
        purse = self._purse
        await purse.load_keysets()
        has_moved = await purse.store.write(_note_expiries, purse.url, purse.honoured_ids())
        free, strays = await purse.store.read(
            lambda tx: (holdings.proofs(tx, purse.url), holdings.proofs(tx, purse.url, STRAY))
        )
        if not (free or strays):
            await purse.load_keysets(max_age_seconds=0)
            return has_moved
        states = await purse.mint.states([*free, *strays])
        news = {y: state for y, state in states.items() if state != ("UNSPENT" if y in free else "PENDING")}
        if news:
            await purse.store.write(_note_states, purse.url, news, strays)
        return has_moved or bool(news)

    async def run_if_due(self) -> bool:
        purse, store = self._purse, self._purse.store
        if not await store.read(is_due, purse.url, store.now()):
            return False
        await store.write(holdings.set_mint, purse.url, audit_at=0)
        await purse.load_keysets(max_age_seconds=0)
        await self.check_proofs()
        for keyset in list(purse.keysets.values()):
            if keyset.unit == "sat" and keyset.id in purse.honoured_ids():
                await self._scan(keyset.id)
        if await store.read(holdings.unexplained_msat, purse.url):
            await self._explain()
        await store.write(_conclude, purse.url, store.now())
        return True

    async def _scan(self, keyset_id: str) -> None:
        """Each batch is committed, so that a mint's rate limit only delays the end."""
        purse = self._purse
        used, first = await purse.store.read(holdings.counters, purse.url, keyset_id)
        busy = await purse.store.read(operations.still_open, purse.url)
        awaited = {counter for each in busy if each.keyset_id == keyset_id for counter in each.counters}
        while first < used + GAP:
            outputs = purse.seed.outputs(keyset_id, first, [1] * BATCH)
            counter_of = {output.blinded: first + place for place, output in enumerate(outputs)}
            signed = await purse.mint.restore(outputs)
            if found := await purse.unblind(each for each in signed if counter_of[each[0].blinded] not in awaited):
                end = max(counter_of[output.blinded] for output, _ in signed) + 1
                states = await purse.mint.states([proof.y for proof in found])
                await purse.store.write(_note_found, purse.url, keyset_id, found, states, end)
                used = max(used, end)
            first += BATCH


def _life(tx: Tx) -> str:
    agent = agents.load(tx)
    return f"{agent.epoch} {agent.writer}"


def is_due(tx: Tx, mint: str, now: int) -> bool:
    row = holdings.mint_row(tx, mint)
    if row.get("audited_by") != _life(tx) or holdings.unexplained_msat(tx, mint):
        return True
    return not now < row["audit_at"] <= now + 2 * DAY


def _note_expiries(tx: Tx, mint: str, honoured_ids: Collection[str]) -> bool:
    gone = [y for y, proof in holdings.proofs(tx, mint).items() if proof.keyset_id not in honoured_ids]
    back = [y for y, proof in holdings.proofs(tx, mint, EXPIRED).items() if proof.keyset_id in honoured_ids]
    holdings.hold(tx, gone, EXPIRED)
    holdings.hold(tx, back, FREE)
    return bool(gone or back)


def _note_states(tx: Tx, mint: str, news: Mapping[str, str], strays: Mapping[str, Proof]) -> None:
    for y, state in news.items():
        if state == "SPENT":
            holdings.remove(tx, [y])
        else:
            holdings.hold(tx, [y], STRAY if state == "PENDING" else FREE)
    if any(state == "SPENT" and y in strays for y, state in news.items()):
        holdings.scan_again(tx, mint)  # that payment's change was signed just now, at counters of long ago
    holdings.set_mint(tx, mint, audit_at=0)


def _note_found(tx: Tx, mint: str, keyset_id: str, found: Sequence[Proof], states: Mapping[str, str], end: int) -> None:
    holdings.add(tx, mint, (proof for proof in found if states[proof.y] != "SPENT"))
    holdings.hold(tx, (y for y in holdings.proofs(tx, mint) if states.get(y) == "PENDING"), STRAY)
    holdings.use_counters(tx, mint, keyset_id, end, are_scanned=True)


def _conclude(tx: Tx, mint: str, now: int) -> None:
    if difference_msat := holdings.unexplained_msat(tx, mint):
        if holdings.proofs(tx, mint, STRAY):
            holdings.skip_counters(tx, mint, STRAY_BLANKS)
        rows = tx.value("SELECT max(seq) FROM cashu_payments WHERE agent = :agent")
        reference = sha256(f"audit {_life(tx)} {rows} {now}".encode()).hexdigest()
        holdings.record(tx, mint, Payment(reference, difference_msat, 0, now, RECOVERED_MEMO))
    # An earlier life may go on for a while, so a new one looks again soon, and then less and less often.
    revived_at = agents.load(tx).revived_at
    pause_seconds = DAY if revived_at is None else min(DAY, max(MINUTE, now - revived_at))
    holdings.set_mint(tx, mint, audited_by=_life(tx), audit_at=now + pause_seconds)
    holdings.prune(tx, now)
    tx.save()
