"""The types of block by name, and as JSON from which the builder draws its palette and forms."""

from dataclasses import asdict
from typing import Any

from dormouse.skills import blocks
from dormouse.skills.block_type import BlockType, Port, Power, Setting
from dormouse.skills.graph import INPUT, OUTPUT, Block, Library

TYPES: dict[str, type[BlockType]] = {
    found.name: found
    for found in vars(blocks).values()
    if isinstance(found, type) and issubclass(found, BlockType) and found is not BlockType
}


def ports_of(block: Block, library: Library) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
    """Its inputs and outputs, as its settings make them."""
    return TYPES[block.type].ports(block.config, library) if block.type in TYPES else ((), ())


def value_of(setting: Setting, block: Block) -> str:
    written = block.config.get(setting.name, "")
    if setting.choices:
        written = " ".join(written.lower().replace("_", " ").split())
    return written if written.strip() else setting.default


def label_of(block: Block) -> str:
    """How messages name a block. An id that only repeats the type is left out."""
    title = TYPES[block.type].title if block.type in TYPES else "Block"
    if block.type in TYPES and block.id == block.type and not block.name:
        return f"{title} block"
    return f'{title} "{block.name or block.id}"'


def catalog() -> list[dict[str, Any]]:
    return [_entry(kind) for kind in TYPES.values()]


def _entry(kind: type[BlockType]) -> dict[str, Any]:
    inputs, outputs = kind.ports({}, {})
    return {
        "type": kind.name,
        "title": kind.title,
        "group": kind.group,
        "description": kind.__doc__,
        "named": kind.name in (INPUT, OUTPUT),
        "paid": kind.power is Power.GENERATE,
        "dynamic_ports": "ports" in vars(kind),
        "inputs": [asdict(port) for port in inputs],
        "outputs": [asdict(port) for port in outputs],
        "fields": [asdict(setting) for setting in kind.settings],
    }
