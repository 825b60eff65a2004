"""Reads the wallet of an agent that is put away, at the pace at which the agent would. Only news has it loaded."""

from collections.abc import Mapping
from typing import Protocol

from anyio.abc import TaskGroup

from dormouse.base.scheduler import Tasks
from dormouse.books.readings import Reading
from dormouse.books.treasury import UNREAD, Treasury
from dormouse.config.identity import Identity
from dormouse.host.services import Services
from dormouse.host.wallet_line import WalletLine, is_local
from dormouse.store import agents
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Changed, Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.base import Payment, Wallet


class Owner(Protocol):
    """An agent that is put away. None of its calls may wait or fail."""

    id: int

    def note_reading(self, *, has_payments: bool) -> None: ...

    def note_wallet_problem(self, *, is_over: bool) -> None: ...

    def note_sound_wallet(self, report: Mapping[str, object]) -> None: ...

    def note_doubt(self) -> None: ...

    def note_failure(self, error: Exception) -> None: ...


class _NewsError(Exception):
    def __init__(self, reading: Reading, *, has_payments: bool) -> None:
        self.reading, self.has_payments = reading, has_payments


class _WatchingTreasury(Treasury):
    """It books a reading only if that changes nothing. Any other is undone, and left for the agent to book."""

    _takes_unbooked = False
    _is_durable = False  # a power cut could undo only the time of a reading

    def __init__(self, identity: Identity, store: AgentStore, wallet: Wallet, tasks: Tasks, owner: Owner) -> None:
        super().__init__(identity, store, wallet, tasks, lambda *_: None)
        self._owner = owner

    async def refresh(self) -> float:
        try:
            seconds = await super().refresh()
        except _NewsError as news:
            self._unbooked = news.reading
            self._owner.note_reading(has_payments=news.has_payments)
            return self._identity.settings.wallet.poll_seconds
        if self.problem.value is None:
            self._owner.note_sound_wallet(self.report())
        return seconds

    def _book(self, tx: Tx, reading: Reading) -> tuple[AgentRow, list[Payment]] | None:
        before = agents.load(tx)
        self._last_msat = before.wallet_msat
        booked = super()._book(tx, reading)
        if booked and (booked[1] or _standing(booked[0]) != _standing(before)):
            raise _NewsError(reading, has_payments=bool(booked[1]))
        return booked


def _standing(agent: AgentRow) -> object:
    return agent.wallet_id, agent.wallet_msat, agent.state


class WalletWatch:
    __slots__ = ("_had_problem", "_owner", "_tasks", "identity", "line", "treasury")

    def __init__(
        self,
        owner: Owner,
        identity: Identity,
        services: Services,
        group: TaskGroup,
        left: WalletLine | None = None,
        *,
        had_problem: bool = False,
    ) -> None:
        """It goes on from the line that the agent has `left`, if any. Raises UsageError if a secret is missing."""
        store = services.store_of(owner.id)
        self.line = line = left if left and not is_local(left.wallet) else None
        wallet = line.wallet if line else services.adapters.wallet(identity, store)
        self._owner, self.identity = owner, identity
        self._tasks = Tasks(services.scheduler, owner.note_failure)
        self._tasks.open(group)
        self.treasury = treasury = _WatchingTreasury(identity, store, wallet, self._tasks, owner)
        if left:
            treasury.resume(None, left.treasury)
        else:
            treasury.start()
        self._had_problem = had_problem or treasury.problem.value not in (None, UNREAD)
        treasury.problem.observe(self._note_problem)
        if line:
            line.treasury, line.on_failure = treasury, owner.note_failure
        elif is_local(wallet):
            store.subscribe(Changed, lambda _: owner.note_doubt())
        else:
            self.line = WalletLine(wallet, treasury, owner.note_failure, services.scheduler)
            self.line.open(group)

    def close(self) -> None:
        """With the line, unless the agent has taken that."""
        self._tasks.close()
        if self.line:
            self.line.tasks.close()

    def _note_problem(self) -> None:
        had_problem, self._had_problem = self._had_problem, self.treasury.problem.value not in (None, UNREAD)
        self._owner.note_wallet_problem(is_over=had_problem and not self._had_problem)
