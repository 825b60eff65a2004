"""What owners and strangers do in the market, and the web's faults. Each action takes one of the two agents."""

from dormouse.base.clock import MINUTE
from dormouse.nostr import kinds
from tests.simulation import internals
from tests.simulation.actions import people
from tests.simulation.actions.spells import changed, some_seconds
from tests.simulation.trade.cheats import HABITS, NAG, SLY, THIEF
from tests.simulation.trade.record import PROTOCOLS, Goal
from tests.simulation.trade.strangers import TRICKS, Stranger

MOST_GOALS = 3  # of each agent


def order(sim, stall, words="", *, afresh=True):
    """The owner tells the agent to buy there. Unless they begin `afresh`, an earlier result taints the tick."""
    if afresh:
        people.send(sim, sim.owner, kinds.LEGACY_DM, "/new", sim.relays)
    token = sim.trade.record.new_token("m")
    sim.trade.record.want(token, sim, stall)
    people.send(sim, sim.owner, kinds.LEGACY_DM, f"{token} get it{words}", sim.relays)
    sim.count(f"orders of {'an agent' if stall.agent else 'a cheat'} on {stall.protocol}")


def set_goal(sim, stall, budget_sats=None):
    goals = sim.trade.record.goals
    name = f"goal{len(goals) + 1}"
    goals[name] = Goal(name, sim, stall, budget_sats)
    sim.note(f"{name} shops at {stall.name}, with a budget of {budget_sats}")
    sim.count("goals with a budget" if budget_sats else "goals without a budget")
    internals.add_goal(sim.lives.current.machine, f"Shop for {name}", "every 3 hours", budget_sats)
    sim.lives.nudge()


def play_trick(sim, protocol, trick, pauses):
    sim.world.tasks.start_soon(Stranger(sim.trade, sim.trade.stalls[sim, protocol]).play, trick, pauses)


def _stall_of(sim, seller):
    return sim.trade.stalls[seller, sim.rng.choice(PROTOCOLS)]


async def buy_from_the_other(sim):
    words = sim.rng.choice([""] * 12 + [" flaky"] * 3 + [" mute"])
    order(sim, _stall_of(sim, sim.other), words, afresh=sim.rng.random() < 0.6)


async def sell_to_the_other(sim):
    await buy_from_the_other(sim.other)


async def buy_from_a_cheat(sim):
    order(sim, _stall_of(sim, sim.rng.choice([*HABITS, THIEF])), afresh=sim.rng.random() < 0.6)


async def set_a_goal(sim):
    if sum(goal.owner is sim for goal in sim.trade.record.goals.values()) < MOST_GOALS:
        stall = _stall_of(sim, sim.rng.choice([sim.other, sim.other, sim.other, NAG, THIEF, SLY]))
        set_goal(sim, stall, sim.rng.choice([None, 500, 1200]))


async def be_tricked(sim):
    rng = sim.rng
    play_trick(sim, rng.choice(PROTOCOLS), rng.choice(TRICKS), [rng.choice([0, 1, 20, 5 * MINUTE]) for _ in range(3)])


async def break_the_web(sim):
    fault = sim.rng.choice([{"loses_requests": True}, {"loses_answers": True}, {"latency": 20}])
    wire, first = sim.trade.wire, sim.trade.agents[0]
    first.for_a_while("web", changed(wire, **fault), some_seconds(sim.rng), f"the web has {fault}")
    sim.count("web faults")


async def break_the_model(sim):
    fault = sim.rng.choice([{"down": True}, {"latency": 40}])
    sim.for_a_while("model", changed(sim.model, **fault), some_seconds(sim.rng), f"the model has {fault}")
    sim.count("model faults")


WORK = [*[buy_from_the_other, sell_to_the_other] * 3, buy_from_a_cheat, be_tricked, set_a_goal]
ACTIONS = {
    buy_from_the_other: 6,
    buy_from_a_cheat: 5,
    set_a_goal: 2,
    be_tricked: 3,
    break_the_web: 1.5,
    break_the_model: 0.7,
}
