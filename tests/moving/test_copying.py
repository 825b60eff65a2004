"""Every table gets made-up rows here, so one that is added later is tested with no change to this file."""

from contextlib import closing
from itertools import count

import pytest

from dormouse.store import agents, copying, functions
from dormouse.store.connection import connect

# Before a table is added here, look for whatever holds its rows' numbers without a foreign key, such as another
# table's column or a piece of JSON. A move must rewrite that. Numbering by agent, with `Tx.append`, needs nothing.
NUMBERED_BY_THE_HOME = {
    *("chat", "history", "inbox", "notes", "outbox", "packs", "passages", "skill_runs", "trace_entries", "traces")
}
LEFT_BEHIND = {"agents", "moves", "away"}  # the first is compared apart, and the others mean nothing elsewhere
INDEXES = ("notes_search", "passages_search")


def names_in(db):
    rows = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    return {name for (name,) in rows if not name.startswith(("sqlite_", *INDEXES))}


def add_agent(db, name, serial):
    """Two rows in each table, or one where an agent can have no more."""
    tx, made = agents.create(db, name, name, "{}", now=1, horizon=1), {}
    db.execute("PRAGMA ignore_check_constraints = ON")
    for table in copying.tables_of(db):
        for turn in range(0 if table.name == "saved_rows" else 2):
            row = {}
            for column in db.execute(f"PRAGMA table_info({table.name})").fetchall():
                number = next(serial)
                row[column["name"]] = {"TEXT": f"word{number}", "BLOB": b"\0%d" % number}.get(column["type"], number)
            for key in db.execute(f"PRAGMA foreign_key_list({table.name})").fetchall():
                if key["table"] != "agents":
                    keys = [c for c in db.execute(f"PRAGMA table_info({key['table']})") if c["pk"] == key["seq"] + 1]
                    row[key["from"]] = made[key["table"]][turn][key["to"] or keys[0]["name"]]
            row |= {"pack": made["packs"][turn]["id"]} if table.name == "parts" else {}
            row |= {"agent": tx.agent} if "agent" in row else {}
            db.execute(f"INSERT OR IGNORE INTO {table.name} VALUES ({', '.join('?' * len(row))})", tuple(row.values()))
            made.setdefault(table.name, []).append(row)
    tx.execute("UPDATE saved_rows SET pack = :pack, line = 7 WHERE agent = :agent AND name = 'turns'", pack=_pack(tx))
    return tx


def _pack(tx):
    return tx.value("SELECT max(id) FROM packs WHERE agent = :agent")


def contents(tx):
    """Each table's rows, with every number that is the home's replaced by the row's place among the agent's."""
    found, places = {}, {}
    for table in copying.tables_of(tx.db):
        rows = [dict(row) for row in tx.rows(table.selection)]
        places[table.name] = {row[table.number]: -10 - n for n, row in enumerate(rows)} if table.number else {}
        for row in rows:
            row.pop("agent", None)
            for column, parent in (table.references | {table.number: table.name}).items():
                row[column] = places[parent].get(row.get(column), row.get(column))
            if table.name == "saved_rows":
                row |= {part: places[row["name"]].get(row[part], row[part]) for part in "ab"}
        found[table.name] = sorted(map(repr, rows))
    return found


@pytest.fixture
def homes(tmp_path):
    """Both have other agents, whose rows have the numbers that the one to be copied has."""
    with closing(connect(tmp_path / "a.db")) as source, closing(connect(tmp_path / "b.db")) as target:
        source.execute("BEGIN")
        target.execute("BEGIN")
        serial, other_serial = count(1), count(1)
        _, original = add_agent(source, "stays", serial), add_agent(source, "pip", serial)
        yield original, [add_agent(target, name, other_serial) for name in ("one", "two")]


def copied(original, db):
    copy = copying.copy_own_row(original, db)
    copying.copy_rows(original, copy, copying.tables_of(db))
    return copy


def test_every_row_of_every_table_arrives_and_the_neighbours_keep_theirs(homes):
    original, neighbours = homes
    db, before = neighbours[0].db, list(map(contents, neighbours))

    copy = copied(original, db)

    assert contents(original).keys() == names_in(db) - LEFT_BEHIND
    assert all(contents(original).values())
    assert contents(copy) == contents(original)
    assert list(map(contents, neighbours)) == before
    assert db.execute("PRAGMA foreign_key_check").fetchall() == []
    [theirs, ours] = (dict(tx.rows("SELECT * FROM agents WHERE id = :agent")[0]) for tx in (original, copy))
    assert ours == theirs | {"id": copy.agent}


def test_the_word_indexes_find_the_copy_under_its_new_number(homes):
    original, [neighbour, _] = homes
    copy = copied(original, neighbour.db)
    virtual = copy.db.execute("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL%'")
    assert {name for (name,) in virtual} == set(INDEXES)
    for table, number in (("notes", "seq"), ("passages", "id")):
        for key, text in copy.rows(f"SELECT {number}, text FROM {table} WHERE agent = :agent"):
            [term] = functions.terms(copy.agent, [text])
            assert copy.value(f"SELECT rowid % (1 << 48) FROM {table}_search(:term)", term=term) == key


def test_packs_give_up_the_rows_whose_numbers_change(homes):
    original, [neighbour, _] = homes
    sql = "UPDATE saved_rows SET pack = :pack, line = 3 WHERE agent = :agent AND name = 'notes'"
    original.execute(sql, pack=_pack(original))
    copy = copied(original, neighbour.db)
    assert copy.value("SELECT dropped FROM packs WHERE id = :id", id=_pack(copy)).endswith(",3,3")
    assert copy.value("SELECT max(pack) FROM saved_rows WHERE agent = :agent AND name = 'notes'") == 0


def test_an_agents_rows_are_deleted_a_few_at_a_time(homes, monkeypatch):
    _, [leaving, staying] = homes
    monkeypatch.setattr(copying, "DELETED_AT_ONCE", 1)
    before, pauses = contents(staying), []
    copying.delete_rows(leaving, copying.tables_of(leaving.db), lambda: pauses.append(1))
    assert not any(contents(leaving).values()) and contents(staying) == before and len(pauses) > len(before)


def test_a_new_table_that_a_move_could_not_carry_is_noticed(tmp_path):
    with closing(connect(tmp_path / "a.db")) as db:
        assert {table.name for table in copying.tables_of(db) if table.number} == NUMBERED_BY_THE_HOME
        db.execute("CREATE TABLE orphans (pubkey TEXT)")
        with pytest.raises(copying.OwnerlessTableError):
            copying.tables_of(db)
