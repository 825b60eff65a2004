"""The JSON of the chat completions API: written strictly, and read as loosely as servers write it."""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dormouse.model.base import Completion, Message, ToolCall, ToolSpec
from dormouse.text import encodable, json_object

MAX_COUNTED_TOKENS = 10**8  # far above any context; a count past it is nonsense and must not be billed


@dataclass(frozen=True, slots=True)
class Dialect:
    """What a server has been found to accept."""

    limit_field: str = "max_tokens"
    has_tools: bool = True


def write_request(
    name: str, messages: Sequence[Message], tools: Sequence[ToolSpec], max_tokens: int, dialect: Dialect
) -> dict[str, Any]:
    write = _write_message if dialect.has_tools else _write_as_prose
    request = {"model": name, "messages": list(map(write, messages)), dialect.limit_field: max_tokens}
    if tools and dialect.has_tools:
        request["tools"] = list(map(_write_tool, tools))
    return request


def _write_tool(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}
    return {"type": "function", "function": function}


def _write_message(message: Message) -> dict[str, Any]:
    written: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        written["tool_calls"] = list(map(_write_call, message.tool_calls))
    if message.tool_call_id is not None:
        written["tool_call_id"] = message.tool_call_id
    return written


def _write_call(call: ToolCall) -> dict[str, Any]:
    # Servers parse earlier calls again, and fail the whole request on one that their own model broke.
    function = {"name": call.name, "arguments": "{}" if json_object(call.arguments) is None else call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _write_as_prose(message: Message) -> dict[str, Any]:
    if message.role == "tool":
        return {"role": "user", "content": f"The tool answered: {message.content}"}
    calls = [f"I called {call.name} with {call.arguments}" for call in message.tool_calls]
    return {"role": message.role, "content": "\n".join(filter(None, [message.content, *calls]))}


def read_completion(body: object) -> Completion | None:
    """None if this is no completion. The text may still hold reasoning between tags."""
    match body:
        case {"choices": [{"message": dict(message), **choice}, *_], **rest}:
            calls = message.get("tool_calls")
            return Completion(
                text=encodable(_read_text(message)),
                tool_calls=_read_calls(calls) if isinstance(calls, list) else (),
                prompt_tokens=_read_count(rest.get("usage"), "prompt_tokens"),
                completion_tokens=_read_count(rest.get("usage"), "completion_tokens"),
                cut_off=choice.get("finish_reason") == "length",
            )
    return None


def _read_text(message: Mapping[str, Any]) -> str:
    content = message.get("content") or message.get("refusal")
    text = "".join(map(_read_part, content if isinstance(content, list) else [content])).strip()
    for reasoning in (message.get("reasoning_content"), message.get("reasoning")):
        if isinstance(reasoning, str):
            text = text.removeprefix(reasoning.strip())  # in case the server sends it in both places
    return text


def _read_part(part: object) -> str:
    match part:
        case str(text) | {"type": "text" | "output_text", "text": str(text)}:
            return text
    return ""


def _read_calls(written: list[object]) -> tuple[ToolCall, ...]:
    calls: dict[str, ToolCall] = {}
    for entry in written:
        match entry:
            case {"function": {"name": str(name), **function}, **rest} if name:
                arguments = function.get("arguments") or "{}"
                if not isinstance(arguments, str):
                    arguments = json.dumps(arguments, ensure_ascii=False)
                call_id = rest.get("id")
                if not (isinstance(call_id, str) and call_id) or call_id in calls:
                    call_id = secrets.token_hex(5)[:9]  # Mistral's templates take only nine letters or digits
                calls[call_id] = ToolCall(encodable(call_id), encodable(name), encodable(arguments))
    return tuple(calls.values())


def _read_count(usage: object, field: str) -> int:
    count = usage.get(field) if isinstance(usage, dict) else None
    return int(count) if isinstance(count, int | float) and 0 <= count <= MAX_COUNTED_TOKENS else 0


def listed_instead(name: str, listing: object) -> list[str]:
    """Empty if the name is listed. Ollama adds a tag to names, Gemini a prefix, and llama.cpp takes any."""
    match listing:
        case {"data": [*entries]}:
            models = [each for each in entries if isinstance(each, dict) and each.get("owned_by") != "llamacpp"]
            names = [each["id"] for each in models if isinstance(each.get("id"), str)]
            return [] if {name, f"{name}:latest", f"models/{name}"}.intersection(names) else names
    return []
