"""Three relays that others wrote. Each keeps its events across `stop` and `start`."""

import json

from tests.support.real.server import Server
from tests.support.real.tools import HERE, bare_environment, node_script, tool

RELAY_KINDS = ("rust-nostr", "nostr-relay", "nostr-relay-core")


class Relay(Server):
    """A relay of one of `RELAY_KINDS`. An option that the kind lacks raises `TypeError`.

    auth            NIP-42. rust-nostr then demands it for everything, or with "dm" only to read gift wraps;
                    nostr-relay-core demands it to read kind 4; nostr-relay only offers it.
    fast            Lifts rust-nostr's 60 events a minute. The others have no rate limit to lift.
    max_event_size  Characters of content: 4096 by default on nostr-relay, 102400 on nostr-relay-core.
    max_limit       The most events that one query returns (rust-nostr and nostr-relay).
    in_memory       rust-nostr then takes events many times faster, and forgets them when it stops.
    """

    def __init__(self, folder, kind, *, fast=False, **options):
        super().__init__(folder)
        self.kind = kind
        self.url = f"ws://127.0.0.1:{self.port}"
        self.environment = bare_environment(folder)
        match kind:
            case "rust-nostr":
                self._use_rust_nostr(fast=fast, **options)
            case "nostr-relay":
                self._use_nostr_relay(**options)
            case "nostr-relay-core":
                self._use_nostr_relay_core(**options)
            case _:
                raise ValueError(f"{kind!r} is not one of {RELAY_KINDS}")

    def _use_rust_nostr(self, *, fast, auth=False, max_limit=None, in_memory=False):
        options = {"port": self.port, "auth": auth, "fast": fast, "max_limit": max_limit, "in_memory": in_memory}
        self.command = [tool("relays/bin/python"), "-P", HERE / "rust_nostr_relay.py", json.dumps(options)]

    def _use_nostr_relay(self, *, auth=False, max_event_size=4096, max_limit=6000):
        checks = ("is_not_too_large", "is_signed", "is_recent")
        settings = {
            "gunicorn": {"bind": f"127.0.0.1:{self.port}", "workers": 1},
            "max_event_size": max_event_size,
            "max_limit": max_limit,
            "authentication": {"enabled": bool(auth), "relay_urls": [self.url, f"{self.url}/"]},
            "storage": {
                "sqlalchemy.url": "sqlite+aiosqlite:///events.sqlite3",
                "validators": [f"nostr_relay.validators.{check}" for check in checks],
            },
        }
        (self.folder / "settings.yaml").write_text(json.dumps(settings))  # JSON is YAML
        self.command = [tool("relays/bin/nostr-relay"), "-c", "settings.yaml", "serve", "--use-uvicorn"]

    def _use_nostr_relay_core(self, *, auth=False, max_event_size=102400):
        options = {"port": self.port, "auth": bool(auth), "maxContentLength": max_event_size}
        command, self.environment = node_script("nostr_relay_core.cjs", self.folder)
        self.command = [*command, json.dumps(options)]
