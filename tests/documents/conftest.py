from tests.cli.conftest import dormouse, elsewhere, relay_url

__all__ = ["dormouse", "elsewhere", "relay_url"]
