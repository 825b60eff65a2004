"""Reads that take no turn at the writer, and transactions that have a commit to themselves."""

import sqlite3
from contextlib import closing

import anyio
import pytest

from dormouse.base.errors import StorageError
from dormouse.store import database
from dormouse.store.connection import connect
from dormouse.store.database import open_database

pytestmark = pytest.mark.anyio

FULL_SYNC = 2


@pytest.fixture
def other(tmp_path):
    with closing(connect(tmp_path / "db")) as db:
        db.execute("CREATE TABLE marks (mark)")
        yield db


@pytest.fixture
async def writer(tmp_path, other):
    async with open_database(tmp_path / "db") as opened:
        yield opened


def count(db):
    return db.execute("SELECT count(*) FROM marks").fetchone()[0]


def mark(db):
    db.execute("INSERT INTO marks VALUES (1)")


@pytest.mark.parametrize("turns_later", range(4))
async def test_a_read_sees_an_earlier_write_and_only_once_that_is_committed(writer, other, turns_later):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(writer.run, mark)
        for _ in range(1 + turns_later):
            await anyio.lowlevel.checkpoint()
        assert (await writer.read(count), count(other)) == (1, 1)


@pytest.mark.parametrize("write_at", range(4))
async def test_reads_return_in_order_whenever_a_write_comes(writer, write_at):
    returned = []

    async def read(number):
        await writer.read(count)
        returned.append(number)

    async with anyio.create_task_group() as tasks:
        for number in range(12):
            if number == write_at:
                tasks.start_soon(lambda: writer.run(mark, sync=False))
            tasks.start_soon(read, number)
            if number % 2:
                await anyio.lowlevel.checkpoint()
    assert returned == list(range(12))


async def test_a_read_waits_for_nobodys_lock_and_sees_one_moment(writer, other):
    def around_a_commit(db):
        before = count(db)
        other.commit()
        return before, count(db)

    other.execute("BEGIN IMMEDIATE")
    mark(other)
    assert await writer.read(around_a_commit) == (0, 0)
    assert await writer.read(count) == 1


async def test_a_loop_of_reads_lets_others_run(writer):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: writer.run(mark, sync=False))
        assert 1 in [await writer.read(count) for _ in range(5)]


async def test_damage_that_a_read_meets_stops_writes_too(writer):
    def damaged(db):
        error = sqlite3.DatabaseError("database disk image is malformed")
        error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise error

    for call, work in ((writer.read, damaged), (writer.run, mark), (writer.read, count)):
        with pytest.raises(StorageError, match="damaged"):
            await call(work)


async def test_a_lone_transaction_that_fails_is_undone_and_counts_as_no_sync(writer, other, monkeypatch):
    monkeypatch.setattr(database, "MAX_UNSYNCED_COMMITS", 1)

    def fail(db):
        mark(db)
        raise KeyError

    await writer.run(mark, sync=False)
    with pytest.raises(KeyError):
        await writer.run(fail)
    assert count(other) == 1
    assert await writer.run(lambda db: db.execute("PRAGMA synchronous").fetchone()[0], sync=False) == FULL_SYNC
