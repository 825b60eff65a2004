"""The command that frees a running agent for a move."""

import time
from typing import TYPE_CHECKING

from dormouse.base.errors import DormouseError
from dormouse.cli import options as o
from dormouse.cli.output import note, result

if TYPE_CHECKING:
    from dormouse.host.registry import Registry

LOOK_SECONDS = 0.1


def handover(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Stop one agent and save its state, for a move.

    The running daemon goes on with its other agents. You can then `revive` this one elsewhere.
    """
    import shlex

    from dormouse.cli import cards
    from dormouse.work import documents

    registry = o.open_registry(home)
    status = cards.status(registry, agent)
    name = status["name"]
    stop_and_save(registry, name)
    revive = shlex.join(
        ["dormouse", "revive", *(word for each in status["relays"] for word in ("--relay", each["url"]))]
    )
    with registry.reading(name) as tx:
        if documents.any_visible(tx, private=True):
            note("Relays hold only the names of its documents. Add them again there, or move with `dormouse export`.")
    result(
        as_json,
        cards.status(registry, name),
        f"{name} has stopped, and a relay has its state. Messages wait on the relays meanwhile.\n"
        f"In its new home, with the key from `dormouse key {name}`:\n  {revive}",
    )


def stop_and_save(registry: "Registry", name: str) -> None:
    from dormouse.cli import cards
    from dormouse.host import handover
    from dormouse.host.pulse import read_pulse

    status = cards.status(registry, name)
    with registry.changing(name) as tx:
        handover.ask(tx, is_running=status["running"])
    note(f"Letting {name} finish what runs, and save")
    while True:
        pulse = read_pulse(registry.home)
        with registry.reading(name) as tx:
            if handover.is_done(tx):
                break
        if not (pulse and pulse.is_fresh):
            raise DormouseError(f"The daemon stopped first, so {name} stays in this home. Start it, and try again.")
        time.sleep(LOOK_SECONDS)
