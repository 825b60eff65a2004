import pytest

from tests.builder.aids import HeldModel


@pytest.fixture
def model(console):
    """Gives the console a funded agent, pip, that thinks with it."""
    console.model = HeldModel()
    console.spawn("pip", funds=500_000)
    return console.model
