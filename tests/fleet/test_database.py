"""The daemon's writer on a real file, beside another connection."""

from contextlib import closing

import anyio
import pytest

from dormouse.errors import StorageError
from dormouse.store import database
from dormouse.store.connection import connect
from dormouse.store.database import open_database

pytestmark = pytest.mark.anyio


@pytest.fixture
def other(tmp_path):
    with closing(connect(tmp_path / "db")) as db:
        db.execute("CREATE TABLE marks (mark)")
        yield db


def marks(db):
    return sorted(row[0] for row in db.execute("SELECT mark FROM marks"))


async def test_jobs_that_share_a_commit_are_stored_when_they_return_and_fail_alone(tmp_path, other):
    async def mark(number):
        def work(db):
            db.execute("INSERT INTO marks VALUES (?)", (number,))
            return 1 / number

        if number:
            await writer.run(work)
            assert number in marks(other)
        else:
            with pytest.raises(ZeroDivisionError):
                await writer.run(work)

    async with open_database(tmp_path / "db") as writer, anyio.create_task_group() as tasks:
        for number in (-1, 0, 1):
            tasks.start_soon(mark, number)
    assert marks(other) == [-1, 1]


async def test_anothers_lock_holds_up_a_job_but_not_the_loop(tmp_path, other):
    async with open_database(tmp_path / "db") as writer, anyio.create_task_group() as tasks:
        other.execute("BEGIN IMMEDIATE")
        tasks.start_soon(writer.run, lambda db: db.execute("INSERT INTO marks VALUES (1)").rowcount)
        await anyio.sleep(0.05)
        assert marks(other) == []
        other.commit()
    assert marks(other) == [1]


async def test_a_lock_that_is_never_freed_is_named_and_then_got_over(tmp_path, other, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.02)
    async with open_database(tmp_path / "db") as writer:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError, match="locked"):
            await writer.run(marks)
        other.commit()
        assert (await writer.run(marks), writer.failure) == ([], None)
