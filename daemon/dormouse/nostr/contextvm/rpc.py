"""The JSON-RPC messages of MCP that a call of a tool needs, with those about its payment."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from dormouse.base.text import encodable, json_object

Body = dict[str, Any]
RequestId = int | str

LIGHTNING = "bitcoin-lightning-bolt11"  # a payment method's identifier, or "pmi"
PAYMENT_REQUIRED = "notifications/payment_required"
PAYMENT_ACCEPTED = "notifications/payment_accepted"
PAYMENT_REJECTED = "notifications/payment_rejected"
PROGRESS = "notifications/progress"
CANCELLED = "notifications/cancelled"
INITIALIZED = "notifications/initialized"
PURCHASE_KEY = "idempotencyKey"  # in a call's `_meta`
RETRY_AFTER = "retryAfter"  # seconds, in an error's `data` or a result's `_meta`
MAX_ID_CHARS = 200
MAX_DEPTH = 64


class Code(IntEnum):
    MALFORMED = -32700
    INVALID_REQUEST = -32600
    UNKNOWN_METHOD = -32601
    INVALID_PARAMS = -32602
    REFUSED = -32000


class RpcError(Exception):
    def __init__(self, code: Code, words: str, request_id: RequestId | None = None) -> None:
        super().__init__(words)
        self.code = code
        self.request_id = request_id


@dataclass(frozen=True, slots=True)
class Request:
    id: RequestId | None  # None for a notification
    method: str
    params: Body = field(repr=False)


@dataclass(frozen=True, slots=True, repr=False)
class ToolCall:
    tool: str
    arguments: Body
    purchase_key: str = ""


@dataclass(frozen=True, slots=True, repr=False)
class Bill:
    invoice: str
    method: str
    amount: float | None  # in the currency of the tool's price


@dataclass(frozen=True, slots=True, repr=False)
class Answer:
    text: str
    is_error: bool = False
    retry_seconds: float | None = None  # if the server says that asking again may help


def read_request(content: str) -> Request | None:
    """None for a response, which is never answered: two servers would not stop. Raises RpcError."""
    if (body := _body_of(content)) is None:
        raise RpcError(Code.MALFORMED, f"Send one JSON-RPC message: an object, nested at most {MAX_DEPTH} deep.")
    if "result" in body or "error" in body:
        return None
    request_id, method, params = body.get("id"), body.get("method"), body.get("params")
    if request_id is not None and (type(request_id) not in (int, str) or len(str(request_id)) > MAX_ID_CHARS):
        raise RpcError(Code.INVALID_REQUEST, f"An id is a whole number or text, of at most {MAX_ID_CHARS} characters.")
    if not isinstance(method, str) or not isinstance(params, dict | None):
        raise RpcError(Code.INVALID_REQUEST, "A request has a method, and its params are an object.", request_id)
    return Request(request_id, method, params or {})


def read_tool_call(params: Body) -> ToolCall:
    """Raises RpcError."""
    tool, arguments = params.get("name"), params.get("arguments")
    if not isinstance(tool, str) or not isinstance(arguments, dict | None):
        raise RpcError(Code.INVALID_PARAMS, "Give the tool's name as text, and its arguments as an object.")
    key = object_at(params, "_meta").get(PURCHASE_KEY)
    return ToolCall(tool, arguments or {}, "" if key is None else json.dumps(key))


def read_reply(content: str) -> Bill | Answer | None:
    """What a server says to a call. None for anything else."""
    body = _body_of(content) or {}
    params = object_at(body, "params")
    if "error" in body:
        fault = object_at(body, "error")
        return Answer(text_at(fault, "message"), True, _number_at(object_at(fault, "data"), RETRY_AFTER))
    if "result" in body:
        outcome = object_at(body, "result")
        return Answer(
            _text_of(outcome), outcome.get("isError") is True, _number_at(object_at(outcome, "_meta"), RETRY_AFTER)
        )
    if body.get("method") == PAYMENT_REQUIRED:
        return Bill(text_at(params, "pay_req"), text_at(params, "pmi"), _number_at(params, "amount"))
    if body.get("method") == PAYMENT_REJECTED:
        return Answer(text_at(params, "message"), is_error=True)
    return None


def is_progress(content: str) -> bool:
    return (_body_of(content) or {}).get("method") in (PAYMENT_ACCEPTED, PROGRESS)


def _body_of(content: str) -> Body | None:
    """What is just shallow enough to parse could overflow the stack when it is written out again."""
    body = json_object(content)
    level: list[Any] = [body]
    for _ in range(MAX_DEPTH):
        inner = (value for each in level if each for value in (each.values() if isinstance(each, dict) else each))
        if not (level := [value for value in inner if isinstance(value, dict | list)]):
            return body
    return None


def _text_of(outcome: Body) -> str:
    content = outcome.get("content")
    parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    texts = [
        text_at(part, "text") or text_at(object_at(part, "resource"), "text") or text_at(part, "uri") for part in parts
    ]
    if not any(texts) and (structured := object_at(outcome, "structuredContent")):
        return encodable(json.dumps(structured, ensure_ascii=False))
    left_out = [f"[{text_at(part, 'type')[:20]} left out]" if part.get("type") != "text" else "" for part in parts]
    return "\n".join(text or note for text, note in zip(texts, left_out, strict=True))


def object_at(body: Mapping[str, Any], name: str) -> Body:
    return value if isinstance(value := body.get(name), dict) else {}


def text_at(body: Mapping[str, Any], name: str) -> str:
    return encodable(value) if isinstance(value := body.get(name), str) else ""


def _number_at(body: Mapping[str, Any], name: str) -> float | None:
    value = body.get(name)
    return value if isinstance(value, int | float) and 0 <= value < 1e15 else None


def request(request_id: RequestId, method: str, params: Body) -> Body:
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def result(request_id: RequestId | None, value: Body) -> Body:
    return {"jsonrpc": "2.0", "id": request_id, "result": value}


def error(request_id: RequestId | None, code: Code, words: str, retry_seconds: int | None = None) -> Body:
    data = {} if retry_seconds is None else {"data": {RETRY_AFTER: retry_seconds}}
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code.value, "message": words, **data}}


def tool_result(text: str, outputs: Body) -> Body:
    return {"content": [{"type": "text", "text": text}], "structuredContent": outputs, "isError": False}


def tool_failure(text: str, retry_seconds: int | None = None) -> Body:
    meta = {} if retry_seconds is None else {"_meta": {RETRY_AFTER: retry_seconds}}
    return {"content": [{"type": "text", "text": text}], "isError": True, **meta}


def payment_required(sats: int, invoice: str, description: str, seconds: int) -> Body:
    params = {"amount": sats, "pay_req": invoice, "pmi": LIGHTNING, "description": description, "ttl": seconds}
    return {"jsonrpc": "2.0", "method": PAYMENT_REQUIRED, "params": params}


def payment_accepted(sats: int) -> Body:
    return {"jsonrpc": "2.0", "method": PAYMENT_ACCEPTED, "params": {"amount": sats, "pmi": LIGHTNING}}
