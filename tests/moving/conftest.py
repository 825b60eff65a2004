import pytest

from dormouse.host.moving import move
from tests.cli.conftest import dormouse, elsewhere, relay_url

__all__ = ["dormouse", "elsewhere", "relay_url"]


@pytest.fixture
def batches_of_two(monkeypatch):
    monkeypatch.setattr(move, "BATCH", 2)
