"""The event kinds that Dormouse reads or writes."""

from typing import Final

PROFILE: Final = 0
NOTE: Final = 1
FOLLOWS: Final = 3  # NIP-02
LEGACY_DM: Final = 4  # NIP-04
DELETION: Final = 5  # NIP-09
REPOST: Final = 6  # NIP-18
REACTION: Final = 7  # NIP-25
SEAL: Final = 13  # NIP-59
CHAT: Final = 14  # NIP-17
GENERIC_REPOST: Final = 16  # NIP-18
FILE_MESSAGE: Final = 15  # NIP-17
GIFT_WRAP: Final = 1059  # NIP-59
COMMENT: Final = 1111  # NIP-22
NUTZAP: Final = 9321  # NIP-61
ZAP_REQUEST: Final = 9734  # NIP-57
ZAP_RECEIPT: Final = 9735  # NIP-57
RELAY_LIST: Final = 10002  # NIP-65
NUTZAP_TERMS: Final = 10019  # NIP-61
DM_RELAYS: Final = 10050  # NIP-17
MCP_SERVER: Final = 11316  # ContextVM
MCP_TOOLS: Final = 11317
EPHEMERAL_WRAP: Final = 21059
AUTH: Final = 22242  # NIP-42
MCP_MESSAGE: Final = 25910  # ContextVM
ARTICLE: Final = 30023  # NIP-23
ROUTSTR_NODE: Final = 38421
AGENT_PROFILE: Final = 39200  # NIP-SA, a draft
AGENT_STATE: Final = 39201
AGENT_SCHEDULE: Final = 39202
TICK_RESULT: Final = 39211

# What people answer, quote or zap: notes, pictures, videos, file cards, polls, comments, highlights and articles.
POSTS: Final = (NOTE, 20, 21, 22, 1063, 1068, COMMENT, 9802, ARTICLE)


def is_replaceable(kind: int) -> bool:
    return kind in (0, 3) or 10_000 <= kind < 20_000


def is_ephemeral(kind: int) -> bool:
    return 20_000 <= kind < 30_000


def is_addressable(kind: int) -> bool:
    return 30_000 <= kind < 40_000
