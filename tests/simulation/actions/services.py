"""The wallet and the model fail."""

from tests.simulation.actions.spells import changed, some_seconds


async def break_the_wallet(sim):
    fault = sim.rng.choice([{"down": True}, {"pushes": False}, {"latency": 5}])
    sim.for_a_while("wallet", changed(sim.world.wallet, **fault), some_seconds(sim.rng), f"the wallet has {fault}")
    sim.count("wallet faults")


async def break_the_model(sim):
    fault = sim.rng.choice([{"down": True}, {"latency": 90}, {"chokes_on_results": True}])
    sim.for_a_while("model", changed(sim.model, **fault), some_seconds(sim.rng), f"the model has {fault}")
    sim.count("model faults")


ACTIONS = {break_the_wallet: 2, break_the_model: 2}
