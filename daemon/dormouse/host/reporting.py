"""A report as the command and the dashboard give it: as values, as rows, and as CSV."""

import csv
import io
from collections.abc import Iterator, Mapping
from typing import Any

from dormouse.base.clock import DAY
from dormouse.base.text import as_cell
from dormouse.books import periods, totals
from dormouse.books.periods import Period, date_of
from dormouse.books.report import COSTS, Report, report_of
from dormouse.books.totals import Line
from dormouse.config.settings import Settings
from dormouse.host.money_status import difference_from_wallet
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx

_OUTSIDE_PROFIT = (
    *(Line.REFUNDS, Line.PAID_BY_HAND, Line.FUNDS, Line.TOP_UPS, Line.UNATTRIBUTED, Line.FOUND),
    *(Line.WRITTEN_OFF, Line.WITHDRAWN, Line.SWEPT, Line.UNDER_WAY, Line.UNKNOWN),
)
_LABELS: dict[str, str] = {
    "dm": "Sales by DM",
    "mention": "Sales by mention",
    "http": "Sales over HTTP",
    "mcp": "Sales over MCP",
    totals.EARLIER: "Sales before the upgrade",
    Line.ZAPS: "Zaps",
    Line.OTHER_INCOME: "Other income",
    Line.THINKING: "Thinking",
    Line.PURCHASES: "Purchases",
    Line.FEES: "Fees",
    Line.PROVIDER_LOSSES: "Provider credit lost",
    Line.PREPAID: "Paid in by customers",
    "earned": "Less sales, which were prepaid",
    Line.REFUNDS: "Refunded to customers",
    Line.PAID_BY_HAND: "Refunds that the operator paid",
    Line.FUNDS: "Put in by the operator",
    Line.TOP_UPS: "Automatic top-ups",
    Line.UNATTRIBUTED: "Received from an unknown source",
    Line.FOUND: "Opened with the wallet",
    Line.WRITTEN_OFF: "Debt written off",
    Line.WITHDRAWN: "Taken out by the operator",
    Line.SWEPT: "Swept to the owner",
    Line.UNDER_WAY: "Payments under way",
    Line.UNKNOWN: "Rows that are lost",
    "revenue": "Revenue",
    "costs": "Costs",
    "profit": "Profit",
    "opening": "Opening balance",
    "closing": "Closing balance",
    "customer_credit": "Prepaid and not yet earned",
}


def amounts(msat: int, name: str = "") -> dict[str, int | float]:
    """In sats, with a fraction only if there is one, and in msat."""
    start = name and f"{name}_"
    return {f"{start}sats": msat / MSAT_PER_SAT if msat % MSAT_PER_SAT else msat // MSAT_PER_SAT, f"{start}msat": msat}


def period_of(tx: Tx, month: str | None, first: str | None, last: str | None, now: int) -> Period | None:
    return periods.chosen(month, first, last, born_at=_first_day(tx) * DAY, now=now)


def months(tx: Tx, now: int) -> list[str]:
    """Those that the books have lasted, as YYYY-MM, the latest first."""
    found, first_day = [periods.month_of(now)], _first_day(tx)
    while found[-1].first_day > first_day:
        found.append(periods.month_of(found[-1].seconds.start - 1))
    return [date_of(each.first_day)[:7] for each in found]


def _first_day(tx: Tx) -> int:
    born_day, first_day = agents.load(tx).born_at // DAY, totals.first_day(tx)
    return born_day if first_day is None else max(0, min(born_day, first_day))


def report(tx: Tx, settings: Settings, period: Period | None, now: int) -> dict[str, Any]:
    """With no period, of this month."""
    agent, found = agents.load(tx), report_of(tx, period or periods.month_of(now))
    figures = {"revenue": found.revenue_msat, "costs": found.costs_msat, "profit": found.profit_msat}
    figures |= {"customer_credit": found.prepaid_msat, **{line.value: -found.lines[line] for line in COSTS}}
    figures |= {"opening": found.opening_msat, "closing": found.closing_msat}
    return {
        "agent": agent.name,
        "from": date_of(found.period.first_day),
        "to": date_of(found.period.last_day),
        "time_zone": "UTC",
        "play_money": settings.play_money,
        **{key: value for name, msat in figures.items() for key, value in amounts(msat, name).items()},
        "revenue_by_channel": [{"channel": name, **amounts(msat)} for name, msat in found.by_channel().items()],
        "revenue_by_skill": [
            {"skill": each.item, "sales": each.count, **amounts(each.msat), **amounts(each.courtesy_msat, "courtesy")}
            for each in found.by_skill()
        ],
        "lines": list(_lines(found)),
        "ledger_closing_msat": found.ledger_closing_msat,
        "agrees_with_ledger": found.agrees,
        "is_complete": found.is_complete,
        "notes": [*_check(found), *found.notes, *[difference_from_wallet(agent, settings)] * bool(agent.drift_msat)],
    }


def _lines(found: Report) -> Iterator[dict[str, Any]]:
    """In each section, the lines above a total add up to it."""

    def line(section: str, name: str, msat: int, *, is_total: bool = False) -> dict[str, Any]:
        label = _LABELS.get(name, f"Sales by {name}")
        return {"section": section, "name": str(name), "label": label, **amounts(msat), "is_total": is_total}

    yield from (line("revenue", name, msat) for name, msat in found.by_channel().items())
    yield line("revenue", "revenue", found.revenue_msat, is_total=True)
    shown = [name for name in COSTS if name is not Line.PROVIDER_LOSSES or found.lines[name]]
    yield from (line("costs", name, -found.lines[name]) for name in shown)
    yield line("costs", "costs", found.costs_msat, is_total=True)
    yield line("profit", "profit", found.profit_msat, is_total=True)
    yield line("balance", "opening", found.opening_msat)
    yield line("balance", "profit", found.profit_msat)
    moves = {Line.PREPAID: found.lines[Line.PREPAID], "earned": -found.sales_msat}
    moves |= {name: found.lines[name] for name in _OUTSIDE_PROFIT}
    yield from (line("balance", name, msat) for name, msat in moves.items() if msat)
    yield line("balance", "closing", found.closing_msat, is_total=True)
    yield line("customers", "customer_credit", found.prepaid_msat, is_total=True)


def _check(found: Report) -> Iterator[str]:
    if found.agrees:
        yield "The closing balance agrees with the ledger to the millisatoshi."
    elif found.agrees is False:
        opening = "" if found.ledger_opening_msat is None else f"opens at {found.ledger_opening_msat:,} msat and "
        yield f"This does not agree with the ledger, which {opening}closes at {found.ledger_closing_msat:,} msat."


def as_csv(shown: Mapping[str, Any]) -> str:
    """Of what `report` returns."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(("from", "to", "section", "name", "sats", "msat", "sales", "courtesy_msat"))
    days = shown["from"], shown["to"]
    for each in shown["lines"]:
        writer.writerow((*days, each["section"], each["name"], each["sats"], each["msat"], "", ""))
    for each in shown["revenue_by_skill"]:
        figures = (each[key] for key in ("sats", "msat", "sales", "courtesy_msat"))
        writer.writerow((*days, "skill", as_cell(each["skill"]), *figures))
    return text.getvalue()
