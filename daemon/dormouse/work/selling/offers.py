"""Skills as programs see them: with JSON schemas, and inputs that come as JSON. Pure."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dormouse.base.errors import UsageError
from dormouse.skills import blocks
from dormouse.skills.arguments import complete_inputs
from dormouse.skills.catalog import ports_of
from dormouse.skills.graph import Library, Skill, port_name
from dormouse.skills.limits import MAX_VALUE_CHARS
from dormouse.skills.nesting import missing_tool
from dormouse.skills.tool_info import Argument, Kind
from dormouse.skills.values import BlockError, PortType, is_number, read_number, storable
from dormouse.work.skills.offering import is_on_offer

MAX_INPUT_CHARS = 2 * MAX_VALUE_CHARS  # all of a call's together

Schema = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Offer:
    name: str
    description: str
    price_sats: int
    input_schema: Schema
    output_schema: Schema


def catalogue(library: Library) -> list[Offer]:
    return [
        Offer(skill.name, skill.description, skill.price_sats, _input_schema(skill, library), _output_schema(skill))
        for skill in library.to_call()
        if is_on_offer(skill, library) and not missing_tool(skill, library)
    ]


def tidied(given: object) -> dict[str, Any]:
    """The same however its names are spelt or ordered. It needs no skill, since that may change. Raises UsageError."""
    if not isinstance(given, Mapping):
        raise UsageError('Give the inputs as a JSON object, such as {"name": "value"}.')
    values = {port_name(name): value for name, value in given.items()}
    if len(values) < len(given):
        raise UsageError("An input is given twice.")
    values = {name: value for name, value in sorted(values.items()) if value is not None}
    try:
        size = len(json.dumps(values, allow_nan=False, ensure_ascii=False))
    except (ValueError, RecursionError):
        raise UsageError("An input is nested too deeply, or is a number too large for JSON.") from None
    if size > MAX_INPUT_CHARS:
        raise UsageError(f"The inputs have at most {MAX_INPUT_CHARS:,} characters in all.")
    return values


def read_inputs(skill: Skill, library: Library, values: Mapping[str, Any]) -> dict[str, str]:
    """Tidied values as the text that links carry. Raises UsageError."""
    kinds = {each.port: each.kind for each in _arguments(skill, library)}
    texts = {name: _text(name, value, kinds.get(name, Kind.ANY)) for name, value in values.items()}
    complete_inputs(skill, texts)
    try:
        for name, text in texts.items():
            if kinds[name] is Kind.NUMBER and text.strip():
                read_number(text, name)
    except BlockError as error:
        raise UsageError(f"The input {error}") from None
    return texts


def _text(name: str, value: object, kind: Kind) -> str:
    if kind is Kind.TEXT and isinstance(value, list | dict):
        raise UsageError(f"The input {name} must be text.")
    is_plain = isinstance(value, str) and kind is not Kind.ANY
    return storable(str(value) if is_plain else json.dumps(value, ensure_ascii=False))


def _arguments(skill: Skill, library: Library) -> list[Argument]:
    if skill.tool:
        return list(skill.tool.arguments)
    numbers, required = _used_as_numbers(skill, library), skill.required_inputs
    return [
        Argument(
            name,
            name,
            Kind.NUMBER if block.id in numbers else Kind.TEXT,
            required=name in required,
            help=block.config.get("about", ""),
            default=block.config.get("default", ""),
        )
        for name, block in skill.inputs.items()
    ]


def _used_as_numbers(skill: Skill, library: Library) -> set[str]:
    """The ids of blocks linked to a port for numbers. A block that a condition may skip does not count."""
    skipped = {block.id for block in skill.blocks if block.type in (blocks.Condition.name, blocks.RunSkill.name)}
    while later := {link.target.block for link in skill.links if link.source.block in skipped} - skipped:
        skipped |= later
    ports = {
        (block.id, port.name)
        for block in skill.blocks
        if block.id not in skipped
        for port in ports_of(block, library)[0]
        if port.type is PortType.NUMBER
    }
    return {link.source.block for link in skill.links if (link.target.block, link.target.port) in ports}


def _input_schema(skill: Skill, library: Library) -> Schema:
    return {
        "type": "object",
        "properties": {each.port: _property(each) for each in _arguments(skill, library)},
        "required": skill.required_inputs,
        "additionalProperties": False,
    }


def _property(argument: Argument) -> Schema:
    schema = _typed(argument.kind)
    if argument.kind is Kind.ARRAY:
        schema["items"] = _typed(argument.item_kind)
    if argument.choices:
        schema["enum"] = list(argument.choices)
    if argument.help:
        schema["description"] = argument.help
    default = argument.default.strip()
    if default and (argument.kind is Kind.TEXT or is_number(default)):
        try:
            schema["default"] = argument.read(default)
        except BlockError:
            return schema
    return schema


def _typed(kind: Kind) -> Schema:
    return {} if kind is Kind.ANY else {"type": kind.value}


def _output_schema(skill: Skill) -> Schema:
    """None is required, since a condition may skip one."""
    return {"type": "object", "properties": {name: _typed(Kind.TEXT) for name in skill.outputs}}
