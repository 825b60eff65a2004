"""The JSON of the chat completions API: written strictly, and read as loosely as servers write it."""

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dormouse.base.text import encodable, json_object
from dormouse.models.base import Completion, Message, ToolCall, ToolSpec, new_call_id

MAX_COUNTED_TOKENS = 10**8  # far above any context; a count past it is nonsense and must not be billed
MAX_ATTACHED_CHARS = 256 * 1024  # some 60,000 tokens of reasoning; it is stored with the step, and more is dropped
EMPTY = "(empty)"  # Anthropic and Gemini refuse a message without text

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")


@dataclass(frozen=True, slots=True)
class Dialect:
    """What a server has been found to accept."""

    limit_field: str = "max_tokens"
    has_tools: bool = True
    refused_tools: frozenset[str] = frozenset()
    """Those whose schemas it does not take."""
    reasons_with_tools: bool = True
    """GPT-5.6 takes tools only if it is told not to reason."""
    wants_reasoning_field: bool = False
    """DeepSeek wants one on each of its earlier turns, also on those that are remembered as text alone."""
    takes_earlier_calls: bool = True
    """If not, they are told in words. Gemini refuses a call that it has not signed, such as another model's."""


def write_request(
    name: str,
    messages: Sequence[Message],
    tools: Sequence[ToolSpec],
    max_tokens: int,
    dialect: Dialect,
    options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    written = list(
        map(_write_message if dialect.has_tools and dialect.takes_earlier_calls else _write_as_prose, messages)
    )
    if dialect.wants_reasoning_field:
        for message in written:
            if message["role"] == "assistant":
                message["reasoning_content"] = message.get("reasoning_content") or " "
    request = {**(options or {}), "model": name, "messages": written, dialect.limit_field: max_tokens}
    offered = [_write_tool(tool) for tool in tools if dialect.has_tools and tool.name not in dialect.refused_tools]
    if not offered:
        return {key: value for key, value in request.items() if key not in ("tool_choice", "parallel_tool_calls")}
    return request | {"tools": offered} | ({} if dialect.reasons_with_tools else {"reasoning_effort": "none"})


def _write_tool(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}
    return {"type": "function", "function": function}


def _write_message(message: Message) -> dict[str, Any]:
    written: dict[str, Any] = {
        "role": message.role,
        "content": _with_pictures(message.content or ("" if message.tool_calls else EMPTY), message),
    }
    if message.tool_calls:
        written["tool_calls"] = list(map(_write_call, message.tool_calls))
    if message.tool_call_id is not None:
        written["tool_call_id"] = message.tool_call_id
    return written | (json_object(message.attached) or {})


def _with_pictures(text: str, message: Message) -> str | list[dict[str, Any]]:
    if not message.pictures:
        return text
    urls = [f"data:{each.media_type};base64,{b64encode(each.data).decode()}" for each in message.pictures]
    return [{"type": "text", "text": text}, *({"type": "image_url", "image_url": {"url": url}} for url in urls)]


def _write_call(call: ToolCall) -> dict[str, Any]:
    # Servers parse earlier calls again, and fail the whole request on one that their own model broke.
    function = {"name": call.name, "arguments": "{}" if json_object(call.arguments) is None else call.arguments}
    attached = json_object(call.attached) or {}
    return {"id": call.id, "type": "function", **attached, "function": attached.get("function", {}) | function}


def _write_as_prose(message: Message) -> dict[str, Any]:
    if message.role == "tool":
        return {"role": "user", "content": f"The tool answered: {message.content}"}
    calls = [f"I called {call.name} with {call.arguments}" for call in message.tool_calls]
    text = "\n".join(filter(None, [message.content, *calls])) or EMPTY
    return {"role": message.role, "content": _with_pictures(text, message)}


def read_completion(body: object) -> Completion | None:
    """None if this is no completion. The text may still hold reasoning between tags."""
    match body:
        case {"choices": [{"message": dict(message), **choice}, *_], **rest}:
            calls, usage = message.get("tool_calls"), rest.get("usage")
            read, written = _read_count(usage, "prompt_tokens"), _read_count(usage, "completion_tokens")
            # Gemini charges for its reasoning, and counts it only in the total.
            unseen = max(0, _read_count(usage, "total_tokens") - read - written) if read else 0
            details = usage.get("completion_tokens_details") if isinstance(usage, dict) else None
            # MiniMax and Mistral reason in the content, and want that back with the calls.
            kept_apart = ("role", "tool_calls") if calls else ("role", "tool_calls", "content")
            return Completion(
                text=encodable(_read_text(message)),
                tool_calls=_read_calls(calls) if isinstance(calls, list) else (),
                prompt_tokens=read,
                completion_tokens=written + unseen,
                cut_off=choice.get("finish_reason") in ("length", "model_length"),
                attached=_attached(_others(message, *kept_apart)),
                reasons=bool(unseen or _read_count(details, "reasoning_tokens") or _has_reasoning(message)),
            )
    return None


def _others(fields: Mapping[Any, Any], *known: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in known and value is not None}


def _attached(fields: Mapping[str, Any]) -> str:
    text = json.dumps(fields) if fields else ""
    return text if len(text) <= MAX_ATTACHED_CHARS else ""


def _has_reasoning(message: Mapping[str, Any]) -> bool:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    is_a_part = any(isinstance(part, dict) and part.get("type") == "thinking" for part in parts)
    return is_a_part or any(message.get(name) for name in _REASONING_FIELDS)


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
                    call_id = new_call_id()
                others = _others(rest, "id", "type") | _others({"function": _others(function, "arguments") or None})
                calls[call_id] = ToolCall(encodable(call_id), encodable(name), encodable(arguments), _attached(others))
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
