"""Commands for a shop's books: the report, and customers' credit."""

import sys
from collections.abc import Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dormouse.base.errors import UsageError
from dormouse.cli import options as o
from dormouse.cli.money import send
from dormouse.cli.output import exact_sats, note, print_json, result, say, table
from dormouse.cli.records import FirstDayOption, LastDayOption, MonthOption

if TYPE_CHECKING:
    from dormouse.config.settings import Settings
    from dormouse.host.registry import Registry

_CustomerArgument = Annotated[
    str, Argument(metavar="NPUB", help="The customer, as `credit list` shows them.", show_default=False)
]


def report(
    agent: o.AgentArgument,
    month: MonthOption = None,
    first: FirstDayOption = None,
    last: LastDayOption = None,
    as_csv: Annotated[bool, Option("--csv", help="Print the lines as CSV.")] = False,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Show revenue, costs and profit, for this month or any span.

    It also shows what customers have prepaid, and how the figures add up to the ledger. Days and months are UTC.
    """
    from dormouse.host import reporting

    if as_csv and as_json:
        raise UsageError("Choose one: --csv or --json.")
    registry = o.open_registry(home)
    settings, now = _settings(registry, agent), registry.now()
    with registry.reading(agent) as tx:
        shown = reporting.report(tx, settings, reporting.period_of(tx, month, first, last, now), now)
    if as_json:
        print_json(shown)
    elif as_csv:
        sys.stdout.write(reporting.as_csv(shown))
        for text in shown["notes"]:
            note(text)
    else:
        _show_report(shown)


def _show_report(shown: Mapping[str, Any]) -> None:
    unit = "PLAY SATS" if shown["play_money"] else "SATS"
    # One number of decimals for all, so that the digits line up.
    places = 3 if any(line["msat"] % 1000 for line in [*shown["lines"], *shown["revenue_by_skill"]]) else 0
    cells: list[tuple[str, str]] = []
    for _, lines in groupby(shown["lines"], key=lambda line: line["section"]):
        cells += [("  " * (not line["is_total"]) + line["label"], f"{line['sats']:,.{places}f}") for line in lines]
        cells.append(("", ""))
    table((f"{shown['agent']}, {shown['from']} to {shown['to']} (UTC)", unit), cells, right=(unit,))
    if skills := shown["revenue_by_skill"]:
        figures = ("SALES", "REVENUE", "FROM COURTESY CREDIT")
        rows = [
            (each["skill"], f"{each['sales'] or '?'}", f"{each['sats']:,.{places}f}", f"{each['courtesy_sats']:,}")
            for each in skills
        ]
        table(("SKILL", *figures), rows, right=figures)
        say()
    for text in shown["notes"]:
        say(text)


def list_(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Show who has credit, the largest first.

    Bought credit can be refunded. Courtesy credit, from a zap or a grant, cannot.
    """
    from dormouse.books import credit
    from dormouse.host import customers

    registry = o.open_registry(home)
    with registry.reading(agent) as tx:
        found = [customers.shown(each) for each in credit.every(tx)]
    if as_json:
        print_json(found)
    elif found:
        figures, kinds = ("CREDIT", "BOUGHT", "COURTESY"), ("", "bought_", "courtesy_")
        rows = [(each["npub"], *(f"{each[f'{kind}sats']:,}" for kind in kinds)) for each in found]
        rows.append(("Total", *(f"{exact_sats(sum(each[f'{kind}msat'] for each in found)):,}" for kind in kinds)))
        table(("CUSTOMER", *figures), rows, right=figures)
        say(f"\nAmounts are in {'play ' if _settings(registry, agent).play_money else ''}sats.")
    else:
        say("No customer has credit.")


def grant(
    agent: o.AgentArgument,
    customer: _CustomerArgument,
    sats: Annotated[str, Argument(metavar="SATS", help="The amount, up to 100,000,000 sats.", show_default=False)],
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Give someone credit. It moves no money, and is never refunded."""
    from dormouse.books import wording
    from dormouse.host import customers
    from dormouse.host.operations import parse_amount
    from dormouse.nostr.keys import parse_pubkey

    amount_sats, registry = parse_amount(sats), o.open_to_change(home, agent)
    settings = _settings(registry, agent)
    with registry.changing(agent) as tx:
        held = customers.grant(tx, parse_pubkey(customer), amount_sats, settings, registry.now())
    shown = customers.shown(held)
    granted, left = (wording.sats(amount, settings) for amount in (amount_sats, shown["sats"]))
    result(as_json, shown | {"granted_sats": amount_sats}, f"Granted {granted} to {shown['npub']}, who now has {left}.")


def refund(
    agent: o.AgentArgument,
    customer: _CustomerArgument,
    sats: Annotated[
        str | None, Argument(metavar="SATS", help="Only this much. Default: all that can be.", show_default=False)
    ] = None,
    to: Annotated[
        str | None,
        Option(metavar="TARGET", help="An invoice, a Lightning address or an LNURL. Default: their profile's address."),
    ] = None,
    already_paid: Annotated[
        bool, Option("--already-paid", help="You have paid them some other way. Only lower their credit.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Pay even if a revival may have lost an earlier refund.")] = False,
    plugin: o.PluginOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Pay back credit that a customer bought and has not used.

    The credit is taken before the payment is sent, and given back if that fails. The agent bears the fee.
    """
    from dormouse.books import wording
    from dormouse.host import customers
    from dormouse.host.operations import parse_amount
    from dormouse.lightning.lnurl_links import parse_target
    from dormouse.nostr.keys import parse_pubkey

    if already_paid and to is not None:
        raise UsageError("Choose one: --to TARGET to pay them, or --already-paid.")
    amount_sats, target = None if sats is None else parse_amount(sats), None if to is None else parse_target(to)
    key, registry = parse_pubkey(customer), o.open_registry(home)
    if not already_paid:
        send(registry, agent, lambda ops: customers.refund(ops, key, amount_sats, target, force=force), plugin, as_json)
        return
    o.warn_if_left(registry, agent)
    settings = _settings(registry, agent)
    with registry.changing(agent) as tx:
        amount_sats = customers.note_refund(tx, key, amount_sats, settings, registry.now())
    text = f"Lowered their credit by {wording.sats(amount_sats, settings)}. Nothing was sent."
    result(as_json, {"amount_msat": amount_sats * 1000}, text)


def _settings(registry: "Registry", agent: str) -> "Settings":
    from dormouse.host.status import settings_of

    return settings_of(registry.home, registry.get(agent))[0]
