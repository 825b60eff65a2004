import pytest

from tests.cli.conftest import dormouse, relay_url  # noqa: F401
from tests.mind.aids import obedient_answer
from tests.support.command import in_background
from tests.support.scripted_http import scripted_server


@pytest.fixture
def model_server():
    """The obedient model behind the chat completions API, on loopback."""
    with in_background(scripted_server(obedient_answer)) as server:
        yield server
