"""Rebuilds an agent in a home from its saved state."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from dormouse.base.errors import DormouseError
from dormouse.base.network import NetworkPolicy
from dormouse.config.parsing import Changes, apply, flatten
from dormouse.config.secrets import Secrets
from dormouse.config.values import MAX_RELAYS
from dormouse.host.documents import carrying
from dormouse.host.identity import load_identity
from dormouse.host.registry import Registry, already_here
from dormouse.host.services import Services
from dormouse.nostr.keys import Keys
from dormouse.plugins.kinds.missing import MissingModel
from dormouse.state import snapshot as snapshots
from dormouse.state.fetching import Found, find_snapshot
from dormouse.store import agents
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx, transaction
from dormouse.work.mind import goals


@dataclass(frozen=True, slots=True, repr=False)
class Overrides:
    """What the operator wants different from the saved state."""

    name: str | None
    changes: Changes
    secrets: Secrets
    goals: Iterable[str] = ()
    replace: bool = False


def refuse_to_overwrite(registry: Registry, keys: Keys, overrides: Overrides) -> None:
    for agent in registry.list_all():
        if agent.pubkey == keys.pubkey and not overrides.replace:
            raise already_here(agent)


async def fetch(
    services: Services,
    keys: Keys,
    relays: Sequence[str],
    policy: NetworkPolicy,
    progress: Callable[[str], None],
) -> Found:
    return await find_snapshot(keys, relays, lambda urls: services.pool.client(keys, urls, policy), progress)


def install(registry: Registry, keys: Keys, found: Found, overrides: Overrides) -> AgentRow:
    header = found.snapshot.header
    changes = dict(overrides.changes)
    saved_relays = flatten(header["settings"]).get("nostr.relays", [])
    # Relays given to find the state join the saved ones, and lead: the old ones may be gone.
    added = [url for url in flatten(apply({}, changes)).get("nostr.relays", []) if url not in saved_relays]
    changes["nostr.relays"] = (added + saved_relays)[:MAX_RELAYS]

    def fill(tx: Tx) -> None:
        snapshots.restore(tx, found.snapshot, found.highest.epoch, registry.now())
        for text in overrides.goals:
            if text not in (goal.text for goal in goals.every(tx)):
                goals.add(tx, text, registry.now())

    with transaction(registry.home.database, write=False) as db:
        here = twin.name if (twin := agents.find(db, keys.pubkey)) else None
    name = overrides.name or here or header["name"]
    secrets = overrides.secrets.over(Secrets(**header["secrets"]))
    if (left := registry.secrets_left_by(here or name)).nsec == keys.nsec():
        secrets = secrets.over(left)
    documents = list(found.documents)
    if here and overrides.replace:  # the text that this home has must not go with the agent that makes way
        with registry.reading(here) as tx:
            documents += carrying.pack(tx)
    agent = registry.install(name, keys, apply(header["settings"], changes), secrets, fill, replace=overrides.replace)
    carrying.refill(registry, agent.name, documents)
    return agent


async def unreachable_parts(services: Services, agent: AgentRow) -> list[str]:
    """Warnings about the wallet and the model, as this machine finds them."""
    identity = load_identity(services.home, agent, Secrets())
    warnings = []
    try:
        await services.adapters.wallet(identity, services.store_of(agent.id)).balance_msat()
    except DormouseError as error:
        warnings.append(f"The wallet cannot be read from here: {error}")
    model = None
    try:
        await (model := services.model_of(identity)).check()
    except DormouseError as error:
        key = f" Its key is never saved on relays; `dormouse secret {agent.name} model-key` sets it."
        warnings.append(f"The model cannot be used from here: {error}{'' if isinstance(model, MissingModel) else key}")
    return warnings
