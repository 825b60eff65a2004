"""The latest runs of each skill by the operator or a schedule. They stay on this machine."""

import json
import logging
from dataclasses import asdict

from dormouse.base.errors import NotFoundError
from dormouse.skills.runs import BlockState, Run, RunState
from dormouse.store.connection import Tx

RUNS_PER_SKILL = 20
KEPT_CHARS = 20_000_000

CONSOLE, COMMAND_LINE, SCHEDULE = "console", "command line", "schedule"


def log_errors(log: logging.Logger, *runs: Run) -> None:
    """An error names its block and quotes no value, so it may be logged."""
    for run in runs:
        if run.error:
            log.warning("The skill %s ended in an error: %s", run.skill, run.error)


def add(tx: Tx, run: Run, origin: str) -> None:
    row = {"id": run.id, "skill": run.skill, "origin": origin, "state": run.state, "record": json.dumps(asdict(run))}
    tx.insert("skill_runs", row | {"size": len(row["record"])}, on_conflict="REPLACE")
    tx.execute(
        "DELETE FROM skill_runs WHERE seq IN (SELECT seq FROM (SELECT seq, state, "
        "row_number() OVER (PARTITION BY skill, origin = :schedule ORDER BY seq DESC) AS place, "
        "sum(size) OVER (ORDER BY seq DESC) AS newer FROM skill_runs WHERE agent = :agent) "
        "WHERE state != 'executing' AND (place > :count OR newer - :new > :chars))",
        schedule=SCHEDULE,  # counted apart, so that trying a skill does not push out its last scheduled result
        count=RUNS_PER_SKILL,
        chars=KEPT_CHARS,
        new=len(row["record"]),
    )


def update(tx: Tx, run: Run) -> None:
    tx.execute(
        "UPDATE skill_runs SET state = :state, record = :record, size = length(:record) "
        "WHERE agent = :agent AND id = :id",
        id=run.id,
        state=run.state,
        record=json.dumps(asdict(run)),
    )


def get(tx: Tx, run_id: str) -> Run:
    sql = "SELECT record FROM skill_runs WHERE agent = :agent AND id = :id"
    if not run_id.isascii() or (record := tx.value(sql, id=run_id)) is None:
        raise NotFoundError(f"There is no such run. The latest {RUNS_PER_SKILL} of each skill are kept.")
    return _run(record)


def of_skill(tx: Tx, name: str) -> list[Run]:
    """Newest first."""
    rows = tx.rows("SELECT record FROM skill_runs WHERE agent = :agent AND skill = :name ORDER BY seq DESC", name=name)
    return [_run(record) for (record,) in rows]


def last_scheduled(tx: Tx, name: str) -> Run | None:
    sql = "SELECT record FROM skill_runs WHERE agent = :agent AND skill = :name AND origin = :origin ORDER BY seq DESC"
    record = tx.value(f"{sql} LIMIT 1", name=name, origin=SCHEDULE)
    return _run(record) if record else None


def executing(tx: Tx) -> list[tuple[Run, str]]:
    """Each with its origin."""
    rows = tx.rows("SELECT record, origin FROM skill_runs WHERE agent = :agent AND state = 'executing'")
    return [(_run(record), origin) for record, origin in rows]


def rename(tx: Tx, old: str, new: str) -> None:
    tx.execute("UPDATE skill_runs SET skill = :new WHERE agent = :agent AND skill = :old", old=old, new=new)


def remove_of(tx: Tx, name: str) -> None:
    tx.execute("DELETE FROM skill_runs WHERE agent = :agent AND skill = :name AND state != 'executing'", name=name)


def remove_quoting(tx: Tx, text: str) -> None:
    sql = "DELETE FROM skill_runs WHERE agent = :agent AND state != 'executing' AND instr(record, :text)"
    tx.execute(sql, text=json.dumps(text)[1:-1])


def _run(record: str) -> Run:
    fields = json.loads(record)
    blocks = {block: BlockState(state) for block, state in fields["blocks"].items()}
    return Run(**fields | {"state": RunState(fields["state"]), "blocks": blocks})
