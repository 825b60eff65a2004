"""The invoices that the mint has made for the wallet, and when to ask after each.

Only a quote's id turns its payment into ecash, and the key cannot bring that back. Anyone can ask for invoices,
so their number is bounded, and so is the rate of asking.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, fields

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.lightning import memos
from dormouse.store.connection import Tx

MAX_UNPAID = 500  # of strangers, and as many again of the owner and customers
SOONEST_SECONDS = 2
LAST_MINUTES_SECONDS = 2 * MINUTE  # some mints issue nothing after the expiry, even for a paid quote
GRACE_SECONDS = HOUR  # a payment may settle late, and the mint's clock is not ours
FORGOTTEN_SECONDS = 7 * DAY
OWNERS_GAP_SECONDS = 8  # every other request to the mint, at most


@dataclass(frozen=True, slots=True, repr=False)
class Quote:
    payment_hash: str
    mint: str
    quote_id: str
    sats: int
    memo: str
    created_at: int
    expires_at: int
    goes_first: bool
    refusal: str | None = None  # the mint's words, if it has been paid and will not issue


_SELECT = f"SELECT {', '.join(field.name for field in fields(Quote))} FROM cashu_quotes WHERE agent = :agent"


def every(tx: Tx, mint: str) -> list[Quote]:
    return [Quote(*row) for row in tx.rows(f"{_SELECT} AND mint = :mint", mint=mint)]


def get(tx: Tx, mint: str, payment_hash: str) -> Quote | None:
    rows = tx.rows(f"{_SELECT} AND mint = :mint AND payment_hash = :hash", mint=mint, hash=payment_hash)
    return Quote(*rows[0]) if rows else None


def has_room(tx: Tx, mint: str, now: int, *, goes_first: bool, share: float = 1) -> bool:
    """Those that have expired count for half, so they neither crowd out new ones nor pile up."""
    sql = (
        "SELECT total(iif(expires_at < :now, 0.5, 1)) FROM cashu_quotes "
        "WHERE agent = :agent AND mint = :mint AND goes_first = :goes_first"
    )
    return bool(tx.value(sql, mint=mint, now=now, goes_first=goes_first) < MAX_UNPAID * share)


def save(tx: Tx, quote: Quote) -> None:
    tx.insert("cashu_quotes", asdict(quote), on_conflict="REPLACE")
    tx.save()


def remove(tx: Tx, payment_hash: str) -> None:
    tx.execute("DELETE FROM cashu_quotes WHERE agent = :agent AND payment_hash = :hash", hash=payment_hash)
    tx.save()


def is_owners(memo: str) -> bool:
    return memo.startswith((memos.FUNDS, memos.TOP_UP))


def may_be_payable(quote: Quote, watched_seconds: float, now: float) -> bool:
    """The clock may be wrong, or have been when it was made. So the date alone settles it only after a week."""
    is_outlasted = watched_seconds > quote.expires_at - quote.created_at
    return not is_outlasted and now <= quote.expires_at + FORGOTTEN_SECONDS


def is_over(quote: Quote, watched_seconds: float, now: float) -> bool:
    """No payment can still settle."""
    return now > quote.expires_at + GRACE_SECONDS and not may_be_payable(quote, watched_seconds - GRACE_SECONDS, now)


def is_forgotten(quote: Quote, asked_before: float | None, now: int) -> bool:
    """Of one that the mint will not tell of. It refuses alike when its node is down, so once is not enough."""
    if asked_before is not None and quote.expires_at < asked_before < now - GRACE_SECONDS / 2:
        return True
    return now > quote.expires_at + FORGOTTEN_SECONDS


def pause_seconds(quote: Quote, now: float) -> float:
    """Until it is asked after again. Short while someone is likely to be waiting."""
    if quote.refusal:
        return HOUR
    if now > quote.expires_at:
        return max(MINUTE / 4, now - quote.expires_at)
    longest = MINUTE / 4 if now > quote.expires_at - LAST_MINUTES_SECONDS else MINUTE
    age_seconds = abs(now - quote.created_at)  # it may have been made while the clock was far ahead
    return min(longest, max(SOONEST_SECONDS, age_seconds / (120 if quote.goes_first else 30)))


def by_urgency(
    quotes: Sequence[Quote], asked_at: Mapping[str, float], now: float, payable: Collection[str] = ()
) -> list[tuple[Quote, float]]:
    """Each with the seconds until it is due. Among those that are, the owner's and customers' count tenfold.

    The owner's also have a share of the requests that no crowd can take.
    Those whose hashes are in `payable` are due each minute, whatever the date.
    """
    owners_gap = OWNERS_GAP_SECONDS * sum(is_owners(quote.memo) for quote in quotes)

    def standing(quote: Quote) -> tuple[float, float]:
        last = asked_at.get(quote.payment_hash)
        pause = pause_seconds(quote, now if last is None else last)
        if last is not None and quote.payment_hash in payable:
            pause = min(pause, MINUTE)
        waited = max(pause, now - quote.created_at) if last is None else abs(now - last)
        if is_owners(quote.memo) and (last is None or waited >= max(pause, owners_gap)):
            return math.inf, 0
        return waited / pause * (10 if quote.goes_first and waited >= pause else 1), max(0, pause - waited)

    ranked = [(quote, *standing(quote)) for quote in quotes]
    ranked.sort(key=lambda each: (-each[1], each[0].created_at))
    return [(quote, seconds) for quote, _, seconds in ranked]
