"""Fixtures for the whole suite."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def vectors():
    """The folder of test vectors that others published."""
    folder = os.environ.get("DORMOUSE_TEST_VECTORS")
    if folder and Path(folder).is_dir():
        return Path(folder)
    reason = "DORMOUSE_TEST_VECTORS does not name a folder of test vectors"
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
