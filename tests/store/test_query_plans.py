"""A query that runs for each message must not read the rows of a whole backlog."""

from contextlib import closing

from dormouse.host.home import Home
from dormouse.jobs import inbox
from dormouse.store.connection import Tx, connect


def test_strangers_jobs_are_counted_from_an_index_alone(tmp_path):
    with closing(connect(Home.open(tmp_path).database)) as db:
        statements = []
        db.set_trace_callback(statements.append)
        assert inbox.load_of_strangers(Tx(db, 1), "owner") == (0, 0)
        [step] = db.execute(f"EXPLAIN QUERY PLAN {statements[-1]}")
    assert "COVERING INDEX" in step["detail"]
