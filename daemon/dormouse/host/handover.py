"""Stops one agent for a move to another home, while its daemon goes on with the others.

The command raises `leaving`. The supervisor shuts the agent down, and lowers it again with the outcome.
After `handover` the state travels through relays. After `move` it is copied, and `moves` says how far that is.
"""

from enum import StrEnum

from dormouse.base.errors import DormouseError, RelayError
from dormouse.store import agents
from dormouse.store.connection import Tx

_HANDED_OVER = "Handed over"


class Stage(StrEnum):
    """Of a move. Only a chosen agent, or one that is stopping, may run."""

    CHOSEN = "chosen"
    STOPPING = "stopping"
    STOPPED = "stopped"
    SENT = "sent"  # from now on the other home's copy is the agent
    # In the other home:
    ARRIVING = "arriving"
    ARRIVED = "arrived"  # whole, and waiting for the first home to give it up


_REASONS = {
    Stage.STOPPED: "to `dormouse move`, on its way to {}. If that was cut off, run it again, or add --call-off.",
    Stage.SENT: "to {}. Run `dormouse move` again to finish that.",
    Stage.ARRIVING: "from {}, but not whole yet. If `dormouse move` was cut off, run it again, or delete this copy.",
    Stage.ARRIVED: "from {}, but not released yet. If `dormouse move` was cut off, run it again.",
}


def was_the_reason(stood_down: str | None) -> bool:
    """Whether the agent stood down because the operator asked, and not for a fault."""
    return (stood_down or "").startswith(_HANDED_OVER)


def is_for_a_move(stood_down: str) -> bool:
    return stood_down.startswith((f"{_HANDED_OVER} to ", f"{_HANDED_OVER} from "))


def ask(tx: Tx, *, is_running: bool) -> None:
    agent = agents.load(tx)
    if agent.stood_down:
        raise DormouseError(agent.stood_down)
    if not is_running:
        raise DormouseError(
            f"No daemon is running {agent.name}, so there is nothing to stop. "
            f"`dormouse run --once {agent.name}` saves its state, and then it can be revived elsewhere."
        )
    agents.update(tx, leaving=True)


def conclude(tx: Tx, *, saved: bool) -> None:
    """An agent whose state reached no relay stays, since nothing else could carry it on. A move needs no relay."""
    agent = agents.load(tx)
    if not agent.leaving:  # it was called off meanwhile
        return
    if is_moving(tx):
        set_stage(tx, Stage.STOPPED, tx.value("SELECT other_home FROM moves WHERE agent = :agent"))
        return
    name = agent.name
    reason = (
        f"{_HANDED_OVER}, so this home no longer runs it. Once it runs elsewhere: `dormouse delete {name}`. "
        f"To take it back: `dormouse revive {name} --force`."
    )
    agents.update(tx, leaving=False, **({"stood_down": reason} if saved else {}))


def is_done(tx: Tx) -> bool:
    """Raises RelayError if it failed."""
    agent = agents.load(tx)
    if not (agent.leaving or agent.stood_down):
        raise RelayError(
            f"No relay took the state, so {agent.name} goes on running here. See `dormouse doctor {agent.name}`."
        )
    return not agent.leaving


def stage_of(tx: Tx) -> Stage | None:
    stage = tx.value("SELECT stage FROM moves WHERE agent = :agent")
    return Stage(stage) if stage else None


def is_moving(tx: Tx) -> bool:
    """Whether `leaving` was raised for a move, which needs no last snapshot."""
    return stage_of(tx) is Stage.STOPPING


def set_stage(tx: Tx, stage: Stage | None, other_home: str = "") -> None:
    """With no stage the agent is simply this home's. A stand-down that has another cause is kept."""
    if stage:
        tx.insert("moves", {"stage": stage, "other_home": other_home}, on_conflict="REPLACE")
    else:
        tx.execute("DELETE FROM moves WHERE agent = :agent")
    before = agents.load(tx)
    reason = f"{_HANDED_OVER} {_REASONS[stage].format(other_home)}" if stage and stage in _REASONS else None
    if before.stood_down and not is_for_a_move(before.stood_down):
        reason = before.stood_down
    leaving = stage is Stage.STOPPING
    if (reason, leaving) != (before.stood_down, before.leaving):
        agents.update(tx, stood_down=reason, leaving=leaving)
        agents.raise_revision(tx)
