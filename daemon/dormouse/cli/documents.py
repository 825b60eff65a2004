"""Commands for an agent's documents."""

import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dormouse.base.errors import UsageError
from dormouse.cli import options as o
from dormouse.cli.output import is_interactive, note, print_json, result, say, table, when

if TYPE_CHECKING:
    from dormouse.host.documents.adding import Report
    from dormouse.work.search.found import Passage

OTHER_FILES_NAMED = 20


def add(
    agent: o.AgentArgument,
    paths: Annotated[list[str], Argument(metavar="PATH", help="A file or a folder.", show_default=False)],
    public: Annotated[bool, Option("--public", help="Let strangers' answers draw on them too.")] = False,
    private: Annotated[bool, Option("--private", help="Make public ones private again.")] = False,
    trusted: Annotated[bool, Option("--trusted", help="You wrote them, so they count as your own words.")] = False,
    untrusted: Annotated[bool, Option("--untrusted", help="Take back --trusted.")] = False,
    prune: Annotated[bool, Option("--prune", help="Remove documents whose files are gone from a folder.")] = False,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Add Markdown, text, HTML and PDF files for the agent to answer from.

    A new document is private: only your own conversations see it. Adding again updates what has changed, and leaves
    each document as public or private as it was. A file that cannot be read is named and skipped.
    """
    import anyio

    from dormouse.host.documents import adding, views

    terms = adding.Terms(
        _either(public, private, "--public or --private"), _either(trusted, untrusted, "--trusted or --untrusted")
    )
    registry = o.open_to_change(home, agent)
    report = anyio.run(partial(adding.add_paths, registry, agent, paths, terms, prune=prune, on_progress=_progress))
    if not report.taken:
        why = list(_skipped_lines(report)) or ["There is no file there, apart from any hidden ones."]
        raise UsageError("\n".join(["Nothing was added.", *why]))
    for line in _skipped_lines(report):
        note(line)
    result(as_json, views.of_report(report, pruned=prune), "\n".join(_lines(report, pruned=prune)))


def _either(yes: bool, no: bool, choice: str) -> bool | None:
    if yes and no:
        raise UsageError(f"Give {choice}, not both.")
    return yes if yes or no else None


def _progress(done: int, of: int) -> None:
    if is_interactive():
        print(f"\x1b[KRead {done} of {of} files" if done < of else "\x1b[K", end="\r", file=sys.stderr, flush=True)


def _skipped_lines(report: "Report") -> Iterator[str]:
    from dormouse.base.text import printable
    from dormouse.host.documents.files import OTHER_KIND

    others = [each for each in report.skipped if each.reason == OTHER_KIND]
    for each in [each for each in report.skipped if each.reason != OTHER_KIND] + others[:OTHER_FILES_NAMED]:
        yield f"Skipped {printable(each.file)}: {each.reason}"
    if len(others) > OTHER_FILES_NAMED:
        yield f"Skipped {len(others) - OTHER_FILES_NAMED} more files of other kinds."


def _lines(report: "Report", *, pruned: bool) -> Iterator[str]:
    for each in report.taken:
        document = each.document
        terms = ["public" if document.public else "private", *["trusted"] * (not document.untrusted)]
        passages = f"{document.passage_count} passage{'s' * (document.passage_count != 1)}"
        yield " ".join([f"{each.outcome.title()} {document.source}: {', '.join([*terms, passages])}.", *each.remarks])
    for document in report.vanished:
        yield f"{'Removed' if pruned else 'Kept'} {document.source}, whose file is gone."
    counts = Counter([each.outcome for each in report.taken] + ["skipped"] * len(report.skipped))
    if counts.total() > 1:
        yield ", ".join(f"{count} {outcome}" for outcome, count in counts.items()) + "."
    if report.vanished and not pruned:
        yield "Add --prune to remove the documents whose files are gone."
    if any(each.outcome == "added" and not each.document.public for each in report.taken):
        yield "Only your own conversations see private documents. With --public, everyone's answers draw on them."


def list_(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Show the agent's documents, and any that it lacks since a revival."""
    from dormouse.host.documents import views
    from dormouse.work import documents

    with o.open_registry(home).reading(agent) as tx:
        found, lack = documents.every(tx), documents.lack(tx)
    if as_json:
        print_json([views.of_document(each) for each in found])
    elif found:
        cells = [
            (
                each.source,
                "public" if each.public else "private",
                "no" if each.untrusted else "yes",
                "missing" if each.missing else str(each.passage_count),
                when(each.added_at),
                each.path or "an upload",
            )
            for each in found
        ]
        table(("SOURCE", "ACCESS", "TRUSTED", "PASSAGES", "ADDED", "FROM"), cells, right=("PASSAGES",))
        if lack:
            note(f"Warning: {lack}")
    else:
        say(f"No documents. Add some with `dormouse docs add {agent} PATH`.")


def remove(
    agent: o.AgentArgument,
    names: Annotated[
        list[str],
        Argument(
            metavar="SOURCE", help="A document as `docs list` names it, or its file or folder.", show_default=False
        ),
    ],
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Remove documents, and erase their text. Your files stay as they are."""
    from dormouse.host.documents import removing

    sources = [each.source for each in removing.remove(o.open_to_change(home, agent), agent, names)]
    result(as_json, {"removed": sources}, "\n".join(f"Removed {source}." for source in sources))


def search(
    agent: o.AgentArgument,
    words: Annotated[list[str], Argument(metavar="WORDS", help="What to look for.", show_default=False)],
    public: Annotated[bool, Option("--public", help="Search only the public ones, as for a stranger.")] = False,
    limit: Annotated[int, Option("--limit", metavar="N", min=1, max=100, help="The most passages to show.")] = 5,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Show the passages that the agent finds for some words, the best first."""
    import anyio

    from dormouse.host.searching import open_searcher
    from dormouse.work import documents

    async def find() -> list["Passage"]:
        async with open_searcher(registry, agent, lambda problem: note(f"Warning: {problem}")) as searcher:
            return await searcher.passages(" ".join(words), private=not public, limit=limit)

    registry = o.open_registry(home)
    found = anyio.run(find)
    with registry.reading(agent) as tx:
        if lack := documents.lack(tx):
            note(f"Warning: {lack}")
    value = [{"source": each.source, "place": each.place, "text": each.text} for each in found]
    result(as_json, value, documents.cited(found) or "No passage matches.")
