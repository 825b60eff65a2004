"""Runs the daemon as an operator would: starts it again when it ends, and revives it when its disk is lost."""

import math
import sqlite3
from dataclasses import dataclass

import anyio

from dormouse.base.clock import MINUTE
from dormouse.base.errors import DormouseError
from dormouse.nostr.events import Event
from tests.simulation import internals
from tests.simulation.pace import LOOK_SECONDS

REVIVAL_RETRY_SECONDS = 20 * MINUTE


@dataclass(frozen=True)
class Fate:
    """What follows the end of the process."""

    downtime: float = 1
    disk_lost: bool = False
    power_cut: bool = False  # which undoes the commits that were not synced


@dataclass(frozen=True)
class Crash:
    """A step is a commit that writes, or the daemon's effect on a relay, a wallet, a payee or the model."""

    step: int
    fate: Fate
    before_commit: bool = False  # in place of the first commit from that step on


@dataclass(frozen=True)
class Written:
    """An event, and where it first entered an outbox."""

    event: Event
    own_copy: str | None
    reader: str
    life: "Life"
    commit: int
    at: float
    day: int  # that the limits counted in
    high_msat: int  # that day's highest balance
    spent_msat: int  # of limits.daily_sats
    saved: dict  # the position of the snapshot on each of the agent's relays, once a POST has come


@dataclass(frozen=True)
class Snapshot:
    disk: dict
    date: int  # by the daemon's clock
    life: "Life"
    at: float


class Life:
    """One disk, from spawning or revival until it is lost."""

    def __init__(self, number, machine, origin=None):
        self.origin = origin  # the Snapshot that it was revived from
        self.missed_a_snapshot = False  # a later one than that
        self.number = number
        self.machine = machine
        machine.look_seconds = LOOK_SECONDS
        self.db = sqlite3.connect(machine.home.database, isolation_level=None)
        self.db.row_factory = sqlite3.Row
        self.runs = []  # of each process: its start, and when it was told to end
        self.ends = []  # when each did end
        self.first = self.last = None  # the disk as it began and as it was lost
        self.outbox_seq = self.history_seq = 0
        self.parked = {message_id for (message_id,) in self.rows(internals.PARKED)}
        self.paused_at = []  # the time of each commit that found the agent paused
        self._version = None

    def value(self, sql, *values):
        return self.db.execute(sql, values).fetchone()[0]

    def rows(self, sql, *values):
        return self.db.execute(sql, values).fetchall()

    def ledger(self):
        """In order, and as it was when the disk was lost."""
        rows = self.last["ledger"] if self.last else self.rows("SELECT * FROM ledger")
        return sorted(rows, key=lambda row: row["seq"])

    def descends_from(self, life, at, *, strictly=False):
        """Whether its disk goes back, through snapshots, to that life's disk at that time; `strictly`, to later."""
        if self is life or self.origin is None:
            return self is life
        if self.origin.life is life:
            return at < self.origin.at if strictly else at <= self.origin.at
        return self.origin.life.descends_from(life, at, strictly=strictly)

    def has_changed(self):
        before, self._version = self._version, self.value("PRAGMA data_version")
        return before != self._version


def dump(db, leave_out=()):
    """Every table's rows, read without the daemon's code."""
    tables = [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
    return {table: db.execute(f"SELECT * FROM {table}").fetchall() for table in tables if table not in leave_out}


class Lives:
    def __init__(self, sim):
        self._sim = sim
        self.all = [Life(1, sim.world.machine)]
        self.commits = 0
        self.steps = 0
        self.written = {}  # by event id
        self.snapshots = {}  # by position
        self.parked = {}  # by a message's id: each life that parked it, and when
        self._own_copies = set()
        self.crash = None
        self.disk_is_full = False
        self.idle_seconds = None  # after which the agent is put away, as one of a fleet is
        self._is_away = False
        self._fate = None

    @property
    def current(self):
        return self.all[-1]

    @property
    def is_up(self):
        return internals.is_running(self.current.machine) and self._fate is None

    def kill(self, fate):
        self._fate = fate
        self.current.runs[-1][1] = anyio.current_time()
        self.current.machine.kill()

    def stop(self, fate):
        self._fate = fate
        self.current.runs[-1][1] = anyio.current_time()
        internals.stop(self.current.machine)

    def note_snapshot(self, position, date, db):
        if position not in self.snapshots:
            disk = dump(db, internals.TABLES_LEFT_BEHIND)
            self.snapshots[position] = Snapshot(disk, date, self.current, anyio.current_time())
            self._sim.count("snapshots")

    def has_written(self, event):
        return event.id in self.written or event.id in self._own_copies

    def step(self, words):
        """It has had its effect, and the daemon has not heard of that yet."""
        if self.is_up:
            self.steps += 1
            if self.crash and not self.crash.before_commit and self.steps >= self.crash.step:
                self._crash(f"after {words}")

    def nudge(self):
        """Stands in for the look that the host takes twice a second."""
        internals.wake(self.current.machine)

    async def run(self):
        sim = self._sim
        self.current.first = dump(self.current.db)
        while True:
            while self.disk_is_full:  # noqa: ASYNC110 - it would exit at once, and be started again
                await anyio.sleep(5)
            self._fate = None
            life = self.current
            sim.note(f"life {life.number} starts")
            life.runs.append([anyio.current_time(), math.inf])
            if self.idle_seconds:
                internals.put_away_after(life.machine, self.idle_seconds)
            life.machine.around_commit = self._around_commit
            life.machine.will_lose_power = self._will_lose_power
            life.machine.start()
            await life.machine.ended()
            life.ends.append(anyio.current_time())
            if life.machine.lost_commits:
                sim.note("the power cut undid a commit")
                sim.count("power cuts that undid a commit")
                life.outbox_seq = life.value(internals.LAST_OUTBOX_SEQ)
                life.history_seq = life.value(internals.LAST_HISTORY_SEQ)
            fate = self._fate
            sim.require(fate, "daemon", "the daemon ended by itself")
            # Before the first save there is nothing to revive, so that disk is spared.
            is_lost = fate.disk_lost and any(sim.head_on(relay) for relay in sim.relays)
            sim.note(f"life {life.number} is down for {fate.downtime:.0f} s{', its disk lost' * is_lost}")
            await anyio.sleep(fate.downtime)
            if is_lost:
                await self._revive()

    def close(self):
        for life in self.all:
            life.db.close()

    async def _revive(self):
        sim, old = self._sim, self.current
        machine = sim.world.new_machine()
        internals.set_clock(machine, sim.clock)
        while True:
            began = anyio.current_time()
            heads = {relay: sim.head_on(relay) for relay in sim.relays}
            try:
                position = await internals.revive(machine, [relay.url for relay in sim.relays])
                break
            except DormouseError as error:
                sim.note(f"revival fails: {error}")
                sim.tell("revival_failed", heads, began)
                await anyio.sleep(REVIVAL_RETRY_SECONDS)
        old.last = dump(old.db)
        life = Life(old.number + 1, machine, self.snapshots[position])
        life.missed_a_snapshot = any(head and head > position for head in heads.values())
        life.first = dump(life.db)
        self.all.append(life)
        sim.world.machine = machine
        sim.note(f"life {life.number} is revived from {tuple(position)}")
        sim.count("revivals")
        sim.tell("revived", life, position, heads, began)

    def _will_lose_power(self):
        fate = self._fate or (self.crash and self.crash.fate)
        return bool(fate and fate.power_cut)

    def _around_commit(self, commit):
        if self.disk_is_full:
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorcode = sqlite3.SQLITE_FULL
            raise error
        self.commits += 1
        if self.is_up and self.crash and self.crash.before_commit and self.steps + 1 >= self.crash.step:
            self._crash("before a commit")
            return
        commit()
        life = self.current
        if life.value(internals.IS_PAUSED):
            life.paused_at.append(anyio.current_time())
        if life.has_changed():
            self._read_away(life)
            self._read_outbox(life)
            self._read_parked(life)
            self._read_history(life)
            self._sim.tell("committed", life)
            if self.is_up and life.value(internals.HAS_STOOD_DOWN):
                self._sim.tell("stood_down", life)
                self.kill(Fate(MINUTE, disk_lost=True))  # its message says to revive it by force
            self.step("a commit")

    def _crash(self, when):
        crash, self.crash = self.crash, None
        self._sim.note(f"crash {when}, at step {self.steps}")
        self._sim.count(f"crashes {when}")
        self.kill(crash.fate)

    def _read_away(self, life):
        was_away, self._is_away = self._is_away, life.value(internals.IS_AWAY)
        if self._is_away and not was_away:
            self._sim.note("it is put away")
            self._sim.count("times put away")

    def _read_parked(self, life):
        before, life.parked = life.parked, {message_id for (message_id,) in life.rows(internals.PARKED)}
        for message_id in life.parked - before:
            self.parked.setdefault(message_id, []).append((life, anyio.current_time()))

    def _read_history(self, life):
        for line in life.rows(internals.HISTORY_AFTER, life.history_seq):
            life.history_seq = line["seq"]
            self._sim.tell("noted", life, line)

    def _read_outbox(self, life):
        for row in life.rows(internals.OUTBOX_AFTER, life.outbox_seq):
            life.outbox_seq = row["seq"]
            event = Event.from_stored(row["event"])
            if event.id not in self.written:
                own_copy = row["own_copy"] and Event.from_stored(row["own_copy"]).id
                self._own_copies.add(own_copy)
                when = self.commits, anyio.current_time(), *life.rows(internals.DAYS_FIGURES)[0]
                saved = {relay: self._sim.head_on(relay) for relay in self._sim.relays if self._sim.duties.posts}
                self.written[event.id] = Written(event, own_copy, row["reader"], life, *when, saved)
                self._sim.note(f"commit {self.commits} queues {event.id[:8]}, kind {event.kind}")
