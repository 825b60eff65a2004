"""Commands that show an agent's history and ledger. They need no network."""

import csv
import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from typer import Option

from dormouse.base.errors import UsageError
from dormouse.base.text import as_cell
from dormouse.cli import options as o
from dormouse.cli.output import exact_sats, note, print_json, say, table, when

if TYPE_CHECKING:
    from dormouse.books.ledger import Entry
    from dormouse.store.history import HistoryEntry

ROWS_SHOWN = 50
ID_CHARS = 10

MonthOption = Annotated[str | None, Option("--month", metavar="YYYY-MM", help="One month, in UTC.")]
FirstDayOption = Annotated[str | None, Option("--from", "--since", metavar="YYYY-MM-DD", help="The first day, in UTC.")]
LastDayOption = Annotated[str | None, Option("--to", "--until", metavar="YYYY-MM-DD", help="The last day, included.")]

_AMOUNTS = ("wallet_msat", "fee_msat", "owed_msat", "reserved_msat", "credit_msat")


def history(
    agent: o.AgentArgument,
    limit: o.LimitOption = ROWS_SHOWN,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Show what an agent did.

    It lists each tick with its steps, tools and cost, each refusal with its reason, and each change of state. It never
    shows a message's text. `dormouse trace` takes a line's ID.
    """
    from dormouse.config.secrets import PLAY_WALLET
    from dormouse.store import agents
    from dormouse.store import history as stored

    with o.open_registry(home).reading(agent) as tx:
        rows = stored.recent(tx, limit or ROWS_SHOWN)
        unit = "PLAY SATS" if agents.load(tx).wallet_id == PLAY_WALLET else "SATS"
    if as_json:
        print_json(
            [asdict(row) | {"cost_sats": exact_sats(row.cost_msat), "tools": json.loads(row.tools)} for row in rows]
        )
    elif rows:
        cells = [
            (
                when(row.at),
                row.trace_id[:ID_CHARS],
                row.trigger,
                _short(row.sender),
                row.outcome,
                _amount(row.cost_msat, ","),
                _detail(row),
            )
            for row in rows
        ]
        table(("TIME", "ID", "TRIGGER", "FROM", "OUTCOME", unit, "DETAIL"), cells, right=(unit,))
    else:
        say("Nothing has happened yet.")


def _detail(row: "HistoryEntry") -> str:
    reasons = (f"{call['name']}: {call['reason'].rstrip('.')}" for call in json.loads(row.tools) if "reason" in call)
    return "; ".join([row.detail, *dict.fromkeys(reasons)]) + (f" ({row.times:,} times)" if row.times > 1 else "")


def ledger(
    agent: o.AgentArgument,
    limit: o.LimitOption = None,
    month: MonthOption = None,
    first: FirstDayOption = None,
    last: LastDayOption = None,
    as_csv: Annotated[bool, Option("--csv", help="Print every row as CSV.")] = False,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Show every sat that came, went or is owed. It ends with any difference from the wallet.

    With dates, it shows every move of those days, and gives its times in UTC too.
    Amounts in JSON and CSV are millisatoshis.
    """
    from dormouse.books import ledger as stored
    from dormouse.books.report import missing_rows
    from dormouse.host.money_status import difference_from_wallet
    from dormouse.host.reporting import period_of
    from dormouse.host.status import settings_of
    from dormouse.store import agents

    if as_csv and as_json:
        raise UsageError("Choose one: --csv or --json.")
    registry = o.open_registry(home)
    with registry.reading(agent) as tx:
        row = agents.load(tx)
        period = period_of(tx, month, first, last, registry.now())
        within = period.seconds if period else None
        if as_csv or as_json:
            entries = stored.recent(tx, limit, within=within) if limit else stored.every(tx, within)
            if as_csv:
                _write_csv(entries)
            else:
                print_json([asdict(entry) for entry in entries])
        else:
            most = limit or (sys.maxsize if period else ROWS_SHOWN)
            _show_table(stored.recent(tx, most, moves_only=True, within=within), is_dated=period is not None)
        if period and (missing := missing_rows(tx, period)):
            note(f"{missing} `dormouse report` has the totals.")
    settings, _ = settings_of(registry.home, row)
    if not (as_csv or as_json):
        say(f"\nAmounts are in {'play ' if settings.play_money else ''}sats. {difference_from_wallet(row, settings)}")
    elif row.drift_msat:
        note(difference_from_wallet(row, settings))


def _show_table(entries: list["Entry"], *, is_dated: bool) -> None:
    if not entries:
        say("No money moved in those days." if is_dated else "No money has moved yet.")
        return
    amounts = ("WALLET", "FEE", "OWED", "PROVIDER")
    cells = [
        (
            f"{datetime.fromtimestamp(entry.at, UTC):%Y-%m-%d %H:%M:%S}" if is_dated else when(entry.at),
            entry.kind,
            *(_amount(msat, "+,") for msat in (entry.wallet_msat, -entry.fee_msat, entry.owed_msat, entry.credit_msat)),
            _short(entry.who),
            entry.why,
        )
        for entry in entries
    ]
    table(("TIME (UTC)" if is_dated else "TIME", "KIND", *amounts, "WHO", "WHY"), cells, right=amounts)


def _write_csv(entries: Iterable["Entry"]) -> None:
    from dormouse.nostr.keys import npub_if_key

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("time", "kind", *_AMOUNTS, "who", "why", "ref"))
    for entry in entries:
        texts = map(as_cell, (npub_if_key(entry.who), entry.why, entry.ref))
        time = datetime.fromtimestamp(entry.at, UTC).isoformat()
        writer.writerow((time, entry.kind, *(getattr(entry, amount) for amount in _AMOUNTS), *texts))


def _short(who: str) -> str:
    from dormouse.nostr.keys import npub_if_key

    name = npub_if_key(who)
    return f"{name[:16]}…" if name.startswith("npub1") else name


def _amount(amount_msat: int, style: str) -> str:
    return format(exact_sats(amount_msat), style) if amount_msat else ""
