"""Commands for an agent's skills."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, confirm

from dormouse.base.errors import AlreadyExistsError, UsageError
from dormouse.cli import options as o
from dormouse.cli.operating import operate
from dormouse.cli.output import exact_sats, is_interactive, note, print_json, result, say, table, when

if TYPE_CHECKING:
    from dormouse.host.offers import Offers
    from dormouse.host.registry import Registry
    from dormouse.skills.graph import Library, Skill
    from dormouse.skills.tool_info import ToolInfo
    from dormouse.store.connection import Tx

SkillArgument = Annotated[str, Argument(metavar="SKILL", help="The name of a skill.", show_default=False)]
YesOption = Annotated[bool, Option("--yes", "-y", help="Do not ask before breaking the skills that run it.")]


def add(
    agent: o.AgentArgument,
    file: Annotated[
        Path | None, Argument(metavar="FILE", help="A skill file, or - for standard input.", show_default=False)
    ] = None,
    template: Annotated[str | None, Option(metavar="NAME", help="In place of a file: ask or calculator.")] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Save it under this name.")] = None,
    replacing: Annotated[bool, Option("--replace", "--force", help="Replace a skill of the same name.")] = False,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
    yes: YesOption = False,
    plugin: o.PluginOption = None,
) -> None:
    """Add a skill from a file or a template."""
    from dataclasses import replace

    from dormouse.host.offers import Offers, terms_dropped
    from dormouse.host.status import settings_of
    from dormouse.skills.checks import check_for_saving
    from dormouse.skills.graph import clean_name
    from dormouse.work.skills import known_tools, shelf, skills, workspaces
    from dormouse.work.skills.offering import why_closed

    registry = o.open_to_change(home, agent)
    settings, _ = settings_of(registry.home, registry.get(agent))
    skill = _read(file, template)
    skill = replace(skill, name=clean_name(name or skill.name))
    with registry.reading(agent) as tx:
        library = skills.library(tx)
    new_tools = _new_tools(registry, plugin, skill, library)
    library = replace(library, tools={**library.tools, **{tool.type: tool for tool in new_tools}})
    if replacing and (old := library.get(skill.name)):
        if template:
            skill = replace(skill, price_sats=old.price_sats, private=old.private)
        check_for_saving(skill, library.without(old.name))
        if dropped := terms_dropped(old, skill):
            note(dropped)
        _warn_of_harm(library, old, skill, yes=yes)
    try:
        with registry.changing(agent) as tx:
            for tool in new_tools:
                known_tools.put(tx, tool)
            before = skills.library(tx)
            replaced = skill.name if replacing else None
            skill = shelf.save(tx, skill, settings.schedule.timezone, registry.now(), replacing=replaced)
            offers = Offers.read(tx, settings)
            row = _row(tx, skill, offers)
            had_edits = skill != before.get(skill.name) and workspaces.start_afresh(tx, skill.name)
    except AlreadyExistsError as error:
        raise AlreadyExistsError(f"{error} Use --replace, or --name for another name.") from None
    lines = [f"{'Replaced' if skill.name in before else 'Added'} {skill.name}. In a DM: {row['usage']}"]
    if had_edits:
        lines.append("The builder had unsaved edits of it. They are kept there as a draft.")
    if carried := [other for other in before if other != skill.name and before[other] != offers.library[other]]:
        lines.append(f"These skills now use its new names: {', '.join(carried)}.")
    if row["price_warning"]:
        lines.append(row["price_warning"])
    if row["broken"]:
        lines.append(f"It is broken, and is not on offer: {row['broken']}")
    elif not skill.private and (closed := why_closed(skill, offers.library)):
        lines.append(f"Strangers cannot run it, because it {closed}.")
    if row["waits_for"]:
        lines.append(f"Its calls wait until the agent runs with {row['waits_for']}.")
    if skill.schedule:
        lines.append(f"It runs {row['timetable']['when']}.")
    if skill.default:
        lines.append("It now answers plain DMs in place of the model.")
    result(as_json, row, "\n".join(lines))


def run(
    agent: o.AgentArgument,
    skill: SkillArgument,
    words: Annotated[
        list[str] | None, Argument(metavar="NAME=VALUE", help="The value of each input.", show_default=False)
    ] = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
    plugin: o.PluginOption = None,
) -> None:
    """Run a skill or a plug-in's command as its owner, and show its outputs."""
    from dormouse.plugins.base import NO_PLUGINS
    from dormouse.skills.arguments import complete_inputs, read_words, usage
    from dormouse.skills.runs import Run, RunState
    from dormouse.work.skills import skills
    from dormouse.work.skills.describing import described
    from dormouse.work.skills.offering import error_text, outputs_text

    # The parser lets unknown options through, so that a value may be a negative number.
    if option := next((word for word in words or () if re.match(r"--?[a-z][\w-]*(=|$)", word)), None):
        raise UsageError(f"No such option: {option.partition('=')[0]}. Give each input as NAME=VALUE.")
    registry = o.open_registry(home)
    with registry.reading(agent) as tx:
        stored = skills.library(tx)
    plugins = o.plugins_for(registry, plugin) if _may_need_plugins(skill, stored) else NO_PLUGINS
    loaded, _ = described(plugins.tools)
    with registry.reading(agent) as tx:
        found, library = skills.called(tx, skill, loaded), skills.library(tx, loaded)
    try:
        inputs = complete_inputs(found, read_words(found, words or []))
    except UsageError as error:
        ended = Run("", found.name, {}, registry.now())
        ended.end(RunState.ERROR, f"{error} Write: {usage(found).removeprefix('/')}")
    else:
        ended = operate(registry, agent, lambda operations: operations.run_skill(found, library, inputs), plugins)
    problem = error_text(ended, found, for_owner=True) if ended.error else None
    if as_json:
        facts = {"block": ended.error_block, "cost_sats": exact_sats(ended.cost_msat)}
        print_json({"state": ended.state, "outputs": ended.outputs, "error": problem, **facts})
    elif not problem:
        say(outputs_text(ended, found) or "Done.")
    if problem:
        note(f"Error: {problem}")
        raise Exit(1)


def list_(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Show the agent's skills, and the commands of its plug-ins."""
    from dormouse.books import wording
    from dormouse.host.offers import Offers
    from dormouse.host.status import settings_of

    registry = o.open_registry(home)
    settings, _ = settings_of(registry.home, registry.get(agent))
    with registry.reading(agent) as tx:
        offers = Offers.read(tx, settings)
        rows = [_row(tx, skill, offers) for skill in offers.library.to_call()]
    if as_json:
        print_json(rows)
    elif rows:
        cells = [
            (
                row["usage"],
                "broken" if row["broken"] else row["audience"],
                wording.sats(row["price_sats"], settings) if row["price_sats"] else "free",
                "; ".join(filter(None, ["on call", row["schedule"], "plain DMs" if row["default"] else ""])),
                row["description"],
            )
            for row in rows
        ]
        table(("SKILL", "FOR", "PRICE", "RUNS", "DESCRIPTION"), cells, right=("PRICE",))
        if remarks := [f"{row['name']}: {remark}" for row in rows for remark in _remarks(row)]:
            say("\n" + "\n".join(remarks))
    else:
        say(f"No skills yet. Try `dormouse skill add {agent} --template calculator`.")


def export(
    agent: o.AgentArgument,
    skill: SkillArgument,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Print a skill's file, which `skill add` reads."""
    from dormouse.skills.file_format import dump_skill
    from dormouse.work.skills import skills

    with o.open_registry(home).reading(agent) as tx:
        found = skills.called(tx, skill)
    if found.tool:
        raise UsageError(f"/{found.name} is a command of {found.tool.source}, and has no file.")
    sys.stdout.buffer.write(dump_skill(found).encode())  # UTF-8, whatever the terminal's encoding


def remove(
    agent: o.AgentArgument,
    skill: SkillArgument,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
    yes: YesOption = False,
) -> None:
    """Remove a skill and its stored runs."""
    from dormouse.work.skills import shelf, skills

    registry = o.open_to_change(home, agent)
    with registry.reading(agent) as tx:
        library, found = skills.library(tx), skills.called(tx, skill)
    if not found.tool:
        _warn_of_harm(library, found, None, yes=yes)
    with registry.changing(agent) as tx:
        shelf.remove(tx, found.name)
    result(as_json, {"removed": found.name}, f"Removed {found.name}.")


def _new_tools(registry: "Registry", named: list[str] | None, skill: "Skill", library: "Library") -> list["ToolInfo"]:
    """Those of its blocks that the agent has not met. They count as missing until it starts with them."""
    from dataclasses import replace

    from dormouse.skills.catalog import TYPES
    from dormouse.work.skills.describing import described

    unknown = {block.type for block in skill.blocks} - TYPES.keys() - library.tools.keys()
    loaded, _ = described(o.plugins_for(registry, named).tools if unknown else ())
    return [replace(tool, is_missing=True) for tool in loaded if tool.type in unknown]


def _may_need_plugins(name: str, library: "Library") -> bool:
    from dormouse.skills.catalog import TYPES
    from dormouse.skills.graph import plain_name
    from dormouse.skills.nesting import skills_within

    if (skill := library.get(plain_name(name))) is None:
        return True
    types = {block.type for each in skills_within(skill, library).values() for block in each.blocks}
    return bool(types - TYPES.keys() - {tool.type for tool in library.tools.values() if tool.server})


def _warn_of_harm(library: "Library", old: "Skill", new: "Skill | None", *, yes: bool) -> None:
    """A person is asked, and a script is told."""
    from dormouse.skills.breakage import harm, library_after

    if harmed := harm(library, library_after(library, old, new)):
        note("This breaks other skills:" + "".join(f"\n- {name}: {how}" for name, how in harmed.items()))
        if is_interactive() and not yes:
            confirm("Go ahead?", abort=True, err=True)


def _read(file: Path | None, template: str | None) -> "Skill":
    from dormouse.host.skill_files import read_skill
    from dormouse.skills.file_format import parse_skill
    from dormouse.skills.graph import plain_name
    from dormouse.skills.limits import MAX_FILE_BYTES
    from dormouse.skills.templates import TEMPLATES

    if file is None or template is not None:
        for title, skill in TEMPLATES.items():
            if file is None and plain_name(template or "") in (skill.name, plain_name(title)):
                return skill
        raise UsageError(f"Give a FILE, or --template {' or '.join(skill.name for skill in TEMPLATES.values())}.")
    if str(file) == "-":
        return parse_skill(sys.stdin.buffer.read(MAX_FILE_BYTES + 1))
    return read_skill(file)


def _row(tx: "Tx", skill: "Skill", offers: "Offers") -> dict[str, Any]:
    from dormouse.skills.arguments import usage
    from dormouse.skills.nesting import is_paid, missing_tool
    from dormouse.work.skills.offering import is_open

    library = offers.library
    missing = missing_tool(skill, library)
    return {
        "name": skill.name,
        "description": skill.description,
        "usage": usage(skill),
        "inputs": list(skill.inputs),
        "outputs": list(skill.outputs),
        "price_sats": skill.price_sats,
        "private": skill.private,
        "public": is_open(skill, library) and skill.name not in offers.broken and not missing,
        "uses_model": is_paid(skill, library),
        "schedule": skill.schedule or None,
        "default": skill.default,
        "audience": offers.audience(skill),
        "broken": offers.broken.get(skill.name),
        "price_warning": offers.price_warning(skill),
        "timetable": offers.timetable(tx, skill.name),
        "command_of": skill.tool and skill.tool.source,
        "waits_for": missing and missing.source,
    }


def _remarks(row: dict[str, Any]) -> Iterator[str]:
    yield from filter(None, (row["broken"], row["price_warning"]))
    if row["waits_for"]:
        yield f"Its calls wait until the agent runs with {row['waits_for']}."
    if timetable := row["timetable"]:
        skipped = f", unless the agent is still {timetable['skipped_while']}" if timetable["skipped_while"] else ""
        yield f"It runs {timetable['when']}{skipped if timetable['next_at'] else ''}."
        if last := timetable["last"]:
            ending = "failed" if last["state"] == "error" else last["state"]
            yield f"Last scheduled run {ending} at {when(last['at'])}. {' '.join(last['result'].split())}".strip()
