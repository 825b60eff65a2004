"""Erasing traces. It is apart from work/tracing/, which is imported only where traces are recorded or shown."""

from typing import Any

from dormouse.nostr.keys import npub_if_key
from dormouse.store.connection import Tx

SHORT_NPUB_CHARS = 12  # as a prompt names the authors in a thread


def erase_of(tx: Tx, person: str, *, with_own: bool) -> None:
    """The traces of their jobs, and those that quote a note of theirs.

    `with_own` adds the owner's, the operator's and the agent's own, which are all that can see what is private.
    """
    npub = npub_if_key(person)
    named = "id IN (SELECT trace FROM trace_people WHERE npub IN (:npub, :short))"
    condition = f"sender = :person OR {named} OR (own AND :with_own)"
    erase(tx, condition, person=person, npub=npub, short=npub[:SHORT_NPUB_CHARS], with_own=with_own)


def erase_for_note(tx: Tx, person: str) -> None:
    """The owner has deleted or corrected a note of that person's conversation."""
    erase_of(tx, person, with_own=True)


def erase_for_document(tx: Tx, *, public: bool) -> None:
    """The owner has removed a document. `public` is what it was until then."""
    erase(tx, "own OR :public", public=public)


def erase_all(tx: Tx) -> None:
    erase(tx, "1")


def erase(tx: Tx, condition: str, **values: Any) -> None:
    """A job that is not done would record the same words again, so its trace stays as an empty one that takes none."""
    if not tx.execute(f"UPDATE traces SET erased = 1 WHERE agent = :agent AND ({condition})", **values).rowcount:
        return
    erased = "traces WHERE agent = :agent AND erased"
    tx.execute(f"DELETE FROM {erased} AND job NOT IN (SELECT id FROM inbox WHERE agent = :agent)")
    for table in ("trace_entries", "trace_people"):
        tx.execute(f"DELETE FROM {table} WHERE trace IN (SELECT id FROM {erased})")
