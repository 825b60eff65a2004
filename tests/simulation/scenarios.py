"""What happens in a long run, and the calm that ends every run."""

import anyio

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.nostr import kinds
from tests.simulation import cast, internals
from tests.simulation.actions import ACTIONS, duties, handlers, money, people
from tests.simulation.prices import PREPAID

SHARE_OF_ACTIONS = 0.8  # each seed leaves some out, so that the others meet more often
SETTLING_SECONDS = 2 * HOUR  # longer than any wait between retries
DAYS_TO_DRAIN = 10


async def days_of_trouble(sim, days, *, with_duties):
    """Actions come in bursts, about one a day, because faults matter most while work is under way."""
    rng = sim.rng
    cast.draw_cast(sim)
    sim.spawn(cast.draw_settings(rng), ["Share a thought"] * rng.randrange(2), rng.choice([None, 12, 24]))
    if with_duties:
        sim.duties.begin(rng.choice([100, 250, 5000]))
        if rng.random() < 0.5:
            sim.duties.add_reading_goal(48)
    if rng.random() < 0.7:
        money.pay(sim, rng.choice([1500, 5000, 50_000]))
    chosen = {act: weight for act, weight in ACTIONS.items() if act is people.write or rng.random() < SHARE_OF_ACTIONS}
    chosen |= handlers.ACTIONS if sim.has_plugin else {}
    chosen |= duties.ACTIONS if with_duties else {}
    # A person's slow clock must not date a message before the agent's birth.
    for start in sorted(rng.uniform(HOUR, days * DAY) for _ in range(days)):
        await anyio.sleep_until(start)
        for act in rng.choices(list(chosen), list(chosen.values()), k=rng.randint(4, 16)):
            sim.count("actions")
            await act(sim)
            await anyio.sleep(rng.random() * rng.choice([0, 0.1, 2, 2, 20, 10 * MINUTE]))
    await anyio.sleep_until(days * DAY)


async def calm_ending(sim):
    """Every fault ends, and the operator does only what the daemon would ask: funds, resumes and retries.

    People who still wait on the second day buy credit.
    """
    sim.calm_down()
    money.pay(sim, 200_000)
    await _drain(sim)
    if sim.pricing == PREPAID:  # the books are set to the node's figure only before a call
        people.send(sim, sim.owner, kinds.LEGACY_DM, "{}", sim.relays)
        await _drain(sim)


async def _drain(sim):
    for day in range(DAYS_TO_DRAIN):
        await until_up(sim)
        life = sim.lives.current
        internals.set_paused(life.machine, False)
        for person in sim.people[1:] if day == 1 else ():
            if life.value(internals.WAITING_FROM, person.pubkey):
                money.zap_outside(sim, person, 10_000, "", sim.relays)()
        if trusts := any("gave no answer" in text for text in sim.owner.texts()):
            sim.provider.trusted_at.append(anyio.current_time())
        internals.retry(life.machine, trust_provider=trusts)
        sim.lives.nudge()
        await anyio.sleep(SETTLING_SECONDS)
        if life is sim.lives.current and _is_idle(sim, life):
            await anyio.sleep(sim.settings.state.save_seconds + MINUTE)  # the last work may have only just ended
            if _is_idle(sim, life):
                return
        # The limits are new then, and what was signed by a clock far ahead is nearer to being accepted.
        await anyio.sleep(DAY - sim.clock() % DAY)


async def until_up(sim):
    for _ in range(DAY // MINUTE):
        if sim.lives.is_up:
            return
        await anyio.sleep(MINUTE)


def _is_idle(sim, life):
    waiting = life.value(internals.WORK_LEFT)
    people_are_done = not (sim.approver.is_thinking or sim.buyers.are_paying or sim.duties.posts_under_way)
    return sim.lives.is_up and not waiting and sim.bank.is_at_rest and people_are_done
