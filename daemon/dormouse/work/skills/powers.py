"""The agent's side of a running skill's blocks.

They call the model through its meter and act through its own tools, so the ledger and the policy hold for them as
for any tick. Each result is in the journal together with its effect, and a run that starts again after a crash reads
that record instead of repeating it.
"""

import json
from dataclasses import replace

from dormouse.books.reservations import UnaffordableError
from dormouse.config.settings import Settings
from dormouse.config.tools import Trust
from dormouse.jobs.journal import Step
from dormouse.jobs.rights import Act
from dormouse.models.base import ContextOverflowError, ModelError, PromptRefusedError, ToolCall
from dormouse.skills.block_type import Power
from dormouse.skills.graph import Library
from dormouse.skills.limits import MAX_MODEL_CALLS
from dormouse.skills.runner import Request, Value
from dormouse.skills.values import BlockError, storable
from dormouse.store.database import AgentStore
from dormouse.work import documents
from dormouse.work.mind.actions import Result
from dormouse.work.mind.generating import NO_TEXT, generate
from dormouse.work.mind.meter import Meter
from dormouse.work.mind.policy import Ruling, rule
from dormouse.work.mind.toolbox import Toolbox
from dormouse.work.mind.toolkit import Tick, from_outside
from dormouse.work.search.searcher import Searcher
from dormouse.work.skills.hiring import Hiring
from dormouse.work.skills.outside import OutsideTools, absence_of

_MODEL_CALLS = "model calls by blocks"  # in `Tick.counts`; no tool can have that name
_TOOLS = {Power.READ: ("read_page", "url"), Power.POST: ("post", "text"), Power.REMEMBER: ("remember", "text")}
_NOT_ALLOWED = "it is not allowed here, or not so often in one run."
_BROWSED = 'text from a page or a stranger may not work a tool of the owner\'s. Give it the trust "heartbeat".'


class Powers:
    def __init__(
        self,
        settings: Settings,
        store: AgentStore,
        meter: Meter,
        toolbox: Toolbox,
        outside: OutsideTools,
        tick: Tick,
        library: Library,
        prefix: str,
        searcher: Searcher,
    ) -> None:
        self._searcher = searcher
        self._settings = settings
        self._store = store
        self._meter = meter
        self._toolbox = toolbox
        self._outside = outside
        self._tick = tick
        self._library = library
        self._prefix = prefix
        # The owner wrote these addresses down, so they carry nothing out.
        fixed = [block.config.get("url", "") for skill in library.values() for block in skill.blocks]
        self._shown = [*tick.shown, *filter(None, fixed)]
        self._has_found_private = False
        self._hiring = Hiring(settings, store, toolbox, tick)
        self.obstacle: UnaffordableError | ModelError | None = None  # what a block met, if it may pass

    async def __call__(self, request: Request) -> Value:
        tick, key = self._tick, self._prefix + request.key
        if request.power is Power.CALL:
            return await self._call_outside(request, key)
        if request.power is Power.SEARCH:
            return await self._search_documents(request, key)
        if request.power is Power.BUY:
            return await self._hiring.buy(request.text, key, tainted=request.untrusted or self._has_found_private)
        name = _TOOLS[request.power][0] if request.power in _TOOLS else _MODEL_CALLS
        before = dict(tick.counts)
        if request.power is not Power.RECALL:
            tick.counts[name] = tick.counts.get(name, 0) + 1

        async def act() -> Step:
            result = await self._do(request, key, before)
            return Step([result.text, result.untrusted], result.effect)

        value = Value(*await tick.journal.step(f"block/{key}", act))
        if request.power is Power.READ:
            self._shown.append(value.text)
        return value

    async def _call_outside(self, request: Request, key: str) -> Value:
        """A failure is recorded too, since the call may have had its effect."""
        info, tick = self._library.tools[request.text], self._tick
        before = dict(tick.counts)
        tick.counts[info.name] = tick.counts.get(info.name, 0) + 1

        async def act() -> Step:
            if (tool := self._outside.find(info)) is None:
                raise BlockError(absence_of(info))
            has_browsed = tick.situation.has_browsed or request.browsed
            situation = replace(tick.situation, tainted=request.untrusted, has_browsed=has_browsed, in_skill=True)
            call = ToolCall(key, info.name, json.dumps(request.arguments))
            asking = replace(tick, situation=situation, counts=before)
            result = await self._toolbox.use(from_outside(tool, as_block=True), asking, call, f"{tick.job.id}/{key}")
            if result.outcome == "refused":
                is_browsed = has_browsed and tool.trust is Trust.OWNER
                raise BlockError(_BROWSED if is_browsed else _NOT_ALLOWED)
            return Step([result.text, result.outcome])

        text, outcome = await tick.journal.step(f"block/{key}", act)
        if outcome != "done":
            raise BlockError("the tool gave an error.", storable(text))
        self._shown.append(text)
        return Value(text, untrusted=True)

    async def _search_documents(self, request: Request, key: str) -> Value:
        situation = replace(self._tick.situation, in_skill=True)

        async def act() -> Step:
            if rule(Act.SEARCH_DOCUMENTS, situation) is not Ruling.ALLOW:
                raise BlockError(_NOT_ALLOWED)
            if not request.text.strip():
                raise BlockError("its input is empty.")
            private = situation.rights.sees_private
            found = await self._searcher.passages(request.text, private=private, limit=documents.PASSAGES_FOUND)
            is_public = await self._store.read(documents.all_public, [each.source for each in found])
            return Step([documents.cited(found), any(each.untrusted for each in found), is_public])

        text, untrusted, is_public = await self._tick.journal.step(f"block/{key}", act)
        self._has_found_private |= not is_public
        return Value(text, untrusted)

    async def _do(self, request: Request, key: str, counts: dict[str, int]) -> Result:
        if not request.text.strip():
            raise BlockError("its input is empty.")
        if request.power is Power.RECALL:
            found = await self._searcher.notes(request.text, self._tick.scope)
            return Result("\n".join(note.text for note in found), any(note.untrusted for note in found))
        if request.power is not Power.GENERATE:
            return await self._call_tool(request, key, counts)
        try:
            return await self._generate(request, counts.get(_MODEL_CALLS, 0) + 1)
        except (UnaffordableError, ModelError) as error:
            if isinstance(error, UnaffordableError) and error.refusal.needs_funds and self._tick.job.price_msat:
                raise  # a run that was paid for waits, as it would have before its first block
            self.obstacle = self.obstacle if isinstance(error, PromptRefusedError) else error
            raise _explain(error) from None

    async def _call_tool(self, request: Request, key: str, counts: dict[str, int]) -> Result:
        name, argument = _TOOLS[request.power]
        # A private document is kept in even if it is trusted: nobody has seen which passages were found.
        could_leak = self._has_found_private and request.power is not Power.REMEMBER
        situation = replace(self._tick.situation, tainted=request.untrusted or could_leak, in_skill=True)
        tick = replace(self._tick, situation=situation, shown=self._shown, counts=counts)
        call = ToolCall(key, name, json.dumps({argument: request.text}))
        result = await self._toolbox.call(tick, call, f"{tick.job.id}/{key}")
        if result.outcome == "needs approval":
            return replace(result, text="Waiting for the owner's approval.")
        if result.outcome == "refused":
            raise BlockError(_NOT_ALLOWED, result.text)
        if result.outcome != "done":
            raise BlockError("the page could not be read." if name == "read_page" else "it was not done.", result.text)
        return result

    async def _generate(self, request: Request, number: int) -> Result:
        job = self._tick.job
        if number > MAX_MODEL_CALLS:
            raise BlockError(f"a run calls the model at most {MAX_MODEL_CALLS} times.")
        text = await generate(self._meter, self._store, self._settings, job, number, request.text, request.instructions)
        if not text:
            raise BlockError("the model gave no text.", NO_TEXT)
        return Result(text)


def _explain(error: UnaffordableError | ModelError) -> BlockError:
    if isinstance(error, UnaffordableError):
        return BlockError(f"{error.refusal}.")
    if isinstance(error, ContextOverflowError):
        return BlockError("the prompt is too long for the model.")
    if isinstance(error, PromptRefusedError):
        return BlockError("the model refused the prompt.", str(error))
    return BlockError("the model is unavailable.", str(error))
