"""The inputs of a service: read as people and models give them, bounded, and typed as the seller wants. Pure."""

import json
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from hashlib import sha256
from typing import Any

from dormouse.base.errors import UsageError
from dormouse.config.sellers import Service
from dormouse.work.buying.seam import Inputs

MAX_INPUT_BYTES = 20_000  # as JSON; a request that holds them fits a relay's event even when it is encrypted
MAX_DEPTH = 20

_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_NUMBER = re.compile(r"[-+]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})(e[-+]?\d{1,2})?", re.ASCII | re.IGNORECASE)


def checked(inputs: Inputs) -> dict[str, Any]:
    """A copy that JSON and the database can carry. Raises UsageError."""
    try:
        encoded = json.dumps(inputs, ensure_ascii=False, allow_nan=False).encode(errors="replace")
    except (TypeError, ValueError, RecursionError):
        raise UsageError("The inputs must be values that JSON can carry.") from None
    if len(encoded) > MAX_INPUT_BYTES:
        raise UsageError(f"The inputs of a purchase have at most {MAX_INPUT_BYTES:,} bytes in all. Send less.")
    if not isinstance(copy := json.loads(encoded), dict) or _is_deeper(copy, MAX_DEPTH):
        raise UsageError(f"The inputs must be one JSON object, at most {MAX_DEPTH} levels deep.")
    return copy


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(each, levels - 1) for each in inner)


def read_words(words: Sequence[str]) -> dict[str, Any]:
    """From a shell: `NAME=TEXT`, or `NAME:=JSON` for a seller who publishes no schema."""
    inputs: dict[str, Any] = {}
    for word in words:
        written, equals, text = word.partition("=")
        if not (equals and (name := written.removesuffix(":").strip())):
            raise UsageError('Give each input as NAME=VALUE, in quotes if it has spaces: "text=good morning".')
        if name in inputs:
            raise UsageError("An input is given twice.")
        try:
            inputs[name] = json.loads(text) if written.endswith(":") else text
        except (ValueError, RecursionError):
            raise UsageError("What follows := must be JSON, as in count:=3. For text, write NAME=VALUE.") from None
    return checked(inputs)


def fingerprint(service: Service, inputs: Inputs) -> str:
    return sha256(json.dumps([service.plain_name, inputs], sort_keys=True).encode()).hexdigest()


def may_be_retyped(inputs: Inputs) -> bool:
    return any(_other_readings(value) for value in inputs.values())


def typed(inputs: Inputs, schema: Mapping[str, Any] | None) -> dict[str, Any]:
    """Each value in the type that the schema wants, if it can be read so. The seller judges the rest."""
    properties = (schema or {}).get("properties")
    if not isinstance(properties, dict):
        return dict(inputs)
    return {name: _as_one_of(value, _types_in(properties.get(name))) for name, value in inputs.items()}


def _as_one_of(value: object, wanted: list[object]) -> object:
    if ("string" if isinstance(value, str) else "number") in wanted:
        return value
    if isinstance(value, int) and ("boolean" if isinstance(value, bool) else "integer") in wanted:
        return value
    return next((reading for kind, reading in _other_readings(value).items() if kind in wanted), value)


def _types_in(schema: object) -> list[object]:
    if not isinstance(schema, dict):
        return []
    options = schema.get("anyOf", schema.get("oneOf"))
    found = [
        each.get("type") for each in (schema, *(options if isinstance(options, list) else ())) if isinstance(each, dict)
    ]
    return [kind for each in found for kind in (each if isinstance(each, list) else [each])]


def _other_readings(value: object) -> dict[str, object]:
    """By JSON Schema's names for the types."""
    if not isinstance(value, str):
        return {"string": json.dumps(value)} if isinstance(value, int | float) else {}
    text = value.strip()
    if text.lower() in _TRUTHS:
        return {"boolean": _TRUTHS[text.lower()]}
    if _NUMBER.fullmatch(text):
        return _numbers(text) | ({"boolean": text == "1"} if text in ("0", "1") else {})
    try:
        return {"array" if text[0] == "[" else "object": json.loads(text)} if text.startswith(("[", "{")) else {}
    except (ValueError, RecursionError):
        return {}


def _numbers(text: str) -> dict[str, object]:
    """Only those that keep every digit, since an answer for a rounded number would be paid for all the same."""
    exact = Decimal(text)
    whole: dict[str, object] = {"integer": int(exact), "number": int(exact)} if exact == int(exact) else {}
    is_float = not text.lstrip("+-").isdigit() and Decimal(repr(float(text))) == exact
    return whole | ({"number": float(text)} if is_float else {})
