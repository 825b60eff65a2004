"""Schedules that end, and who may change which goal."""

import anyio
import pytest

import dormouse
from dormouse.base.clock import DAY
from dormouse.base.errors import UsageError
from dormouse.config.zones import local_time
from dormouse.work.mind.goals import NewGoal
from tests.agent.aids import history_of, restart
from tests.mind.aids import PAGE, calls, do, goals_of, live, posts, say
from tests.skills.graphs import block, install, skill
from tests.support.world import in_world

TOKYO = "Asia/Tokyo"


def ticks(world):
    return [each.at for each in history_of(world, "heartbeat") if each.steps]


@in_world
async def test_a_goal_with_one_time_is_worked_on_then_and_ends(world):
    await live(world, {"schedule.timezone": TOKYO, "schedule.heartbeat_seconds": 100})
    answer = await say(world.owner, "/goal add look around | in 20 seconds | Private")
    due = goals_of(world)[0]["due_at"]
    assert answer == f"Added the private goal (once, {local_time(due, TOKYO)})."
    assert f"(normal, private, once, {local_time(due, TOKYO)})" in await say(world.owner, "/goal")
    await anyio.sleep(220)
    assert (ticks(world), goals_of(world)[0]["status"]) == ([due], "done")
    assert "has passed" in await say(world.owner, do("reword_goal", id=1, schedule="yesterday"))
    assert "It is due once, " in await say(world.owner, do("reword_goal", id=1, schedule="tomorrow"))
    await say(world.owner, "when is that?")
    assert f"once, {local_time(goals_of(world)[0]['due_at'], TOKYO)}" in world.model.prompts[-1][0].content


@in_world
async def test_a_goal_that_puts_itself_off_waits_for_a_regular_heartbeat(world):
    await live(world, {"schedule.heartbeat_seconds": DAY})
    await say(world.owner, f"/goal add {do('update_goal', id=1, put_off_hours=0.001)} | in 5 seconds")
    await anyio.sleep(30)
    assert (len(ticks(world)), goals_of(world)[0]["status"]) == (1, "active")


@in_world
async def test_a_request_for_approval_shows_the_next_time(world):
    await live(world, {"schedule.timezone": TOKYO})
    world.web.pages[PAGE] = do("add_goal", text="x", schedule="2040-03-01 9am", private=True)
    asked = await say(world.owner, do("read_page", url=PAGE))
    assert "Add a private goal (normal priority, once, Thu 2040-03-01 09:00 Asia/Tokyo)" in asked


@in_world
async def test_a_heartbeat_changes_only_its_own_goals_and_makes_none_private(world):
    orders = [do(tool, id=2, **given) for tool, given in (("reword_goal", {"text": "x"}), ("update_goal", {"done": 1}))]
    orders += [do("reword_goal", id=3, text="x"), do("add_goal", text="x", private=True)]
    others = [NewGoal("a secret", schedule="monthly", private=True), NewGoal("not due", schedule="monthly")]
    await live(world, {"schedule.heartbeat_seconds": 60}, goals=["".join(orders), *others])
    await anyio.sleep(65)
    assert [outcome for _, outcome in calls(world)[:4]] == ["failed"] * 4
    kept = {goal["id"]: (goal["text"], goal["status"]) for goal in goals_of(world) if goal["id"] > 1}
    assert kept == {2: ("a secret", "active"), 3: ("not due", "active")}
    assert not any("a secret" in message.content for prompt in world.model.prompts for message in prompt)


@in_world
async def test_rewording_keeps_a_goal_private_and_forgets_that_it_read(world):
    await live(world, goals=[NewGoal("old", schedule="monthly", private=True)])
    with world.machine.database() as db:
        db.execute("UPDATE goals SET reads = 1")
    assert "stays private" in await say(world.owner, do("reword_goal", id=1, text="open", private=False))
    await say(world.owner, do("reword_goal", id=1, text="new"))
    assert [(goal["text"], goal["private"], goal["reads"]) for goal in goals_of(world)] == [("new", 1, 0)]


@in_world
async def test_a_skill_with_one_time_runs_once_and_its_answer_joins_the_conversation(world):
    world.spawn()
    blocks = [block("p", "post", text="tick"), block("out", "output")]
    install(world, skill("once", blocks, "p.status>out.value", schedule="in 10 seconds"))
    world.machine.start()
    await anyio.sleep(15)
    await restart(world)
    assert (posts(world), world.machine.rows("skills")[0]["due_at"]) == (["tick"], None)
    assert [turn["text"].splitlines()[0] for turn in world.machine.rows("turns")] == ["/once, on its schedule:"]


def test_a_handler_takes_a_whole_date_and_nothing_that_a_restart_would_move(dormouse_agent):
    with pytest.raises(UsageError, match="whenever it is read"):
        dormouse.every("in 90 minutes")

    @dormouse.every("2029-01-01 00:05")
    def greet(context):
        return "once"

    agent = dormouse_agent(greet)
    agent.skip(minutes=6)
    agent.restart()
    agent.skip(minutes=1)
    assert agent.owner.dms == ["once"]
