"""What a trace holds, and what it never does."""

import json

import anyio
import pytest

import dormouse
from dormouse.base.errors import NotFoundError, UsageError
from dormouse.nostr import kinds
from dormouse.work.tracing import expiry
from dormouse.work.tracing.redacting import redacted
from tests.agent.aids import history_of, raising
from tests.mind.aids import SHOP, code_in, do, live, say
from tests.skills.graphs import install, through
from tests.support.world import in_world
from tests.traces.aids import ON, entries, stored, trace_of


@in_world
async def test_a_trace_has_the_prompt_as_the_model_got_it_and_the_event_that_was_sent(world):
    await live(world, ON)
    alice = world.person()
    await say(alice, "hello")
    [line] = history_of(world, "dm")
    trace = trace_of(world, line.trace_id)

    [prompt], [answer], [event] = entries(trace, "prompt"), entries(trace, "answer"), trace["events"]
    assert [(m["role"], m["content"]) for m in prompt["messages"]] == [
        (m.role, m.content) for m in world.model.prompts[0]
    ]
    assert [tool["name"] for tool in prompt["tools"]] == world.model.tools_offered
    assert (answer["text"], trace["outcome"], trace["cost_msat"]) == ("ok", "answered", 100_000)
    [sent] = world.network.events({"ids": [event["id"]]})
    assert (sent.kind, alice.open(sent).text, event["to"]) == (event["kind"], "ok", alice.keys.npub)


@in_world
async def test_one_trace_spans_an_outage_and_a_crash(world):
    await live(world, ON)
    world.model.is_down = True
    await say(world.person(), "hello")
    await world.machine.crash()
    world.model.is_down = False
    world.machine.start()
    await anyio.sleep(5)

    trace = trace_of(world)
    types = [entry["type"] for entry in trace["entries"]]
    assert types[:5] == ["request", "attempt", "prompt", "no answer", "refusal"]
    assert types[-5:] == ["attempt", "prompt", "answer", "event", "end"]
    assert [line["outcome"] for line in trace["history"]] == ["skipped", "answered"]
    assert all(trace_of(world, attempt["trace_id"]) == trace for attempt in entries(trace, "attempt"))


@in_world
async def test_calls_are_there_with_their_results_reasons_and_events(world):
    await live(world, ON)
    await say(world.owner, do("post", text="news") + do("pay", to=SHOP, sats=7) + do("remove_disk"))

    trace = trace_of(world)
    post, pay, made_up = entries(trace, "tool")
    assert (post["name"], json.loads(post["arguments"]), post["outcome"]) == ("post", {"text": "news"}, "done")
    assert pay["result"].startswith("Paid 7 sats")
    assert trace["paid_msat"] >= 7000
    assert (made_up["name"], made_up["reason"]) == ("remove_disk", "the agent has no such tool")
    [note] = world.published(kinds.NOTE)
    assert trace["events"][0] == {"id": note.id, "kind": kinds.NOTE, "to": ""}


@in_world
async def test_a_skill_and_a_parked_job_leave_traces(world):
    await live(world, ON)
    install(world, through("tell", "post", "text", "status"))
    await say(world.owner, "/tell q=hello")
    assert [(call["name"], call["outcome"]) for call in entries(trace_of(world), "tool")] == [("post", "done")]

    world.model.script = raising(KeyError("a fault"))
    message = world.person().dm("hello")
    await anyio.sleep(15)
    trace = trace_of(world, message)
    assert (trace["state"], len(entries(trace, "prompt")), len(entries(trace, "error"))) == ("parked", 3, 3)


def test_a_handler_leaves_one_trace_with_the_tick_that_it_passes_on_to(dormouse_agent):
    @dormouse.on_message
    async def ask_first(message):
        await message.ask("Is it polite?")

    agent = dormouse_agent(ask_first, settings=ON)
    agent.stranger().dm("hello")
    trace = agent._stage.call(lambda: trace_of(agent._stage.world))
    assert [prompt["messages"][-1]["content"][-5:] for prompt in entries(trace, "prompt")] == ["lite?", "hello"]


@in_world
async def test_the_ways_to_name_a_trace(world):
    await live(world, ON)
    alice = world.person()
    message = alice.dm("hello")
    await anyio.sleep(3)
    await say(alice, "/ping")
    await anyio.sleep(900)
    [line], [command] = history_of(world, "dm"), history_of(world, "command")

    for name in (line.trace_id[:8], f" {line.trace_id.upper()}\r\n", message, message[:10]):
        assert trace_of(world, name)["job_id"] == message
    assert history_of(world)[-1].outcome == "idle"
    assert trace_of(world, "last") == trace_of(world, command.trace_id)
    with pytest.raises(UsageError, match="More than one"):
        trace_of(world, "heartbeat-")
    with pytest.raises(NotFoundError, match="dormouse history pip"):
        trace_of(world, "%")


@in_world
async def test_it_holds_no_approval_code_invoice_or_key(world):
    await live(world, ON | {"owner.autonomy": "supervised"})
    code = code_in(await say(world.owner, do("pay", to=SHOP, sats=5)))
    await say(world.owner, f"what is {code.upper()}? My keys are wallet-key and {world.keys.nsec()}")
    assert code in await say(world.owner, "/approve")
    await say(world.owner, f"/approve  '{code}'")
    invoice = (await say(world.owner, "/fund 10")).split()[-1]

    kept = stored(world)
    assert "what is [code left out]? My keys are [key left out] and [key left out]" in kept
    assert "[invoice left out]" in kept
    assert not any(secret.lower() in kept.lower() for secret in (code, invoice, "wallet-key", world.keys.nsec()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("LIGHTNING:LNBC10N1" + "Q" * 60, "LIGHTNING:[invoice left out]"),
        ('{"to": "pay\\nlnbc1' + "q" * 60 + '"}', '{"to": "pay\\n[invoice left out]"}'),
        ("Authorization: Bearer a1b2c3d4e5f6a7b8c9", "Authorization: Bearer [token left out]"),
        ("use sk-or-v1-0123456789abcdef.", "use [key left out]."),
        ("nostr+walletconnect://ab?secret=cd", "[key left out]"),
        ("![](data:image/png;base64,iVBORw0KGgo=)", "![]([data left out])"),
        ("half a pair \ud83d", "half a pair ?"),
        ("the bearer responsibilities of a task-force-of-many-people", None),
    ],
)
def test_secrets_are_known_by_their_form_too(text, expected):
    assert redacted({"in": [text]}, [], []) == {"in": [expected or text]}


@in_world
async def test_a_full_trace_counts_what_it_leaves_out_and_keeps_the_end(world, monkeypatch):
    monkeypatch.setattr(expiry, "MAX_TRACE_BYTES", 500)
    await live(world, ON)
    assert await say(world.person(), "hello") == "ok"
    trace = trace_of(world)
    assert (trace["entries_left_out"], entries(trace, "prompt"), trace["entries"][-1]["type"]) == (1, [], "end")
