"""Who can ask something of an agent, beside the holders of Nostr keys."""

from dormouse.config.settings import Settings

NOBODY = ""
"""The agent itself, as at a heartbeat."""
OPERATOR = "operator"
"""Whoever types at `dormouse chat` or in the console."""
WATCH_PREFIX = "watch:"
"""With its id, a watch or a hook. It is a stranger, since strangers write what it brings."""


def is_watch(sender: str) -> bool:
    return sender.startswith(WATCH_PREFIX)


def is_stranger(sender: str, settings: Settings) -> bool:
    return sender not in (NOBODY, OPERATOR, settings.owner.pubkey)
