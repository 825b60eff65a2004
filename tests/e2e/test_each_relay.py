"""Every kind of message, downtime and revival, on each relay that others wrote."""

import pytest

from tests.e2e.aids import NO_LIMITS, spawn_funded, texts

pytestmark = pytest.mark.real

# rust-nostr demands AUTH for everything or for gift wraps, nostr-relay-core for kind 4; nostr-relay only offers it.
RELAYS = {
    "rust-nostr-auth": ("rust-nostr", {"auth": True, "fast": True}),
    "rust-nostr-auth-for-dms": ("rust-nostr", {"auth": "dm", "fast": True}),
    # After one event over its limit, this relay makes the connection wait two seconds for each later one.
    "nostr-relay": ("nostr-relay", {"auth": True, "max_event_size": 65_536}),
    "nostr-relay-core": ("nostr-relay-core", {"auth": True}),
}


class Talk:
    """Rounds of one message in each kind."""

    def __init__(self, person, agent):
        self.person, self.agent, self.asked = person, agent, []

    def ask(self, word):
        self.asked += [self.person.send_dm(self.agent, f"{word} {kind}", kind=kind) for kind in (14, 4)]
        self.asked += [self.person.mention(self.agent, f"{word} {kind}", kind=kind) for kind in (1, 1111)]

    def assert_each_answered_once(self):
        half = len(self.asked) // 2
        answers = self.person.wait_for_dms(half, seconds=120) + self.person.wait_for_replies(half, seconds=120)
        assert texts(answers) == sorted(f"re: {question.text}" for question in self.asked)
        threaded = {(answer.sender, answer.kind, answer.parent_id or answer.root_id) for answer in answers}
        assert threaded == {(self.agent, question.kind, question.id) for question in self.asked}


@pytest.mark.parametrize(("kind", "options"), RELAYS.values(), ids=RELAYS)
def test_messages_downtime_and_revival(kind, options, new_machine, start_relay, nostr_tools, model):
    relay = start_relay(kind, **options)
    dormouse, elsewhere = new_machine(), new_machine()
    talk = Talk(nostr_tools(relay.url), spawn_funded(dormouse, relay.url, *model.options, *NO_LIMITS))

    daemon = dormouse.start().listening()
    talk.ask("live")
    talk.assert_each_answered_once()
    assert daemon.stop() == 0

    talk.ask("while down")
    dormouse.run("run", "--once")
    talk.assert_each_answered_once()

    talk.ask("while lost")
    elsewhere.run("revive", "--relay", relay.url, DORMOUSE_NSEC=dormouse.run("key", "pip").out)
    [status] = elsewhere.json("run", "--once")
    talk.assert_each_answered_once()
    assert (status["tick_count"], status["owed_sats"], status["wallet_sats"]) == (12, 1200, 10_000_000)
    [prompt] = [prompt for prompt in model.prompts if prompt[-1] == "while lost 14"]
    assert "re: live 14" in prompt


def test_it_authenticates_again_when_the_relay_comes_back(dormouse, start_relay, nostr_tools, model):
    relay = start_relay("rust-nostr", auth=True, fast=True)
    talk = Talk(nostr_tools(relay.url), spawn_funded(dormouse, relay.url, *model.options))
    daemon = dormouse.start().listening()

    relay.stop()
    daemon.wait_for_log("No longer listening")
    relay.start()
    talk.ask("back")

    talk.assert_each_answered_once()
