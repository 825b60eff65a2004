"""Ends the jobs that would spend a tick or a sender's credit on an acknowledgement.

Between two agents, a request gets one answer, and that answer gets none. A bot that marks nothing can be known only by
its words and its profile.
"""

from collections.abc import Awaitable, Callable
from enum import Enum, auto
from functools import partial

from dormouse.base.courtesy import Courtesy, courtesy_of
from dormouse.books import credit, ledger, reservations, wording
from dormouse.books.limits import today
from dormouse.config.identity import Identity
from dormouse.config.senders import is_stranger
from dormouse.jobs.job import Channel, HandlerCall, Job, Message, SkillCall
from dormouse.jobs.seams import ANSWERED, Outcome
from dormouse.nostr.keys import npub_of
from dormouse.nostr.profiles import Profile
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.work.mind import conversations
from dormouse.work.mind.briefing import SILENCE
from dormouse.work.mind.conversations import Turn

KEPT_CHARS = 2000  # of another agent's answer, which costs its sender nothing

_AN_ANSWER = "another agent's answer, which needs none"
_A_PLEASANTRY = "it is only a pleasantry"
_WELCOME = "I took that as a courtesy, so it cost you nothing."
_QUESTION_MARKS = frozenset("?\uff1f\u061f")


class _Response(Enum):
    USUAL = auto()  # as to any message
    FIXED = auto()  # once a day, to one who may be a person, where the usual one would have a price
    NONE = auto()


class Pleasantries:
    def __init__(self, identity: Identity, store: AgentStore, profile_of: Callable[[str], Awaitable[Profile]]) -> None:
        self._identity = identity
        self._store = store
        self._profile_of = profile_of

    async def screen(self, job: Job) -> Outcome | None:
        """An outcome ends the job. A handler's code gets every message, and is screened when it asks the model."""
        request = job.request
        if job.is_answer and isinstance(request, Message):
            return Outcome("ignored", _AN_ANSWER, effect=partial(self._keep, job=job, text=request.text))
        if not (job.thinks or job.price_msat) or job.is_begun or not (text := _plain_text(job)):
            return None
        if job.is_answer and await self._store.read(self._would_be_sold, job):
            return Outcome("ignored", _AN_ANSWER)
        if (courtesy := self._courtesy_of(job, text)) is None:
            return None
        is_bot = job.automatic or (await self._profile_of(job.sender)).is_bot
        response = await self._store.write_unsynced(self._response_to, job, courtesy, is_bot)
        if response is _Response.USUAL:
            return None
        if isinstance(request, Message | HandlerCall) and request.zap_msat:
            thanks = wording.thanks(request.zap_msat, self._identity.settings)
            return Outcome(ANSWERED, f"thanks, and no answer to its comment: {_A_PLEASANTRY}", thanks)
        if response is _Response.FIXED and job.channel is Channel.DM:
            hint = (
                f" To run my skill on such words, begin with /{request.skill}" if isinstance(request, SkillCall) else ""
            )
            return Outcome("refused", _A_PLEASANTRY, _WELCOME + hint)
        return Outcome("ignored", _A_PLEASANTRY)

    def _courtesy_of(self, job: Job, text: str) -> Courtesy | None:
        names = self._identity.name, self._identity.settings.profile.display_name or ""
        return courtesy_of(text, names, is_note=job.is_public)

    def _response_to(self, tx: Tx, job: Job, courtesy: Courtesy, is_bot: bool) -> _Response:
        is_owner, now = not is_stranger(job.sender, self._identity.settings), self._store.now()
        is_persons_yes = not is_bot and (courtesy is Courtesy.ASSENT or (is_owner and courtesy is Courtesy.BOTH))
        if is_persons_yes or reservations.get(tx, job.id):
            return _Response.USUAL
        if is_bot and courtesy is Courtesy.THANKS:
            return _Response.NONE
        is_talk = isinstance(
            job.request, Message
        )  # a skill and a handler add no turns, so the last would stay the last
        turns = conversations.turns(tx, job.sender, public=job.is_public, now=now)[-2:] if is_talk else []
        is_in_a_row = any(turn.role == "user" and self._courtesy_of(job, turn.text) for turn in turns)
        was_asked = any(turn.role != "user" and not _QUESTION_MARKS.isdisjoint(turn.text) for turn in turns[-1:])
        if is_bot:
            return _Response.USUAL if was_asked and not is_in_a_row else _Response.NONE
        day, tally = today(agents.load(tx), now), f"{job.channel} pleasantries of {job.sender}"
        is_first, is_free = not ledger.spent(tx, day, tally).ticks, self._is_free(tx, job)
        if is_first:
            ledger.tally(tx, day, tally, ticks=1, msat=0)
        if (is_free and is_first) or (not is_in_a_row and (was_asked or (is_free and turns))):
            return _Response.USUAL
        return _Response.FIXED if is_first else _Response.NONE

    def _is_free(self, tx: Tx, job: Job) -> bool:
        settings, now = self._identity.settings, self._store.now()
        return not job.price_msat and reservations.has_free_tick(tx, job.sender, settings, now)

    def _would_be_sold(self, tx: Tx, job: Job) -> bool:
        return credit.of(tx, job.sender) > 0 and not (reservations.get(tx, job.id) or self._is_free(tx, job))

    def _keep(self, tx: Tx, job: Job, text: str) -> None:
        """For the next talk with them. Only if the agent can have asked, since anyone can mark a message."""
        settings, now = self._identity.settings, self._store.now()
        if conversations.turns(tx, job.sender, public=job.is_public) or _has_paid(tx, job.sender):
            is_untrusted = job.is_public or is_stranger(job.sender, settings)
            turns = [
                Turn("user", text[:KEPT_CHARS], is_untrusted, expires_at=job.expires_at),
                Turn("assistant", SILENCE, untrusted=False, expires_at=job.expires_at),
            ]
            conversations.add_turns(tx, job.sender, turns, public=job.is_public, now=now)


def _has_paid(tx: Tx, pubkey: str) -> bool:
    return bool(tx.value("SELECT 1 FROM payments WHERE agent = :agent AND payee = :payee", payee=npub_of(pubkey)))


def _plain_text(job: Job) -> str:
    """Empty for a command, a message with a file, and the operator's chat, which waits for its answer."""
    if job.channel not in (Channel.DM, Channel.MENTION, Channel.ZAP):
        return ""
    match job.request:
        case Message(text) | HandlerCall(text=text) | SkillCall(text=text, is_plain=True) if not job.address.get(
            "files"
        ):
            return text
    return ""
