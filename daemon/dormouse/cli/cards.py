"""An agent's status, and what its maker needs to know next, as text."""

import shlex
from collections.abc import Sequence
from typing import Any

from dormouse.books import wording
from dormouse.cli.output import when
from dormouse.host import custody, handover
from dormouse.host.pulse import read_pulse
from dormouse.host.registry import Registry
from dormouse.host.status import settings_of, status_of
from dormouse.lifecycle import LifecycleState
from dormouse.store import watches
from dormouse.store.agents import AgentRow

Status = dict[str, Any]


def status(registry: Registry, agent: str) -> Status:
    with registry.reading(agent) as tx:
        return status_of(tx, registry.home, read_pulse(registry.home))


def has_daemon(registry: Registry) -> bool:
    return read_pulse(registry.home) is not None


def state_text(status: Status, *, should_run: bool = False) -> str:
    state = LifecycleState(status["state"])
    gone = "handed over" if handover.was_the_reason(status["stood_down"]) else "stood down"
    remarks = [text for key, text in (("paused", "paused"), ("stood_down", gone)) if status[key]]
    if should_run and not (status["running"] or status["stood_down"]):
        remarks.append("not running")
    return f"{state.icon} {state.label}" + (f" ({', '.join(remarks)})" if remarks else "")


def runway_text(status: Status) -> str:
    return "endless" if status["days_remaining"] is None else wording.runway(status["days_remaining"])


def sats_text(status: Status, key: str) -> str:
    return f"{status[key]:,.0f} {'play sats' if status['play_money'] else 'sats'}"


def status_card(status: Status, *, has_daemon: bool) -> str:
    idle_daemon = "alive, but not running this agent" if has_daemon else "not running"
    needs = [
        f"{sats_text(status, key)} to {aim}"
        for key, aim in (("sats_to_wake", "wake"), ("sats_to_active", "be Active"))
        if status[key]
    ]
    rows = [
        ("npub", status["npub"]),
        ("Daemon", "running" if status["running"] else idle_daemon),
        ("Balance", _balance_text(status)),
        ("Mint", status["mint"]),
        ("Wallet read", when(status["wallet_read_at"])),
        ("Runway", f"{runway_text(status)} at {sats_text(status, 'daily_burn_sats')} a day"),
        ("Measured", _measured_text(status)),
        ("Zaps to", status["lightning_address"] if status["can_be_zapped"] else ""),
        ("Needs", ", ".join(needs)),
        ("Model", "builtin (a rule-based stand-in, not an AI)" if status["model"] == "builtin" else status["model"]),
        ("Plug-ins", ", ".join(each["name"] + " (lacking)" * each["lacking"] for each in status["plugins"])),
        ("Work", f"ticks {status['tick_count']:,}, goals {status['goals']}, "
                 f"messages waiting {status['waiting']:,}, events to send {status['outbox']:,}"),
        ("On relays", f"saved {when(status['saved_at'])}" if status["saved_at"] else "not saved yet"),
        *(("" if index else "Relays", _relay_text(relay)) for index, relay in enumerate(status["relays"])),
    ]  # fmt: skip
    lines = [
        f"{status['name']}  {state_text(status)}",
        *(f"  {label:<12}{text}" for label, text in rows if text),
    ]
    if status["warnings"]:
        lines += ["", *(f"! {warning}" for warning in status["warnings"])]
    return "\n".join(lines)


def _balance_text(status: Status) -> str:
    terms = (
        ("+", "provider_credit_sats", "at the provider"),
        ("-", "owed_sats", "owed for thinking"),
        ("-", "reserved_sats", "reserved"),
    )
    shown = [f"{sign} {status[key]:,} {what}" for sign, key, what in terms if status[key] or key == "owed_sats"]
    if held := status["customer_credit_sats"]:
        courtesy = f", and hold {rest:,} as a courtesy" if (rest := held - status["prepaid_sats"]) else ""
        shown.append(f"(customers have prepaid {status['prepaid_sats']:,}{courtesy})")
    return f"{sats_text(status, 'balance_sats')} = {status['wallet_sats']:,} in the wallet {' '.join(shown)}"


def _measured_text(status: Status) -> str:
    burn, income = status["measured_daily_burn_sats"], status["measured_daily_income_sats"]
    days = f"{status['measured_days']:.2g}"
    period = "in the last 24 hours" if days == "1" else f"a day, over the last {days} days"
    return f"{burn:,.0f} spent and {income:,.0f} earned {period}"


def _relay_text(relay: dict[str, Any]) -> str:
    text = f"{relay['url']}  {relay['state'].replace('_', ' ')}"
    if relay.get("words"):
        text += f" ({relay['words']})"
    return text + (f", bad frames {relay['bad_frames']}" if relay.get("bad_frames") else "")


def custody_text(registry: Registry, agent: AgentRow, command: str = "dormouse") -> str:
    settings, _ = settings_of(registry.home, agent)
    return f"\n\n{custody.custodian_notice(agent.name, settings, command)}" if settings.wallet.kind == "cashu" else ""


def birth_card(registry: Registry, agent: AgentRow, *, custom_home: bool, plugins: Sequence[str] = ()) -> str:
    settings, _ = settings_of(registry.home, agent)
    now = status(registry, agent.name)
    name = agent.name
    command = f"dormouse --home {shlex.quote(str(registry.home.path))}" if custom_home else "dormouse"
    needed = ["NAME"] if settings.has_plugin_kind else []
    with_plugins = "".join(f" --plugin {shlex.quote(each)}" for each in plugins or needed)
    relays = " ".join(f"--relay {shlex.quote(url)}" for url in settings.nostr.relays)

    def sats(amount: float) -> str:
        return wording.sats(amount, settings)

    has_wallet = settings.state.include_wallet or settings.wallet.kind == "cashu"
    unlocks = "also unlocks the wallet" if has_wallet else "does not bring back the wallet's key"
    builtin = "\n  Its model is a rule-based stand-in; set model.url and model.name for a real one."
    guess = (
        "\n  That is an estimate, on which these figures rest until the node has charged for a tick. "
        "`dormouse models` lists prices, for runway.cost_per_tick_sats."
    ) * settings.model.is_prepaid
    sharing = f"\n\n! {wording.shared_wallet(now['shares_wallet_with'])}" if now["shares_wallet_with"] else ""
    work = f"\n  It will work on goals by itself:  {command} goal list {name}" * bool(now["goals"])
    with registry.reading(name) as tx:
        work += f"\n  It will act on what it watches:  {command} watch list {name}" * watches.has_any(tx)
    return f"""\
{state_text(now)}: {name} waits for its first funds.
  {now["npub"]}
  Settings: {registry.home.settings_file(name)}{builtin if now["model"] == "builtin" else ""}{work}

What it costs
  Each tick that calls the model: {sats(settings.runway.cost_per_tick_sats)}.{guess}
  A day of heartbeats with a goal: {sats(now["daily_burn_sats"])}. With no goal, nothing.
  The most that a day can cost: {sats(settings.limits.daily_sats)}.
  It wakes at {sats(now["sats_to_wake"])}, and is Active from {sats(now["sats_to_active"])}.\
{custody_text(registry, agent, command)}

Next
  {command} fund {name} {now["sats_to_active"]}{with_plugins if needed else ""}
  {"The daemon that runs on this home picks it up." if has_daemon(registry) else f"{command} run{with_plugins}"}

Recovery card
  1. Save the key in a password manager:  {command} key {name}
  2. Keep it secret: it is the agent, and it {unlocks}.
  3. Once the agent has run, this brings it back on any machine (it asks for the key):
       dormouse revive {relays}{sharing}"""
