"""What an agent earned and spent in some days, and how that adds up to its ledger."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dormouse.base.clock import DAY
from dormouse.books import ledger, totals
from dormouse.books.periods import Period, date_of
from dormouse.books.totals import Line, Total
from dormouse.store.connection import Tx

COSTS = (Line.THINKING, Line.PURCHASES, Line.FEES, Line.PROVIDER_LOSSES)
CHANNELS = ("dm", "mention", "http", "mcp")
_DAWN = -(2**40)


@dataclass(frozen=True, slots=True)
class Sold:
    channel: str
    item: str
    count: int
    msat: int
    courtesy_msat: int  # no revenue: a zap was that when it came, and a gift is none


@dataclass(frozen=True, slots=True)
class Report:
    period: Period
    sold: list[Sold]
    lines: Counter[str]  # in msat, by `Line`. Without the sales, they add up to the change of the balance
    opening_msat: int  # a balance here is the wallet and provider credit, less what is owed for thinking
    prepaid_msat: int  # at the end, and not yet earned
    ledger_opening_msat: int | None  # None if the ledger's rows no longer reach back so far
    ledger_closing_msat: int | None
    is_complete: bool
    notes: list[str]

    @property
    def sales_msat(self) -> int:
        return sum(each.msat for each in self.sold)

    @property
    def revenue_msat(self) -> int:
        return self.sales_msat + self.lines[Line.ZAPS] + self.lines[Line.OTHER_INCOME]

    @property
    def costs_msat(self) -> int:
        return -sum(self.lines[line] for line in COSTS)

    @property
    def profit_msat(self) -> int:
        return self.revenue_msat - self.costs_msat

    @property
    def closing_msat(self) -> int:
        return self.opening_msat + self.lines.total()

    @property
    def agrees(self) -> bool | None:
        """With the ledger, as far as that can be checked."""
        if self.ledger_closing_msat is None:
            return None
        return self.ledger_closing_msat == self.closing_msat and self.ledger_opening_msat in (None, self.opening_msat)

    def by_channel(self) -> dict[str, int]:
        """All revenue, in msat."""
        sums = Counter(dict.fromkeys(CHANNELS, 0))
        for each in self.sold:
            sums[Line.ZAPS if each.channel == "zap" else each.channel] += each.msat
        for line in (Line.ZAPS, Line.OTHER_INCOME):
            sums[line.value] = sums.pop(line, 0) + self.lines[line]
        return dict(sums)

    def by_skill(self) -> list[Sold]:
        """All channels together, the largest first."""
        found: dict[str, Sold] = {}
        for each in self.sold:
            was = found.get(each.item) or Sold("", each.item, 0, 0, 0)
            sums = was.count + each.count, was.msat + each.msat, was.courtesy_msat + each.courtesy_msat
            found[each.item] = Sold("", each.item, *sums)
        return sorted(found.values(), key=lambda each: (-each.msat, each.item))


def report_of(tx: Tx, period: Period) -> Report:
    sold_before, before = _split(totals.between(tx, _DAWN, period.first_day - 1))
    sold, lines = _split(totals.between(tx, period.first_day, period.last_day))
    paid_in_msat = sum(sums[line] for sums in (before, lines) for line in (Line.PREPAID, Line.REFUNDS))
    summed_until = ledger.summed_until(tx)
    opening_msat, closing_msat = (
        ledger.balance_before(tx, at) if summed_until is None or at > summed_until else None
        for at in (period.seconds.start, period.seconds.stop)
    )
    unknown_day = totals.last_day_of(tx, Line.UNKNOWN)
    is_complete = unknown_day is None or unknown_day < period.first_day
    return Report(
        period,
        sold,
        lines,
        opening_msat=before.total(),
        prepaid_msat=paid_in_msat - sum(each.msat for each in (*sold_before, *sold)),
        ledger_opening_msat=opening_msat,
        ledger_closing_msat=closing_msat,
        is_complete=is_complete,
        notes=list(_notes(tx, period, sold, None if is_complete else unknown_day)),
    )


def missing_rows(tx: Tx, period: Period) -> str | None:
    """Says so if the ledger no longer covers these days."""
    if (until := ledger.summed_until(tx)) is None or until < period.seconds.start:
        return None
    return f"The ledger lacks rows up to {date_of(until // DAY)}: the agent was restored from a snapshot or a backup."


def _split(found: Iterable[Total]) -> tuple[list[Sold], Counter[str]]:
    sold, lines = [], Counter[str]()
    for each in found:
        if each.line.startswith(f"{Line.SALE} "):
            _, channel, item = each.line.split(" ", 2)
            sold.append(Sold(channel, item, each.count, each.msat, each.courtesy_msat))
        else:
            lines[each.line] = each.msat
    return sold, lines


def _notes(tx: Tx, period: Period, sold: list[Sold], unknown_day: int | None) -> Iterator[str]:
    if unknown_day is not None:
        yield (
            f"This report is incomplete. Of the time up to {date_of(unknown_day)} only the balance is known: "
            "the agent was restored from a snapshot or a backup that held no totals."
        )
    elif missing := missing_rows(tx, period):
        yield f"{missing} The totals were saved, so these figures are whole."
    if any(each.channel == totals.EARLIER for each in sold):
        yield "Sales from before the upgrade have no skill or channel, and count on the day that they were paid for."
    if (play_day := totals.last_day_of(tx, Line.PLAY_ENDED)) is not None and play_day >= period.first_day:
        yield f"The agent used play money until {date_of(play_day)}, so amounts up to then are not real sats."
