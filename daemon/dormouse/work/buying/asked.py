"""The operator's orders that a seller may have heard, and that have neither a claim nor a result yet.

A seller can take the price from the agent's credit there. A command that is run again must then ask under the same key.
"""

from dormouse.store import agents
from dormouse.store.connection import Tx

KEPT = 100  # only commands that were cut off leave one

_KEY = "orders asked"


def step_for(tx: Tx, fingerprint: str, new_step: str) -> str:
    """The one under which the same thing was asked for, or else the new one, which is kept."""
    steps: dict[str, str] = agents.get_value(tx, _KEY) or {}
    if fingerprint not in steps:
        agents.set_value(tx, _KEY, dict([*steps.items(), (fingerprint, new_step)][-KEPT:]))
    return steps.get(fingerprint, new_step)


def forget(tx: Tx, fingerprint: str) -> None:
    steps: dict[str, str] = agents.get_value(tx, _KEY) or {}
    if steps.pop(fingerprint, None):
        agents.set_value(tx, _KEY, steps)
