"""What a tick may do. Pure, and the only judge: every tool that is offered or called passes through `rule`.

It assumes a model that obeys whoever wrote last, so nothing here depends on what the prompt says.
"""

from dataclasses import dataclass
from enum import StrEnum

from dormouse.config.tools import Trust
from dormouse.jobs.rights import OWNER, PUBLIC_ACTS, Act, Rights

OUTSIDE_ACTS = {
    Trust.STRANGER: Act.OUTSIDE_FOR_ANYONE,
    Trust.HEARTBEAT: Act.OUTSIDE_FOR_HEARTBEAT,
    Trust.OWNER: Act.OUTSIDE_FOR_OWNER,
}


class Ruling(StrEnum):
    ALLOW = "allowed"
    ASK = "needs approval"
    REFUSE = "refused"


@dataclass(frozen=True, slots=True)
class Situation:
    rights: Rights
    autonomy: str
    small_msat: int  # the most that a bounded heartbeat pays unasked
    tainted: bool = False  # it has read text from a stranger, a page or an outside tool, or something made from that
    may_be_repeat: bool = False  # its cause dates from before a revival, so an earlier life may have acted on it
    has_browsed: bool = False  # this very tick has read a page, Nostr or an untrusted note, unseen by the owner
    in_skill: bool = False  # a block asks, and not the model, so the owner chose this step
    tried_already: bool = False  # an earlier tick of this heartbeat has paid, perhaps for the same goal


def rule(act: Act, situation: Situation, tick_payments_msat: int = 0) -> Ruling:
    """For a payment, `tick_payments_msat` is its amount plus what the tick has paid already.

    The limits on spending come after this, and no ruling or approval passes them.
    """
    if act is Act.READ and situation.in_skill:
        return Ruling.ALLOW
    if act not in situation.rights.acts:
        return Ruling.REFUSE
    if act is Act.TRACK_GOAL and situation.tainted and situation.rights is OWNER:  # heartbeats read it, and they post
        return Ruling.REFUSE
    if act is Act.OUTSIDE_FOR_OWNER and situation.has_browsed:  # such a tool may read files or send mail
        return Ruling.REFUSE
    return Ruling.ASK if _needs_approval(act, situation, tick_payments_msat) else Ruling.ALLOW


def _needs_approval(act: Act, situation: Situation, tick_payments_msat: int) -> bool:
    supervised = situation.autonomy == "supervised"
    by_itself = situation.rights is not OWNER
    match act:
        case Act.PAY:
            is_large = situation.autonomy == "bounded" and tick_payments_msat > situation.small_msat
            may_be_paid = situation.may_be_repeat or situation.tried_already
            return situation.tainted or may_be_paid or supervised or (by_itself and is_large)
        case Act.WRITE_GOAL:
            return situation.tainted
        case Act.SEND_DM:
            return by_itself or situation.tainted
        case _ if act in PUBLIC_ACTS:
            return supervised if by_itself else _could_leak(situation)
    return False


def may_touch(note_id: str, situation: Situation) -> bool:
    """Whether the note may be answered, quoted, reacted to or reposted, by a tick that may do those at all."""
    return situation.rights.only_notes is None or note_id in situation.rights.only_notes


def may_compose_addresses(situation: Situation) -> bool:
    """If not, it reads only addresses that it was shown, so that it cannot carry the owner's words out in one."""
    return not _could_leak(situation)


def _could_leak(situation: Situation) -> bool:
    """The owner's private words are in its prompt, beside outside text that could ask for them."""
    return situation.tainted and situation.rights.sees_private
