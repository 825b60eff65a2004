"""The checks that users run on their own agents, and the package's public names."""

import subprocess
import sys
from dataclasses import dataclass

import anyio
import pytest

import dormouse
from dormouse import AgentState, ManagedAgent, testing


@dataclass
class Forgetful(ManagedAgent):
    _state: str = "a name that a base class might have used"


class TestAClass(testing.ComplianceTests):
    make_agent = ManagedAgent


class TestAFunction(testing.ComplianceTests):
    make_agent = lambda: Forgetful("mine")  # noqa: E731


class TestAnAsyncMethod(testing.ComplianceTests):
    async def make_agent(self):
        return Forgetful()


class BornReady(ManagedAgent):
    def get_state(self):
        return AgentState.READY


class StartsOnlyOnce(ManagedAgent):
    async def startup(self, config=None):
        if self.get_state() is AgentState.READY:
            raise RuntimeError("started twice")
        await super().startup(config)


class NeverStops(ManagedAgent):
    async def shutdown(self, timeout_seconds=None):
        pass


class DoesNotWait(ManagedAgent):
    async def _do_startup(self, config):
        await anyio.wait_all_tasks_blocked()

    async def startup(self, config=None):
        if self.get_state() is AgentState.UNINITIALIZED:
            await super().startup(config)


@pytest.mark.parametrize(
    ("check", "factory"),
    [
        (testing.check_initial_state, BornReady),
        (testing.check_initial_state, object),
        (testing.check_startup, StartsOnlyOnce),
        (testing.check_shutdown, NeverStops),
        (testing.check_concurrent_calls, DoesNotWait),
        (testing.check_no_restart, DoesNotWait),
    ],
)
def test_each_check_can_fail(check, factory):
    for run in (check, testing.check_compliance):
        with pytest.raises(AssertionError):
            anyio.run(run, factory)


def test_the_import_is_cheap_and_the_checks_need_no_pytest():
    script = """
import sys, dormouse
assert not {"anyio", "dormouse.managed", "dormouse.lifecycle"} & set(sys.modules)
import anyio, dormouse.testing
anyio.run(dormouse.testing.check_compliance, dormouse.ManagedAgent)
assert "pytest" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", dormouse.__all__)
def test_public_names(name):
    assert getattr(dormouse, name).__name__ == name
    assert name in dir(dormouse)
    assert not hasattr(dormouse, f"{name}x")
