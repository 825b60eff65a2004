import errno
import logging
import os
import sys

import pytest

from dormouse import LifecycleState, Registry
from dormouse.base.errors import AlreadyExistsError, NotFoundError, UsageError
from dormouse.config.secrets import Secrets
from dormouse.host import pulse
from dormouse.host.home import Home
from dormouse.host.identity import load_secrets
from dormouse.host.logs import LineFormatter
from dormouse.nostr.keys import npub_of

PLAIN = {"nostr.relays": "wss://relay.example", "wallet.kind": "play"}


@pytest.fixture
def registry(tmp_path):
    return Registry(tmp_path / "home")


def test_states_are_stored_and_none_goes_back_to_spawning(registry):
    for name in ("b", "a"):
        registry.spawn(name, PLAIN, Secrets())

    registry.update_state("b", LifecycleState.HIBERNATING)

    again = Registry(str(registry.home.path))
    assert [agent.name for agent in again.list_by_state(LifecycleState.HIBERNATING)] == ["b"]
    assert [agent.name for agent in again.list_by_state(LifecycleState.SPAWNING)] == ["a"]
    with pytest.raises(UsageError, match="back to Spawning"):
        registry.update_state("b", LifecycleState.SPAWNING)
    with pytest.raises(NotFoundError):
        registry.update_state("c", LifecycleState.ACTIVE)


def test_an_agent_is_found_by_any_spelling_of_its_name_or_key(registry):
    agent = registry.spawn("pip", PLAIN, Secrets())
    npub = npub_of(agent.pubkey)
    for spelling in (" PIP\n", "pip/", npub.upper(), f"nostr:{npub}", agent.pubkey):
        assert registry.get(spelling) == agent


def test_a_full_disk_leaves_no_half_made_agent(registry, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("dormouse.host.registry.write_settings", full)
    with pytest.raises(OSError, match="No space"):
        registry.spawn("pip", PLAIN, Secrets())

    assert (registry.list_all(), list(registry.home.agents.iterdir())) == ([], [])


def test_supplied_secrets_replace_stored_ones_only_beside_the_agents_own_key(registry):
    agent = registry.spawn("pip", PLAIN, Secrets(lnbits_key="stored"))
    nsec = registry.reveal_key("pip").nsec()

    def in_use(supplied_nsec):
        return load_secrets(registry.home, agent, Secrets(supplied_nsec, "supplied", "model"))[1]

    assert in_use(None) == in_use("another's") == Secrets(nsec, "stored", "model")
    assert in_use(nsec) == Secrets(nsec, "supplied", "model")


def test_another_agents_secrets_file_is_noticed(registry):
    for name in ("a", "b"):
        registry.spawn(name, PLAIN, Secrets())
    registry.home.secrets_file("a").replace(registry.home.secrets_file("b"))

    with pytest.raises(UsageError, match="another agent's key"):
        registry.reveal_key("b")


def test_someone_elses_home_is_refused_with_the_command_to_run(registry, monkeypatch):
    path = registry.home.path
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    monkeypatch.setattr(sys, "argv", ["dormouse", "goal", "add", "pip", "two words"])

    with pytest.raises(UsageError, match=r"belongs to .*\n  sudo -u ") as raised:
        Home.open(path)

    assert str(raised.value).endswith(f"env DORMOUSE_HOME={path} dormouse goal add pip 'two words'")
    with pytest.raises(UsageError, match="Give --to a home of the same user"):
        Home.open(path, option="--to")
    assert not registry.home.database.exists()


def test_a_file_is_not_a_home(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="Choose one with --home"):
        Home.open(tmp_path / "file")


def test_the_pulse_tells_of_a_daemon_only_while_it_holds_the_home(registry, monkeypatch):
    home = registry.home
    with pulse.hold_home(home) as lock:
        lock.beat("The disk is full.")
        found = pulse.read_pulse(home)
        assert (found.pid, found.problem, found.is_fresh) == (os.getpid(), "The disk is full.", True)
        with pytest.raises(AlreadyExistsError), pulse.hold_home(home):
            pass
        monkeypatch.setattr(pulse, "STALE_SECONDS", 0)
        assert not found.is_fresh
    assert pulse.read_pulse(home) is None


def test_a_log_record_is_one_printable_line():
    record = logging.LogRecord(
        "dormouse.agents.pip", logging.INFO, "", 0, "said %s", ("👩\u200d🔬\nERROR\x1b[2J",), None
    )
    assert LineFormatter(with_time=False).format(record) == "INFO    pip: said 👩\u200d🔬 ERROR [2J"
