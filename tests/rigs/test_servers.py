"""The outside programs start, do their job and stop."""

import json
import subprocess

import httpx
import pytest

from tests.support.real.people import NostrToolsError
from tests.support.real.relays import RELAY_KINDS
from tests.support.real.tools import tool

pytestmark = pytest.mark.real


def test_lnbits_moves_money_between_wallets(lnbits):
    payer, payee = lnbits.new_wallet(), lnbits.new_wallet()
    lnbits.credit(payer, 100)

    lnbits.pay(payer, lnbits.invoice(payee, 21))

    assert (lnbits.balance_msat(payer), lnbits.balance_msat(payee)) == (79_000, 21_000)


@pytest.mark.parametrize("kind", RELAY_KINDS)
def test_a_relay_keeps_its_events_across_a_restart(kind, start_relay, nostr_tools):
    relay = start_relay(kind)
    person = nostr_tools(relay.url)
    note = person.publish(1, "still here")

    relay.stop()
    with pytest.raises(NostrToolsError):
        person.query({"kinds": [1]})
    relay.start()

    assert person.query({"kinds": [1]}) == [note]


@pytest.mark.parametrize("kind", ["nostr-relay", "nostr-relay-core"])
def test_a_relay_takes_events_up_to_the_size_asked_for(kind, start_relay, nostr_tools):
    person = nostr_tools(start_relay(kind, max_event_size=110_000).url)

    note = person.publish(1, "z" * 105_000)

    assert person.query({"kinds": [1]}) == [note]


def test_rust_nostr_can_be_fast_and_cap_its_answers(start_relay, nostr_tools):
    person = nostr_tools(start_relay("rust-nostr", fast=True, max_limit=7).url)

    for number in range(70):
        person.publish(1, str(number))

    assert len(person.query({"kinds": [1], "limit": 100})) == 7


def complete(llama, question, **options):
    request = {"messages": [{"role": "user", "content": question}], **options}
    headers = {"Authorization": f"Bearer {llama.key}"}
    reply = httpx.post(f"{llama.url}/chat/completions", json=request, headers=headers, timeout=120, trust_env=False)
    return reply.raise_for_status().json()["choices"][0]["message"]


def test_the_converted_model_still_knows_things(llama):
    assert "Paris" in complete(llama, "What is the capital of France?", max_tokens=16)["content"]


def test_llama_calls_a_tool(llama):
    parameters = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    post = {"name": "post", "description": "Publish a note.", "parameters": parameters}
    tools = [{"type": "function", "function": post}]

    message = complete(llama, "Post the word hello.", tools=tools, max_tokens=100)

    call = message["tool_calls"][0]["function"]
    assert call["name"] == "post"
    assert json.loads(call["arguments"])["text"]


@pytest.mark.parametrize(
    ("program", "arguments", "good", "bad"),
    [
        ("hadolint/bin/hadolint", ["-"], "FROM debian:12\n", "FROM debian:latest\n"),
        (
            "compose/bin/docker-compose",
            ["--file", "-", "config"],
            "services: {agent: {image: debian}}",
            "services: {agent: {imago: debian}}",
        ),
    ],
    ids=["hadolint", "compose"],
)
def test_a_checker_tells_a_good_file_from_a_bad_one(program, arguments, good, bad):
    def passes(text):
        return subprocess.run([tool(program), *arguments], input=text, text=True).returncode == 0

    assert passes(good)
    assert not passes(bad)
