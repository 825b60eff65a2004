"""rust-nostr's relay, held to strfry's default limits. No registry that the tools come from has strfry itself."""

import json
import resource
import sys

from tests.support.real.relays import Relay
from tests.support.real.server import Server
from tests.support.real.strfry_front import FILTER_LIMIT
from tests.support.real.tools import HERE, bare_environment


class StrictRelay(Server):
    """`url` has the limits. With `auth`, a socket there reads kinds 4 and 1059 only of the one key that it has proved.

    `open_url` is the same relay with none of that, for the people whom a benchmark plays.
    """

    def __init__(self, folder, *, auth=False):
        super().__init__(folder)
        self.behind = Relay(folder / "behind", "rust-nostr", fast=True, max_limit=FILTER_LIMIT)
        self.url, self.open_url = f"ws://127.0.0.1:{self.port}", self.behind.url
        options = {"port": self.port, "behind": self.open_url, "auth": auth}
        self.command = [sys.executable, "-P", HERE / "strfry_front.py", json.dumps(options)]
        self.environment = bare_environment(folder)

    def start(self):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # both inherit it, and AUTH takes a socket an agent
        self.behind.start()
        super().start()

    def stop(self):
        super().stop()
        self.behind.stop()
