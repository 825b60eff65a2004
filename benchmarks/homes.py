"""Homes of many agents, made in one transaction: `spawn` would sync each to disk."""

import json
import time
from pathlib import Path

from dormouse.config.parsing import apply, in_force
from dormouse.config.secrets import FORMAT_VERSION, read_secrets
from dormouse.config.settings_file import write_settings
from dormouse.host import play_payments
from dormouse.host.home import Home
from dormouse.lifecycle import LifecycleState
from dormouse.nostr.keys import Keys
from dormouse.store import agents
from dormouse.store.connection import Tx, transaction
from dormouse.wallets.base import Payment
from tests.support.real.lnbits import Lnbits

FUNDS_MSAT = 10**12
# The defaults would refuse this much traffic from strangers.
LIFTED_LIMITS = {"limits.sender_messages_per_minute": 1_000_000, "limits.replies_per_minute": 1_000_000}

# What an answered message leaves behind, over the last six days: its id, its history row and two ledger rows.
_NUMBERS = "WITH RECURSIVE numbers (n) AS (SELECT 1 WHERE :count UNION ALL SELECT n + 1 FROM numbers WHERE n < :count)"
_AT = ":now - 6 * 86400 * (:count - n) / :count - 100"
_HEX = "lower(hex(randomblob(32)))"
_FILLS = (
    f"INSERT INTO seen {_NUMBERS} SELECT :agent, {_HEX}, {_AT} FROM numbers",
    "INSERT INTO history (agent, at, trigger, sender, outcome, detail, cost_msat, trace_id, steps, tools) "
    f"{_NUMBERS} SELECT :agent, {_AT}, 'dm', {_HEX}, 'answered', '1 step', 0, hex(randomblob(8)), 1, '[]' FROM numbers",
    *(
        "INSERT INTO ledger (agent, seq, at, kind, ref, wallet_msat, fee_msat, owed_msat, reserved_msat, credit_msat, "
        f"who, why) {_NUMBERS} SELECT :agent, 2 * n - {back}, {_AT}, '{kind}', {_HEX}, 0, 0, 0, 0, 0, {_HEX}, 'dm' "
        "FROM numbers"
        for back, kind in ((1, "reserve"), (0, "thinking"))
    ),
)


def make_home(path: Path, count: int, relay_url: str, lnbits: Lnbits | None = None, *, dormant: int = 0) -> list[Keys]:
    """Funded agents on play money, or unfunded ones on `lnbits`. Their heartbeats lie all over the period.

    The first few are `dormant`, and have no money.
    """
    home, now = Home.open(path), int(time.time())
    wallet = {"wallet.kind": "lnbits", "wallet.url": lnbits.url} if lnbits else {"wallet.kind": "play"}
    written = apply({}, {"nostr.relays": [relay_url], **wallet, **LIFTED_LIMITS})
    period = in_force(written).schedule.heartbeat_seconds
    write_settings(path / "each.toml", written)
    settings_text = (path / "each.toml").read_text()
    everyone = [Keys.generate() for _ in range(count)]
    with transaction(home.database) as db:
        for number, keys in enumerate(everyone):
            name = f"agent-{number}"
            tx = agents.create(db, name, keys.pubkey, json.dumps(written), now=now, horizon=now - 60)
            agents.update(tx, key_shown=True, next_beat_at=now + period - period * number // count)
            if number < dormant:
                agents.update(tx, state=LifecycleState.DORMANT)
            else:
                play_payments.add(tx, Payment(keys.pubkey, FUNDS_MSAT, 0, now, "play money"))
            (home.agents / name).mkdir()
            home.settings_file(name).write_text(settings_text)
            secrets = {"version": FORMAT_VERSION, "nsec": keys.nsec()}
            if lnbits:
                secrets["lnbits_key"] = lnbits.new_wallet().admin_key
            home.secrets_file(name).write_text(json.dumps(secrets))
    return everyone


def mark_wallets_read(path: Path) -> None:
    """As in a fleet that has run for an hour. A wallet's very first reading is news, and has its agent loaded."""
    home, now = Home(path), int(time.time())
    with transaction(home.database) as db:
        for agent in agents.every(db):
            wallet_id = read_secrets(home.secrets_file(agent.name)).wallet_id(in_force(json.loads(agent.settings)))
            agents.update(Tx(db, agent.id), wallet_id=wallet_id, wallet_read_at=now, wallet_listed_at=now)


def add_history(path: Path, messages_each: int) -> None:
    with transaction(Home(path).database) as db:
        for agent in agents.every(db):
            for sql in _FILLS:
                Tx(db, agent.id).execute(sql, count=messages_each, now=int(time.time()))
