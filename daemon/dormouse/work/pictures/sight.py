"""Shows a tick the pictures of its message, and says when it cannot. Their bytes last only as long as the run."""

import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

import anyio

from dormouse.base.clock import DAY, HOUR
from dormouse.base.waiting import loop_time
from dormouse.books.limits import Refusal
from dormouse.books.reservations import UnaffordableError
from dormouse.config.identity import Identity
from dormouse.config.senders import is_stranger
from dormouse.jobs import notices, senders
from dormouse.jobs.job import Job
from dormouse.jobs.journal import Journal, Step
from dormouse.jobs.seams import ANSWERED, Outcome
from dormouse.lifecycle import LifecycleState
from dormouse.models.base import CannotSeeError, Model, ModelError, Picture, PromptRefusedError, may_see
from dormouse.models.sizes import picture_tokens
from dormouse.nostr.attachments import Attachment, has_words
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.tools.base import ToolError
from dormouse.tools.pictures import DownloadError
from dormouse.work.mind import conversations
from dormouse.work.mind.conversations import Turn
from dormouse.work.mind.memory import BACKGROUND
from dormouse.work.mind.thinking import Thinker
from dormouse.work.pictures import allowance, files
from dormouse.work.pictures import view as views
from dormouse.work.pictures.files import MAX_PICTURES
from dormouse.work.pictures.view import View

FETCH_SECONDS = 60  # for all the pictures of one run
BLIND_SECONDS = HOUR  # then the model is tried again, since its server may have been given another

_SHOWN = "pictures shown"  # in the journal
_FIRST_STEP = "model/0"


class Sight:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        models: Mapping[bool, Model],
        *,
        model_name: Callable[..., str],
        fetch: Callable[[Attachment], Awaitable[tuple[str, bytes]]],
    ) -> None:
        """`models` has the frugal one under True."""
        self._settings = identity.settings
        self._log = identity.log
        self._store = store
        self._models = models
        self._model_name = model_name
        self._fetch = fetch
        self._blind_until: dict[str, float] = {}

    async def before_cost(self, job: Job, text: str, journal: Journal) -> Outcome | None:
        """Ends a job that has nothing for the model: no words, and no file that it could look at."""
        if not (brought := files.brought_by(job, text)):
            return None
        if not job.thinks:  # a default skill answers this agent's messages
            return self.instead(job, text, View(problems=[views.TEXT_ONLY]), journal, despite_words=True)
        agent, problems = await self._store.read(agents.load), views.unread(brought)
        if any(file.medium.may_be_picture for file in brought):
            if self._sees(frugal=agent.state is LifecycleState.LOW_BALANCE):
                return None
            problems.append(views.CANNOT_SEE)
        return self.instead(job, text, View(problems=problems), journal)

    async def show(self, thinker: Thinker, text: str, setback: str = "") -> View:
        """For an admitted job. After a `setback`, which says why the pictures were not taken, none is shown."""
        tick, frugal = thinker.tick, thinker.is_frugal
        job, journal, brought = tick.job, tick.journal, files.brought_by(tick.job, text)
        own = [file for file in brought if file.medium.may_be_picture]
        view = View(problems=views.unread(brought))
        if setback or not self._sees(frugal=frugal):
            view.problems += [setback or views.CANNOT_SEE] if own else []
            view.lost = bool(setback) and not own
        elif job.channel in files.CHANNELS:
            earlier = files.earlier(thinker.prompt.turns, journal.recorded.get(BACKGROUND, ""), self._store.now())
            earlier = [file for file in earlier if all(file.url != each.url for each in own)]
            if own or earlier:
                tokens = picture_tokens(self._model_name(frugal=frugal))
                await self._fill(view, job, own, earlier, tokens, is_wordless=not has_words(text, brought))
        if view.has_pictures:
            await journal.step(_SHOWN, _true)
        # What an earlier run saw has shaped the steps that this one replays.
        if view.has_pictures or (_SHOWN in journal.recorded and _FIRST_STEP in journal.recorded):
            tick.situation = replace(tick.situation, tainted=True, has_browsed=True)
        thinker.prompt = view.shown_in(thinker.prompt)
        return view

    def instead(
        self, job: Job, text: str, view: View, journal: Journal, *, despite_words: bool = False
    ) -> Outcome | None:
        """The notice alone, if there is nothing else to answer."""
        if view.seen or not view.problems or _FIRST_STEP in journal.recorded:
            return None
        if views.FAILED in view.problems:  # only an answer without the picture shows that the model is not down
            return None
        if has_words(text, files.brought_by(job, text)) and not despite_words:
            return None
        if job.is_public:  # strangers could fill the agent's feed with these for nothing
            return Outcome("ignored", "a file that it cannot read", effect=lambda tx: self._tell(tx, job, view.notice))
        return Outcome(ANSWERED, "a file that it cannot read", view.notice, lambda tx: self._keep(tx, job, text, view))

    async def setback_of(self, error: ModelError | UnaffordableError, thinker: Thinker, view: View) -> str:
        """Why to think again without the pictures. Empty if they are not at fault."""
        if not view.has_pictures:
            return ""
        if isinstance(error, UnaffordableError):
            return views.TOO_DEAR if error.refusal is Refusal.TICK_LIMIT else ""
        if isinstance(error, CannotSeeError):
            self._note_blind(self._model_name(frugal=thinker.is_frugal))
            return views.CANNOT_SEE
        if is_refused := isinstance(error, PromptRefusedError):
            self._log.info("A picture is left out: %s", error)
            if not error.may_be_prompt:
                return views.REFUSED
        await self._take(thinker.tick.job, -view.downloads)  # a long outage must not use up the sender's day
        return views.FAILED if is_refused else ""

    def _sees(self, *, frugal: bool) -> bool:
        if self._settings.model.vision is False or not may_see(self._models[frugal]):
            return False
        return loop_time() >= self._blind_until.get(self._model_name(frugal=frugal), -math.inf)

    def _note_blind(self, name: str) -> None:
        if name not in self._blind_until:
            self._log.warning("The model %r cannot see, so whoever sends a picture is told that.", name)
        self._blind_until[name] = loop_time() + (0 if self._settings.model.vision else BLIND_SECONDS)

    async def _fill(
        self, view: View, job: Job, own: list[Attachment], earlier: list[Attachment], tokens: int, *, is_wordless: bool
    ) -> None:
        if len(own) > MAX_PICTURES:
            view.problems.append(views.TOO_MANY)
        wanted = [*own, *reversed(earlier)][:MAX_PICTURES]
        view.downloads = await self._take(job, len(wanted))
        deadline = loop_time() + FETCH_SECONDS
        for index, file in enumerate(wanted):
            if index == len(own) and is_wordless and view.problems and not view.seen:
                break  # the model will not be asked
            got = await self._picture(job, file, tokens, deadline) if index < view.downloads else views.ENOUGH
            if isinstance(got, str):
                view.problems += [got] if file in own else []
                view.lost |= file not in own
            elif file in own:
                view.seen[file] = got
            else:
                view.earlier.insert(0, got)

    async def _picture(self, job: Job, file: Attachment, tokens: int, deadline: float) -> Picture | str:
        """Or what to tell the sender."""
        with anyio.CancelScope(deadline=deadline):
            try:
                return Picture(*await self._fetch(file), tokens)
            except ToolError as error:
                is_hidden = isinstance(error, DownloadError) and is_stranger(job.sender, self._settings)
                return views.not_opened(views.NOT_DOWNLOADED if is_hidden else str(error))
        return views.not_opened(views.NOT_DOWNLOADED)

    async def _take(self, job: Job, count: int) -> int:
        return await self._store.write(allowance.take, job.sender, count, self._settings, self._store.now())

    def _keep(self, tx: Tx, job: Job, text: str, view: View) -> None:
        """So that their next message, which may ask about the file, makes sense."""
        now, person = self._store.now(), conversations.person_of(job.sender, self._settings)
        if view.downloads or allowance.take(tx, job.sender, 1, self._settings, now):
            untrusted = is_stranger(job.sender, self._settings)
            said = [("user", text), ("assistant", view.notice)]
            turns = [Turn(role, words, untrusted, expires_at=job.expires_at) for role, words in said]
            conversations.add_turns(tx, person, turns, public=False, now=now)

    def _tell(self, tx: Tx, job: Job, notice: str) -> None:
        now = self._store.now()
        occasion = f"file {now // DAY}"
        is_due = not (job.automatic or senders.was_told(tx, job.sender, occasion))
        if is_due and allowance.take(tx, job.sender, 1, self._settings, now):
            senders.mark_told(tx, job.sender, occasion)
            notices.tell(tx, job.sender, f"About the file in your note: {notice}", now)


async def _true() -> Step:
    return Step(True)
