import anyio

from tests.agent.aids import history_of
from tests.mind.aids import live, say
from tests.support.world import in_world
from tests.traces.aids import ON, entries, trace_of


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
