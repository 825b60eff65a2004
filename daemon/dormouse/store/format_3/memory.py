"""Ids for notes, and the indexes by which notes and passages are found. No snapshot holds an index.

A word index keeps its own copy of each row's terms, so a row can be deleted without making them again.
"""

import sqlite3

from dormouse.store import functions
from dormouse.store.schema import AGENT, PRIVATE_ROWS, run

_WORDS = """USING fts5 (terms, tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'")"""
_NOTE_ID = "note_id(person, public, goal, at, untrusted, expires_at, text)"
_INDEX_PASSAGES = (
    "INSERT INTO passages_search (rowid, terms) "
    f"SELECT passages.id + (NOT public) * {PRIVATE_ROWS}, "
    "search_terms(agent, source || ' ' || place || ' ' || text) "
    "FROM passages JOIN documents USING (agent, source)"
)
_OF_DOCUMENT = "agent = new.agent AND source = new.source"
_COUNT_CHANGE = "UPDATE vector_sets SET changes = changes + 1 WHERE agent = old.agent"

_STATEMENTS = f"""
ALTER TABLE notes ADD COLUMN id TEXT NOT NULL DEFAULT '';
UPDATE notes SET id = {_NOTE_ID};
DROP TRIGGER notes_added;
DROP TRIGGER notes_removed;
DROP TABLE notes_search;
CREATE VIRTUAL TABLE notes_search {_WORDS};
INSERT INTO notes_search (rowid, terms) SELECT seq, search_terms(agent, text) FROM notes;
CREATE VIRTUAL TABLE passages_search {_WORDS};
CREATE TABLE vector_sets (
    agent INTEGER PRIMARY KEY REFERENCES agents ON DELETE CASCADE, model TEXT NOT NULL, changes INTEGER NOT NULL
);
CREATE TABLE note_vectors (seq INTEGER PRIMARY KEY REFERENCES notes ON DELETE CASCADE, vector BLOB NOT NULL);
CREATE TABLE passage_vectors (
    id INTEGER PRIMARY KEY REFERENCES passages ON DELETE CASCADE, {AGENT},
    public INTEGER NOT NULL,
    vector BLOB NOT NULL
);
CREATE INDEX passage_vectors_order ON passage_vectors (agent);
CREATE INDEX passages_order ON passages (agent);
CREATE TRIGGER notes_added AFTER INSERT ON notes BEGIN
    UPDATE notes SET id = {_NOTE_ID} WHERE seq = new.seq AND id = ''; --
    INSERT INTO notes_search (rowid, terms) VALUES (new.seq, search_terms(new.agent, new.text)); END;
CREATE TRIGGER notes_removed AFTER DELETE ON notes BEGIN
    DELETE FROM notes_search WHERE rowid = old.seq; END;
CREATE TRIGGER passages_added AFTER INSERT ON passages BEGIN
    {_INDEX_PASSAGES} WHERE passages.id = new.id; END;
CREATE TRIGGER passages_removed AFTER DELETE ON passages BEGIN
    DELETE FROM passages_search WHERE rowid IN (old.id, old.id + {PRIVATE_ROWS}); END;
CREATE TRIGGER passage_vectors_removed AFTER DELETE ON passage_vectors BEGIN
    {_COUNT_CHANGE}; END;
CREATE TRIGGER documents_shown_or_hidden AFTER UPDATE OF public ON documents WHEN new.public != old.public BEGIN
    DELETE FROM passages_search
        WHERE rowid IN (SELECT id + (NOT old.public) * {PRIVATE_ROWS} FROM passages WHERE {_OF_DOCUMENT}); --
    {_INDEX_PASSAGES} WHERE {_OF_DOCUMENT}; --
    UPDATE passage_vectors SET public = new.public WHERE id IN (SELECT id FROM passages WHERE {_OF_DOCUMENT}); --
    {_COUNT_CHANGE}; END
"""


def migrate(db: sqlite3.Connection) -> None:
    functions.register(db)
    run(db, _STATEMENTS)
