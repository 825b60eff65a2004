"""What happens to a trigger that may not tick: its skip is recorded, and its sender may be told why."""

import anyio

from dormouse.agent import wording
from dormouse.agent.admission import Refusal
from dormouse.agent.commands import Commands
from dormouse.agent.context import Context
from dormouse.agent.courier import Courier
from dormouse.agent.rates import PerMinute
from dormouse.agent.replies import Replies
from dormouse.agent.ticks import Ending, Ticks
from dormouse.clock import DAY
from dormouse.managed import current_trace_id
from dormouse.store import agents, history, inbox, outbox, people
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx
from dormouse.store.history import Happening
from dormouse.store.inbox import Trigger, TriggerKind
from dormouse.store.outbox import Letter

NOTICES_PER_MINUTE = 10  # to all strangers together


class Skips:
    def __init__(self, context: Context, ticks: Ticks, replies: Replies, commands: Commands, courier: Courier) -> None:
        self._context = context
        self._ticks = ticks
        self._replies = replies
        self._commands = commands
        self._courier = courier
        self._to_strangers = PerMinute(NOTICES_PER_MINUTE)
        self._to_owner = PerMinute(1)  # the owner may be a program that answers every notice
        self._waiting_beat: tuple[str, Refusal] | None = None

    async def handle(self, trigger: Trigger, refusal: Refusal) -> bool:
        """Returns whether the trigger goes on waiting."""
        if trigger.kind is TriggerKind.ZAP and refusal.is_about_money:
            await self._ticks.answer_free(trigger)
            return False
        if trigger.kind is TriggerKind.HEARTBEAT:
            return await self._skip_beat(trigger, refusal)
        await self._mark(trigger, refusal)
        return True

    async def _skip_beat(self, trigger: Trigger, refusal: Refusal) -> bool:
        """A beat outwaits an outage, and one that was admitted outwaits a pause too."""
        if refusal.is_about_money or (refusal is Refusal.PAUSED and trigger.reserved_msat is None):
            await self._ticks.end(trigger, Ending("skipped", refusal))
            return False
        if self._waiting_beat != (trigger.id, refusal):
            self._waiting_beat = trigger.id, refusal
            skip = Happening(
                self._context.now(), trigger.kind, trigger.sender, "skipped", refusal, 0, current_trace_id() or ""
            )
            await self._context.store.run(history.add, skip)
        return True

    async def _mark(self, trigger: Trigger, refusal: Refusal) -> None:
        context = self._context
        sender = trigger.sender

        def look(tx: Tx) -> tuple[AgentRow, str, bool] | None:
            if not inbox.has_unmarked(tx, sender, refusal):
                return None
            agent = agents.load(tx)
            occasion = f"asleep {agent.state_since}" if refusal.needs_funds else f"{refusal} {context.now() // DAY}"
            return agent, occasion, people.was_told(tx, sender, occasion)

        if (news := await context.store.run(look)) is None:
            return
        agent, occasion, told = news
        letters: list[Letter] = []
        may_be_told = trigger.kind is TriggerKind.DM or sender == context.owner
        if may_be_told and self._should_tell(sender, refusal, told=told):
            letters = await self._replies.notice(sender, await self._notice(sender, refusal, agent))

        def record(tx: Tx, now: int, trace_id: str) -> None:
            for kind in inbox.mark_skipped(tx, sender, refusal):
                history.add(tx, Happening(now, kind, sender, "skipped", refusal, 0, trace_id))
            for letter in letters:
                outbox.add(tx, letter, now)
                people.mark_told(tx, sender, occasion)

        await context.store.change(record, context.now(), current_trace_id() or "")
        self._courier.queued(letters)

    def _should_tell(self, sender: str, refusal: Refusal, *, told: bool) -> bool:
        now = anyio.current_time()
        if sender == self._context.owner:
            return self._to_owner.take(now) if refusal.needs_funds else not told
        wanted = self._context.settings.runway.tell_senders_asleep if refusal.needs_funds else refusal.is_about_money
        return wanted and not told and self._to_strangers.take(now)

    async def _notice(self, sender: str, refusal: Refusal, agent: AgentRow) -> str:
        settings = self._context.settings
        if not refusal.needs_funds:
            return wording.why_it_waits(refusal, to_owner=sender == self._context.owner)
        how = await self._commands.invoice_text(max(1, wording.sats_to_wake(agent, settings)), sender)
        return "\n\n".join(part for part in (wording.asleep(agent, settings), how) if part)
