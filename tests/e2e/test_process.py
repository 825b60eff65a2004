"""The daemon as a process: signals, its lock, systemd, twins, containers and proxies."""

import socket
import tempfile
import threading
from pathlib import Path

import pytest

from dormouse.nostr.keys import Keys
from tests.e2e.aids import spawn_funded, texts
from tests.support.command import PATIENCE_SECONDS, in_background, wait_until
from tests.support.socks import socks_proxy

pytestmark = pytest.mark.real


@pytest.fixture
def systemd():
    """A socket like systemd's. It has a folder of its own because a socket's path must be short."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(Path(folder) / "notify"))
        listener.settimeout(PATIENCE_SECONDS)
        yield listener


@pytest.fixture
def dead_relay_url():
    """The port stays bound, so that no other test's server can take it."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"ws://127.0.0.1:{unheard.getsockname()[1]}"


@pytest.fixture
def slow_tick(dormouse, relay_url, nostr_tools, model):
    """`slow_tick(*options)` gives a daemon that waits for its model, and the person who waits for the daemon."""

    def start(*options):
        alice = nostr_tools(relay_url)
        model.may_answer.clear()
        alice.send_dm(spawn_funded(dormouse, relay_url, *model.options), "hello")
        daemon = dormouse.start(*options)
        wait_until(lambda: model.prompts, daemon.tail)
        return daemon, alice

    return start


def test_sigterm_lets_a_slow_tick_finish_and_sends_its_answer(slow_tick, dormouse, model):
    daemon, alice = slow_tick("--shutdown-seconds", 600)

    daemon.terminate()
    daemon.wait_for_log("Stopping")
    threading.Timer(0.5, model.may_answer.set).start()

    assert daemon.wait() == 0
    assert texts(alice.dms()) == ["re: hello"]
    assert "No relay has the latest state" not in daemon.log()
    dormouse.wait_for_status("pip", running=False, owed_sats=100, waiting=0, outbox=0)


@pytest.mark.parametrize(("seconds", "signals"), [(1, 1), (600, 2)], ids=["out of time", "second signal"])
def test_a_tick_that_cannot_finish_is_answered_at_the_next_start(seconds, signals, slow_tick, dormouse, model):
    daemon, alice = slow_tick("--shutdown-seconds", seconds)

    for _ in range(signals):
        daemon.terminate()
        daemon.wait_for_log("Stopping")
    assert (daemon.wait(), alice.dms()) == (0, [])

    model.may_answer.set()
    [status] = dormouse.json("run", "--once")
    assert texts(alice.dms()) == ["re: hello"]
    assert (status["owed_sats"], status["balance_sats"]) == (100, 9_999_900)


def test_one_daemon_to_a_home_and_a_killed_one_leaves_no_lock(dormouse, relay_url):
    first = dormouse.start().wait_for_log("No agents yet")
    assert dormouse.json("health") == {"alive": True, "pid": first.process.pid}
    assert f"already running on {dormouse.home} (process {first.process.pid})" in dormouse.run("run", code=5).err

    dormouse.run("spawn", "pip", "--relay", relay_url, "--play-money")
    first.listening().kill()

    dormouse.run("health", code=1)
    assert dormouse.json("status", "pip")["running"] is False
    assert dormouse.start().listening().stop() == 0


def test_systemd_hears_ready_then_the_watchdog_then_stopping_with_every_relay_down(dormouse, dead_relay_url, systemd):
    dormouse.run("spawn", "pip", "--relay", dead_relay_url, "--play-money")
    daemon = dormouse.start(NOTIFY_SOCKET=systemd.getsockname())

    assert [systemd.recv(100), systemd.recv(100)] == [b"READY=1", b"WATCHDOG=1"]
    daemon.terminate()
    while (message := systemd.recv(100)) == b"WATCHDOG=1":
        pass
    assert (message, daemon.wait()) == (b"STOPPING=1", 0)


def test_systemd_never_hears_ready_if_no_agent_can_start(dormouse, dead_relay_url, systemd):
    dormouse.run("spawn", "pip", "--relay", dead_relay_url, "--play-money")
    (dormouse.home / "agents/pip/agent.toml").write_text("[limits]\ndaily_sat = 5\n")

    assert "Did you mean limits.daily_sats?" in dormouse.run("run", code=2, NOTIFY_SOCKET=systemd.getsockname()).err

    systemd.setblocking(False)
    with pytest.raises(BlockingIOError):
        systemd.recv(100)


def test_a_twin_makes_the_first_daemon_stand_down_until_it_is_revived(new_machine, start_relay, nostr_tools, model):
    relay = start_relay("rust-nostr", fast=True)
    here, there, alice = new_machine(), new_machine(), nostr_tools(relay.url)
    pubkey = spawn_funded(here, relay.url, *model.options)
    first = here.start().listening()
    alice.wait_for_events({"kinds": [39201], "authors": [pubkey]})

    there.run("revive", "--relay", relay.url, DORMOUSE_NSEC=here.run("key", "pip").out)
    twin = there.start()
    first.wait_for_log("Stood down")
    alice.send_dm(pubkey, "who is there?")
    alice.wait_for_dms()
    assert twin.stop() == 0
    assert "dormouse revive pip --force" in here.wait_for_status("pip", running=False, tick_count=0)["stood_down"]

    here.run("revive", "pip", "--force")
    alice.send_dm(pubkey, "and now?")
    alice.wait_for_dms(2)
    here.wait_for_status("pip", stood_down=None, tick_count=2, outbox=0)
    assert texts(alice.dms()) == ["re: and now?", "re: who is there?"]

    alice.send_dm(pubkey, "not for the old home")
    assert "Stood down" in there.run("run", "--once", code=1).err
    assert there.json("status", "pip")["tick_count"] == 1


def test_a_container_spawns_on_an_empty_home_and_the_next_one_revives(new_machine, relay_url, nostr_tools, tmp_path):
    keys, alice = Keys.generate(), nostr_tools(relay_url)
    (tmp_path / "DORMOUSE_NSEC").write_text(f"{keys.nsec()}\n")
    variables = {"CREDENTIALS_DIRECTORY": tmp_path, "DORMOUSE_NOSTR__RELAYS": relay_url}

    first = new_machine(**variables, DORMOUSE_NAME="Pip", DORMOUSE_WALLET__KIND="play")
    daemon = first.start().wait_for_log("spawned pip").listening()
    first.run("fund", "pip", 70_000)
    alice.send_dm(keys.pubkey, "My name is Alice.")
    alice.wait_for_dms()
    assert daemon.stop() == 0

    second = new_machine(**variables, DORMOUSE_NAME="other")
    second.start().wait_for_log("Revived pip")
    alice.send_dm(keys.pubkey, "What is my name?")
    assert "You're Alice." in texts(alice.wait_for_dms(2))
    second.wait_for_status("pip", npub=keys.npub, balance_sats=69_800, epoch=1)


@pytest.mark.parametrize("one_answers", [False, True], ids=["no relay answers", "one of two answers"])
def test_a_container_spawns_nothing_while_a_relay_might_hold_the_agent(
    one_answers, dormouse, relay_url, dead_relay_url
):
    relays = f"{dead_relay_url},{relay_url}" if one_answers else dead_relay_url
    variables = {"DORMOUSE_NOSTR__RELAYS": relays, "DORMOUSE_WALLET__KIND": "play"}

    assert dead_relay_url in dormouse.run("run", code=4, DORMOUSE_NSEC=Keys.generate().nsec(), **variables).err
    assert list((dormouse.home / "agents").iterdir()) == []


def test_relay_wallet_and_model_all_go_through_the_proxy(new_machine, start_relay, lnbits, nostr_tools, model):
    """Only the proxy knows these names, so whatever went around it would fail."""
    relay, wallet = start_relay("rust-nostr", fast=True), lnbits.new_wallet()
    dormouse, elsewhere, alice = new_machine(), new_machine(), nostr_tools(relay.url)
    ports = {"relay.onion": relay.port, "wallet.onion": lnbits.port, "model.onion": model.server_port}

    with in_background(socks_proxy(ports)) as proxy:
        via_proxy = ["--relay", "ws://relay.onion", "--set", f"network.proxy={proxy.url}"]
        pubkey = dormouse.json(
            *("spawn", "pip", *via_proxy, "--lnbits", "http://wallet.onion", "--set=wallet.poll_seconds=3600"),
            *("--model-url", "http://model.onion/v1", "--model", "echo"),
            DORMOUSE_LNBITS_KEY=wallet.invoice_key,
        )["pubkey"]
        invoice = dormouse.json("fund", "pip", 70_000)["bolt11"]
        daemon = dormouse.start().listening()
        alice.send_dm(pubkey, "hello")
        dormouse.wait_for_status("pip", waiting=1)

        payer = lnbits.new_wallet()
        lnbits.credit(payer, 100_000)
        lnbits.pay(payer, invoice)  # with polling off, only the wallet's own socket can tell of it

        assert texts(alice.wait_for_dms()) == ["re: hello"]
        assert daemon.stop() == 0
        revived = elsewhere.json("revive", *via_proxy, DORMOUSE_NSEC=dormouse.run("key", "pip").out)

    assert revived["owed_sats"] == 100
    assert [warning for warning in revived["warnings"] if "cannot be zapped" not in warning] == []
    assert {host for host, _ in proxy.requests} == set(ports)
