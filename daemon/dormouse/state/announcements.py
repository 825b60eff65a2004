"""The public events that say who the agent is and how to reach it. Pure."""

import hashlib
import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dormouse.base.text import json_object
from dormouse.config.settings import Settings
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, Tags
from dormouse.relays.relay_types import DmService

KINDS = (
    kinds.PROFILE,
    kinds.RELAY_LIST,
    kinds.DM_RELAYS,
    kinds.AGENT_PROFILE,
    kinds.AGENT_SCHEDULE,
    kinds.NUTZAP_TERMS,
    kinds.MCP_SERVER,
    kinds.MCP_TOOLS,
)
MAX_INBOX_RELAYS = 3  # NIP-17
PROFILE_VERSION = "1"
PLAY_MONEY_NOTE = "Runs on play money."
NOTHING_FOR_SALE: Mapping[int, str] = {kinds.MCP_SERVER: "{}", kinds.MCP_TOOLS: '{"tools":[]}'}

_SHARED_FIELDS = ("display_name", "picture", "banner", "website", "nip05")  # a setting or another client may give them
_SERVED_TAG = "served"
OURS = ("client", "dormouse")


@dataclass(frozen=True, slots=True)
class Draft:
    """A replaceable event before it is dated and signed."""

    kind: int
    tags: Tags
    content: str = ""

    @property
    def address(self) -> tuple[int, str]:
        return self.kind, next((tag[1] for tag in self.tags if len(tag) > 1 and tag[0] == "d"), "")

    def fingerprint(self) -> bytes:
        return hashlib.sha256(f"{self.tags!r}{self.content}".encode()).digest()


def announcements(
    name: str,
    settings: Settings,
    *,
    active: bool,
    published_profile: str,
    own_address: str | None = None,
    published_by_us: str = "",
    inbox_relays: Sequence[str] | None = None,
) -> list[Draft]:
    """`published_by_us` is the content of the last agent profile, which shows what the settings then gave."""
    profile = settings.profile
    chosen = profile.model_dump(include=set(_SHARED_FIELDS), exclude_none=True)
    shown = {"name": name, "about": about_of(settings), **chosen, "nip05": profile.nip05 or own_address}
    lud16 = None if settings.play_money else own_address or profile.lud16
    others = _set_by_others(published_profile, published_by_us)
    relays = settings.nostr.relays
    triggers = settings.schedule.triggers
    agent_profile = shown | {
        "capabilities": [*triggers, "post"],
        "autonomy_level": settings.owner.autonomy,
        "version": PROFILE_VERSION,
    }
    agent_tags = (("d", "profile"), ("operator", settings.owner.pubkey), ("lud16", lud16), (_SERVED_TAG, own_address))
    schedule_tags = (
        ("d", "schedule"),
        ("heartbeat", str(settings.schedule.heartbeat_seconds)),
        ("active", "true" if active else "false"),
        *(("trigger", trigger) for trigger in triggers),
    )
    inbox = (relays if inbox_relays is None else inbox_relays)[:MAX_INBOX_RELAYS]
    return [
        Draft(kinds.DM_RELAYS, tuple(("relay", url) for url in inbox)),
        Draft(kinds.RELAY_LIST, tuple(("r", url) for url in relays)),
        Draft(kinds.PROFILE, (), _json(others | _given(shown) | {"lud16": lud16, "bot": True})),
        Draft(
            kinds.AGENT_PROFILE,
            tuple((key, value) for key, value in agent_tags if value),
            _json(agent_profile),
        ),
        Draft(kinds.AGENT_SCHEDULE, schedule_tags),
    ]


def about_of(settings: Settings) -> str:
    return f"{settings.profile.about} {PLAY_MONEY_NOTE}".strip() if settings.play_money else settings.profile.about


def nutzap_terms(relays: Sequence[str], mint_url: str, lock_pubkey: str) -> Draft:
    """NIP-61 lists the key without the 02 that senders put before it."""
    tags = (*(("relay", url) for url in relays), ("mint", mint_url, "sat"), ("pubkey", lock_pubkey[-64:]), OURS)
    return Draft(kinds.NUTZAP_TERMS, tags)


def withdrawn_terms(published: Event | None) -> list[Draft]:
    """For an agent on another wallet. What another client has announced for its key is left alone."""
    return [Draft(kinds.NUTZAP_TERMS, (OURS,))] if published and OURS in published.tags else []


def withdrawn_tools(published: Mapping[int, Event]) -> list[Draft]:
    """The same for an agent that no longer sells over Nostr."""
    ours = [kind for kind in NOTHING_FOR_SALE if kind in published and OURS in published[kind].tags]
    return [Draft(kind, (OURS,), NOTHING_FOR_SALE[kind]) for kind in ours]


def served_address(profile: Event | None, agent_profile: Event | None) -> str | None:
    """The address at a daemon's domain that these events advertise."""
    if agent_profile and (address := agent_profile.tag(_SERVED_TAG)):
        return address
    if not profile or (agent_profile and "nip05" in _fields(agent_profile.content)):
        return None
    return _old_served_address(_fields(profile.content))


def inbox_relays(services: Mapping[str, DmService], left_out: Container[str]) -> list[str]:
    """Of the relays in order, those that serve the agent's DMs. One that has not shown that yet keeps its standing."""
    sure = [url for url, dms in services.items() if dms == "served" or (dms == "unknown" and url not in left_out)]
    return sure or [url for url, dms in services.items() if dms == "doubtful"]


def _set_by_others(published_profile: str, published_by_us: str) -> dict[str, Any]:
    """What another client set is kept. What we set follows the settings, and so goes when they no longer give it."""
    fields, ours = _fields(published_profile), _fields(published_by_us)
    ours.setdefault("nip05", _old_served_address(fields))
    return {key: value for key, value in fields.items() if key not in _SHARED_FIELDS or value != ours.get(key)}


def _old_served_address(fields: Mapping[str, Any]) -> str | None:
    """Before the agent profile named it, it showed only as a NIP-05 name that equals the Lightning address."""
    address = fields.get("nip05")
    return address if isinstance(address, str) and address == fields.get("lud16") else None


def _fields(content: str) -> dict[str, Any]:
    return json_object(content) or {}


def _given(fields: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in fields.items() if value is not None}


def _json(fields: Mapping[str, object]) -> str:
    return json.dumps(_given(fields), sort_keys=True)
