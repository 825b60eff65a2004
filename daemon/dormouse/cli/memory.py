"""Commands for an agent's memory notes."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dormouse.cli import options as o
from dormouse.cli.output import note, print_json, result, say, table

if TYPE_CHECKING:
    from dormouse.config.settings import Settings
    from dormouse.host.registry import Registry
    from dormouse.work.mind.note_keeping import KeptNote

_ID_HELP = "A note, as `memory list` shows it."
TextArgument = Annotated[list[str], Argument(metavar="TEXT", help="What the note says.", show_default=False)]
OwnOption = Annotated[bool, Option("--own", help="Leave out the notes on other people.")]


def list_(
    agent: o.AgentArgument,
    own: OwnOption = False,
    limit: o.LimitOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Show the notes that the agent keeps, the oldest first."""
    from dormouse.work.mind import note_keeping

    registry = o.open_registry(home)
    settings = _settings(registry, agent)
    with registry.reading(agent) as tx:
        found = note_keeping.every(tx, note_keeping.Reach(settings, with_strangers=not own), registry.now())
    _show(found[-(limit or 0) :], settings, as_json, f"No notes. Add one with `dormouse memory add {agent} TEXT`.")


def search(
    agent: o.AgentArgument,
    words: Annotated[list[str], Argument(metavar="WORDS", help="What to look for.", show_default=False)],
    own: OwnOption = False,
    limit: Annotated[int, Option("--limit", metavar="N", min=1, max=100, help="The most notes to show.")] = 5,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Show the notes that match some words, the best first."""
    import anyio

    from dormouse.host.searching import open_searcher
    from dormouse.work.mind import note_keeping
    from dormouse.work.mind.notes import Note

    registry = o.open_registry(home)
    settings = _settings(registry, agent)

    async def find() -> list[Note]:
        async with open_searcher(registry, agent, lambda text: note(f"Warning: {text}")) as searcher:
            return await searcher.notes(" ".join(words), note_keeping.Reach(settings, not own), limit=limit)

    found = anyio.run(find)
    with registry.reading(agent) as tx:
        kept = note_keeping.of(tx, found, registry.now())
    _show(kept, settings, as_json, "No note matches.")


def add(agent: o.AgentArgument, text: TextArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Add a note to the owner's private conversation."""
    from dormouse.work.mind import note_keeping

    registry = o.open_to_change(home, agent)
    settings = _settings(registry, agent)
    with registry.changing(agent) as tx:
        kept = note_keeping.add(tx, " ".join(text), settings, registry.now())
    result(as_json, kept.as_json(settings), f"Added note {kept.note.id}.")


def edit(
    agent: o.AgentArgument,
    note_id: Annotated[str, Argument(metavar="ID", help=_ID_HELP, show_default=False)],
    text: TextArgument,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Correct a note.

    It keeps its id, gets today's date, and counts as the owner's own words.
    """
    from dormouse.work.mind import note_keeping

    registry = o.open_to_change(home, agent)
    with registry.changing(agent) as tx:
        kept = note_keeping.edit(tx, note_id, " ".join(text), registry.now())
    result(as_json, kept.as_json(_settings(registry, agent)), f"Corrected note {kept.note.id}.")


def remove(
    agent: o.AgentArgument,
    note_ids: Annotated[list[str], Argument(metavar="ID", help=_ID_HELP, show_default=False)],
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Delete notes, here and from the snapshots on relays."""
    from dormouse.work.mind import note_keeping

    registry = o.open_to_change(home, agent)
    with registry.changing(agent) as tx:
        removed = [kept.note.id for kept in note_keeping.remove(tx, note_ids, registry.now())]
    result(as_json, {"removed": removed}, f"Removed {', '.join(removed)}.")


def _settings(registry: "Registry", agent: str) -> "Settings":
    from dormouse.host.status import settings_of

    return settings_of(registry.home, registry.get(agent))[0]


def _show(found: "list[KeptNote]", settings: "Settings", as_json: bool, if_none: str) -> None:
    from dormouse.work.mind.notes import day_of

    if as_json:
        print_json([kept.as_json(settings) for kept in found])
    elif found:
        cells = [
            (
                kept.note.id,
                day_of(kept.note, settings.schedule.timezone),
                kept.whose(settings) + ", in public" * kept.scope.public,
                "no" if kept.note.untrusted else "yes",
                kept.note.text,
            )
            for kept in found
        ]
        table(("ID", "DATE", "CONVERSATION", "TRUSTED", "NOTE"), cells)
    else:
        say(if_none)
