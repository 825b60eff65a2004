"""Answering a message with the model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dormouse.books import wording
from dormouse.books.limits import Refusal
from dormouse.books.reservations import UnaffordableError
from dormouse.config.identity import Identity
from dormouse.jobs.job import Channel, Job, Message
from dormouse.jobs.journal import Journal, Step
from dormouse.jobs.rights import OWNER
from dormouse.jobs.seams import ANSWERED, Messenger, Outcome, Work
from dormouse.models.base import ContextOverflowError, ModelError
from dormouse.store.connection import Effect, together
from dormouse.store.database import AgentStore
from dormouse.work.mind import conversations
from dormouse.work.mind.briefing import SILENCE
from dormouse.work.mind.conversations import Turn
from dormouse.work.mind.memory import BACKGROUND
from dormouse.work.mind.thinking import Thinker, Thought
from dormouse.work.mind.threads import Threads
from dormouse.work.mind.toolkit import Tick
from dormouse.work.pictures import files
from dormouse.work.pictures.sight import Sight
from dormouse.work.pictures.view import View
from dormouse.work.requests import MAX_MESSAGE_CHARS
from dormouse.work.thinkers import Thinkers, outcome_of

TOO_LONG_FOR_MODEL = "That message is too long for my model. Please send a shorter one."
NO_ANSWER = "I could not finish an answer to that. Please try putting it another way."
TOO_DEAR = "Answering that could cost more than I may spend at once. Please send a shorter message."


class Ticks(Work[Message]):
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        thinkers: Thinkers,
        *,
        threads: Threads,
        sight: Sight,
        messenger: Messenger,
    ) -> None:
        self._settings = identity.settings
        self._store = store
        self._thinkers = thinkers
        self._threads = threads
        self._sight = sight
        self._messenger = messenger

    async def prepare(self, job: Job, request: Message, journal: Journal) -> Outcome | None:
        async def read_background() -> Step:
            return Step(await self._threads.read_background(job, request.text))

        if job.channel is Channel.ZAP:
            await self._messenger.find(job.sender)
        elif job.is_public and await journal.step(BACKGROUND, read_background) is None:
            return Outcome("ignored", "only tagged along in a thread")
        if outcome := await self._sight.before_cost(job, request.text, journal):
            return outcome
        await self._thinkers.wait_for_tools()
        return None

    async def run(self, job: Job, request: Message, journal: Journal, setback: str = "") -> Outcome:
        thinker = await self._thinkers.begin(job, request, journal)
        view = await self._sight.show(thinker, request.text, setback)
        if notice := self._sight.instead(job, request.text, view, journal):
            return notice
        try:
            thought = await thinker.think()
        except (ModelError, UnaffordableError) as error:
            if setback := await self._sight.setback_of(error, thinker, view):
                return await self.run(job, request, journal, setback)
            if isinstance(error, ContextOverflowError):
                return Outcome(ANSWERED, "too long for the model", TOO_LONG_FOR_MODEL)
            if isinstance(error, UnaffordableError) and error.refusal is Refusal.TICK_LIMIT:
                return Outcome(ANSWERED, error.refusal, TOO_DEAR)
            raise
        outcome = outcome_of(thought, thought.text)
        if thought.text or view.seen:  # a question about the picture may follow
            outcome = replace(outcome, effect=await self._keep(thinker.tick, request, thinker, thought, view))
        text = thought.text or self._in_place_of_text(thinker.tick, request, thought)
        if text or not job.is_public:
            outcome = replace(outcome, text=view.with_notice(text))
        return await self._thinkers.reported(thinker, outcome)

    async def _keep(self, tick: Tick, message: Message, thinker: Thinker, thought: Thought, view: View) -> Effect:
        job, answer = tick.job, view.with_notice(thought.text[:MAX_MESSAGE_CHARS]) or SILENCE
        is_strangers, pictures = tick.situation.rights is not OWNER, files.for_turn(view.seen)
        turns = [
            Turn("user", message.text, untrusted=is_strangers, expires_at=job.expires_at, pictures=pictures),
            Turn("assistant", answer, untrusted=thought.tainted, expires_at=job.expires_at),
        ]
        return together(
            await thinker.fold_old_turns(turns, self._settings),
            lambda tx: conversations.add_turns(tx, tick.person, turns, public=job.is_public, now=self._store.now()),
        )

    def _in_place_of_text(self, tick: Tick, message: Message, thought: Thought) -> str:
        """Silence publishes nothing, except that a zap is owed its thanks, and a DM word of a failure."""
        if message.zap_msat:
            return wording.thanks(message.zap_msat, self._settings)
        if tick.situation.rights is OWNER and (thought.tools or thought.ended_by):
            return _account_of(thought.tools, thought.ended_by)
        return NO_ANSWER if thought.ended_by and not tick.job.is_public else ""


def _account_of(calls: Sequence[Mapping[str, str]], ended_by: str) -> str:
    done = ", ".join(f"{call['name']} ({call['outcome']})" for call in calls)
    return " ".join(filter(None, [done and f"I used: {done}.", ended_by and f"I stopped early: {ended_by}."]))
