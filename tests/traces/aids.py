"""Short ways to an agent's traces."""

import json

from dormouse.host.status import settings_of
from dormouse.store import agents
from dormouse.work.tracing import reading
from tests.support.world import NAME

ON = {"log.traces": True}


def trace_of(world, wanted="last"):
    machine = world.machine
    with machine.registry.reading(NAME) as tx:
        settings, _ = settings_of(machine.home, agents.load(tx))
        return reading.find(tx, wanted, settings, int(machine.clock()))


def entries(trace, type_):
    return [entry for entry in trace["entries"] if entry["type"] == type_]


def stored(world):
    """All that the tables of traces hold, as one text."""
    return json.dumps([world.machine.rows(table) for table in ("traces", "trace_entries", "trace_people")])
