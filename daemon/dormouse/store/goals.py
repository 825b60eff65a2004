"""What the agent works on at its heartbeats."""

from dataclasses import dataclass

from dormouse.errors import NotFoundError, UsageError
from dormouse.nostr.events import clean_text
from dormouse.store import agents
from dormouse.store.connection import Tx

MAX_GOALS = 50  # every heartbeat's prompt holds them all
MAX_GOAL_CHARS = 2000


@dataclass(frozen=True, slots=True)
class Goal:
    id: int
    text: str
    created_at: int


def every(tx: Tx) -> list[Goal]:
    return [Goal(*row) for row in tx.rows("SELECT id, text, created_at FROM goals WHERE agent = :agent ORDER BY id")]


def add(tx: Tx, text: str, now: int) -> Goal:
    text = " ".join(clean_text(text).split())
    if not 0 < len(text) <= MAX_GOAL_CHARS:
        raise UsageError(f"A goal needs between 1 and {MAX_GOAL_CHARS} characters.")
    if len(every(tx)) >= MAX_GOALS:
        raise UsageError(f"An agent has at most {MAX_GOALS} goals. Remove one first.")
    # Never reused, so that repeating a removal cannot hit another goal.
    goal = Goal((agents.recall(tx, "last_goal_id") or 0) + 1, text, now)
    agents.memorize(tx, "last_goal_id", goal.id)
    tx.insert("goals", {"id": goal.id, "text": goal.text, "created_at": now})
    return goal


def remove(tx: Tx, goal_id: int) -> None:
    if goal_id not in (goal.id for goal in every(tx)):
        raise NotFoundError(f"There is no goal {goal_id}. `dormouse goal list` shows their numbers.")
    tx.execute("DELETE FROM goals WHERE agent = :agent AND id = :id", id=goal_id)
