"""The world of `dormouse.testing`, with relays, a wallet and a web that can be given faults.

@in_world
async def test_it_answers(world):
    await world.live(funds=100_000)
    alice = world.person()
    alice.dm("hello")
    await anyio.sleep(5)
    assert alice.texts() == ["re: hello"]
"""

import inspect
import os
import random
import tempfile
from pathlib import Path

from dormouse.base.waiting import owned_tasks
from dormouse.host.room import Room
from dormouse.plugins.base import Plugins
from dormouse.testing.machine import NAME, RUN_ID
from dormouse.testing.virtual_time import run_virtual
from dormouse.testing.world import RELAY, World
from tests.support.fake_web import FakeAdapters, FakeWeb
from tests.support.fakes import FakeWallet
from tests.support.relays import FaultyNetwork

__all__ = ["NAME", "RELAY", "RUN_ID", "FaultyWorld", "in_world"]


def in_world(test):
    """Runs an async test on virtual time, with a FaultyWorld as its first argument."""

    def run(**fixtures):
        async def main():
            with tempfile.TemporaryDirectory() as folder:
                async with owned_tasks() as tasks:
                    await test(FaultyWorld(Path(folder), tasks), **fixtures)

        random.seed(test.__name__)
        run_virtual(main)

    signature = inspect.signature(test)
    run.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    run.__name__, run.__doc__ = test.__name__, test.__doc__
    return run


class FaultyWorld(World):
    network_type = FaultyNetwork
    wallet_type = FakeWallet

    def __init__(self, folder, tasks):
        super().__init__(folder, tasks)
        self.web = FakeWeb(self.clock)
        self.plugins = Plugins(tools=self.web.tools)
        self.other_models = {}  # by name
        self.mints = {}  # by address, for an agent whose wallet.kind is cashu

    def new_machine(self):
        machine = super().new_machine()
        if seconds := os.environ.get("DORMOUSE_TEST_IDLE_SECONDS"):  # even a lone agent is then put away
            machine.room = Room(few=0, idle_seconds=float(seconds))
        return machine

    def adapters(self):
        return FakeAdapters(self)
