"""Nothing lost and nothing twice, across kills and a long absence."""

import random
import sys
import time

import pytest

from tests.e2e.aids import NO_LIMITS, Crowd, spawn_funded
from tests.support.command import Daemon, wait_until
from tests.support.forking import Forker

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]

KILLS = 100
BACKLOG = 5000
ONE_TICK_IN = 7  # the others are commands, which take the same way at a fraction of the time
MAX_GROWTH_MIB = 25


def test_a_hundred_kills_under_traffic(dormouse, start_relay, model, tmp_path):
    relay = start_relay("rust-nostr", fast=True, in_memory=True)
    pubkey = spawn_funded(dormouse, relay.url, *model.options, *NO_LIMITS)
    chance = random.Random(9)

    with Crowd(relay.url, pubkey, size=20) as crowd, Forker(dormouse.environment) as forker:
        for life in range(KILLS):
            crowd.send()
            crowd.send()  # of two in a row, at least one needs the model
            calls = len(model.prompts)
            log_file = tmp_path / f"life-{life}.log"
            daemon = Daemon(forker.start(log_file), log_file)
            # Kills are timed from what the daemon does, so that on a slow machine too they fall amid its work.
            match chance.choice(["starting", "thinking", "answering", "listening"]):
                case "starting":
                    daemon.wait_for_log("Started as")
                case "thinking":
                    wait_until(lambda calls=calls: len(model.prompts) > calls, daemon.tail, every=0.002)
                case "answering":
                    daemon.wait_for_log("Tick for a")
                case "listening":
                    daemon.listening()
            for _ in range(chance.randrange(4)):
                crowd.send()
                time.sleep(chance.uniform(0, 0.02))
            assert daemon.kill() == -9, daemon.tail()

        interrupted = dormouse.json("status", "pip")
        [status] = dormouse.json("run", "--once")
        crowd.assert_each_answered_once()

    assert len(model.prompts) > crowd.ticks, "some kills should have cut a tick short"
    assert (status["tick_count"], status["owed_sats"]) == (crowd.ticks, 100 * crowd.ticks)
    assert status["balance_sats"] == 10_000_000 - status["owed_sats"], "nothing should stay reserved"
    assert (status["waiting"], status["outbox"], status["parked"]) == (0, 0, [])
    assert interrupted["tick_count"] > crowd.ticks / 4, "the killed daemons should have done much of the work"


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
def test_five_thousand_messages_sent_during_downtime(dormouse, start_relay, model):
    """The relay also hangs up on whoever sends 6,000 frames in a minute, as the answers come to."""
    relay = start_relay("rust-nostr", fast=True, in_memory=True, max_limit=200)
    pubkey = spawn_funded(dormouse, relay.url, *model.options, *NO_LIMITS)

    with Crowd(relay.url, pubkey, size=100) as crowd:
        daemon = dormouse.start().listening()
        for _ in range(3):
            crowd.send()
        dormouse.wait_for_status("pip", tick_count=crowd.ticks)
        quiet_mib = daemon.peak_memory_mib()
        assert daemon.stop() == 0

        # Dated over five minutes: more than the cap within one second is past what NIP-01 can ask for.
        for number in range(BACKLOG):
            seconds_ago = 300 * (BACKLOG - number) // BACKLOG
            crowd.send(padding=" and so on" * 20, seconds_ago=seconds_ago, command=number % ONE_TICK_IN > 0)
        daemon = dormouse.start()
        for goal in [*range(50, crowd.ticks, 50), crowd.ticks]:  # patience lasts while there is progress
            wait_until(lambda goal=goal: len(model.prompts) >= goal, daemon.tail)
        dormouse.wait_for_status("pip", tick_count=crowd.ticks, waiting=0, outbox=0)
        busy_mib = daemon.peak_memory_mib()
        assert daemon.stop() == 0
        crowd.assert_each_answered_once()

    print(f"Peak memory: {quiet_mib:.0f} MiB when quiet, {busy_mib:.0f} MiB with the backlog")
    assert len(model.prompts) == crowd.ticks
    assert busy_mib - quiet_mib < MAX_GROWTH_MIB
