"""Short, fixed scenarios. They are cheap enough to be run once for each of their steps, with a crash there."""

import anyio

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.nostr import kinds
from dormouse.nostr.dm import write_dm
from dormouse.nostr.events import expiration_tags
from dormouse.nostr.keys import Keys
from tests.simulation import cast, plugin
from tests.simulation.actions import clocks, handlers, machine, money, people, relays, sales
from tests.simulation.actions.spells import changed
from tests.simulation.lives import Fate
from tests.simulation.troubles import WRITING
from tests.support.fakes import Fault

STORY_STEPS = "steps before the calm"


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


async def _open_for_business(sim, settings, funds, rent_hours=None, news_hours=None, watch_sats=None):
    """The owner's clock is ahead, so what they write before a revival can be dated after it."""
    sim.relays = [cast.add_relay(sim, "own")]
    sim.people = [cast.Correspondent(sim.world, name, sim.relays) for name in ("owner", "ann", "bob")]
    quiet = {"wallet.poll_seconds": HOUR, "schedule.heartbeat_seconds": DAY}
    money.pay(sim, funds)
    sim.owner.skew = 5 * MINUTE
    sim.spawn(quiet | settings, rent_hours=rent_hours)
    if watch_sats:
        sim.duties.begin(watch_sats)
    if news_hours:
        sim.duties.add_reading_goal(news_hours)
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


async def sell(sim, fall_behind):
    """A stranger pays for two skills. Their third run fails halfway, and someone else orders and never pays."""
    await _open_for_business(sim, {}, 50_000)
    fall_behind()
    sales.order_without_paying(sim, "echo")
    for text in ("/echo {}", "/write {}", "/write {} spoil"):
        people.send(sim, sim.people[1], kinds.LEGACY_DM, text, sim.relays)
        await anyio.sleep(10)


async def think(sim, fall_behind):
    """For each way of paying the model: a tick of two steps, and one of one."""
    sim.world.wallet.faults = [Fault(answer_lost=True, pending_for=3)]
    await _open_for_business(sim, {"owner.autonomy": "autonomous"}, 50_000)
    people.send(sim, sim.owner, kinds.LEGACY_DM, "{} post this", sim.relays)
    await anyio.sleep(20)
    fall_behind()
    people.send(sim, sim.people[1], kinds.LEGACY_DM, "{}", sim.relays)
    await anyio.sleep(10)


async def weather(sim, fall_behind):
    """Hours of downtime, a model and a relay that fail, a stranger at their limit, a move, and the old home again."""
    await _open_for_business(sim, {"limits.sender_ticks_per_day": 2, "owner.autonomy": "autonomous"}, 50_000)
    ann, [relay] = sim.people[1], sim.relays
    if sim.lives.is_up:
        sim.lives.stop(Fate(3 * HOUR))
    await anyio.sleep(10)
    money.order(sim, ann, kinds.LEGACY_DM, sim.relays)
    people.send(sim, ann, kinds.GIFT_WRAP, "{}", sim.relays)
    await anyio.sleep(3 * HOUR - 15)
    sim.for_a_while("model", changed(sim.model, down=True), 10, "the model is down")
    await anyio.sleep(10)
    people.send(sim, ann, kinds.NOTE, "{}", sim.relays)
    relays.afflict(sim, relay, {"refuse_events": "error: not now"}, [WRITING], MINUTE)
    await anyio.sleep(3 * MINUTE)
    if sim.lives.is_up:
        sim.lives.stop(Fate(disk_lost=True))
    await anyio.sleep(10)
    await machine.start_an_old_home(sim)
    fall_behind()


async def hold(sim, fall_behind):
    """Two invoiced orders outlast a full inbox and a leap of the clock. A third lapses, and is then paid."""
    limits = {"limits.waiting_messages": 3, "limits.sender_ticks_per_day": 0, "state.save_seconds": 15}
    await _open_for_business(sim, limits | {"wallet.poll_seconds": DAY}, 50_000)
    sim.buyers.delays = [10 * MINUTE]
    await sales.order_and_pay_late(sim)
    for _ in range(2):
        people.send(sim, sim.people[1], kinds.LEGACY_DM, "/echo {}", sim.relays)
    await anyio.sleep(2 * MINUTE)  # by when a snapshot has them; read anew, they could be pushed out unbilled
    fall_behind()
    now = int(sim.world.clock())
    for _ in range(4):  # these disappear in a day, or they would wait for a month
        tags = expiration_tags(now + DAY)
        event, _ = write_dm(
            Keys.generate(), sim.world.keys.pubkey, "hi", kind=kinds.LEGACY_DM, created_at=now, tags=tags
        )
        sim.relays[0].add(event)
    await anyio.sleep(10)
    clocks.leap(sim)
    await anyio.sleep(10 * MINUTE)


async def abuse(sim, fall_behind):
    """A message that the server fails on, an absurd token count, endless refunds, and a withdrawal after a revival."""
    await _open_for_business(sim, {"limits.strangers_daily_sats": 1000}, 50_000)
    owner, ann, bob = sim.people
    sim.for_a_while("server", changed(sim.model, balks=True), 12, "the server fails on one message")
    for person, text in ((ann, "{} awkward"), (owner, "{} miscount")):
        people.send(sim, person, kinds.LEGACY_DM, text, sim.relays)
        await anyio.sleep(2)
    await sales.keep_being_refunded(sim, bob, 3)
    await anyio.sleep(10)
    if sim.lives.is_up:
        sim.lives.stop(Fate(disk_lost=True))
    await anyio.sleep(5 * MINUTE)
    fall_behind()
    money.pay(sim, -25_000)
    await anyio.sleep(10)


async def handle(sim, fall_behind):
    """A handler tips a stranger whose clock is ahead, counts, asks, and passes messages on, one after asking."""
    sim.run_the_plugin()
    await _open_for_business(sim, {"owner.autonomy": "autonomous"}, 50_000)
    owner, ann, bob = sim.people
    owner.skew, ann.skew = 0, 5 * MINUTE
    await anyio.sleep(5)
    fall_behind()
    for person, kind, job in (
        (ann, kinds.LEGACY_DM, plugin.TIP),
        (bob, kinds.NOTE, plugin.COUNT),
        (owner, kinds.GIFT_WRAP, plugin.ASK),
        (bob, kinds.LEGACY_DM, plugin.SCREEN),
        (bob, kinds.LEGACY_DM, "and no more"),
    ):
        handlers.send(sim, person, kind, job, sim.relays)
        await anyio.sleep(5)


async def watch(sim, fall_behind):
    """Two notes and a POST ask to be paid and answered twice, and then come again. A third note is past the budget."""
    await _open_for_business(sim, {"owner.autonomy": "autonomous"}, 50_000, watch_sats=250)
    await anyio.sleep(5)
    fall_behind()
    sim.duties.post("{} pay this", again_after=20)
    for text in ("{} twice", "{} pay this", "{}"):
        await anyio.sleep(15)
        sim.duties.write_note(sim.people[1], text, sim.relays)
    await anyio.sleep(10)
    if sim.lives.is_up:
        sim.lives.stop(Fate())
    await anyio.sleep(10)


async def flood(sim, fall_behind):
    """Notes use up the hashtags' share of the watches' allowance, and a POST still gets its turn."""
    await _open_for_business(sim, {"owner.autonomy": "autonomous", "limits.daily_sats": 1000}, 50_000, watch_sats=5000)
    fall_behind()
    for _ in range(4):
        await anyio.sleep(15)
        sim.duties.write_note(sim.people[1], "{}", sim.relays)
    await anyio.sleep(15)
    sim.duties.post("{}", again_after=20)
    await anyio.sleep(30)


async def cheat(sim, fall_behind):
    """With prepaid credit, the provider overcharges once, and later keeps its answers too. An order follows each."""
    await _open_for_business(sim, {}, 50_000)
    sim.buyers.delays = [MINUTE]
    fall_behind()
    for seconds in (0, 50):
        people.send(sim, sim.people[1], kinds.LEGACY_DM, "/write {}", sim.relays)
        await anyio.sleep(5)
        sim.for_a_while("provider", changed(sim.provider, loses_answers=True), seconds, "the provider loses answers")
        people.send(sim, sim.people[2], kinds.LEGACY_DM, "{} miscount", sim.relays)
        await anyio.sleep(10 * MINUTE)


async def plan(sim, fall_behind):
    """One goal pays the rent, and another reads a page that asks to be paid. A reminder comes while the model works."""
    sim.model.latency = 25
    await _open_for_business(sim, {"owner.autonomy": "autonomous"}, 50_000, rent_hours=48, news_hours=48)
    sim.duties.remind(1)
    await anyio.sleep(10)
    fall_behind()
    await anyio.sleep(3 * MINUTE)


_ALL = (talk, pay, approve, earn, sell, think, weather, hold, abuse, handle, watch, flood, cheat, plan)
STORIES = {story.__name__: story for story in _ALL}
QUIET_SECONDS = {"hold": 4 * DAY}  # after the story, in which its order lapses; no sweep crashes there


async def short_story(sim, name, *, stale):
    """With `stale`, relays take no snapshot from the story's `fall_behind()` to its end."""

    def fall_behind():
        if stale:
            sim.for_a_while("state", sim.state_refused(), DAY, "no relay takes the state")

    await STORIES[name](sim, fall_behind)
    sim.count(STORY_STEPS, sim.lives.steps)
    await anyio.sleep(QUIET_SECONDS.get(name, 0))
