"""What the model can do beside answering, and which ticks may do it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dormouse.config.settings import Settings
from dormouse.model.base import ToolCall, ToolSpec
from dormouse.store.inbox import Trigger, TriggerKind

MAX_POSTS_PER_TICK = 3
MAX_POST_CHARS = 4000


@dataclass(slots=True, repr=False)
class Effects:
    """What a tick's tools ask for. It all happens in the transaction that ends the tick, or not at all."""

    posts: list[str] = field(default_factory=list)
    used: list[str] = field(default_factory=list)


class PostArguments(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    text: str = Field(min_length=1, description="The note, in plain text")


def _post(arguments_json: str, effects: Effects) -> str:
    text = PostArguments.model_validate_json(arguments_json).text
    if len(text) > MAX_POST_CHARS:
        return f"Refused: a note has at most {MAX_POST_CHARS} characters."
    if len(effects.posts) >= MAX_POSTS_PER_TICK:
        return "Refused: that is enough posts for now."
    if text not in effects.posts:
        effects.posts.append(text)
    return "Posted."


@dataclass(frozen=True, slots=True)
class Tool:
    spec: ToolSpec
    run: Callable[[str, Effects], str]


POST = Tool(ToolSpec("post", "Publish a public note on Nostr.", PostArguments.model_json_schema()), _post)


def tools_for(trigger: Trigger, settings: Settings) -> Mapping[str, Tool]:
    by_owner = trigger.kind is TriggerKind.DM and trigger.sender == settings.owner.pubkey
    by_itself = trigger.kind is TriggerKind.HEARTBEAT and settings.owner.autonomy != "supervised"
    return {POST.spec.name: POST} if by_owner or by_itself else {}


def run_tool(call: ToolCall, tools: Mapping[str, Tool], effects: Effects) -> str:
    """The result to show the model. A tool that was not offered is refused, whatever the model was told."""
    if call.name not in tools:
        effects.used.append("a refused tool")
        return "Refused: no such tool is available now. Answer in plain text."
    effects.used.append(call.name)
    try:
        return tools[call.name].run(call.arguments, effects)
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, found['loc']))} {found['msg']}" for found in error.errors())
        return f"Wrong arguments: {problems}"
