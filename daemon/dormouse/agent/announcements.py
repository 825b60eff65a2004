"""The public events that say who the agent is and how to reach it. Pure."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

from dormouse.config.settings import Settings
from dormouse.nostr import kinds
from dormouse.nostr.events import Tags
from dormouse.text import json_object

KINDS = (kinds.PROFILE, kinds.RELAY_LIST, kinds.DM_RELAYS, kinds.AGENT_PROFILE, kinds.AGENT_SCHEDULE)
MAX_INBOX_RELAYS = 3  # NIP-17
PROFILE_VERSION = "1"
PLAY_MONEY_NOTE = "Runs on play money."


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
    name: str, settings: Settings, *, active: bool, published_profile: str, own_address: str | None = None
) -> list[Draft]:
    profile = settings.profile
    about = f"{profile.about} {PLAY_MONEY_NOTE}".strip() if settings.play_money else profile.about
    shown = {"name": name, "about": about, "picture": profile.picture}
    lud16 = own_address or settings.outside_address
    published = json_object(published_profile) or {}  # what another client set, such as a banner, is kept
    if own_address or published.get("nip05") == published.get("lud16"):  # the pair is ours, and goes with the domain
        published["nip05"] = own_address
    relays = settings.nostr.relays
    triggers = settings.schedule.triggers
    agent_profile = shown | {
        "capabilities": [*triggers, "post"],
        "autonomy_level": settings.owner.autonomy,
        "version": PROFILE_VERSION,
    }
    agent_tags = (("d", "profile"), ("operator", settings.owner.pubkey), ("lud16", lud16))
    schedule_tags = (
        ("d", "schedule"),
        ("heartbeat", str(settings.schedule.heartbeat_seconds)),
        ("active", "true" if active else "false"),
        *(("trigger", trigger) for trigger in triggers),
    )
    return [
        Draft(kinds.DM_RELAYS, tuple(("relay", url) for url in relays[:MAX_INBOX_RELAYS])),
        Draft(kinds.RELAY_LIST, tuple(("r", url) for url in relays)),
        Draft(kinds.PROFILE, (), _json(published | shown | {"lud16": lud16, "bot": True})),
        Draft(
            kinds.AGENT_PROFILE,
            tuple((key, value) for key, value in agent_tags if value),
            _json(agent_profile),
        ),
        Draft(kinds.AGENT_SCHEDULE, schedule_tags),
    ]


def _json(fields: Mapping[str, object]) -> str:
    return json.dumps({key: value for key, value in fields.items() if value is not None}, sort_keys=True)
