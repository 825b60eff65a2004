"""`dormouse models`, and choosing nodes at `spawn`."""

import time
from contextlib import ExitStack

import anyio
import pytest

from dormouse.base.clock import system_clock
from dormouse.base.network import NetworkPolicy
from dormouse.books import node_credit
from dormouse.cli.node_choice import priced_by_node
from dormouse.cli.nodes import chosen_by
from dormouse.cli.options import open_registry
from dormouse.models import routstr_finding
from dormouse.models.routstr_finding import MAX_NODES, MAX_NODES_OF_A_KEY, announced, ask_each
from dormouse.nostr.keys import Keys
from dormouse.sandbox.relay import EmbeddedRelay, serve_relay
from tests.support.command import in_background
from tests.support.routstr import announcement
from tests.support.scripted_http import HANG, Answer, scripted_server

LNBITS = ("--lnbits", "http://127.0.0.1:1")


def model(name, sats_a_token=0.001, **more):
    return {"id": name, "sats_pricing": {"prompt": sats_a_token, "completion": 10 * sats_a_token, "request": 1}} | more


@pytest.fixture
def market():
    """A relay, and the addresses of a node with many models, one with few, and one that is no node."""
    many = [model(f"acme/model-{number}", number / 1000) for number in range(300, 1, -1)]
    useless = [model("off", enabled=False), model("art", architecture={"output_modalities": ["image"]})]
    junk = [7, {"id": "unpriced"}, model("bad\x1b[2J"), model("owed", -1)]
    answers = (Answer({"data": many}), Answer({"data": [model("tiny"), *useless, *junk]}), Answer(b"<html>", 502))
    relay = EmbeddedRelay(system_clock)
    with ExitStack() as stack:
        urls = [stack.enter_context(in_background(scripted_server(answer))).url for answer in answers]
        for age, url in enumerate(urls):
            relay.add(announcement([url], time.time() - age, name=f"Node {age}\n\x1b[31m"))
        yield stack.enter_context(in_background(serve_relay(relay))), *(f"{url}/v1" for url in urls)


def test_it_lists_nodes_with_prices_and_whether_they_answer_and_makes_no_home(dormouse, market):
    relay, large, small, broken = market
    listed = dormouse.json("models", "--relay", relay)
    assert [(node["url"], node["answers"], len(node["models"])) for node in listed] == [
        (large, True, 299),
        (small, True, 1),
        (broken, False, 0),
    ]
    assert listed[1]["models"] == [{"id": "tiny", "tick_sats": 3 + 3 + 1}]
    shown = dormouse.run("models", "--relay", relay).out
    assert shown.index("7.000  tiny") < shown.index("13.000  acme/model-2 ") < shown.index("And 270 more")
    assert ("status 502" in shown, "reads every prompt" in shown, "\x1b" in shown) == (True, True, False)
    [found] = dormouse.json("models", "--relay", relay, "ACME", "model-29", "--sort", "name", "--limit", "2")
    assert [each["id"] for each in found["models"]] == ["acme/model-29", "acme/model-290"]
    assert not dormouse.home.exists()


def test_spawn_at_a_terminal_offers_them_and_takes_the_owners_order(dormouse, market):
    relay, large, small, _ = market
    words = ("--relay", relay, *LNBITS, "--lud16", "pip@example.com", "--set", "model.kind=routstr")
    done = dormouse.typing(["99", "2 3", "nonesuch", "2, 1"], "spawn", "pip", *words, DORMOUSE_LNBITS_KEY="key")
    assert (done.code, "reads every prompt" in done.err, "one model at each node" in done.err) == (0, True, True)
    assert [(each["url"], each["model"]) for each in dormouse.json("nodes", "pip")] == [
        (large, "acme/model-2"),
        (small, "tiny"),
    ]
    assert "Each tick that calls the model: 13 sats" in done.out
    declined = dormouse.typing([""], "spawn", "pop", *words, code=2, DORMOUSE_LNBITS_KEY="key")
    assert ("model.url is not set" in declined.err, dormouse.agents()) == (True, ["pip"])


def test_spawn_takes_nodes_by_options_and_says_that_they_read_the_prompts(dormouse):
    nodes = ("--node", "http://127.0.0.1:2/v1", "--node", "http://127.0.0.1:3#other", "--model", "small")
    done = dormouse.run("spawn", "pip", "--relay", "ws://127.0.0.1:1", *LNBITS, *nodes, DORMOUSE_LNBITS_KEY="key")
    assert (done.code, "reads every prompt" in done.err) == (0, True)
    assert dormouse.json("nodes", "pip") == [
        {"url": "http://127.0.0.1:2/v1", "model": "small", "credit_sats": 0, "state": "first"},
        {"url": "http://127.0.0.1:3", "model": "other", "credit_sats": 0, "state": "fallback"},
    ]


def test_announcements_are_bounded_and_only_a_nodes_latest_counts():
    one = Keys.generate()
    moved = [announcement([f"https://{name}.example"], at, keys=one) for name, at in (("old", 900), ("new", 901))]
    flood = [announcement([f"https://flood{n}.example"], 800, keys=one, identifier=str(n)) for n in range(20)]
    odd = [
        announcement([url], 950) for url in ("ftp://a.example", "https://u:p@a.example", "https://\u0430.example", "")
    ]
    both = announcement(["http://hidden.onion", "https://Both.example/v1/"], 902, name="x" * 5000)
    crowd = [announcement([f"https://crowd{n}.example"], 700 - n) for n in range(MAX_NODES)]
    nodes = announced([*moved, *flood, *odd, both, *crowd, announcement(["https://both.example"], 1)])
    assert [node.url for node in nodes[:2]] == ["https://both.example/v1", "https://new.example/v1"]
    assert (len(nodes), len(nodes[0].name)) == (MAX_NODES, 60)
    assert sum(node.pubkey == one.pubkey for node in nodes) == MAX_NODES_OF_A_KEY


def test_the_runway_starts_from_the_price_at_a_named_node_unless_the_owner_states_one(market):
    changes = chosen_by([f"{market[2]}#Tiny"])
    assert priced_by_node(changes) == {"runway.cost_per_tick_sats": 7}
    assert priced_by_node(changes | {"runway.cost_per_tick_sats": 9}) == {}


def test_spawn_calls_an_unknown_price_an_estimate_and_delete_names_credit_at_a_node_that_was_left(dormouse):
    nowhere = "http://127.0.0.1:1"
    born = dormouse.run("spawn", "pip", "--relay", "ws://127.0.0.1:1", "--mint", nowhere, "--node", f"{nowhere}#m")
    assert "100 sats.\n  That is an estimate" in born.out
    with open_registry(dormouse.home).changing("pip") as tx:
        node_credit.save_refund(tx, node_credit.Refund("refund-1", "https://old.example", "sk-secret", 321_000))
    said = dormouse.run("delete", "pip", "--yes").err
    assert "321 sats have not come back from https://old.example" in said and "sk-secret" not in said


@pytest.mark.anyio
async def test_a_private_or_onion_address_is_not_tried(http):
    async with scripted_server(Answer({"data": []})) as server:
        nodes = announced([announcement([server.url], 2), announcement(["http://hidden.onion"], 1)])
        private, onion = await ask_each(nodes, http, NetworkPolicy())
    assert (private.state, onion.state, server.requests) == ("not tried", "not tried", [])
    assert ("network.allow_private" in private.problem, "Tor" in onion.problem) == (True, True)


@pytest.mark.anyio
async def test_nodes_are_asked_side_by_side_and_one_that_hangs_or_floods_has_not_answered(http, monkeypatch):
    monkeypatch.setattr(routstr_finding, "MAX_LIST_BYTES", 1000)
    policy = NetworkPolicy(allow_private=True)
    async with scripted_server(HANG) as hung, scripted_server(Answer({"data": [model("a")] * 100})) as flood:
        [flooded] = await ask_each(announced([announcement([flood.url], 1)]), http, policy)
        nodes = announced([announcement([f"{hung.url}/{name}"], 1) for name in "abc"])
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ask_each, nodes, http, policy)
            with anyio.fail_after(routstr_finding.NODE_SECONDS - 1):
                while len(hung.requests) < len(nodes):  # noqa: ASYNC110
                    await anyio.sleep(0.01)
            tasks.cancel_scope.cancel()
        monkeypatch.setattr(routstr_finding, "NODE_SECONDS", 0.05)
        [late] = await ask_each(nodes[:1], http, policy)
    assert [(each.state, each.problem[:9]) for each in (flooded, late)] == [
        ("no answer", "sent more"),
        ("no answer", "did not a"),
    ]
