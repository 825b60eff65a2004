"""Removes documents, and leaves none of their words in the database's files."""

import time
from collections.abc import Iterator, Sequence

from dormouse.base.errors import NotFoundError, UsageError
from dormouse.host.documents import files
from dormouse.host.registry import Registry
from dormouse.store import agents, traces, word_index
from dormouse.store.write_ahead_log import empty_log
from dormouse.work import documents
from dormouse.work.documents import Document
from dormouse.work.skills import skill_runs

# After each transaction, for a daemon that waits for the database.
PAUSE_SECONDS = 0.02
LEAST_WEIGHT = 10  # in passages: a document costs some time, however short it is


def remove(registry: Registry, agent: str, names: Sequence[str]) -> list[Document]:
    """Each name is a source, or the path of a file or a folder. If one matches nothing, nothing is removed."""
    with registry.reading(agent) as tx:
        held, agent_name = documents.every(tx), agents.load(tx).name
    chosen: dict[str, Document] = {}
    for name in names:
        if not (found := _meant_by(name, held)):
            raise NotFoundError(f"There is no document {name!r}. `dormouse docs list {agent_name}` shows them.")
        chosen |= {each.source: each for each in found}
    erase(registry, agent, list(chosen.values()))
    return list(chosen.values())


def _meant_by(typed: str, held: Sequence[Document]) -> list[Document]:
    if not (name := files.clean_name(typed)):
        return []
    if exact := [each for each in held if each.source == name]:
        return exact
    path = files.full_path(typed.strip())
    if there := [each for each in held if each.path == files.stored(path) or files.is_within(each.path, path)]:
        return there
    alike = [each for each in held if each.source.casefold() == name.casefold()]
    if len(alike) > 1:
        raise UsageError(f"{name} could be {' or '.join(each.source for each in alike)}. Write it exactly.")
    return alike


def erase(registry: Registry, agent: str, removed: Sequence[Document]) -> None:
    """Those documents, and what is left of any earlier versions."""
    for some in in_turns(removed):
        with registry.changing(agent) as tx:
            for document in some:
                documents.remove(tx, document.source)
                skill_runs.remove_quoting(tx, f"[{document.source}")  # as passages are cited
    with registry.changing(agent) as tx:
        word_index.purge(tx, "passages_search")
        if removed:
            traces.erase_for_document(tx, public=any(each.public for each in removed))
            agents.erase_from_snapshots(tx, "documents")  # no person's words, but the list is among the work
    empty_log(registry.home.database)


def in_turns(many: Sequence[Document]) -> Iterator[list[Document]]:
    """As many as one transaction should take, with a pause after each."""
    some: list[Document] = []
    room = documents.PASSAGES_AT_ONCE
    for document in many:
        some.append(document)
        if (room := room - max(document.passage_count, LEAST_WEIGHT)) <= 0 or document is many[-1]:
            yield some
            some, room = [], documents.PASSAGES_AT_ONCE
            time.sleep(PAUSE_SECONDS)
