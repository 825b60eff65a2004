"""A reading of the wallet, and what it does to the books. The wallet is the truth: only this adds money."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.books import credit, ledger, payments, purchases
from dormouse.books.ledger import Entry, EntryKind
from dormouse.books.limits import today
from dormouse.books.payments import SETTLED, Purpose
from dormouse.config.secrets import PLAY_WALLET
from dormouse.config.settings import Settings
from dormouse.lightning import memos
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT, AgentRow
from dormouse.store.connection import Tx
from dormouse.wallets.base import MINT_FEES_MEMO, PLAY_MEMO, RECOVERED_MEMO, Payment, Wallet

LISTING_OVERLAP_SECONDS = HOUR  # the wallet's clock is not ours
SLOW_CLOCK_SECONDS = DAY  # how far behind it may be when it is first read
TAKEOVER_SECONDS = MINUTE  # for a twin to learn of a revival
_UNSAVED_KEY = "unsaved outflows"


class UnsavedOutflows(NamedTuple):
    """What left the wallet before a revival, and was not in the snapshot. Any of it may have been a refund."""

    first_at: int
    last_at: int
    msat: int


@dataclass(frozen=True, slots=True)
class Reading:
    wallet_id: str
    balance_msat: int
    payments: Sequence[Payment] | None  # None if the wallet was not asked for them
    at: int
    before: AgentRow  # the books when the reading began
    steady: bool = True  # the balance held still while it was taken
    is_capped: bool = False  # the wallet may hold more than it shows
    is_short: bool = False  # only the newest payments were asked for


async def read_wallet(
    wallet: Wallet, wallet_id: str, agent: AgentRow, now: int, *, is_capped: bool = False, only_since: int | None = None
) -> Reading:
    balance_msat = await wallet.balance_msat()
    # Listed now and then even so: two payments can cancel out, and a list can run behind its balance.
    is_explained = abs(now - agent.wallet_listed_at) < DAY and not agent.drift_msat and not agent.paying_msat
    is_explained &= not difference_msat(balance_msat, agent.booked_msat)  # an unsteady reading sets no drift
    if (wallet_id, balance_msat) == (agent.wallet_id, agent.wallet_msat) and is_explained and not is_capped:
        return Reading(wallet_id, balance_msat, None, now, agent)
    since = max(agent.wallet_horizon, min(agent.wallet_listed_until, now) - LISTING_OVERLAP_SECONDS)
    since = max(since, only_since or 0)
    listed = await wallet.settled_since(since if agent.wallet_id else agent.wallet_horizon - SLOW_CLOCK_SECONDS)
    # The later balance, since it has all that was listed: a top-up that was booked must not seem still needed.
    later_msat = await wallet.balance_msat()
    steady, is_short = later_msat == balance_msat, only_since is not None
    return Reading(wallet_id, later_msat, listed, now, agent, steady=steady, is_capped=is_capped, is_short=is_short)


def difference_msat(balance_msat: int, expected_msat: int) -> int:
    """A balance in whole sats may have been rounded, as Electrum's is."""
    difference = balance_msat - expected_msat
    return 0 if abs(difference) < MSAT_PER_SAT and not balance_msat % MSAT_PER_SAT else difference


def book_reading(tx: Tx, reading: Reading, settings: Settings) -> list[Payment] | None:
    """Returns the payments that were new. None if one was concluded meanwhile, which the reading may not show."""
    before = agents.load(tx)
    if before.booked_msat != reading.before.booked_msat or before.paying_msat < reading.before.paying_msat:
        return None
    listed = [payment for payment in reading.payments or () if payment.settled_at >= before.wallet_horizon]
    new = [payment for payment in listed if _book_payment(tx, before, payment, settings, reading.at)]
    if reading.is_capped and before.wallet_id in (None, reading.wallet_id):
        reading = replace(reading, balance_msat=max(reading.balance_msat, _least_held_msat(tx, before, new)))
    if reading.wallet_id != before.wallet_id and reading.steady:
        _open_wallet(tx, agents.load(tx), reading)
    agent = agents.load(tx)
    agents.update(tx, wallet_msat=reading.balance_msat, wallet_read_at=reading.at)
    if reading.steady and not agent.paying_msat:
        agents.update(tx, drift_msat=difference_msat(reading.balance_msat, agent.booked_msat))
    if reading.steady and reading.payments is not None and not reading.is_short:
        # By the wallet's clock: ours may be ahead, and the next listing would then begin too late.
        latest = max((payment.settled_at for payment in reading.payments), default=agent.wallet_listed_until)
        agents.update(tx, wallet_listed_at=reading.at, wallet_listed_until=latest)
    return new


def _least_held_msat(tx: Tx, before: AgentRow, new: Sequence[Payment]) -> int:
    """Under a cap: the books, which follow the list, and what more the wallet has shown when its cap was higher."""
    # A list can run behind its balance, so income from before the last reading may be part of that excess.
    late_msat = sum(max(0, each.amount_msat) for each in new if each.settled_at <= (before.wallet_read_at or 0))
    excess_msat = max(0, before.drift_msat - late_msat)
    agents.update(tx, drift_msat=excess_msat)
    return agents.load(tx).booked_msat + excess_msat


def _book_payment(tx: Tx, agent: AgentRow, payment: Payment, settings: Settings, now: int) -> bool:
    intent = payments.with_hash(tx, payment.payment_hash)
    is_income = payment.amount_msat > 0
    is_top_up = intent is not None and intent.purpose == Purpose.TOP_UP
    if intent and is_income == is_top_up:
        concluded = purchases.conclude(tx, intent.id, SETTLED, now, fee_msat=0 if is_income else payment.fee_msat)
        if not is_income:
            return concluded is not None
    who, why = ("", Purpose.TOP_UP.value) if is_top_up else _purpose(payment, agent)
    kind = EntryKind.INCOME if is_income else EntryKind.OUTFLOW
    moved_msat = payment.amount_msat - payment.fee_msat
    if not ledger.append(
        tx, Entry(payment.settled_at, kind, payment.payment_hash, moved_msat, payment.fee_msat, who=who, why=why)
    ):
        return False
    if who:
        credit.buy(tx, who, payment.amount_msat, payment.settled_at)
    if not is_income and _is_before_takeover(agent, payment):
        _note_unsaved(tx, payment)
    if intent is None and _may_be_an_earlier_lifes(agent, payment, now):
        if not is_income and _may_be_its_own(agent, payment, settings):
            ledger.tally(tx, today(agent, now), ledger.TOTAL, ticks=0, msat=-moved_msat)
        elif why == Purpose.TOP_UP:
            ledger.tally(tx, today(agent, now), ledger.TOP_UPS, ticks=0, msat=payment.amount_msat)
    return True


def _purpose(payment: Payment, agent: AgentRow) -> tuple[str, str]:
    """Whose credit it buys, if anyone's, and why it moved."""
    if payment.amount_msat < 0:
        return "", ledger.MINT_FEES if payment.memo == MINT_FEES_MEMO else ledger.NOT_BY_THE_AGENT
    if payment.description.lstrip().startswith("{"):  # a zap request, whose comment some wallets make the memo
        return "", ledger.UNATTRIBUTED
    if payment.memo == RECOVERED_MEMO:
        return "", ledger.FUNDS
    if payment.memo == memos.BACK_FROM_NODE:
        return "", ledger.BACK_FROM_PROVIDER
    if payment.memo.startswith(memos.TOP_UP):
        return "", Purpose.TOP_UP
    if payment.memo.startswith(memos.FUNDS) or payment.memo == PLAY_MEMO:
        return "", ledger.FUNDS
    buyer = memos.buyer_of(payment.memo, agent.name, agent.pubkey)
    return (buyer, "credit") if buyer else ("", ledger.UNATTRIBUTED)


def _may_be_an_earlier_lifes(agent: AgentRow, payment: Payment, now: int) -> bool:
    """Today's limits are rebuilt from the wallet after a revival, because the snapshot may lag."""
    if agent.revived_at is None or payment.settled_at > agent.revived_at + DAY:
        return False
    return payment.settled_at >= today(agent, now) * DAY


def _may_be_its_own(agent: AgentRow, payment: Payment, settings: Settings) -> bool:
    """And not the owner's withdrawal: it left before the earlier life was stopped, and was within a tick's limit."""
    return _is_before_takeover(agent, payment) and -payment.amount_msat <= settings.limits.tick_sats * MSAT_PER_SAT


def _is_before_takeover(agent: AgentRow, payment: Payment) -> bool:
    if (revived_at := agent.revived_at) is None:
        return False
    return payment.settled_at <= revived_at + TAKEOVER_SECONDS or (agent.wallet_read_at or 0) < revived_at


def unsaved_outflows(tx: Tx) -> UnsavedOutflows | None:
    found = agents.get_value(tx, _UNSAVED_KEY)
    return UnsavedOutflows(*found) if found else None


def _note_unsaved(tx: Tx, payment: Payment) -> None:
    """Kept apart from the ledger, whose older rows the next revival loses."""
    at = payment.settled_at
    first_at, last_at, msat = unsaved_outflows(tx) or (at, at, 0)
    agents.set_value(tx, _UNSAVED_KEY, [min(first_at, at), max(last_at, at), msat - payment.amount_msat])


def _open_wallet(tx: Tx, agent: AgentRow, reading: Reading) -> None:
    if opening_msat := reading.balance_msat - agent.booked_msat:
        why = "another wallet" if agent.wallet_id else "already in the wallet"
        ledger.append(tx, Entry(reading.at, EntryKind.OPENING, wallet_msat=opening_msat, why=why))
    if agent.wallet_id == PLAY_WALLET:  # a trial must leave no debt, and no credit, in real sats
        credit.end_play(tx, reading.at)
        write_off(tx, reading.at, "owed in play money")
    if agent.wallet_id is None:
        # From here on the horizon is by the wallet's own clock, which would date new payments before ours if slow.
        older = (each.settled_at + 1 for each in reading.payments or () if each.settled_at < agent.wallet_horizon)
        agents.update(tx, wallet_horizon=max(older, default=agent.wallet_horizon - SLOW_CLOCK_SECONDS))
    agents.update(tx, wallet_id=reading.wallet_id, drift_msat=0)


def write_off(tx: Tx, now: int, why: str) -> int:
    """Clears what is owed to the operator, and returns how much that was."""
    if owed_msat := max(0, agents.load(tx).owed_msat):
        ledger.append(tx, Entry(now, EntryKind.WRITE_OFF, owed_msat=-owed_msat, why=why))
    return owed_msat
