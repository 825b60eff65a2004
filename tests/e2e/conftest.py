from contextlib import ExitStack

import pytest

from dormouse.base.clock import system_clock
from dormouse.sandbox.relay import EmbeddedRelay, serve_relay
from tests.e2e.aids import EchoModel
from tests.e2e.scripted_mind import scripted_mind
from tests.support.command import Command, in_background


@pytest.fixture
def new_machine(tmp_path):
    """`new_machine(**variables)` gives the command on an empty home."""
    with ExitStack() as machines:
        homes = (tmp_path / f"home-{number}" for number in range(100))
        yield lambda **variables: machines.enter_context(Command(next(homes), **variables))


@pytest.fixture
def dormouse(new_machine):
    return new_machine()


@pytest.fixture
def relay_url():
    """The embedded relay, for tests that are about the process and not about relays."""
    with in_background(serve_relay(EmbeddedRelay(system_clock))) as url:
        yield url


@pytest.fixture
def model():
    with EchoModel() as server:
        yield server


@pytest.fixture
def mind():
    with scripted_mind() as server:
        yield server
