"""A life on ecash: a few hours with bursts of payments and faults, and a calm."""

import anyio

from dormouse.base.clock import DAY, HOUR, MINUTE
from tests.simulation import cast, internals
from tests.simulation.actions import clocks, machine, relays
from tests.simulation.ecash import actions
from tests.simulation.scenarios import SETTLING_SECONDS, until_up

BURSTS = 2
ROUNDS_TO_DRAIN = 4
ACTIONS = actions.ACTIONS | {
    machine.crash_at_a_step: 6,
    machine.kill: 1,
    machine.lose_the_disk_in_an_outage: 0.7,
    machine.lose_the_disk_behind_a_stale_snapshot: 2.5,
    machine.stop: 0.5,
    machine.fill_the_disk: 0.5,
    clocks.skew_the_clock: 0.5,
    clocks.throw_the_clock: 0.7,
}
ACTIONS |= {act: weight / sum(relays.ACTIONS.values()) for act, weight in relays.ACTIONS.items()}
SETTINGS = {
    "wallet.kind": "cashu",
    "wallet.poll_seconds": HOUR,
    "owner.autonomy": "autonomous",
    "schedule.heartbeat_seconds": DAY,
    "limits.daily_sats": 20_000,
}


async def hours_of_trouble(sim):
    rng = sim.rng
    cast.draw_cast(sim)
    sim.work = actions.WORK
    sim.spawn(SETTINGS | {"wallet.url": sim.market.mint.url, "state.save_seconds": rng.choice([300, HOUR])})
    await anyio.sleep(11 * MINUTE)  # a slow clock must not date a message before the agent's birth
    actions.fund(sim, rng.choice([3000, 20_000]))
    for _ in range(BURSTS):
        await anyio.sleep(rng.uniform(MINUTE, HOUR))
        for act in rng.choices(list(ACTIONS), list(ACTIONS.values()), k=rng.randint(4, 10)):
            sim.count("actions")
            await act(sim)
            await anyio.sleep(rng.random() * rng.choice([0, 0.1, 2, 2, 20, 5 * MINUTE]))
    await anyio.sleep(20 * MINUTE)
    await _calm_ending(sim)


async def _calm_ending(sim):
    """Every fault ends. The operator only sends funds and retries what is parked."""
    sim.calm_down()
    sim.market.mint.heal()
    actions.fund(sim, 16_384)
    for _ in range(ROUNDS_TO_DRAIN):
        await until_up(sim)
        life = sim.lives.current
        internals.retry(life.machine, trust_provider=False)
        sim.lives.nudge()
        await anyio.sleep(SETTLING_SECONDS + 10 * MINUTE)
        if life is sim.lives.current and sim.lives.is_up and not life.value(internals.WORK_LEFT):
            return
        await anyio.sleep(DAY - sim.clock() % DAY)  # what a clock far ahead has signed is accepted later
