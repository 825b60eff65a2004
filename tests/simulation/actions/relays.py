"""Relays fail, the agent's own and its readers' alike."""

from contextlib import contextmanager

from tests.simulation.actions.spells import changed, some_seconds
from tests.simulation.troubles import BOTH, READING, WRITING

# Each with what it can keep the daemon from doing.
_FAULTS = [
    ({"down": True}, BOTH),
    ({"down": True}, BOTH),
    ({"down": True}, BOTH),
    ({"black_hole": True}, BOTH),
    ({"hang_up_at_once": True}, BOTH),
    ({"hang_up_after": 12}, BOTH),
    ({"hang_up_chance": 0.1}, BOTH),
    ({"silent": True}, BOTH),
    ({"latency": 3}, ()),
    ({"withhold_ok": True}, (WRITING,)),
    ({"lose_ok": 0.5}, (WRITING,)),
    ({"refuse_events": "error: could not store the event"}, (WRITING,)),
    ({"refuse_events": "blocked: not now", "refuse_by_notice": True}, (WRITING,)),
    ({"rate_limit": (3, 60)}, (WRITING,)),
    ({"refuse_requests": "error: overloaded"}, (READING,)),
    ({"withhold_eose": True}, (READING,)),
]
_CUTTING = {"down", "black_hole", "hang_up_at_once"}
_GARBAGE = ["", "not json", '["EVENT"]', '["EVENT","x",{}]', '["OK",1,2,3]', "[" * 2000]
# A relay that half works has the daemon catch up again and again, which is costly to simulate.
_FLAPPING_SECONDS = 600


def _any_relay(sim):
    return sim.rng.choice([*sim.relays, *sim.world.network.relays.values()])


def afflict(sim, relay, faults, uses, seconds):
    @contextmanager
    def broken():
        with sim.troubles.hindering([relay], uses), changed(relay.faults, **faults):
            if faults.keys() & _CUTTING:
                relay.hang_up()
            yield

    sim.for_a_while(relay, broken(), seconds, f"{relay.url} has {faults}")


async def break_a_relay(sim):
    faults, uses = sim.rng.choice(_FAULTS)
    seconds = some_seconds(sim.rng)
    if faults.keys() & {"hang_up_after", "hang_up_chance"}:
        seconds = min(seconds, _FLAPPING_SECONDS)
    afflict(sim, _any_relay(sim), faults, uses, seconds)
    sim.count("relay faults")


async def lose_the_network(sim):
    seconds = some_seconds(sim.rng)
    for relay in sim.world.network.relays.values():
        afflict(sim, relay, {"down": True}, BOTH, seconds)
    sim.count("relay faults")


async def jolt_a_relay(sim):
    relay = _any_relay(sim)
    jolt = sim.rng.choice([relay.hang_up, relay.strand_sockets, relay.close_subscriptions])
    sim.note(f"{relay.url}: {jolt.__name__}")
    sim.troubles.note_instant([relay])
    jolt()
    sim.count("relay faults")


async def send_garbage(sim):
    _any_relay(sim).inject(sim.rng.choice(_GARBAGE))


ACTIONS = {break_a_relay: 9, lose_the_network: 1, jolt_a_relay: 2, send_garbage: 1}
