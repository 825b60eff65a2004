"""Brings an agent from a backup up to date, so that it repeats nothing that it has done since.

Either way it begins a new life, as a revived agent does: it reads its own replies from the relays and its payments
from the wallet before it acts, and asks before it pays for an old order.
"""

import json

from dormouse.config.secrets import Secrets
from dormouse.host import revival
from dormouse.host.moving.arriving import NUMBERS_PER_HOME
from dormouse.host.registry import Registry
from dormouse.jobs import cursors
from dormouse.nostr.keys import Keys
from dormouse.state import contents, snapshot
from dormouse.state.fetching import Found
from dormouse.state.format import Position
from dormouse.store import agents, copying
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx

_KEPT = ("history", "workspaces")  # no snapshot has them, and they hold no words that someone may have had erased
_AMOUNTS = ("wallet_msat", "owed_msat", "reserved_msat", "credit_msat")


def has_left(agent: AgentRow, latest: Position) -> bool:
    """Whether it has been moved or revived since, and so may be running in another home."""
    return (latest.epoch, latest.writer, latest.number // NUMBERS_PER_HOME) > (
        agent.epoch,
        agent.writer,
        agent.number // NUMBERS_PER_HOME,
    )


def is_behind(agent: AgentRow, found: Found) -> bool:
    return found.snapshot.position > Position(agent.epoch, agent.writer, agent.number)


def as_it_is(tx: Tx, highest: Position | None, made_at: int, now: int) -> None:
    agent = agents.load(tx)
    position = Position(agent.epoch, agent.writer, agent.number)
    header = {"settings": json.loads(agent.settings), "progress": contents.totals(tx, now).drifting}
    tx.execute("DELETE FROM cursors WHERE agent = :agent AND instr(stream, :own) = 1", own=cursors.OWN_REPLIES)
    tx.execute("UPDATE heads SET fingerprint = '' WHERE agent = :agent")
    # They count in the old life's numbers, and the new one starts from nothing.
    tx.execute("UPDATE packs SET new_in = 1 WHERE agent = :agent AND new_in NOT NULL")
    tx.execute("UPDATE parts SET retired_in = 1 WHERE agent = :agent AND retired_in NOT NULL")
    snapshot.begin_life(tx, snapshot.Snapshot(position, made_at, header, []), (highest or position).epoch, now)


def from_snapshot(registry: Registry, backed_up: Tx, keys: Keys, found: Found) -> None:
    """The later snapshot takes the agent's place. `backed_up` reads the agent as it was, for what no snapshot has."""
    before = agents.load(backed_up)
    revival.install(registry, keys, found, revival.Overrides(before.name, {}, Secrets(), replace=True))
    with registry.changing(before.name) as tx:
        copying.copy_rows(backed_up, tx, (each for each in copying.tables_of(tx.db) if each.name in _KEPT))
        if found.snapshot.position[:2] == (before.epoch, before.writer):  # another life's ledger may have branched off
            _extend_ledger(backed_up, tx)


def _extend_ledger(backed_up: Tx, tx: Tx) -> None:
    """The backup's rows replace as much of the snapshot's opening row as they cover."""
    found = tx.rows("SELECT * FROM ledger WHERE agent = :agent AND kind = 'opening' ORDER BY seq LIMIT 1")
    if not found:
        return
    opening = {column: value for column, value in dict(found[0]).items() if column != "agent"}
    tx.execute("DELETE FROM ledger WHERE agent = :agent AND seq = :seq", seq=opening["seq"])
    for row in map(dict, backed_up.execute("SELECT * FROM ledger WHERE agent = :agent AND seq <= :seq", **opening)):
        del row["agent"]
        tx.insert("ledger", row)
        opening |= {amount: opening[amount] - row[amount] for amount in _AMOUNTS}
    tx.insert("ledger", opening, on_conflict="IGNORE")  # unless the backup reaches that far, and nothing is left of it
