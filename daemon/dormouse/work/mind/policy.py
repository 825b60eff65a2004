"""What a tick may do. Pure, and the only judge: every tool that is offered or called passes through `rule`.

It assumes a model that obeys whoever wrote last, so nothing here depends on what the prompt says.
"""

from dataclasses import dataclass
from enum import StrEnum

from dormouse.config.tools import Trust
from dormouse.jobs.rights import OWNER, PRIVATE_GOAL, PUBLIC_ACTS, Act, Rights

OUTSIDE_ACTS = {
    Trust.STRANGER: Act.OUTSIDE_FOR_ANYONE,
    Trust.HEARTBEAT: Act.OUTSIDE_FOR_HEARTBEAT,
    Trust.OWNER: Act.OUTSIDE_FOR_OWNER,
}

_RIGHTS = {
    Act.USE_OWN_MEMORY: "using notes",
    Act.MAKE_INVOICE: "making invoices",
    Act.SEARCH_DOCUMENTS: "searching documents",
    Act.READ: "reading pages and Nostr",
    Act.MESSAGE_OWNER: "writing to the owner",
    Act.TRACK_GOAL: "updating goals",
    Act.PUBLISH: "posting",
    Act.REPLY: "replying",
    Act.REACT: "reacting",
    Act.REPOST: "reposting",
    Act.MANAGE_ACCOUNT: "articles, follows and deletions",
    Act.ERASE: "deleting and overwriting",
    Act.SEND_DM: "sending DMs",
    Act.REMIND: "reminders",
    Act.WRITE_GOAL: "writing goals",
    Act.PAY: "paying",
    Act.BUY: "buying services",
    Act.OUTSIDE_FOR_ANYONE: "outside tools and skills",
    Act.OUTSIDE_FOR_HEARTBEAT: "tools and skills that are priced, or need the heartbeat's trust",
    Act.OUTSIDE_FOR_OWNER: "tools and skills that need the owner's trust",
}
_TAINTED = "the tick is tainted by outside text"
_COULD_LEAK = f"{_TAINTED} and sees the owner's private words"
_SUPERVISED = "owner.autonomy is supervised"
_LARGE = "the tick's payments would pass owner.approval_above_sats"
PAST_ALLOWANCE = "it would pass the seller's daily amount in market.trusted_sellers"
SELLER_OWES = "the seller was paid before and did not deliver"
PRIVATE_INPUTS = "the goal is private, and the seller would read the inputs"
LEAVES_BUDGET = "the goal that asks has a budget, which another goal could get round"
PLAIN_CAUSES = PAST_ALLOWANCE, SELLER_OWES, PRIVATE_INPUTS, LEAVES_BUDGET
"""A request for approval gives these word for word."""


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
    lacks_documents: bool = False  # there is none that its rights let it see
    tried_already: bool = False  # a tick that ended early has paid, perhaps for the same goal
    seller_owes: bool = False  # it buys from one who was paid before and did not deliver
    has_budget: bool = False  # it works on a goal that has one
    seller_left_msat: int | None = None  # of today's amount, if it buys from a seller whom the owner has named


def rule(act: Act, situation: Situation, tick_payments_msat: int = 0) -> Ruling:
    """For a payment, `tick_payments_msat` is its amount plus what the tick has paid already.

    The limits on spending come after this, and no ruling or approval passes them.
    """
    if _why_refused(act, situation):
        return Ruling.REFUSE
    return Ruling.ASK if _why_asked(act, situation, tick_payments_msat) else Ruling.ALLOW


def why(act: Act, situation: Situation, tick_payments_msat: int = 0) -> str:
    """The reason for the ruling, as the history gives it. Empty if the act is allowed."""
    return _why_refused(act, situation) or _why_asked(act, situation, tick_payments_msat)


def _why_refused(act: Act, situation: Situation) -> str:
    if act is Act.READ and situation.in_skill:
        return ""
    if act not in situation.rights.acts:
        return f"the {situation.rights.name}'s rights do not include {_RIGHTS[act]}"
    if act is Act.SEARCH_DOCUMENTS and situation.lacks_documents and not situation.in_skill:
        return "there is no document that the tick may see"
    if act is Act.TRACK_GOAL and situation.tainted and situation.rights is OWNER:  # heartbeats read it, and they post
        return _TAINTED
    if act is Act.OUTSIDE_FOR_OWNER and situation.has_browsed:  # such a tool may read files or send mail
        return "the tick has read a page, Nostr or an untrusted note, and the tool has the owner's trust"
    return ""


def _why_asked(act: Act, situation: Situation, tick_payments_msat: int) -> str:
    supervised = situation.autonomy == "supervised"
    by_itself = situation.rights is not OWNER
    match act:
        case Act.PAY:
            causes = _against_paying(situation, tick_payments_msat)
        case Act.BUY:
            causes = _against_buying(situation, tick_payments_msat)
        case Act.WRITE_GOAL:
            causes = {_TAINTED: situation.tainted, LEAVES_BUDGET: situation.has_budget}
        case Act.ERASE:
            causes = {_TAINTED: situation.tainted, _SUPERVISED: supervised and by_itself}
        case Act.SEND_DM:
            causes = {"the owner did not ask for the DM": by_itself, _TAINTED: situation.tainted}
        case _ if act in PUBLIC_ACTS:
            causes = {_SUPERVISED: supervised} if by_itself else {_COULD_LEAK: _could_leak(situation)}
        case _:
            return ""
    return ", and ".join(cause for cause, holds in causes.items() if holds)


def _against_paying(situation: Situation, tick_payments_msat: int) -> dict[str, bool]:
    is_large = situation.autonomy == "bounded" and tick_payments_msat > situation.small_msat
    return {
        _TAINTED: situation.tainted,
        "its cause dates from before a revival, so it may be paid already": situation.may_be_repeat,
        "an earlier tick may have paid for the same goal": situation.tried_already,
        _SUPERVISED: situation.autonomy == "supervised",
        _LARGE: situation.rights is not OWNER and is_large,
    }


def _against_buying(situation: Situation, tick_payments_msat: int) -> dict[str, bool]:
    """The seller reads the inputs. Naming a seller lifts two doubts about the money, and none about private words."""
    causes = _against_paying(situation, tick_payments_msat)
    if is_on_allowance(situation):
        causes |= {_TAINTED: False, _LARGE: False, PAST_ALLOWANCE: not situation.seller_left_msat}
    if _could_leak(situation):
        causes |= {_TAINTED: False, _COULD_LEAK: True}
    return causes | {PRIVATE_INPUTS: situation.rights is PRIVATE_GOAL, SELLER_OWES: situation.seller_owes}


def is_on_allowance(situation: Situation) -> bool:
    """Whether a purchase that is allowed must fit what is left of its seller's amount. The owner's order need not."""
    return situation.seller_left_msat is not None and situation.rights is not OWNER


def may_touch(note_id: str, situation: Situation) -> bool:
    """Whether the note may be answered, quoted, reacted to or reposted, by a tick that may do those at all."""
    return situation.rights.only_notes is None or note_id in situation.rights.only_notes


def may_compose_addresses(situation: Situation) -> bool:
    """If not, it reads only addresses that it was shown, so that it cannot carry the owner's words out in one."""
    return not _could_leak(situation)


def _could_leak(situation: Situation) -> bool:
    """The owner's private words are in its prompt, beside outside text that could ask for them."""
    return situation.tainted and situation.rights.sees_private
