import asyncio
from contextlib import ExitStack
from types import MappingProxyType

import anyio
import pytest

from dormouse import AgentState, ManagedAgent, ProcessConfig, StateOwnership, StateViolationError
from dormouse.managed import ProcessMemory, current_trace_id

pytestmark = pytest.mark.anyio


class Keeper(ManagedAgent):
    state_ownership = MappingProxyType({"notes": StateOwnership.MEMORY, "route": StateOwnership.ORCHESTRATOR})


def assert_admits_no_tick(agent):
    assert not agent.can_tick
    with pytest.raises(StateViolationError), agent.tick():
        pass


async def test_ticks_need_a_started_agent():
    agent = ManagedAgent()
    assert_admits_no_tick(agent)
    async with agent:
        assert agent.can_tick
    assert_admits_no_tick(agent)


async def test_busy_lasts_while_any_tick_runs_and_a_failed_one_ends_too():
    async with ManagedAgent() as agent:
        with agent.tick():
            with pytest.raises(KeyError), agent.tick():
                raise KeyError
            assert agent.get_state() is AgentState.BUSY
        assert agent.get_state() is AgentState.READY


async def test_pause_admits_nothing_at_once_and_shows_when_ticks_end():
    async with ManagedAgent() as agent:
        with ExitStack() as running:
            running.enter_context(agent.tick())
            idle = asyncio.create_task(agent.wait_idle())
            await agent.pause()
            await anyio.wait_all_tasks_blocked()
            assert_admits_no_tick(agent)
            assert (agent.get_state(), idle.done()) == (AgentState.BUSY, False)
        await idle
        for method, state in [(agent.pause, AgentState.PAUSED)] * 2 + [(agent.resume, AgentState.READY)] * 2:
            await method()
            assert agent.get_state() is state


async def test_a_pause_outlasts_restarts_until_resumed():
    backend = ProcessMemory()
    async with ManagedAgent(backend) as agent:
        await agent.pause()
    async with ManagedAgent(backend) as agent:
        assert agent.get_state() is AgentState.PAUSED
        await agent.resume()
    async with ManagedAgent(backend) as agent:
        assert agent.get_state() is AgentState.READY


async def test_slow_memory_neither_delays_a_pause_nor_reorders_it():
    written = anyio.Event()

    class Slow(ProcessMemory):
        async def save(self, key, value):
            if value:
                await written.wait()
            await super().save(key, value)

    agent = ManagedAgent(Slow())
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(agent.pause)
        await anyio.wait_all_tasks_blocked()
        await agent.startup()
        assert agent.get_state() is AgentState.PAUSED
        tasks.start_soon(agent.resume)
        await anyio.wait_all_tasks_blocked()
        written.set()
    assert (agent.get_state(), await agent.memory.query("paused")) == (AgentState.READY, False)


async def test_each_tick_has_its_own_trace_id():
    async def work(agent, given):
        with agent.tick(given) as trace_id:
            await anyio.lowlevel.checkpoint()
            assert current_trace_id() == agent.read_state("trace_id") == trace_id
        assert current_trace_id() is None
        return trace_id

    async with ManagedAgent() as agent:
        ids = await asyncio.gather(*(work(agent, given) for given in ("from-host", None, None)))
    assert (ids[0], len(set(ids))) == ("from-host", 3)


def test_declared_owners_add_to_those_of_the_base():
    owners = [Keeper().owns_state(key).name for key in ("anything", "notes", "paused", "route", "trace_id")]
    assert owners == ["AGENT", "MEMORY", "MEMORY", "ORCHESTRATOR", "ORCHESTRATOR"]


@pytest.mark.parametrize(("persistence", "kept"), [(StateOwnership.MEMORY, None), (StateOwnership.AGENT, "x")])
async def test_what_outlives_shutdown(persistence, kept):
    agent = Keeper()
    await agent.startup(ProcessConfig(state_persistence=persistence))
    agent.write_state("draft", "x")
    await agent.memory.update("notes", ["a"])
    assert agent.read_state("draft") == "x"
    await agent.shutdown()
    assert (agent.read_state("draft"), await agent.memory.query("notes")) == (kept, ["a"])
    with pytest.raises(StateViolationError):
        agent.write_state("draft", "late")


@pytest.mark.parametrize(
    "breach",
    [
        lambda agent: agent.read_state("notes"),
        lambda agent: agent.write_state("notes", 1),
        lambda agent: agent.write_state("trace_id", 1),
        lambda agent: agent.memory.query("draft"),
        lambda agent: agent.memory.update("draft", 1),
        lambda agent: agent.memory.query("trace_id"),
        lambda agent: agent.memory.update("trace_id", 1),
        lambda agent: agent.tick(context={"draft": 1}).__enter__(),
    ],
)
async def test_a_breach_raises(breach):
    async with Keeper() as agent:
        with pytest.raises(StateViolationError):
            await breach(agent)
        assert agent.get_state() is AgentState.READY


async def test_a_value_in_hand_does_not_change_its_owners_state():
    async with Keeper() as agent:
        notes = ["a"]
        await agent.memory.update("notes", notes)
        notes.append("b")
        (await agent.memory.query("notes")).append("c")
        assert await agent.memory.query("notes") == ["a"]
        with agent.tick(context={"route": ["host"]}):
            agent.read_state("route").append("mine")
            assert agent.read_state("route") == ["host"]
        assert await Keeper().memory.query("notes") is None
