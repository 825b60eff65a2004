"""Revival as the commands do it: by `revive`, and by `run` in a container's empty home."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass, replace

from dormouse.base.errors import DormouseError, RelayError, UsageError, WalletError
from dormouse.cli import cards
from dormouse.cli.output import note, print_json, say, when
from dormouse.config.parsing import apply, flatten, overridden
from dormouse.config.secrets import Secrets
from dormouse.config.settings_file import read_settings
from dormouse.host import revival
from dormouse.host.app import open_services
from dormouse.host.home import clean_name
from dormouse.host.identity import load_identity
from dormouse.host.operations import Operations
from dormouse.host.registry import Registry
from dormouse.host.revival import Overrides
from dormouse.host.services import Services
from dormouse.nostr.keys import Keys
from dormouse.plugins.base import Plugins
from dormouse.state.fetching import NothingStoredError
from dormouse.store.agents import AgentRow

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Revived:
    agent: AgentRow
    warnings: list[str]


async def from_relays(registry: Registry, keys: Keys, overrides: Overrides, plugins: Plugins) -> Revived:
    revival.refuse_to_overwrite(registry, keys, overrides)
    left = {}
    if overrides.name:  # after the loss of a database, the agent's folder still names its relays
        settings_file = registry.home.settings_file(clean_name(overrides.name))
        with suppress(UsageError):
            left = read_settings(settings_file)
    given = overridden(apply(left, overrides.changes))
    if not given.nostr.relays:
        raise UsageError("Name a relay that the agent used: --relay URL, or DORMOUSE_NOSTR__RELAYS.")
    note(f"Asking relays for the state of {keys.npub}")
    async with open_services(registry.home, plugins=plugins) as services:
        try:
            found = await revival.fetch(services, keys, given.nostr.relays, given.network.policy, note)
        except NothingStoredError as nothing:
            # A relay that is silent may hold the agent, and one that is here has more than the mint can give back.
            if nothing.silent or overrides.changes.get("wallet.kind") != "cashu" or overrides.replace:
                raise
            changes, secrets = {**flatten(left), **overrides.changes}, replace(overrides.secrets, nsec=keys.nsec())
            agent = registry.spawn(overrides.name or "agent", changes, secrets, overrides.goals)
            anew = "The relays hold no state for this key, so the agent starts anew, with only what the mint restores."
            return Revived(agent, [anew, *await _try_parts(services, agent)])
        agent = revival.install(registry, keys, found, overrides)
        warnings = await _try_parts(services, agent)
    if found.highest > found.snapshot.position:
        warnings.append("A later snapshot exists, but no relay that answered has all of it. This is the one before.")
    warnings += [f"{url} did not answer, and may hold a later state." for url in found.silent]
    return Revived(agent, warnings)


async def _try_parts(services: Services, agent: AgentRow) -> list[str]:
    """Returns warnings. Ecash is restored by then, and the books are to show it."""
    warnings = await revival.unreachable_parts(services, agent)
    identity = load_identity(services.home, agent, Secrets())
    if identity.settings.wallet.kind == "cashu":
        try:
            await Operations(services.agent(agent.id, identity)).read_wallet()
        except WalletError:
            warnings.append("Its ecash is not restored yet, so the balance is unknown. The daemon goes on trying.")
        except DormouseError:
            pass  # a part that cannot be made, which has its warning already
    return warnings


def show(registry: Registry, revived: Revived, *, as_json: bool) -> None:
    status = cards.status(registry, revived.agent.name)
    for warning in revived.warnings:
        note(f"Warning: {warning}")
    if as_json:
        print_json(status | {"warnings": revived.warnings + status["warnings"]})
    else:
        saved = f", as saved at {when(revived.agent.saved_at)}" if revived.agent.saved_at is not None else ""
        say(f"{revived.agent.name} is back{saved}.\n")
        has_daemon = cards.has_daemon(registry)
        say(cards.status_card(status, has_daemon=has_daemon))
        run = "dormouse run" + "".join(f" --plugin {each['name']}" for each in status["plugins"])
        start = "The daemon that runs on this home picks it up" if has_daemon else f"Start it with `{run}`"
        say(f"\n{start}. If it still runs elsewhere, that one then stands down.")


async def fill_empty_home(registry: Registry, keys: Keys, secrets: Secrets, plugins: Plugins) -> None:
    """Revives the key's agent. Only if every relay says that it holds nothing is a new one made."""
    try:
        name = clean_name(os.environ.get("DORMOUSE_NAME", "").strip() or "agent")
    except UsageError as error:
        raise UsageError(f"In DORMOUSE_NAME: {error}") from None
    try:
        # A revived agent keeps its saved name, which its profile and its Lightning address carry.
        revived = await from_relays(registry, keys, Overrides(None, {}, secrets), plugins)
    except NothingStoredError as nothing:
        if nothing.silent:
            raise RelayError(
                f"No answer from {', '.join(nothing.silent)}, which may hold this agent. "
                "A new one is made only when every relay says that it has none."
            ) from None
        try:
            registry.spawn(name, {}, secrets)
        except UsageError as error:  # its advice may name options of `spawn`, which `run` lacks
            raise UsageError(
                f"The relays hold nothing for this key, and no new agent could be made: {error} "
                "Here, give each setting as a variable, such as DORMOUSE_WALLET__KIND=play."
            ) from None
        log.info("The relays hold nothing for this key; spawned %s", name)
        return
    log.info("Revived %s from its state on relays", revived.agent.name)
    for warning in revived.warnings:
        log.warning("%s", warning)
