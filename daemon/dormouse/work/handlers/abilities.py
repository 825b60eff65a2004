"""What an agent does for its handlers. Each method gives the step that the journal is to record."""

import json
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any

import anyio

from dormouse.base.clock import DAY
from dormouse.base.errors import DormouseError, UsageError
from dormouse.base.precedence import goes_first
from dormouse.books.limits import Refusal
from dormouse.books.payments import OPEN, SETTLED
from dormouse.books.reservations import UnaffordableError
from dormouse.config.identity import Identity
from dormouse.config.senders import NOBODY, OPERATOR
from dormouse.jobs import earlier_life, inbox, stages
from dormouse.jobs.job import Job
from dormouse.jobs.journal import Step
from dormouse.jobs.rights import Act
from dormouse.jobs.seams import Messenger
from dormouse.models.base import PromptRefusedError, ToolCall
from dormouse.nostr import kinds
from dormouse.nostr.events import clean_text
from dormouse.relays.client import RelayClient
from dormouse.store import agents
from dormouse.store.connection import together
from dormouse.store.database import AgentStore
from dormouse.work.handlers import state
from dormouse.work.mind.actions import Result
from dormouse.work.mind.buying_tools import BuyingTools
from dormouse.work.mind.generating import NO_TEXT, generate
from dormouse.work.mind.memory import CLOCKS_APART_SECONDS
from dormouse.work.mind.meter import Meter
from dormouse.work.mind.toolbox import Toolbox
from dormouse.work.mind.toolkit import Tick

_OUTCOMES = {SETTLED: "done", OPEN: "pending"}


def _check_right(tick: Tick, act: Act, tool: str) -> None:
    if act not in tick.situation.rights.acts:
        raise UsageError(f'With a stranger\'s rights it cannot {tool}. Give its decorator rights="heartbeat".')


def _told(result: Result) -> list[str]:
    if result.outcome == "refused":
        raise DormouseError(result.text)
    text = "The owner is asked to approve it." if result.outcome == "needs approval" else result.text
    return [_OUTCOMES.get(result.outcome, result.outcome), text]


class Abilities:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        *,
        meter: Meter,
        toolbox: Toolbox,
        messenger: Messenger,
        relays: RelayClient,
        admit_to_think: Callable[[Job], Awaitable[None]],
    ) -> None:
        self.settings = identity.settings
        self._pubkey = identity.keys.pubkey
        self._store = store
        self._meter = meter
        self._toolbox = toolbox
        self._messenger = messenger
        self._relays = relays
        self._admit_to_think = admit_to_think
        self._thinkers = anyio.Semaphore(self.settings.model.max_parallel)
        self._free_thinkers = anyio.Semaphore(self.settings.model.max_parallel)  # so that the others pass their queue
        self.changing_state = anyio.Lock()
        """Held from reading a value until the new one is recorded."""

    async def may_be_repeat(self, job: Job) -> bool:
        return await self._store.read(earlier_life.may_have_had, job)

    async def check_wanted(self, job: Job) -> None:
        if not await self._store.read(inbox.has, job.id):
            raise inbox.JobGoneError

    async def begin(self, job: Job) -> None:
        """No flood pushes it out from now on."""
        await self._store.write_unsynced(stages.begin, job)

    async def reply(self, job: Job, key: str, text: str) -> Step:
        if job.sender == NOBODY:
            return Step(None, await self._messenger.notify(self.settings.owner.pubkey or OPERATOR, text))
        if await self._store.read(earlier_life.has_taken, job.id, key):
            return Step(None)
        return Step(None, await self._messenger.answer_in_part(job, text, key))

    async def post(self, tick: Tick, key: str, text: str) -> Step:
        if tick.situation.may_be_repeat and await self._has_posted(tick.job, text):
            return Step(["done", "Posted before the revival."])
        step = await self._act(tick, key, Act.PUBLISH, "post", {"text": text})
        return Step(step.value, together(step.effect, lambda tx: tx.save(at_once=True)))

    async def pay(self, tick: Tick, key: str, to: str, sats: int | None) -> Step:
        return await self._act(tick, key, Act.PAY, "pay", {"to": to, "sats": sats})

    async def buy(self, tick: Tick, key: str, arguments: dict[str, Any]) -> Step:
        _check_right(tick, Act.BUY, "buy")
        call = ToolCall(key, "buy", json.dumps(arguments))  # of the built-in tool, even if a user's has its name
        result = await self._toolbox.use(BuyingTools().buy(), tick, call, f"{tick.job.id}/{key}")
        outcome, text = _told(result)
        paid_sats = agents.sats_rounded_up(result.paid_msat)
        return Step([outcome, result.bought if outcome == "done" else text, paid_sats], result.effect)

    async def ask(self, job: Job, number: int, prompt: str, instructions: str) -> Step:
        """The step holds an answer or an error that trying again would not mend. Anything else is raised."""
        async with nullcontext() if goes_first.get() else self._free_thinkers, self._thinkers:
            await self._admit_to_think(job)
            try:
                text = await generate(self._meter, self._store, self.settings, job, number, prompt, instructions)
            except PromptRefusedError as error:
                return Step({"error": str(error)})
            except UnaffordableError as error:
                if error.refusal is not Refusal.TICK_LIMIT:
                    raise
                return Step({"error": "That question could cost more than limits.tick_sats."})
        return Step({"text": text} if text else {"error": f"The model gave no text. {NO_TEXT}"})

    async def book_cut_short(self, job: Job) -> None:
        await self._meter.book_cut_short(job)

    async def get(self, person: str, key: str) -> Any:
        return await self._store.read(state.get, person, key)

    async def change(self, person: str, key: str, change: Callable[[Any], Any]) -> Step:
        text = state.as_json(change(await self._store.read(state.get, person, key)))
        await self._store.read(state.check_room, person, key, text)
        value = json.loads(text)
        # Only a sum is asked for again, and the journal need not hold a second copy of anything longer.
        recorded = value if isinstance(value, int | float) else None
        return Step(recorded, lambda tx: state.put(tx, person, key, text, self._store.now()))

    async def _act(self, tick: Tick, key: str, act: Act, tool: str, arguments: dict[str, Any]) -> Step:
        _check_right(tick, act, tool)
        result = await self._toolbox.call(tick, ToolCall(key, tool, json.dumps(arguments)), f"{tick.job.id}/{key}")
        return Step(_told(result), result.effect)

    async def _has_posted(self, job: Job, text: str) -> bool:
        """Whether an earlier life did, after its last snapshot. Raises RelayError."""
        revived_at = (await self._store.read(agents.load)).revived_at or 0
        since = job.created_at - (DAY if job.created_at > revived_at else CLOCKS_APART_SECONDS)  # it may be dated ahead
        wanted = {"kinds": [kinds.NOTE], "authors": [self._pubkey], "since": since, "until": revived_at}
        notes = await self._relays.lookup(self.settings.nostr.relays, wanted)
        return any(note.content == clean_text(text).strip() for note in notes)
