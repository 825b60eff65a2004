"""What the builder is given: the library, and runs that can be watched."""

from dataclasses import replace

import anyio
import pytest

from dormouse.base.errors import AlreadyExistsError, NotFoundError, UsageError
from dormouse.host.skill_service import open_skill_service
from dormouse.work.skills import skill_runs
from dormouse.work.skills.cut_off import CUT_OFF
from tests.skills.graphs import ask, divide, install, through
from tests.support.world import NAME, in_world


async def outcome(skills, name, **inputs):
    run = await skills.start(NAME, name, inputs)
    return [seen async for seen in skills.watch(NAME, run.id)][-1]


def reserved_msat(world):
    return world.machine.rows("agents")[0]["reserved_msat"]


@in_world
async def test_a_skill_saves_over_its_own_name_and_no_other(world):
    await world.live()
    async with open_skill_service(world.machine.host) as skills:
        assert (await skills.save(NAME, divide("My Sum"))).name == "my-sum"
        await skills.save(NAME, ask(default=True))
        await skills.save(NAME, divide("my-sum", price_sats=5), replacing="my-sum")
        with pytest.raises(AlreadyExistsError):
            await skills.save(NAME, divide("ASK"), replacing="my-sum")
        with pytest.raises(UsageError, match="incomplete"):
            await skills.save(NAME, replace(divide("my-sum"), links=()), replacing="my-sum")
        with pytest.raises(UsageError, match="already answers plain DMs"):
            await skills.save(NAME, ask("rival", default=True))
        assert (await skills.get(NAME, "my-sum")).price_sats == 5
        await skills.save(NAME, divide(), replacing="my-sum")
        await skills.delete(NAME, "ask")
        assert list(await skills.library(NAME)) == ["divide"]
        with pytest.raises(NotFoundError):
            await skills.library("nobody")


@in_world
async def test_a_run_is_watched_block_by_block_and_outlasts_a_restart(world):
    await world.live(funds=1_000_000)
    install(world, ask(price_sats=500))
    world.model.latency = 5
    async with open_skill_service(world.machine.host) as skills:
        with pytest.raises(UsageError, match="q is missing"):
            await skills.start(NAME, "ask", {"q": " "})
        run = await skills.start(NAME, "ask", {"q": "why?"})
        seen = [each async for each in skills.watch(NAME, run.id)]

    assert {"q": "done", "x": "running", "out": "waiting"} in [each.blocks for each in seen]
    assert [each.state for each in seen] == ["executing"] * (len(seen) - 1) + ["completed"]
    assert (seen[-1].outputs, seen[-1].values) == ({"out": "re: why?"}, {"q.value": "why?", "x.text": "re: why?"})
    assert (seen[-1].cost_msat, world.status()["owed_sats"]) == (100_000, 100)
    await world.machine.stop()
    world.machine.start()
    await anyio.sleep(1)
    async with open_skill_service(world.machine.host) as skills:
        assert await skills.runs(NAME, "ask") == [seen[-1]]


@in_world
async def test_a_sleeping_agent_runs_free_skills_and_says_why_not_the_others(world):
    await world.live({"runway.spawn_grace_seconds": 0})
    install(world, ask(), divide(), through("outer", "run_skill", "q", "out", {"skill": "ask"}))
    async with open_skill_service(world.machine.host) as skills:
        for n in range(skill_runs.RUNS_PER_SKILL + 1):
            assert (await outcome(skills, "divide", a=str(n), b="1")).outputs == {"result": str(n)}
        assert [run.inputs["a"] for run in await skills.runs(NAME, "divide")] == [str(n) for n in range(20, 0, -1)]
        refused = await outcome(skills, "ask", q="x")
        await skills.delete(NAME, "ask")
        broken = await outcome(skills, "outer", q="x")

    assert (refused.state, refused.error_block, "asleep" in refused.error) == ("error", "x", True)
    assert "dormouse fund pip" in refused.error_detail
    assert (broken.state, broken.error_block, "incomplete" in broken.error) == ("error", "x", True)


@in_world
async def test_a_cancelled_run_stops_at_once_and_pays_for_the_call_under_way(world):
    await world.live(funds=1_000_000)
    install(world, ask())
    world.model.latency = 100
    async with open_skill_service(world.machine.host) as skills:
        early = await skills.cancel(NAME, (await skills.start(NAME, "ask", {"q": "x"})).id)
        assert (early.state, world.status()["owed_sats"]) == ("cancelled", 0)
        run = await skills.start(NAME, "ask", {"q": "x"})
        await anyio.sleep(1)
        with anyio.fail_after(1):
            assert (await skills.cancel(NAME, run.id)).state == "cancelled"

    assert (world.status()["owed_sats"], reserved_msat(world), world.machine.rows("inbox")) == (100, 0, [])


@pytest.mark.parametrize("with_console", [True, False])
@in_world
async def test_a_run_cut_off_by_a_crash_ends_in_error_and_frees_its_reservation(world, with_console):
    await world.live(funds=1_000_000)
    install(world, ask())
    world.model.latency = 100
    async with open_skill_service(world.machine.host) as skills:
        run = await skills.start(NAME, "ask", {"q": "x"})
        await anyio.sleep(1)
        await world.machine.crash()
    assert reserved_msat(world) == 100_000

    world.machine.start()
    await anyio.sleep(1)
    if with_console:
        async with open_skill_service(world.machine.host) as skills:
            assert (await skills.run(NAME, run.id)).error == CUT_OFF
    await anyio.sleep(2)

    assert [row["state"] for row in world.machine.rows("skill_runs")] == ["error"]
    assert (reserved_msat(world), len(world.model.prompts), world.machine.rows("inbox")) == (0, 1, [])
