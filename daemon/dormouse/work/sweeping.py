"""Sends what the wallet holds above `wallet.max_sats` to the owner, so that a custodian never has more."""

import math
import secrets
from collections.abc import Callable

from dormouse.base.clock import MINUTE
from dormouse.base.errors import DormouseError, StorageError
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import Lock, loop_time
from dormouse.books import credit, payments, purchases
from dormouse.books.payments import FAILED, OPEN, Purpose
from dormouse.books.purchases import Purchase
from dormouse.books.standing import Standing
from dormouse.config.identity import Identity
from dormouse.config.settings import Settings
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import HealthChanged, Tx
from dormouse.store.database import AgentStore
from dormouse.work.payees import Payees, read_target

LEAST_SATS = 20  # or each small zap would be swept, for a fee as large as itself
LEAST_PART_SATS = 1000
AFTER_FAILURE_SECONDS = 15 * MINUTE
CALM_SECONDS = 1
PART_KEY = "sweep_part_sats"  # after a failure: an address, a mint or a route may have a limit


def excess_sats(tx: Tx, settings: Settings, now: int) -> int:
    """What to sweep now. It leaves what is owed or reserved, customers' credit, and enough to stay awake."""
    agent, most_sats, last = agents.load(tx), settings.wallet.max_sats, payments.latest(tx, Purpose.SWEEP)
    if most_sats is None or agents.is_paused(tx) or (last and last.state == OPEN):
        return 0
    if last and last.state == FAILED and abs(now - (last.ended_at or 0)) < AFTER_FAILURE_SECONDS:
        return 0
    life_sats = max(settings.runway.hibernate_threshold_sats + settings.limits.tick_sats, settings.top_up.below_sats)
    kept_msat = credit.total_msat(tx) + min(life_sats, most_sats // 2) * MSAT_PER_SAT
    spare_sats = purchases.payable_sats(agent.free_msat - max(0, agent.credit_msat) - kept_msat, settings.wallet.kind)
    sats = min(spare_sats, (agent.wallet_msat + agent.held_msat - agent.paying_msat) // MSAT_PER_SAT - most_sats)
    return sats if sats >= LEAST_SATS else 0


class Sweeper:
    def __init__(
        self, identity: Identity, store: AgentStore, tasks: Tasks, payees: Payees, may_act: Callable[[], bool]
    ) -> None:
        self._identity = identity
        self._store = store
        self._payees = payees
        self._may_act = may_act
        self._routine = Routine(self.look, tasks)
        self._looking = Lock()
        self._rest_until = -math.inf
        self.problem: str | None = None
        for news in (Standing, HealthChanged):
            store.subscribe(news, lambda _: self._routine.wake_within(CALM_SECONDS))

    async def look(self) -> None:
        settings, store = self._identity.settings, self._store
        async with self._looking:
            if not self._may_act() or loop_time() < self._rest_until:
                return
            if not (excess := await store.read(excess_sats, settings, store.now())):
                return
            part_sats = await store.read(agents.get_value, PART_KEY)
            sats = min(excess, part_sats or excess)
            purchase = Purchase(f"sweep-{secrets.token_hex(8)}", Purpose.SWEEP)
            try:
                intent = await self._payees.pay(purchase, read_target(settings.wallet.sweep_to or ""), sats)
                self.problem = intent.words if intent.state == FAILED else None
            except StorageError:
                raise
            except DormouseError as error:
                self._identity.log.warning("The excess was not swept: %s", error)
                self.problem, self._rest_until = str(error), loop_time() + AFTER_FAILURE_SECONDS
            if self.problem:
                await store.write(agents.set_value, PART_KEY, max(LEAST_PART_SATS, sats // 2))
            elif part_sats and sats == excess:
                await store.write(agents.set_value, PART_KEY, None)
            store.emit(HealthChanged())
