"""Money moves in the wallet, by others' doing."""


def pay(sim, sats):
    sim.note(f"the wallet moves by {sats} sats")
    sim.count("wallet movements")
    sim.world.wallet.receive(sats)


async def fund(sim):
    pay(sim, sim.rng.choice([21, 1200, 1200, 3000, 30_000]))


async def withdraw(sim):
    """The operator empties the wallet, or takes half, which may put the agent to sleep."""
    held_sats = sum(payment.amount_msat - payment.fee_msat for payment in sim.world.wallet.payments) // 1000
    if sats := held_sats // sim.rng.choice([1, 2]):
        pay(sim, -sats)


ACTIONS = {fund: 4, withdraw: 1}
