"""The fixtures of the command line's tests."""

from tests.cli.conftest import dormouse  # noqa: F401
