"""The bounded tool loop. Each step is recorded before it is acted on, and replayed if the tick runs again."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from dormouse.agent.context import Context
from dormouse.agent.tools import Effects, Tool, run_tool
from dormouse.model.base import Completion, ContextOverflowError, Message, ToolCall
from dormouse.nostr.events import clean_text
from dormouse.store import inbox
from dormouse.store.inbox import Trigger

MAX_STEPS = 6
MAX_CALLS_PER_STEP = 8


@dataclass(frozen=True, slots=True, repr=False)
class Thought:
    text: str
    effects: Effects
    steps: int


async def think(context: Context, trigger: Trigger, prompt: list[Message], tools: Mapping[str, Tool]) -> Thought:
    recorded = json.loads(trigger.steps)
    effects = Effects()
    exchange: list[Message] = []
    made: set[tuple[str, str]] = set()
    for step in range(MAX_STEPS):
        if step == len(recorded):
            completion = await _complete(context, prompt, exchange, tools)
            if not completion.tool_calls:
                # The transaction that ends the tick is this step's record.
                return Thought(clean_text(completion.text).strip(), effects, step + 1)
            calls = [asdict(call) for call in completion.tool_calls[:MAX_CALLS_PER_STEP]]
            recorded.append({"text": completion.text, "calls": calls})
            await context.store.change(inbox.record_steps, trigger.id, recorded)
        step_calls = tuple(ToolCall(**call) for call in recorded[step]["calls"])
        exchange.append(Message("assistant", recorded[step]["text"], step_calls))
        for call in step_calls:
            if (call.name, call.arguments) in made:  # a model that repeats itself will not stop
                return Thought("", effects, step + 1)
            made.add((call.name, call.arguments))
            exchange.append(Message("tool", run_tool(call, tools, effects), tool_call_id=call.id))
    return Thought("", effects, MAX_STEPS)


async def _complete(
    context: Context, prompt: list[Message], exchange: list[Message], tools: Mapping[str, Tool]
) -> Completion:
    specs = [tool.spec for tool in tools.values()]
    max_tokens = context.settings.model.max_tokens
    try:
        return await context.model.complete([*prompt, *exchange], specs, max_tokens)
    except ContextOverflowError:
        if len(prompt) <= 2:
            raise
    del prompt[1:-1]  # the earlier conversation goes, for the later steps too
    return await context.model.complete([*prompt, *exchange], specs, max_tokens)
