"""A day in the market with bursts of trade and faults; short stories, which the sweep crashes; and the calm."""

from functools import partial

import anyio

from dormouse.base.clock import DAY, HOUR, MINUTE
from tests.simulation import internals
from tests.simulation.actions import machine, relays, services
from tests.simulation.scenarios import SETTLING_SECONDS, until_up
from tests.simulation.stories import STORY_STEPS
from tests.simulation.trade import actions
from tests.simulation.trade.cheats import HABITS, NAG, THIEF
from tests.simulation.trade.record import HTTP, NOSTR, PROTOCOLS
from tests.simulation.trade.strangers import TRICKS

BURSTS = 3
ROUNDS_TO_DRAIN = 4
ACTIONS = actions.ACTIONS | {
    machine.crash_at_a_step: 8,
    machine.kill: 1,
    machine.stop: 1,
    machine.lose_the_disk_behind_a_stale_snapshot: 1.5,
    machine.fill_the_disk: 0.5,
    services.break_the_wallet: 1.5,
}
# The relays are shared, and only one agent's Simulation may keep track of which is faulty.
RELAY_ACTIONS = {act: 2.5 * weight / sum(relays.ACTIONS.values()) for act, weight in relays.ACTIONS.items()}


async def day_of_trade(market):
    first = market.agents[0]
    rng = first.rng
    market.lay_out(quirks=rng.randrange(2), own_relays=[rng.randrange(2) for _ in market.agents])
    for sim in market.agents:
        sim.work, sim.approver.delays = actions.WORK, [1, 1, 10, 10 * MINUTE]
        sim.bank.fault_chance = rng.choice([0, 0.3])
        named = [market.stalls[seller, protocol] for seller in (sim.other, NAG, THIEF) for protocol in PROTOCOLS]
        trusted = {stall: rng.choice([700, 2000] if stall.agent else [120]) for stall in named if rng.random() < 0.7}
        autonomy = rng.choice(["supervised", "bounded", "autonomous", "autonomous"])
        market.open(sim, {"owner.autonomy": autonomy, "state.save_seconds": rng.choice([300, HOUR])}, trusted)
    chosen = ACTIONS | RELAY_ACTIONS
    for start in sorted(rng.uniform(MINUTE, 20 * HOUR) for _ in range(BURSTS)):
        await anyio.sleep_until(start)
        for act in rng.choices(list(chosen), list(chosen.values()), k=rng.randint(4, 10)):
            first.count("actions")
            await act(first if act in RELAY_ACTIONS else rng.choice(market.agents))
            await anyio.sleep(rng.random() * rng.choice([0, 0.1, 2, 2, 20, 5 * MINUTE]))
    await anyio.sleep(20 * MINUTE)


async def _open_for_business(market, trusted=()):
    market.lay_out()
    for sim in market.agents:
        market.open(sim, {}, dict(trusted() if trusted else ()))
    await anyio.sleep(5)


async def _one_trade(market, fall_behind, *, protocol, is_buyer):
    """The first agent, which the sweep crashes, buys or sells one run."""
    await _open_for_business(market)
    buyer, seller = market.agents if is_buyer else reversed(market.agents)
    fall_behind()
    actions.order(buyer, market.stalls[seller, protocol])
    await anyio.sleep(4 * MINUTE)


async def retry(market, fall_behind):
    """On each protocol, a paid run fails once."""
    await _open_for_business(market)
    fall_behind()
    for protocol in PROTOCOLS:
        actions.order(market.agents[0], market.stalls[market.agents[1], protocol], " flaky")
        await anyio.sleep(MINUTE)


async def cheats(market, fall_behind):
    """The owner orders from each cheat, and a goal then goes back to the thieves, whom the owner had trusted."""
    sim = market.agents[0]
    await _open_for_business(market, lambda: {market.stalls[THIEF, protocol]: 500 for protocol in PROTOCOLS})
    fall_behind()
    for protocol in PROTOCOLS:
        for habit in HABITS:
            actions.order(sim, market.stalls[habit, protocol])
            await anyio.sleep(3 * MINUTE)
        actions.set_goal(sim, market.stalls[THIEF, protocol], 1000)
    await anyio.sleep(HOUR)


async def tricks(market, fall_behind):
    """Strangers try each trick on each protocol."""
    await _open_for_business(market)
    fall_behind()
    for protocol in PROTOCOLS:
        for trick in TRICKS:
            actions.play_trick(market.agents[0], protocol, trick, [0, 10])
            await anyio.sleep(30)


async def greed(market, fall_behind):
    """One goal buys until its budget is spent, and another until the seller's daily amount is."""
    sim, seller = market.agents
    with_budget, without = (partial(market.stalls.get, (seller, protocol)) for protocol in PROTOCOLS)
    await _open_for_business(market, lambda: {with_budget(): 5000, without(): 700})
    fall_behind()
    actions.set_goal(sim, with_budget(), 800)
    actions.set_goal(sim, without())
    await anyio.sleep(HOUR + 10 * MINUTE)


STORIES = {
    f"{verb}-{protocol}": partial(_one_trade, protocol=protocol, is_buyer=verb == "buy")
    for verb in ("buy", "sell")
    for protocol in (HTTP, NOSTR)
} | {story.__name__: story for story in (retry, cheats, tricks, greed)}


async def short_story(market, name, *, stale):
    sim = market.agents[0]

    def fall_behind():
        if stale:
            sim.for_a_while("state", sim.state_refused(), DAY, "no relay takes the state")

    await STORIES[name](market, fall_behind)
    sim.count(STORY_STEPS, sim.lives.steps)


async def calm_ending(market):
    """Every fault ends, and the operators only retry what is parked."""
    for sim in market.agents:
        sim.calm_down()
    for _ in range(ROUNDS_TO_DRAIN):
        for sim in market.agents:
            await until_up(sim)
            internals.retry(sim.lives.current.machine, trust_provider=False)
            sim.lives.nudge()
        await anyio.sleep(SETTLING_SECONDS)
        if all(map(_is_idle, market.agents)):
            return
        await anyio.sleep(2 * SETTLING_SECONDS)


def _is_idle(sim):
    is_at_rest = sim.lives.is_up and sim.bank.is_at_rest and not sim.approver.is_thinking
    return is_at_rest and not sim.lives.current.value(internals.WORK_LEFT)
