"""Commands that show what is stored. They need no network."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from dormouse.cli import options as o
from dormouse.cli.output import exact_sats, print_json, result, say, table, when
from dormouse.errors import DormouseError, UsageError
from dormouse.lifecycle import LifecycleState

if TYPE_CHECKING:
    from dormouse.store.connection import Tx


def list_(
    state: Annotated[str | None, Option("--state", metavar="STATE", help="Only the agents in this state.")] = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Show every agent with its state and runway."""
    from dormouse.cli import cards
    from dormouse.host.status import every_status

    wanted = None if state is None else _parse_state(state)
    rows = [row for row in every_status(o.open_registry(home).home) if wanted in (None, row["state"])]
    if as_json:
        print_json(rows)
    elif rows:
        cells = [
            (
                row["name"],
                cards.state_text(row),
                cards.sats_text(row, "balance_sats"),
                cards.runway_text(row),
                row["npub"],
            )
            for row in rows
        ]
        table(("NAME", "STATE", "BALANCE", "RUNWAY", "NPUB"), cells, right=("BALANCE", "RUNWAY"))
    else:
        say(f"No agent is {wanted.label}." if wanted else "No agents yet. Make one with `dormouse spawn NAME`.")


def status(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Show an agent's state, money, relays and anything that needs attention."""
    from dormouse.cli import cards

    found = cards.status(o.open_registry(home), agent)
    result(as_json, found, cards.status_card(found))


def history(
    agent: o.AgentArgument,
    limit: o.LimitOption = 50,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Show what became of each message and heartbeat, and each change of state."""
    from dormouse.store import history as stored

    with o.open_registry(home).reading(agent) as tx:
        rows = stored.recent(tx, limit)
        unit = _unit(tx)
    if as_json:
        print_json([asdict(row) | {"cost_sats": exact_sats(row.cost_msat)} for row in rows])
    elif rows:
        cells = [
            (when(row.at), row.trigger, _short(row.sender), row.outcome, _amount(row.cost_msat), row.detail)
            for row in rows
        ]
        table(("TIME", "TRIGGER", "FROM", "OUTCOME", unit, "DETAIL"), cells, right=(unit,))
    else:
        say("Nothing has happened yet.")


def ledger(
    agent: o.AgentArgument,
    limit: o.LimitOption = 50,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Show the money: what came in, and what was reserved and owed for thinking."""
    from dormouse.store import ledger as stored

    with o.open_registry(home).reading(agent) as tx:
        rows = stored.recent(tx, limit)
        unit = _unit(tx)
    if as_json:
        print_json([asdict(row) for row in rows])
    elif rows:
        cells = [
            (
                when(row.at),
                row.kind,
                *map(_change, (row.wallet_msat, row.reserved_msat, row.owed_msat)),
                _short(row.who),
                row.why,
            )
            for row in rows
        ]
        table(
            ("TIME", "KIND", "WALLET", "RESERVED", "OWED", "WHO", "WHY"),
            cells,
            right=("WALLET", "RESERVED", "OWED"),
        )
        say(f"\nAmounts are in {unit.lower()}.")
    else:
        say("No money has moved yet.")


def health(home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Exit 0 if the daemon of this home is alive."""
    from dormouse.host.home import Home
    from dormouse.host.pulse import read_pulse

    pulse = read_pulse(Home.open(home))
    if pulse is None:
        raise DormouseError("No daemon is running on this home. Start one with `dormouse run`.")
    if not pulse.is_fresh:
        raise DormouseError(f"The daemon (process {pulse.pid}) has stopped responding. Restart it.")
    if pulse.problem:
        raise DormouseError(pulse.problem)
    result(as_json, {"alive": True, "pid": pulse.pid}, f"The daemon is alive (process {pulse.pid}).")


def _parse_state(text: str) -> LifecycleState:
    letters = "".join(filter(str.isalpha, text.lower()))
    for state in LifecycleState:
        if state.label.lower() == letters:
            return state
    raise UsageError(f"--state is one of: {', '.join(LifecycleState)}.")


def _unit(tx: "Tx") -> str:
    from dormouse.agent.funding import PLAY_WALLET
    from dormouse.store import agents

    return "PLAY SATS" if agents.load(tx).wallet_id == PLAY_WALLET else "SATS"


def _short(pubkey: str) -> str:
    from dormouse.nostr.keys import npub_of

    return f"{npub_of(pubkey)[:16]}…" if pubkey else ""


def _amount(amount_msat: int) -> str:
    return f"{exact_sats(amount_msat):,}" if amount_msat else ""


def _change(amount_msat: int) -> str:
    return f"{exact_sats(amount_msat):+,}" if amount_msat else ""
