"""Orders that a seller may have heard, and that have neither a claim nor a result yet.

A seller can take the price from the agent's credit there. The same sender's next such order is then that step.
"""

from hashlib import sha256

from dormouse.books.purchases import Purchase
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.work.buying import claims

KEPT = 100  # only a command that was cut off, or a seller who gave no result yet, leaves one

_KEY = "orders asked"


def key_of(tx: Tx, purchase: Purchase, fingerprint: str) -> str:
    """Nobody gets what another asked for. One sender's jobs run in turn, so no two of them ask as one step at once."""
    return sha256(f"{purchase.purpose} {claims.sender_of(tx, purchase.cause)} {fingerprint}".encode()).hexdigest()


def step_of(tx: Tx, key: str) -> str | None:
    return _steps(tx).get(key)


def keep(tx: Tx, key: str, step: str) -> None:
    """An earlier step stays."""
    if key not in (steps := _steps(tx)):
        agents.set_value(tx, _KEY, dict([*steps.items(), (key, step)][-KEPT:]))


def forget(tx: Tx, key: str) -> None:
    if (steps := _steps(tx)).pop(key, None):
        agents.set_value(tx, _KEY, steps)


def _steps(tx: Tx) -> dict[str, str]:
    return agents.get_value(tx, _KEY) or {}
