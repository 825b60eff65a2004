"""An agent's watches and hooks: adding, finding, changing and removing them."""

import secrets
import sqlite3
from dataclasses import asdict, fields, replace
from hashlib import sha256
from typing import Any

from dormouse.base.errors import AlreadyExistsError, NotFoundError, UsageError
from dormouse.config.schedules import parse_schedule
from dormouse.config.settings import Settings
from dormouse.jobs import inbox, stages
from dormouse.nostr.events import MAX_TIMESTAMP
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.work.skills import skills
from dormouse.work.watches import skill_inputs
from dormouse.work.watches.watch import Kind, Watch
from dormouse.work.watches.written import NewWatch, checked, hook_name, merged

MAX_WATCHES = 50  # hooks included

_EDITABLE = ("instruction", "skill", "every_seconds", "schedule", "daily_msat")
_LAST_ID_KEY = "last watch"  # an id is never used again, since the books and the history go by it
_SELECT = f"SELECT {', '.join(field.name for field in fields(Watch))} FROM watches WHERE agent = :agent"


def _watch(row: sqlite3.Row) -> Watch:
    typed: dict[str, Any] = {"kind": Kind(row["kind"]), "has_baseline": bool(row["has_baseline"])}
    typed |= {name: tuple(row[name].split()) for name in ("sources", "allow")}
    return Watch(**dict(row) | typed)


def every(tx: Tx) -> list[Watch]:
    return list(map(_watch, tx.rows(f"{_SELECT} ORDER BY id")))


def get(tx: Tx, watch_id: int) -> Watch | None:
    return next(map(_watch, tx.rows(f"{_SELECT} AND id = :id", id=watch_id)), None)


def find_hook(tx: Tx, name: str) -> Watch | None:
    return next(map(_watch, tx.rows(f"{_SELECT} AND kind = 'hook' AND sources = :name", name=name)), None)


def get_watch(tx: Tx, watch_id: int) -> Watch:
    """One that is no hook. Raises NotFoundError."""
    if watch := next((each for each in every(tx) if each.id == watch_id and each.kind is not Kind.HOOK), None):
        return watch
    raise NotFoundError("The agent has no watch with that ID. `dormouse watch list AGENT` shows them.")


def get_hook(tx: Tx, name: str) -> Watch:
    if hook := find_hook(tx, hook_name(name)):
        return hook
    raise NotFoundError("The agent has no hook of that name. `dormouse hook list AGENT` shows them.")


def add(tx: Tx, new: NewWatch, settings: Settings, now: int) -> Watch:
    """It takes the notes that are dated from the next second on. A hook has no token until `renew_token`."""
    watch, others = checked(new, settings.schedule.timezone, now), every(tx)
    _check_among(tx, watch, others)
    if len(others) >= MAX_WATCHES:
        raise UsageError(f"An agent has at most {MAX_WATCHES} watches and hooks. Remove one first.")
    watch_id = (agents.get_value(tx, _LAST_ID_KEY) or 0) + 1
    agents.set_value(tx, _LAST_ID_KEY, watch_id)
    next_at = next_batch_at(watch, now) if watch.schedule else now
    watch = replace(watch, id=watch_id, made_at=now, horizon=now + 1, next_at=next_at)
    tx.insert("watches", asdict(watch) | {"sources": " ".join(watch.sources), "allow": " ".join(watch.allow)})
    tx.save()
    return watch


def edit(tx: Tx, watch: Watch, changes: NewWatch, settings: Settings, now: int) -> Watch:
    """With other sources it is a new watch, with a new id: what those have published so far is not new."""
    new = merged(watch, changes)
    wanted = checked(new, settings.schedule.timezone, now)
    if (wanted.kind, set(wanted.sources)) != (watch.kind, set(watch.sources)):
        remove(tx, watch, settings, now)
        return add(tx, new, settings, now)
    _check_among(tx, wanted, [each for each in every(tx) if each.id != watch.id])
    columns: dict[str, Any] = {name: getattr(wanted, name) for name in _EDITABLE} | {"spent_until": 0}
    if (wanted.schedule, wanted.every_seconds) != (watch.schedule, watch.every_seconds):
        columns["next_at"] = next_batch_at(wanted, now) if wanted.schedule else now
    update(tx, watch, **columns, allow=" ".join(wanted.allow))
    for job in inbox.of_sender(tx, watch.sender):  # one that waits for the budget gets another try
        inbox.move(tx, job, job.stage, skipped=None)
    return replace(watch, **columns, allow=wanted.allow)


def _check_among(tx: Tx, watch: Watch, others: list[Watch]) -> None:
    if watch.skill:
        skill_inputs.check(skills.called(tx, watch.skill), watch.kind)
    if agents.load(tx).pubkey in watch.sources:
        raise UsageError("An agent cannot watch its own notes.")
    if twin := next((each for each in others if _essence(each) == _essence(watch)), None):
        raise AlreadyExistsError(f"The agent has that already, as {twin.label}. Edit or remove that one.")


def _essence(watch: Watch) -> tuple[object, ...]:
    return watch.kind, set(watch.sources), None if watch.kind is Kind.HOOK else (watch.instruction, watch.skill)


def next_batch_at(watch: Watch, after: int) -> int:
    if not watch.schedule:  # `after` may be almost a second ago
        return after + watch.every_seconds + bool(watch.every_seconds)
    return parse_schedule(watch.schedule).next_after(after) or MAX_TIMESTAMP


def renew_token(tx: Tx, hook: Watch) -> str:
    """The one before it stops working. Only its hash is kept."""
    token = secrets.token_hex(24)
    update(tx, hook, token_hash=hash_of(token))
    tx.save(at_once=True)
    return token


def hash_of(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()


def update(tx: Tx, watch: Watch, **columns: Any) -> None:
    """`watch` must have been read in this transaction: only what differs from it is written."""
    if changed := {name: value for name, value in columns.items() if getattr(watch, name) != value}:
        assignments = ", ".join(f"{name} = :{name}" for name in changed)
        tx.execute(f"UPDATE watches SET {assignments} WHERE agent = :agent AND id = :id", id=watch.id, **changed)
        tx.save()


def remove(tx: Tx, watch: Watch, settings: Settings, now: int) -> int:
    """Returns how many items still waited, which go with it."""
    for job in inbox.of_sender(tx, watch.sender):
        stages.drop(tx, job, settings, now, ("dropped", f"{watch.label} was removed"))
    waiting = tx.execute("DELETE FROM watch_items WHERE agent = :agent AND watch = :id", id=watch.id).rowcount
    tx.execute("DELETE FROM watch_seen WHERE agent = :agent AND watch = :id", id=watch.id)
    tx.execute("DELETE FROM cursors WHERE agent = :agent AND stream = :sender", sender=watch.sender)
    tx.execute("DELETE FROM watches WHERE agent = :agent AND id = :id", id=watch.id)
    tx.save(at_once=True)
    return waiting
