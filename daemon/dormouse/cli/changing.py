"""Commands that change an agent. A running daemon picks the change up."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, confirm

from dormouse.base.errors import UsageError
from dormouse.cli import options as o
from dormouse.cli.completion import secret_names, setting_keys
from dormouse.cli.output import is_interactive, note, result

if TYPE_CHECKING:
    from dormouse.host.registry import Registry


def config(
    agent: o.AgentArgument,
    assignments: Annotated[
        list[str] | None,
        Argument(
            metavar="KEY=VALUE",
            help="A setting to change. KEY alone shows it, and KEY= restores its default.",
            show_default=False,
            autocompletion=setting_keys,
        ),
    ] = None,
    plugin: o.PluginOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Show an agent's settings, or change some."""
    from dormouse.config.options import field_at
    from dormouse.config.parsing import KEYS, in_force, known_key, parse_assignments
    from dormouse.config.settings_file import read_settings

    registry = o.open_registry(home)
    name = registry.get(agent).name
    words = assignments or []
    if any("=" in word for word in words) or any(word[:1].isdigit() for word in words):  # KEY 5000 is a slip
        o.open_to_change(home, name).change_settings(name, parse_assignments(words))
        if any(known_key(word.partition("=")[0]).startswith(("wallet.", "model.")) for word in words):
            from dormouse.cli.kinds import warn_of_kinds

            warn_of_kinds(registry, name, plugin)
            _warn_of_ecash(registry, name)
    keys = [known_key(word.partition("=")[0]) for word in words] or KEYS
    values = in_force(read_settings(registry.home.settings_file(name))).model_dump(mode="json")
    shown = {key: field_at(values, key.split(".")) for key in keys}
    result(as_json, shown, "\n".join(f"{key} = {_value_text(value)}" for key, value in shown.items()))


def _warn_of_ecash(registry: "Registry", name: str) -> None:
    from dormouse.host.custody import left_at_other_mints
    from dormouse.host.status import settings_of

    settings, _ = settings_of(registry.home, registry.get(name))
    with registry.reading(name) as tx:
        for warning in left_at_other_mints(tx, name, settings):
            note(f"Warning: {warning}")


def secret(
    agent: o.AgentArgument,
    # A list, because the parser's own refusal of a second word would print that word.
    words: Annotated[
        list[str],
        Argument(
            metavar="NAME",
            help="Which key: lnbits-key, nwc-uri, model-key, master-key, or wallet-key for a plug-in's wallet.",
            show_default=False,
            autocompletion=secret_names,
        ),
    ],
    plugin: o.PluginOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Replace a wallet's or a model's key.

    The new key comes from its variable or file if there is one, else from a prompt or the first line of standard input.
    A wallet's key is tried before it replaces the old one.
    """
    from dormouse.cli.asking import ask_secret
    from dormouse.config.secrets import MAX_SECRET_CHARS, NAMES, Secrets, clean_secret, supplied, variable_of

    name = "_".join(words).strip().lower().replace("-", "_").removeprefix("dormouse_")
    if name == "nsec":
        raise UsageError("The key is the agent, and cannot be replaced. Spawn a new agent instead.")
    if name not in NAMES:
        raise UsageError(
            "NAME is lnbits-key, nwc-uri, wallet-key, model-key or master-key. "
            "The secret itself never goes on the command line."
        )
    registry = o.open_to_change(home, agent)
    from_variable = clean_secret(name, supplied(variable_of(name)))
    value = from_variable or ask_secret(name, "The new secret (not shown)")
    if value is None and sys.stdin is not None and not sys.stdin.isatty():
        value = clean_secret(name, sys.stdin.buffer.readline(MAX_SECRET_CHARS + 1).decode("utf-8-sig", "replace"))
    if value is None:
        raise UsageError(f"No secret was given. Set {variable_of(name)}, or pipe it in.")
    left_behind_sats = 0 if name == "model_key" else _try_wallet_key(registry, agent, name, value, plugin)
    registry.change_secrets(agent, Secrets(**{name: value}))
    text = f"Replaced with {variable_of(name)}." if from_variable else "Replaced."
    result(as_json, {"replaced": name, "left_behind_sats": left_behind_sats}, text)


def _try_wallet_key(registry: "Registry", agent: str, name: str, value: str, plugin: list[str] | None) -> int:
    """Returns the sats that the change leaves behind."""
    from dormouse.cli.wallet_keys import try_key

    trial = try_key(registry, agent, name, value, plugin)
    if trial.warning:
        note(trial.warning)
    if trial.left_behind_sats and is_interactive():
        note(f"This home will forget the old key. To move them first: `dormouse pay {registry.get(agent).name}`.")
        confirm("Replace it now?", abort=True, err=True)
    return trial.left_behind_sats


def pause(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Stop all spending until `resume`. Messages wait, and free commands are still answered.

    A pause outlasts restarts.
    """
    registry = o.open_to_change(home, agent)
    registry.set_paused(agent, True)
    resume = f"dormouse resume {registry.get(agent).name}"
    result(as_json, {"paused": True}, f"Paused. Messages wait and nothing is spent until `{resume}`.")


def resume(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """End a pause."""
    o.open_to_change(home, agent).set_paused(agent, False)
    result(as_json, {"paused": False}, "Resumed. What waited will be answered.")


def retry(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Put parked messages back in the queue. It also gives up credit that the model's provider does not show."""
    from dormouse.books import node_credit
    from dormouse.jobs import inbox

    registry = o.open_to_change(home, agent)
    with registry.changing(agent) as tx:
        count, lost = inbox.unpark(tx), node_credit.give_up(tx, registry.now())
    text = f"Messages put back in the queue: {count}." + (f" Top-ups given up: {lost}." if lost else "")
    result(as_json, {"retried": count, "top_ups_given_up": lost}, text)


def key(
    agent: o.AgentArgument,
    encrypt: Annotated[
        bool, Option("--encrypt", help="Print an ncryptsec (NIP-49). Its password: DORMOUSE_PASSWORD or a prompt.")
    ] = False,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Print the agent's secret key, as an nsec, and nothing else."""
    from dormouse.cli.asking import PASSWORD_VARIABLE, ask_password
    from dormouse.nostr.nip49 import encrypt_key

    registry = o.open_registry(home)
    registry.get(agent)
    password = ask_password(confirm=True) if encrypt else None
    if encrypt and not password:
        raise UsageError(f"--encrypt needs a password: set {PASSWORD_VARIABLE}.")
    keys = registry.reveal_key(agent)
    text = encrypt_key(keys, password) if password else keys.nsec()
    result(as_json, {"ncryptsec" if password else "nsec": text}, text)


def _value_text(value: Any) -> str:
    return "(not set)" if value is None else json.dumps(value, ensure_ascii=False)
