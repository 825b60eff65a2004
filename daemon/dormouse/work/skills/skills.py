"""An agent's saved skills."""

from collections.abc import Iterable
from functools import lru_cache

from dormouse.base.errors import NotFoundError
from dormouse.base.text import encodable
from dormouse.skills.file_format import parse_skill
from dormouse.skills.graph import Library, Skill, plain_name
from dormouse.skills.tool_commands import command_of
from dormouse.skills.tool_info import ToolInfo
from dormouse.store.connection import Tx
from dormouse.work.skills import known_tools

_parsed = lru_cache(maxsize=512)(parse_skill)  # every tick looks at them all
_command = lru_cache(maxsize=512)(command_of)


def library(tx: Tx, loaded: Iterable[ToolInfo] = ()) -> Library:
    """The tools that a command has `loaded` itself take the place of those that the daemon described."""
    rows = tx.rows("SELECT name, definition FROM skills WHERE agent = :agent ORDER BY name")
    saved = {name: _parsed(definition) for name, definition in rows}
    tools = known_tools.every(tx) | {tool.type: tool for tool in loaded}
    commands = {tool.command: _command(tool) for tool in tools.values() if tool.command and tool.command not in saved}
    return Library(saved, tools, commands)


def called(tx: Tx, name: str, loaded: Iterable[ToolInfo] = ()) -> Skill:
    """A saved skill, or a tool's command."""
    return library(tx, loaded).commands.get(plain_name(name)) or get(tx, name)


def get(tx: Tx, name: str) -> Skill:
    sql = "SELECT definition FROM skills WHERE agent = :agent AND name = :name"
    if (definition := tx.value(sql, name=encodable(plain_name(name)))) is None:
        raise NotFoundError("The agent has no skill of that name. `dormouse skill list AGENT` shows them.")
    return _parsed(definition)


def put(tx: Tx, name: str, definition: str, due_at: int | None) -> None:
    tx.insert("skills", {"name": name, "definition": definition, "due_at": due_at}, on_conflict="REPLACE")
    tx.save()


def remove(tx: Tx, name: str) -> None:
    tx.execute("DELETE FROM skills WHERE agent = :agent AND name = :name", name=name)
    tx.save()


def size(tx: Tx) -> tuple[int, int]:
    """How many there are, and their bytes."""
    sql = "SELECT count(*), total(length(CAST(definition AS BLOB))) FROM skills WHERE agent = :agent"
    [(count, total)] = tx.rows(sql)
    return count, int(total)


def due_dates(tx: Tx) -> dict[str, int]:
    rows = tx.rows("SELECT name, due_at FROM skills WHERE agent = :agent AND due_at NOT NULL")
    return {row["name"]: row["due_at"] for row in rows}


def set_due(tx: Tx, name: str, due_at: int | None) -> None:
    tx.execute("UPDATE skills SET due_at = :at WHERE agent = :agent AND name = :name", name=name, at=due_at)
    tx.save()
