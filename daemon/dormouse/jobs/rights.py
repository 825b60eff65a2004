"""What a job may do and see. Pure."""

from dataclasses import dataclass
from enum import Enum, auto

from dormouse.config.senders import is_stranger
from dormouse.config.settings import Settings
from dormouse.config.tools import Trust
from dormouse.jobs.job import PROGRAM_CHANNELS, Channel


class Act(Enum):
    USE_OWN_MEMORY = auto()
    MAKE_INVOICE = auto()
    SEARCH_DOCUMENTS = auto()
    READ = auto()
    MESSAGE_OWNER = auto()
    TRACK_GOAL = auto()  # its progress, and when it is next due
    PUBLISH = auto()  # a note that answers nothing
    REPLY = auto()
    REACT = auto()
    REPOST = auto()
    MANAGE_ACCOUNT = auto()  # articles, follows and deletions
    ERASE = auto()  # the part of those that cannot be undone: a deletion, or a new text in place of an article's
    SEND_DM = auto()  # to anyone but the owner
    REMIND = auto()
    WRITE_GOAL = auto()
    PAY = auto()
    BUY = auto()  # a service: it pays, sends the inputs to the seller, and brings in outside text
    OUTSIDE_FOR_ANYONE = auto()  # the operator's own tools, at the level that they were given
    OUTSIDE_FOR_HEARTBEAT = auto()
    OUTSIDE_FOR_OWNER = auto()


_OUTSIDE_ACTS = Act.OUTSIDE_FOR_ANYONE, Act.OUTSIDE_FOR_HEARTBEAT, Act.OUTSIDE_FOR_OWNER
READING_ACTS = frozenset({Act.READ, Act.SEARCH_DOCUMENTS, Act.BUY, *_OUTSIDE_ACTS})
"""Those that can bring in outside text."""
PUBLIC_ACTS = frozenset({Act.PUBLISH, Act.REPLY, Act.REACT, Act.REPOST, Act.MANAGE_ACCOUNT})


@dataclass(frozen=True, slots=True)
class Rights:
    name: str
    acts: frozenset[Act]
    sees_goals: bool  # and the heartbeats' notes
    is_trusted: bool  # its own text is the owner's
    sees_private: bool = False  # the owner's notes and private documents
    only_notes: frozenset[str] | None = None  # the ids of the only notes that it may answer, quote, react to or repost


STRANGER = Rights(
    "stranger",
    frozenset({Act.USE_OWN_MEMORY, Act.MAKE_INVOICE, Act.SEARCH_DOCUMENTS, Act.OUTSIDE_FOR_ANYONE}),
    sees_goals=False,
    is_trusted=False,
)
HEARTBEAT = Rights("heartbeat", frozenset(Act) - {Act.OUTSIDE_FOR_OWNER, Act.REMIND}, sees_goals=True, is_trusted=True)
OWNER = Rights("owner", frozenset(Act), sees_goals=True, is_trusted=True, sees_private=True)
PRIVATE_GOAL = Rights(
    "private goal",
    frozenset({Act.USE_OWN_MEMORY, Act.SEARCH_DOCUMENTS, Act.READ, Act.MESSAGE_OWNER, Act.TRACK_GOAL, Act.BUY}),
    sees_goals=True,
    is_trusted=True,
    sees_private=True,
)


def rights_of(channel: Channel, sender: str, settings: Settings) -> Rights:
    """By the settings in force, so that a former owner's waiting message has a stranger's.

    A mention or a zap can be quoted, relayed or paid for by others, so even the owner's is only a stranger's.
    So is a program's call.
    """
    if channel is Channel.HEARTBEAT:
        return HEARTBEAT
    is_open = channel in (Channel.MENTION, Channel.ZAP, *PROGRAM_CHANNELS)
    return STRANGER if is_open or is_stranger(sender, settings) else OWNER


def granted(rights: Rights, at_least: Trust) -> Rights:
    """Each of the three has all that the one before it has."""
    given = {Trust.STRANGER: STRANGER, Trust.HEARTBEAT: HEARTBEAT, Trust.OWNER: OWNER}[at_least]
    return given if given.acts > rights.acts else rights
