"""What the agent tells someone unasked. A notice is a job, so any transaction can make one and none is lost."""

import secrets
from collections.abc import Mapping
from typing import Any

from dormouse.config.identity import Identity
from dormouse.jobs import inbox
from dormouse.jobs.job import Channel, Job, Notice
from dormouse.store import agents
from dormouse.store.connection import Tx

HOOKS_KEY = "webhooks"
HOOKS_KEPT = 20


class HookQueued:
    """There is something for the owner's webhook."""


def tell(tx: Tx, reader: str, text: str, now: int) -> None:
    inbox.add(tx, Job(f"notice-{secrets.token_hex(8)}", Channel.DM, reader, now, Notice(text)), now)


def tell_owner(
    tx: Tx, identity: Identity, text: str, fields: Mapping[str, Any], now: int, *, by_dm: bool = True
) -> None:
    """By DM and by webhook."""
    owner = identity.settings.owner
    if owner.pubkey and by_dm:
        tell(tx, owner.pubkey, text, now)
    if owner.webhook_url:
        hook = {"name": identity.name, "npub": identity.keys.npub, "at": now, "text": text, **fields}
        agents.set_value(tx, HOOKS_KEY, [*(agents.get_value(tx, HOOKS_KEY) or ()), hook][-HOOKS_KEPT:])
        tx.emit(HookQueued())


def tell_owner_once(
    tx: Tx, identity: Identity, topic: str, occasion: str, text: str, now: int, *, place: str = ""
) -> None:
    """Nothing is sent while the topic's occasion, in that place, is the one last told."""
    if agents.get_value(tx, f"told of {topic}{place}") != occasion:
        agents.set_value(tx, f"told of {topic}{place}", occasion)
        tell_owner(tx, identity, text, {"event": topic}, now)


def end_occasion(tx: Tx, topic: str) -> None:
    if agents.get_value(tx, f"told of {topic}"):
        agents.set_value(tx, f"told of {topic}", None)
