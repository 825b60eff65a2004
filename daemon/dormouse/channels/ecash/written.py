"""Tokens in what people write. Each is money to whoever reads it, so it leaves the text before that is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

from dormouse.base.ecash_text import NOT_TAKEN, take_tokens
from dormouse.channels.ecash import tenders
from dormouse.channels.ecash.tenders import Tender
from dormouse.config.settings import Settings
from dormouse.jobs.job import Job, Message, TooLong
from dormouse.skills.graph import Library
from dormouse.store.connection import Tx
from dormouse.work import requests

MAX_TOKENS = 5  # of one message
MAX_SEARCHED_CHARS = 200_000  # holds the largest token that the wallet takes; a longer message is refused whole
FOR_THE_WALLET = "[ecash, passed to the wallet]"

_GAP = "\x00"  # which `clean_text` leaves in no text


@dataclass(frozen=True, slots=True, repr=False)
class Parted:
    """A private message, and the tokens that were in it."""

    rest: str  # for commands, skills and handlers, to which a mark would be an argument
    marked: str  # for the model, and the operator's chat
    tokens: Sequence[str] = ()

    @property
    def is_only_tokens(self) -> bool:
        return bool(self.tokens) and not any(map(str.isalnum, self.rest))

    def read_as(self, job: Job, library: Library, *, is_stranger: bool) -> Job:
        job = requests.parsed(job, self.rest, library, is_stranger=is_stranger)
        if not (self.tokens and isinstance(job.request, Message)):
            return job
        if len(self.marked) > requests.MAX_MESSAGE_CHARS:  # a stub of a token is shorter than its mark
            return replace(job, request=TooLong(), thinks=False)
        return replace(job, request=Message(self.marked))


def part(text: str, is_taken: bool) -> Parted:
    """`text` has been through `clean_text`."""
    if len(text) > MAX_SEARCHED_CHARS:
        return Parted(text, text)
    gapped, tokens = take_tokens(text, _GAP, _is_whole if is_taken else None)
    if not tokens:
        return Parted(text, text)
    marked = gapped.replace(_GAP, FOR_THE_WALLET if is_taken else NOT_TAKEN)
    return Parted(gapped.replace(_GAP, "").strip(), marked, tokens)


def takes_tokens(settings: Settings) -> bool:
    return settings.wallet.kind == "cashu"


def tender(tx: Tx, job: Job, tokens: Sequence[str], settings: Settings, now: int) -> None:
    """Each once, however often its message is read."""
    for number, token in enumerate(tokens[: MAX_TOKENS + 1 if takes_tokens(settings) else 1]):
        reference = sha256(f"token {number} in {job.id}".encode()).hexdigest()
        if tenders.is_known(tx, reference):
            continue
        offered = Tender(reference, job.channel, job.sender, job.created_at, token=token)
        if not takes_tokens(settings):
            advice = "It is still yours. Send /fund SATS for a Lightning invoice instead."
            tenders.refuse(tx, offered, "is ecash, which my wallet cannot take", settings, now, advice=advice)
        elif number == MAX_TOKENS:
            advice = "Send that one and any after it again."
            tenders.refuse(tx, offered, f"came after {MAX_TOKENS} others in one message", settings, now, advice=advice)
        else:
            tenders.add(tx, offered)


def _is_whole(text: str) -> bool:
    from dormouse.cashu.tokens import is_whole

    return is_whole(text)
