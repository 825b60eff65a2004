"""Adds files as documents. They are parsed outside any transaction, and stored a few at a time."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from anyio import to_thread

from dormouse.base.errors import UsageError
from dormouse.host.documents import files, matching, removing
from dormouse.host.documents.files import File, Skipped
from dormouse.host.documents.matching import Terms as Terms
from dormouse.host.registry import Registry
from dormouse.store import traces
from dormouse.store.connection import Tx
from dormouse.tools.child import ChildFailedError, Limits, run_in_child
from dormouse.tools.document_text import is_known_kind, read_files
from dormouse.work import documents
from dormouse.work.documents import Document

LIMITS = Limits(cpu_seconds=120, seconds=300, memory_bytes=2**30, at_once=1)
# Starting a process takes far longer than parsing a small file, so those share one.
BATCH_FILES = 100
BATCH_BYTES = 2**20

ADDED, UPDATED, RESTORED, UNCHANGED = "added", "updated", "restored", "unchanged"
_TOO_COMPLEX = "It is too complex or too broken to read."


@dataclass(frozen=True, slots=True)
class Taken:
    document: Document
    outcome: str  # for its text
    remarks: list[str]  # what else has changed, or was left out


@dataclass(slots=True)
class Report:
    taken: list[Taken] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    vanished: list[Document] = field(default_factory=list)  # their files are no longer in a folder that was named


async def add_paths(
    registry: Registry,
    agent: str,
    paths: Sequence[str | Path],
    terms: Terms,
    *,
    prune: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, of: None,
) -> Report:
    """With `prune`, the documents whose files have vanished are removed, unless no file at all could be taken."""
    found = files.find(paths)
    adder = _Adder(registry, agent, terms, Report(skipped=found.skipped))
    report, done = adder.report, 0
    for batch in _batches(map(files.read, found.files)):
        report.skipped += [each for each in batch if isinstance(each, Skipped)]
        await adder.add([each for each in batch if isinstance(each, File)])
        on_progress(done := done + len(batch), len(found.files))
    with registry.reading(agent) as tx:
        report.vanished = [each for each in documents.every(tx) if files.has_vanished(each.path, found.folders)]
    adder.finish(report.vanished if prune and report.taken else [])
    return report


async def add_upload(registry: Registry, agent: str, name: str, content: bytes, terms: Terms) -> Taken:
    """Replaces an earlier upload of that name. Raises UsageError if it cannot be read."""
    file = File.of(name.replace("\\", "/").rpartition("/")[2], content)
    adder = _Adder(registry, agent, terms, report := Report())
    if not is_known_kind(file.name):
        report.skipped.append(Skipped(file.name, files.OTHER_KIND))
    elif len(content) > files.MAX_FILE_BYTES:
        report.skipped.append(Skipped(file.name, files.TOO_LARGE))
    else:
        await adder.add([file])
        await to_thread.run_sync(adder.finish, [])
    if report.skipped:
        raise UsageError(f"{file.name or 'The file'} was not added. {report.skipped[0].reason}")
    return report.taken[0]


def _batches(read: Iterable[File | Skipped]) -> Iterator[list[File | Skipped]]:
    batch: list[File | Skipped] = []
    room = BATCH_BYTES
    for each in read:
        size = len(each.content) if isinstance(each, File) else 0
        if batch and (size > room or len(batch) == BATCH_FILES):
            yield batch
            batch, room = [], BATCH_BYTES
        batch.append(each)
        room -= size
    if batch:
        yield batch


async def _parse(batch: Sequence[File]) -> list[dict[str, Any]]:
    if not batch:
        return []
    sizes = [(file.name, len(file.content)) for file in batch]
    try:
        return list(await run_in_child(read_files, sizes, b"".join(file.content for file in batch), LIMITS))
    except ChildFailedError:
        if len(batch) == 1:
            return [{"problem": _TOO_COMPLEX}]
    half = len(batch) // 2
    return await _parse(batch[:half]) + await _parse(batch[half:])


class _Adder:
    def __init__(self, registry: Registry, agent: str, terms: Terms, report: Report) -> None:
        self._registry = registry
        self._agent = agent
        self._terms = terms
        self.report = report

    async def add(self, batch: Sequence[File]) -> None:
        with self._registry.reading(self._agent) as tx:
            changed = [file for file in batch if not _holds(_earlier_version(tx, file), file)]
        parsed = dict(zip((file.label for file in changed), await _parse(changed), strict=True))
        waiting = [(file, parsed.get(file.label)) for file in reversed(batch)]
        while waiting:
            await to_thread.run_sync(self._store_some, waiting)

    def finish(self, vanished: Sequence[Document]) -> None:
        if vanished or any(each.outcome == UPDATED for each in self.report.taken):
            removing.erase(self._registry, self._agent, vanished)

    def _store_some(self, waiting: list[tuple[File, dict[str, Any] | None]]) -> None:
        """A document is stored whole or not at all."""
        with self._registry.changing(self._agent) as tx:
            room = documents.PASSAGES_AT_ONCE
            while waiting and room > 0:
                file, parsed = waiting.pop()
                earlier = _earlier_version(tx, file)
                try:
                    self.report.taken.append(taken := self._store(tx, file, parsed, earlier))
                    room -= 0 if taken.document == earlier else taken.document.passage_count
                except UsageError as error:
                    stays = " Its earlier version stays as it was." if earlier and not earlier.missing else ""
                    self.report.skipped.append(Skipped(file.label, f"{error}{stays}"))
        time.sleep(removing.PAUSE_SECONDS)

    def _store(self, tx: Tx, file: File, parsed: dict[str, Any] | None, earlier: Document | None) -> Taken:
        if earlier and _holds(earlier, file):
            outcome, passages, count = UNCHANGED, None, earlier.passage_count
        elif parsed is None:
            raise UsageError("Its document changed meanwhile. Add it again.")
        elif "problem" in parsed:
            raise UsageError(parsed["problem"])
        else:
            outcome = ADDED if earlier is None else RESTORED if earlier.missing else UPDATED
            passages, count = parsed["passages"], len(parsed["passages"])
        source = earlier.source if earlier else documents.free_source(tx, file.name)
        document = matching.document_for(file, source, earlier, self._terms, count, self._registry.now())
        if document != earlier:
            documents.put(tx, document, passages)
        if earlier and earlier.public and not document.public:
            traces.erase_for_document(tx, public=True)
        remarks = [*(_changes(earlier, document, file) if earlier else ()), (parsed or {}).get("warning", "")]
        if not earlier and source != file.name:
            remarks.append(f"Another has its name, and this is {file.label}.")
        return Taken(document, outcome, [remark for remark in remarks if remark])


def _earlier_version(tx: Tx, file: File) -> Document | None:
    return matching.earlier_version(file, documents.named(tx, file.name))


def _holds(document: Document | None, file: File) -> bool:
    return document is not None and document.digest == file.digest and not document.missing


def _changes(earlier: Document, document: Document, file: File) -> Iterator[str]:
    if earlier.path and not matching.is_surely(file, earlier):
        yield f"It replaces the one from {earlier.path}, which is gone."
    if earlier.public != document.public:
        yield "It was private, and is now public." if document.public else "It was public, and is now private."
    if earlier.untrusted != document.untrusted:
        yield "It is no longer trusted." if document.untrusted else "It is now trusted."
