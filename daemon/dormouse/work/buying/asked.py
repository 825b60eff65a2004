"""Orders that a seller may have heard, and that have neither a claim nor a result yet.

A seller can take the price from the agent's credit there. Whoever orders the same again must then ask as the same step.
"""

from dormouse.books.payments import Purpose
from dormouse.config.sellers import Service
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.work.buying.inputs import fingerprint
from dormouse.work.buying.seam import Inputs

KEPT = 100  # only a command that was cut off, or a seller who fell silent, leaves one

_KEY = "orders asked"


def key_of(purpose: Purpose, service: Service, inputs: Inputs) -> str:
    """The model does not get what the operator asked for."""
    return f"{purpose} {fingerprint(service, inputs)}"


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
