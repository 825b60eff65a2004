"""What happens in a run, and the calm that ends each."""

import anyio

from dormouse.clock import DAY, HOUR, MINUTE
from dormouse.nostr import kinds
from dormouse.store import inbox
from tests.simulation import cast
from tests.simulation.actions import ACTIONS, money, people
from tests.simulation.lives import Fate
from tests.support.fakes import Fault
from tests.support.world import NAME

EPISODES_A_DAY = 2
SHARE_OF_ACTIONS = 0.8  # each seed leaves some out, so that the others meet more often
SETTLING_SECONDS = 2 * HOUR  # longer than any wait between retries
DAYS_TO_DRAIN = 10
STORY_STEPS = "steps before the calm"


async def days_of_trouble(sim, days):
    """Actions come in bursts, because faults matter most while work is under way."""
    rng = sim.rng
    cast.draw_cast(sim)
    sim.spawn(cast.draw_settings(rng), ["Share a thought"] * rng.randrange(2), rng.choice([None, 12, 24]))
    if rng.random() < 0.7:
        money.pay(sim, rng.choice([1500, 5000, 50_000]))
    chosen = {act: weight for act, weight in ACTIONS.items() if act is people.write or rng.random() < SHARE_OF_ACTIONS}
    # A person's slow clock must not date a message before the agent's birth.
    for start in sorted(rng.uniform(HOUR, days * DAY) for _ in range(days * EPISODES_A_DAY)):
        await anyio.sleep_until(start)
        for act in rng.choices(list(chosen), list(chosen.values()), k=rng.randint(4, 14)):
            sim.count("actions")
            await act(sim)
            await anyio.sleep(rng.random() * rng.choice([0, 0.1, 2, 2, 20, 10 * MINUTE]))
    await anyio.sleep_until(days * DAY)


async def talk(sim, fall_behind):
    """One of everything, quickly: asleep, woken, each kind of message, a tool, a long answer and a clean stop."""
    sim.relays = [cast.add_relay(sim, "own")]
    far = cast.add_relay(sim, "far")
    far.faults.information = {"limitation": {"max_content_length": 4096}}
    far.faults.latency = 0.1
    sim.people = owner, ann = [cast.Correspondent(sim.world, name, sim.relays) for name in ("owner", "ann")]
    ann.publish_lists([far], [far], on=sim.relays)
    sim.spawn({"wallet.poll_seconds": HOUR, "schedule.heartbeat_seconds": DAY, "state.save_seconds": 15})
    await anyio.sleep(5)
    fall_behind()
    people.send(sim, owner, kinds.GIFT_WRAP, "{} post this", sim.relays)
    people.send(sim, ann, kinds.LEGACY_DM, "/ping {}", sim.relays)
    await anyio.sleep(5)
    money.pay(sim, 50_000)
    await anyio.sleep(5)
    for kind, text in [(kinds.GIFT_WRAP, "{}"), (kinds.LEGACY_DM, "{} long"), (kinds.NOTE, "{}")]:
        people.send(sim, ann, kind, text, sim.relays)
    await anyio.sleep(30)
    if sim.lives.is_up:
        sim.lives.stop(Fate())
    await anyio.sleep(10)


async def _open_for_business(sim, settings, funds, rent_hours=None):
    """The owner's clock is ahead, so what they write before a revival can be dated after it."""
    sim.relays = [cast.add_relay(sim, "own")]
    sim.people = [cast.Correspondent(sim.world, name, sim.relays) for name in ("owner", "ann")]
    quiet = {"wallet.poll_seconds": HOUR, "schedule.heartbeat_seconds": DAY}
    money.pay(sim, funds)
    sim.owner.skew = 5 * MINUTE
    sim.spawn(quiet | settings, rent_hours=rent_hours)
    await anyio.sleep(0.5)


async def pay(sim, fall_behind):
    """A heartbeat pays the rent, and the wallet's answer is lost. The owner's order fails, and then settles."""
    sim.world.wallet.faults = [Fault(answer_lost=True, pending_for=3), Fault(failed_for=3)]
    await _open_for_business(sim, {"owner.autonomy": "autonomous"}, 50_000, rent_hours=48)
    fall_behind()
    await anyio.sleep(20)
    money.order(sim, sim.owner, kinds.LEGACY_DM, sim.relays)
    await anyio.sleep(20)


async def approve(sim, fall_behind):
    """The owner orders a payment, and approves it."""
    await _open_for_business(sim, {"owner.autonomy": "supervised"}, 50_000)
    sim.approver.delays = [5]
    money.order(sim, sim.owner, kinds.LEGACY_DM, sim.relays)
    await anyio.sleep(4)
    fall_behind()
    await anyio.sleep(20)


async def earn(sim, fall_behind):
    """A top-up wakes the agent. A stranger with no free replies zaps it both ways, and spends the credit."""
    top_ups = {"top_up.below_sats": 2000, "top_up.add_sats": 5000, "top_up.daily_sats": 20_000}
    sim.bank.master.faults = [Fault(answer_lost=True, pending_for=3)]
    await _open_for_business(sim, top_ups | {"limits.sender_ticks_per_day": 0}, 21)
    fall_behind()
    await anyio.sleep(15)
    ann = sim.people[1]
    money.zap_outside(sim, ann, 500, "{}", sim.relays)()
    await anyio.sleep(10)
    await money.zap_the_daemon(sim, ann, 21, "")
    await anyio.sleep(10)


STORIES = {story.__name__: story for story in (talk, pay, approve, earn)}


async def short_story(sim, name, *, stale):
    """With `stale`, relays take no snapshot from the story's `fall_behind()` to its end."""

    def fall_behind():
        if stale:
            sim.for_a_while("state", sim.state_refused(), DAY, "no relay takes the state")

    await STORIES[name](sim, fall_behind)
    sim.count(STORY_STEPS, sim.lives.steps)


async def calm_ending(sim):
    """Every fault ends, and the operator does only what the daemon would ask: funds, resumes and retries.

    People who still wait on the second day buy credit.
    """
    sim.calm_down()
    money.pay(sim, 200_000)
    for day in range(DAYS_TO_DRAIN):
        await _until_up(sim)
        life = sim.lives.current
        life.machine.registry.set_paused(NAME, False)
        for person in sim.people[1:] if day == 1 else ():
            if life.value("SELECT count(*) FROM inbox WHERE sender = ?", person.pubkey):
                money.zap_outside(sim, person, 10_000, "", sim.relays)()
        with life.machine.registry.changing(NAME) as tx:
            inbox.unpark(tx)
        sim.lives.nudge()
        await anyio.sleep(SETTLING_SECONDS)
        if life is sim.lives.current and _is_idle(sim, life):
            return
        # The limits are new then, and what was signed by a clock far ahead is nearer to being accepted.
        await anyio.sleep(DAY - sim.clock() % DAY)


async def _until_up(sim):
    for _ in range(DAY // MINUTE):
        if sim.lives.is_up:
            return
        await anyio.sleep(MINUTE)


def _is_idle(sim, life):
    waiting = life.value("SELECT (SELECT count(*) FROM inbox) + (SELECT count(*) FROM outbox)")
    return sim.lives.is_up and not waiting and sim.bank.is_at_rest and not sim.approver.is_thinking
