"""Goals, their schedules, and what heartbeats do with them."""

from datetime import datetime
from zoneinfo import ZoneInfo

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.base.errors import UsageError
from dormouse.config.schedules import parse_schedule
from dormouse.nostr import kinds
from tests.agent.aids import RICH, history_of
from tests.mind.aids import do, goals_of, live, obedient, pass_time, say
from tests.support.world import in_world

BERLIN = ZoneInfo("Europe/Berlin")
EACH_MINUTE = {"schedule.heartbeat_seconds": 60}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("  Daily  at 8 ", "daily at 08:00 Europe/Berlin"),
        ("every day at 12 am utc", "daily at 00:00 UTC"),
        ("weekdays at 7:30 PM in america/new_york", "mon, tue, wed, thu, fri at 19:30 America/New_York"),
        ("on Mondays and thurs 9.15", "mon, thu at 09:15 Europe/Berlin"),
        ("Every 90 mins", "every 90 minutes"),
        ("hourly", "every hour"),
    ],
)
def test_schedules_as_people_write_them(written, meant):
    schedule = parse_schedule(written, "Europe/Berlin")
    assert (str(schedule), parse_schedule(meant)) == (meant, schedule)


@pytest.mark.parametrize("written", ["", "soon", "daily at 24:00", "every 0 hours", "daily at 8 ../../etc", "0 8 * *"])
def test_a_schedule_that_cannot_be_read_gets_an_example(written):
    with pytest.raises(UsageError, match="like"):
        parse_schedule(written)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 4), st.sampled_from(["2027-03-26", "2027-10-29"]))
def test_a_daily_time_falls_once_a_day_across_a_change_of_the_clocks(hour, start):
    schedule = parse_schedule(f"daily at {hour}:30 Europe/Berlin")
    moment, days = int(datetime.fromisoformat(f"{start}T12:00Z").timestamp()), []
    for _ in range(4):
        moment = schedule.next_after(moment)
        local = datetime.fromtimestamp(moment, BERLIN)
        assert local.hour == hour or (hour, local.hour, local.day) == (2, 3, 28)
        days.append(local.toordinal())
    assert days == list(range(days[0], days[0] + 4))


@pytest.mark.slow
@in_world
async def test_a_scheduled_goal_gets_one_tick_a_day_in_its_time_zone_even_if_marked_done(world):
    await live(world, {"schedule.timezone": "Europe/Berlin", "schedule.heartbeat_seconds": HOUR})
    await say(world.owner, f"/goal add {do('update_goal', id=1, done=True, put_off_hours=500)} | daily at 14:00")
    await pass_time(world, 2 * DAY, step=HOUR)
    worked = [datetime.fromtimestamp(each.at, BERLIN) for each in history_of(world, "heartbeat") if each.steps]
    assert [(moment.day, moment.hour) for moment in worked] == [(15, 14), (16, 14)]
    assert world.status()["owed_sats"] == 200


@in_world
async def test_a_goal_without_a_schedule_is_due_until_it_is_put_off_or_done(world):
    await live(world, EACH_MINUTE, goals=["count nuts"], script=lambda messages, tools: "")

    async def ticks_in(minutes, **update):
        if update:
            await say(world.owner, do("update_goal", id=1, **update))
        before = sum(bool(each.steps) for each in history_of(world, "heartbeat"))
        await anyio.sleep(minutes * MINUTE)
        return sum(bool(each.steps) for each in history_of(world, "heartbeat")) - before

    assert await ticks_in(2) == 2
    world.model.script = obedient
    assert await ticks_in(3, progress="seven so far", put_off_hours=0.05) == 0
    assert await ticks_in(1) == 1 and "progress: seven so far" in world.model.prompts[-1][-1].content
    assert 'Progress: "seven so far"' in await say(world.owner, "/goal")
    assert (await ticks_in(2, done=True), goals_of(world)[0]["status"]) == (0, "done")


@in_world
async def test_goals_that_do_not_all_fit_take_turns_by_priority(world):
    await live(world, EACH_MINUTE | {"mind.memory_tokens": 200})
    for name, priority in [("a", "low"), ("b", "normal"), ("c", "high"), ("d", "normal")]:
        await say(world.owner, f"/goal add {name * 170} | {priority}")
    await anyio.sleep(3 * MINUTE)
    shown = [
        "".join(line[-1] for line in prompt[-1].content.splitlines() if line.startswith("- Goal"))
        for prompt in world.model.prompts
    ]
    assert shown == ["cb", "cd", "cb"]


@pytest.mark.slow
@in_world
async def test_thirty_idle_days_cost_nothing(world):
    await live(world, {"schedule.heartbeat_seconds": 6 * HOUR})
    await pass_time(world, 30 * DAY, step=6 * HOUR)
    beats = history_of(world, "heartbeat")
    assert len(beats) == 30 * 4 + 1 and {(beat.outcome, beat.cost_msat) for beat in beats} == {("idle", 0)}
    assert (world.model.prompts, world.status()["balance_sats"], world.published(kinds.NOTE)) == ([], RICH, [])


@pytest.mark.slow
@in_world
async def test_a_mistyped_order_is_not_taken_for_a_goal(world):
    await live(world, goals=["one", "two", "three"], funds=0)
    for typed in ("help", "remove", "remove two", "remove 1 2", "delete all", "pause 2", "edit 1 more nuts", "2"):
        assert "Nothing has changed" in await say(world.owner, f"/goal {typed}"), typed
    for typed in ("/goals list.", "/goal Show all"):
        assert "3. three" in await say(world.owner, typed)
    for typed in ("rm 1", "Remove goal #2.", "add: Stop spam", "Address the nation"):
        await say(world.owner, f"/goal {typed}")
    assert [goal["text"] for goal in goals_of(world)] == ["three", "Stop spam", "Address the nation"]


@pytest.mark.slow
@in_world
async def test_a_new_goal_and_its_post_are_saved_at_once(world):
    async def revived_goal():
        machine = world.new_machine()
        await machine.revive()
        return machine.rows("goals")[0]

    await live(world, EACH_MINUTE)
    await say(world.owner, f"/goal add {do('post', text='hi')} | daily")
    assert not (await revived_goal())["worked_at"]
    await anyio.sleep(65)
    assert (await revived_goal())["due_at"] > world.clock()
