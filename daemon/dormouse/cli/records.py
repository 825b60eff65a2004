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
from dormouse.base.text import printable
from dormouse.cli import options as o
from dormouse.cli.output import exact_sats, note, print_json, say, table, when

if TYPE_CHECKING:
    from dormouse.books.ledger import Entry
    from dormouse.store.history import HistoryEntry

ROWS_SHOWN = 50
ID_CHARS = 10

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
    as_csv: Annotated[bool, Option("--csv", help="Print every row as CSV.")] = False,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Show every sat that came, went or is owed. It ends with any difference from the wallet.

    Amounts in JSON and CSV are millisatoshis.
    """
    from dormouse.books import ledger as stored
    from dormouse.host.money_status import difference_from_wallet
    from dormouse.host.status import settings_of
    from dormouse.store import agents

    if as_csv and as_json:
        raise UsageError("Choose one: --csv or --json.")
    registry = o.open_registry(home)
    with registry.reading(agent) as tx:
        row = agents.load(tx)
        if as_csv:
            _write_csv(stored.recent(tx, limit) if limit else stored.every(tx))
        elif as_json:
            print_json([asdict(entry) for entry in (stored.recent(tx, limit) if limit else stored.every(tx))])
        else:
            _show_table(stored.recent(tx, limit or ROWS_SHOWN, moves_only=True))
    settings, _ = settings_of(registry.home, row)
    if not (as_csv or as_json):
        say(f"\nAmounts are in {'play ' if settings.play_money else ''}sats. {difference_from_wallet(row, settings)}")
    elif row.drift_msat:
        note(difference_from_wallet(row, settings))


def _show_table(entries: list["Entry"]) -> None:
    if not entries:
        say("No money has moved yet.")
        return
    amounts = ("WALLET", "FEE", "OWED", "PROVIDER")
    cells = [
        (
            when(entry.at),
            entry.kind,
            *(_amount(msat, "+,") for msat in (entry.wallet_msat, -entry.fee_msat, entry.owed_msat, entry.credit_msat)),
            _short(entry.who),
            entry.why,
        )
        for entry in entries
    ]
    table(("TIME", "KIND", *amounts, "WHO", "WHY"), cells, right=amounts)


def _write_csv(entries: Iterable["Entry"]) -> None:
    from dormouse.nostr.keys import npub_if_key

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("time", "kind", *_AMOUNTS, "who", "why", "ref"))
    for entry in entries:
        texts = map(_as_text, (npub_if_key(entry.who), entry.why, entry.ref))
        time = datetime.fromtimestamp(entry.at, UTC).isoformat()
        writer.writerow((time, entry.kind, *(getattr(entry, amount) for amount in _AMOUNTS), *texts))


def _as_text(cell: str) -> str:
    """A spreadsheet would run it as a formula, and a payee chooses their own name."""
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _short(who: str) -> str:
    from dormouse.nostr.keys import npub_if_key

    name = npub_if_key(who)
    return f"{name[:16]}…" if name.startswith("npub1") else name


def _amount(amount_msat: int, style: str) -> str:
    return format(exact_sats(amount_msat), style) if amount_msat else ""
