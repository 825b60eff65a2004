import sqlite3
from contextlib import closing

from dormouse.config.secrets import Secrets
from dormouse.host.registry import Registry


def fleet(home, names, relay="wss://relay.example"):
    registry = Registry(home)
    for name in names:
        registry.spawn(name, {"nostr.relays": [relay], "wallet.kind": "play"}, Secrets(), [f"be {name}"])
    return registry


def query(home, sql):
    with closing(sqlite3.connect(home / "dormouse.db")) as db, db:
        return db.execute(sql).fetchall()
