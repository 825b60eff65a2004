"""How an agent that was put away is loaded: with its seats, its wallet's line and all else that spares it a start."""

import json
from contextlib import suppress
from typing import Any

from dormouse.agent import Agent
from dormouse.base.errors import UsageError
from dormouse.config.identity import Identity
from dormouse.config.secrets import Secrets
from dormouse.host.away import rows
from dormouse.host.away.absent import Absent
from dormouse.host.home import Home
from dormouse.host.identity import load_secrets
from dormouse.host.wallet_line import WalletLine
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx
from dormouse.wiring.resting import Resumed


def stored_identity(home: Home, agent: AgentRow, supplied: Secrets) -> Identity:
    """With the last good settings. Raises UsageError."""
    keys, secrets = load_secrets(home, agent, supplied)
    written, settings = rows.stored_settings(agent.settings)
    return Identity(agent.name, written, secrets, keys, settings)


class Returning:
    """A supervisor's `Return`. Its seats gather what comes until the agent's followers have them, or until `end`."""

    def __init__(self, absent: Absent, home: Home, supplied: Secrets) -> None:
        self.absent, self.pubkey = absent, absent.pubkey
        self._home, self._supplied = home, supplied
        self._row: rows.Row | None = None

    def report(self) -> dict[str, Any]:
        return self.absent.report()

    def identity(self, agent: AgentRow) -> Identity:
        return stored_identity(self._home, agent, self._supplied)

    def take_row(self, tx: Tx, files: int, now: int) -> int | None:
        """The revision that the agent had taken up, if it can go on from where it was."""
        if not self.absent.is_stale:
            rows.move_cursors(tx.db, self.absent.cursors)
        self._row = row = rows.take(tx)
        if row is None or self.absent.is_stale or row.files != files:
            return None
        rows.pass_idle_beats(tx, row, now)
        return row.revision

    def last_good(self, agent: AgentRow) -> Identity | None:
        """For an edit that is refused. Only an agent that has been running keeps its settings then."""
        if self.absent.wallet:  # which has the secrets as they were
            return self.absent.wallet.identity
        with suppress(UsageError):
            return None if self.absent.is_stale else self.identity(agent)
        return None

    def resumed(self, agent: AgentRow) -> Resumed:
        assert self._row
        absent, watch, report = self.absent, self.absent.wallet, json.loads(self._row.report)
        return Resumed(
            self._row.left_at,
            agent.saved_at,
            is_saved=self._row.is_saved and not absent.is_doubted,
            must_prune=absent.must_prune,
            invalid_events=report["invalid_events"],
            zap_problem=report["zap_problem"],
            wallet=watch.line.wallet if watch and watch.line else None,
            treasury=watch.treasury if watch else None,
            rates=absent.rates,
        )

    def hand_seats(self, agent: Agent) -> None:
        """Before it is started."""
        assert self._row
        agent.relays.taken.restore(self._row.taken)
        if self.absent.lessons:
            agent.mind.lessons.take_up(self.absent.lessons)
        agent.relays.kept = list(self.absent.seats)

    def hand_line(self, agent: Agent) -> WalletLine | None:
        """Once it has started."""
        watch, self.absent.wallet = self.absent.wallet, None
        if watch is None:
            return None
        line, watch.line = watch.line, None
        if watch.treasury.has_news:
            agent.treasury.hint()
        watch.close()
        return line

    def hold_places(self, files: int) -> bool:
        """For a start from the beginning. Returns whether its key stays in the shared filters meanwhile.

        That spares the relay new subscriptions. After an edit it does not, since the agent may now be kept apart.
        """
        if self.absent.wallet:
            self.absent.wallet.close()
            self.absent.wallet = None
        for seat in self.absent.seats:
            seat.spend()
        return files == self.absent.files

    def end(self) -> None:
        self.absent.release()
