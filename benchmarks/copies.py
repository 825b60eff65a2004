"""A very large home as a daemon would have left it, without the first start that takes twenty minutes.

One agent that a real daemon has put away is copied under new keys. Each copy's snapshot is made by the daemon's own
code and put on the relay. Its five announcements are not, and a first save would publish them, so a benchmark
should write only to agents that are not copies.
"""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from websockets.sync.client import connect

from dormouse.config.secrets import FORMAT_VERSION, Secrets
from dormouse.host.away.rounds import first_round_at
from dormouse.host.file_marks import FileMarks
from dormouse.host.home import Home
from dormouse.nostr.events import Event, sign_event
from dormouse.nostr.keys import Keys
from dormouse.relays.taken import short_id
from dormouse.state import format as state_format
from dormouse.state import snapshots
from dormouse.state.mirror import digest_of
from dormouse.state.packing import FULL_ROOM, Packer
from dormouse.state.snapshot import seal
from dormouse.store.connection import Tx, transaction

TABLES = ("play_payments", "ledger", "memory", "cursors", "away")
EVENTS_ON_A_SOCKET = 2000


@contextmanager
def folders_in_memory(path: Path) -> Iterator[None]:
    """For a home with no agents yet. A disk takes minutes to make and delete so many folders. The database stays."""
    with TemporaryDirectory(prefix="dormouse-bench-", dir="/dev/shm") as folder:
        agents = Home.open(path).agents
        agents.rmdir()
        agents.symlink_to(folder)
        yield


def add_copies(path: Path, original: Keys, count: int, relay_url: str) -> None:
    home = Home(path)
    with ThreadPoolExecutor(1) as publisher:  # the relay takes as long to store a batch as the next takes to make
        sendings = []
        for made in range(0, count, EVENTS_ON_A_SOCKET):
            some = [Keys.generate() for _ in range(min(EVENTS_ON_A_SOCKET, count - made))]
            with transaction(home.database) as db:
                copier = _Copier(db, home, original)
                heads = [copier.copy(keys) for keys in some]
            sendings.append(publisher.submit(_publish, relay_url, heads))
    for sending in sendings:
        sending.result()


class _Copier:
    def __init__(self, db: sqlite3.Connection, home: Home, original: Keys) -> None:
        self._db, self._home, self._files = db, home, FileMarks(home)
        self._agent = dict(db.execute("SELECT * FROM agents WHERE pubkey = ?", (original.pubkey,)).fetchone())
        tx = Tx(db, self._agent.pop("id"))
        self._rows = {name: tx.rows(f"SELECT * FROM {name} WHERE agent = :agent") for name in TABLES}
        self._settings_text = home.settings_file(self._agent["name"]).read_text()

    def copy(self, keys: Keys) -> Event:
        """Returns the head of its snapshot."""
        name, now = f"copy-{keys.pubkey[:12]}", int(time.time())
        agent = self._agent | {"name": name, "pubkey": keys.pubkey, "saved_at": now}
        sql = f"INSERT INTO agents ({', '.join(agent)}) VALUES (:{', :'.join(agent)})"
        tx = Tx(self._db, self._db.execute(sql, agent).lastrowid or 0)
        for table, rows in self._rows.items():
            for row in rows:
                tx.insert(table, {column: value for column, value in dict(row).items() if column != "agent"})
        (self._home.agents / name).mkdir()
        self._home.settings_file(name).write_text(self._settings_text)
        self._home.secrets_file(name).write_text(json.dumps({"version": FORMAT_VERSION, "nsec": keys.nsec()}))
        while not seal(tx, Packer(keys, FULL_ROOM), Secrets(), now):
            pass
        draft = snapshots.draft(tx, state_format.HEAD)
        head = sign_event(keys, draft.kind, draft.content, draft.tags, now)
        places = [
            place if place[1] is None else [now, short_id(head.id), digest_of([head])]
            for place in json.loads(self._rows["away"][0]["places"])
        ]
        tx.execute(
            "UPDATE away SET files = :files, places = :places, round_at = :at WHERE agent = :agent",
            files=self._files.of(name),
            places=json.dumps(places),
            at=first_round_at(tx.agent, now),
        )
        return head


def _publish(relay_url: str, events: Sequence[Event]) -> None:
    with connect(relay_url, compression=None, proxy=None, max_queue=None) as socket:
        for event in events:
            socket.send(f'["EVENT",{event.to_json()}]')
        if not all(json.loads(socket.recv(60))[2] for _ in events):
            raise RuntimeError("The relay refused a snapshot.")
