"""Commands that bring an agent into a home, or copy it out: spawn, revive, export, import."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dormouse.base.errors import AlreadyExistsError, UsageError
from dormouse.cli import nodes
from dormouse.cli import options as o
from dormouse.cli.output import is_interactive, note, print_json, result, say


def spawn(
    name: Annotated[str, Argument(metavar="NAME", help="Up to 48 letters, digits, - and _.", show_default=False)],
    from_file: Annotated[
        Path | None,
        Option(
            "--from", metavar="FILE", help="A file of settings, goals and watches, or digest, answers or assistant."
        ),
    ] = None,
    relay: o.RelayOption = None,
    lnbits: o.LnbitsOption = None,
    nwc: o.NwcOption = False,
    play_money: o.PlayMoneyOption = False,
    lud16: o.Lud16Option = None,
    model_url: o.ModelUrlOption = None,
    model: o.ModelOption = None,
    owner: o.OwnerOption = None,
    about: o.AboutOption = None,
    goal: o.GoalOption = None,
    heartbeat: o.HeartbeatOption = None,
    autonomy: o.AutonomyOption = None,
    assignments: o.SetOption = None,
    plugin: o.PluginOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
    mint: o.MintOption = None,
    node: nodes.NodeOption = None,
) -> None:
    """Make a new agent: its key and its settings. It needs no network, except to offer or price Routstr nodes.

    An agent needs a relay and a wallet. At a terminal, `spawn` asks for what is missing. It writes
    `agents/NAME/agent.toml` in the home, and ends with the agent's costs and a recovery card.

    At a terminal it also asks what the model costs, unless a setting says so or the model is built in or Routstr's.
    Answer with the sats for one reply, or with the sats for a million tokens read and written, as in `150/600`. It
    proposes 0 for a model on this machine. With no terminal, or with --json, a reply is booked at 100 sats.
    """
    from dormouse.cli import asking, cards, kinds
    from dormouse.host.home import clean_name
    from dormouse.host.templates import Template, find_template, read_template

    name = clean_name(name)
    named = _named(lud16, model_url, model, owner, about, heartbeat, autonomy)
    named |= _at_mint(mint, has_other=lnbits is not None or nwc or play_money)
    template = read_template(find_template(from_file)) if from_file else Template({}, ())
    given = asking.changes_from(relay, lnbits, nwc, play_money, named, assignments)
    changes = {**template.changes, **nodes.chosen_by(node), **given}
    registry = o.open_registry(home)
    if any(agent.name == name for agent in registry.list_all()):
        raise AlreadyExistsError(f"There is already an agent named {name} here. Choose another name.")
    secrets = asking.given_secrets()
    if is_interactive():
        secrets = asking.ask_for_missing(changes, secrets, asks_cost=not as_json)
    if node:
        from dormouse.cli.node_choice import priced_by_node

        changes |= priced_by_node(changes)
    agent = registry.spawn(name, changes, secrets, [*template.goals, *(goal or ())], template.watches)
    nodes.say_who_reads(changes)
    kinds.warn_of_kinds(registry, name, plugin)
    if as_json:
        if notice := cards.custody_text(registry, agent).strip():
            note(notice)
        print_json(cards.status(registry, name))
    else:
        custom_home = any(word.partition("=")[0] == "--home" for word in sys.argv)  # before `spawn`, or after
        say(cards.birth_card(registry, agent, custom_home=custom_home, plugins=o.plugin_names(plugin)))


def revive(
    name: Annotated[
        str | None,
        Argument(metavar="NAME", help="Its name here, if not the saved one.", show_default=False),
    ] = None,
    relay: o.RelayOption = None,
    force: o.ForceOption = False,
    lnbits: o.LnbitsOption = None,
    nwc: o.NwcOption = False,
    play_money: o.PlayMoneyOption = False,
    lud16: o.Lud16Option = None,
    model_url: o.ModelUrlOption = None,
    model: o.ModelOption = None,
    owner: o.OwnerOption = None,
    about: o.AboutOption = None,
    goal: o.GoalOption = None,
    heartbeat: o.HeartbeatOption = None,
    autonomy: o.AutonomyOption = None,
    assignments: o.SetOption = None,
    plugin: o.PluginOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
    mint: o.MintOption = None,
) -> None:
    """Rebuild an agent from its key and its state on relays. The key comes from DORMOUSE_NSEC or a prompt.

    The options override the saved settings, except that the relays you give join the saved ones. If `agents/NAME/` is
    still in the home, as it is after the loss of the database, the key and the relays are taken from there. It exits 4
    if no relay answered, and 6 if they hold nothing. With --mint, an agent of which the relays hold nothing is made
    anew, and its ecash is restored from the mint.

    It warns of a wallet or model that it cannot reach. The keys of the model and of a master wallet are never on
    relays, so give them again. Behind a proxy, add `--set network.proxy=URL`, since the saved settings arrive only with
    the state.
    """
    import anyio

    from dormouse.cli import asking, reviving
    from dormouse.host.home import clean_name
    from dormouse.host.revival import Overrides

    name = name and clean_name(name)
    named = _named(lud16, model_url, model, owner, about, heartbeat, autonomy)
    named |= _at_mint(mint, has_other=lnbits is not None or nwc or play_money)
    changes = asking.changes_from(relay, lnbits, nwc, play_money, named, assignments)
    registry = o.open_registry(home)
    secrets = asking.given_secrets()
    keys = asking.ask_keys(secrets.over(registry.secrets_left_by(name)) if name else secrets)
    overrides = Overrides(name, changes, secrets, goal or (), force)
    revived = anyio.run(reviving.from_relays, registry, keys, overrides, o.plugins_for(registry, plugin))
    reviving.show(registry, revived, as_json=as_json)


def export(
    agent: o.AgentArgument,
    file: Annotated[Path, Argument(metavar="FILE", help="The backup to write.", show_default=False)],
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Write an encrypted backup. It includes the model's key and the documents.

    With a password, from DORMOUSE_PASSWORD or a prompt, the backup holds the agent's key too. Without one, only that
    key opens it.
    """
    from dormouse.cli.asking import ask_password
    from dormouse.host.backup import write_backup

    registry = o.open_registry(home)
    name = registry.get(agent).name
    if file.is_dir() or not file.parent.is_dir():
        raise UsageError(f"Cannot write {file}. Name a file in a folder that exists, such as {name}.backup.")
    if file.exists() and not force:
        raise AlreadyExistsError(f"{file} exists. Choose another name, or add --force.")
    password = ask_password(confirm=True, question="Password for the key (Enter to leave the key out)")
    write_backup(registry, name, file, password)
    opens_with = "its password" if password else f"the key, which is not in it: keep `dormouse key {name}` too"
    value = {"file": str(file), "holds_key": bool(password)}
    result(as_json, value, f"Wrote {file}. `dormouse import` opens it with {opens_with}.")


def import_(
    file: Annotated[Path, Argument(metavar="FILE", help="A backup made by export.", show_default=False)],
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Its name here, if not the saved one.")] = None,
    force: o.ForceOption = False,
    assignments: o.SetOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Rebuild an agent from a backup file. It needs no network.

    A backup holds the state of the day it was made. If the agent has run since, use `revive`.
    """
    from dormouse.cli import asking, reviving
    from dormouse.config.parsing import parse_assignments
    from dormouse.host.backup import read_backup
    from dormouse.host.revival import Overrides, install

    backup = read_backup(file)
    registry = o.open_registry(home)
    secrets = asking.given_secrets()
    keys = asking.keys_from(backup.ncryptsec) if backup.ncryptsec and not secrets.nsec else asking.ask_keys(secrets)
    overrides = Overrides(name, parse_assignments(assignments or ()), secrets, replace=force)
    found = backup.open(keys)
    note("When it runs, this state replaces what relays hold. If theirs is newer, use `dormouse revive` instead.")
    reviving.show(registry, reviving.Revived(install(registry, keys, found, overrides), []), as_json=as_json)


def _at_mint(mint: str | None, *, has_other: bool) -> dict[str, str | None]:
    if mint is None:
        return {}
    if has_other:
        raise UsageError("Choose one wallet: --mint, --lnbits, --nwc or --play-money.")
    return {"wallet.kind": "cashu", "wallet.url": mint if "://" in mint else f"https://{mint.strip()}"}


def _named(*values: str | None) -> dict[str, str | None]:
    keys = (
        "profile.lud16",
        "model.url",
        "model.name",
        "owner.npub",
        "profile.about",
        "schedule.heartbeat_seconds",
        "owner.autonomy",
    )
    return dict(zip(keys, values, strict=True))
