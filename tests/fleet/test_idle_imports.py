"""A daemon whose agent has only obeyed a command has imported nothing to think, run skills or serve other commands."""

import re

import pytest

from tests.support.command import Command

UNUSED = r"wiring\.faculties|work\.mind\.(thinking|toolkit)|skills\.(blocks|runner)|cli\.money"


@pytest.mark.real
def test_the_mind_is_imported_for_the_first_tick(tmp_path, start_relay, nostr_tools):
    relay = start_relay("rust-nostr", fast=True)
    alice = nostr_tools(relay.url)
    with Command(tmp_path / "home", PYTHONVERBOSE="1") as dormouse:
        dormouse.run("spawn", "pip", "--relay", relay.url, "--play-money")
        dormouse.run("fund", "pip", "5000")
        pubkey = dormouse.json("status", "pip")["pubkey"]
        daemon = dormouse.start().listening()

        def imported():
            return {name for name in re.findall(r"import 'dormouse\.(\S+)'", daemon.log()) if re.match(UNUSED, name)}

        alice.send_dm(pubkey, "/ping")
        alice.wait_for_dms()
        assert imported() == set()
        alice.send_dm(pubkey, "What is a dormouse?")
        alice.wait_for_dms(2)
        assert "work.mind.thinking" in imported()
