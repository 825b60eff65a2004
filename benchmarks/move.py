"""Moves a fleet between two running daemons while people write to it. It fails if anything is lost or done twice."""

import json
import random
import secrets
import statistics
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect

from benchmarks.homes import add_history, make_home
from benchmarks.rig import DORMOUSE, Subject, parser_for, positive, print_table, stage
from dormouse.host.home import Home
from dormouse.nostr import kinds
from dormouse.nostr.dm import open_dm, write_dm
from dormouse.nostr.events import parse_event
from dormouse.nostr.keys import Keys
from dormouse.store.connection import transaction

PEOPLE = 50
KILLED_AFTER_SECONDS = (1, 6)
SILENCE_SECONDS = 180  # without any answer, after which those that are missing count as lost
AROUND_SECONDS = 2  # of traffic before the move and after it, and of waiting for a second answer


class Traffic:
    """People who send /ping to agents at random, in both kinds of DM, and count the answers to each."""

    def __init__(self, outgoing: ClientConnection, people: Sequence[Keys], agents: Sequence[Keys]) -> None:
        self._outgoing = outgoing
        self._people = {person.pubkey: person for person in people}
        self._agents = agents
        self.sent_at: dict[str, float] = {}  # by the answer that is due
        self.answers: Counter[str] = Counter()
        self.waits: list[float] = []
        self.has_ended = threading.Event()

    def ping(self, agent: Keys) -> None:
        person, word = random.choice(list(self._people.values())), secrets.token_hex(6)
        kind = random.choice((kinds.LEGACY_DM, kinds.CHAT))
        event, _ = write_dm(person, agent.pubkey, f"/ping {word}", kind=kind, created_at=int(time.time()))
        self.sent_at[f"{agent.pubkey} pong {word}"] = time.monotonic()
        self._outgoing.send(f'["EVENT",{event.to_json()}]')
        if (verdict := json.loads(self._outgoing.recv(SILENCE_SECONDS)))[:3] != ["OK", event.id, True]:
            raise RuntimeError(f"The relay said: {verdict}")

    def keep_writing(self, per_second: int) -> None:
        due = time.monotonic()
        while not self.has_ended.wait(max(0, (due := due + 1 / per_second) - time.monotonic())):
            self.ping(random.choice(self._agents))

    def keep_reading(self, incoming: ClientConnection) -> None:
        seen = set()  # the same event sent again is one answer
        with suppress(ConnectionClosed):
            for frame in incoming:
                event = parse_event(json.loads(frame)[2])
                message = open_dm(self._people[event.tag_values("p")[0]], event)
                if message and event.id not in seen:
                    seen.add(event.id)
                    self.answers[answer := f"{message.sender} {message.text}"] += 1
                    self.waits.append(time.monotonic() - self.sent_at.get(answer, 0))

    def wait_for_answers(self) -> None:
        heard, heard_at = 0, time.monotonic()
        while self.sent_at.keys() - self.answers.copy().keys() and time.monotonic() - heard_at < SILENCE_SECONDS:
            if len(self.answers) > heard:
                heard, heard_at = len(self.answers), time.monotonic()
            time.sleep(0.1)
        time.sleep(AROUND_SECONDS)


@contextmanager
def traffic(url: str, agents: Sequence[Keys], per_second: int) -> Iterator[Traffic]:
    """At the end each agent gets one more ping, so that none can have been left stopped."""
    people = [Keys.generate() for _ in range(PEOPLE)]
    wanted = {"kinds": [kinds.LEGACY_DM, kinds.GIFT_WRAP], "#p": [person.pubkey for person in people]}
    dial = partial(connect, url, compression=None, proxy=None, max_queue=None, ping_timeout=None)
    with ThreadPoolExecutor() as threads, dial() as outgoing, dial() as incoming:
        incoming.send(json.dumps(["REQ", "answers", wanted]))
        if json.loads(incoming.recv(SILENCE_SECONDS))[0] != "EOSE":
            raise RuntimeError("The relay did not take the subscription.")
        made = Traffic(outgoing, people, agents)
        reading, writing = threads.submit(made.keep_reading, incoming), threads.submit(made.keep_writing, per_second)
        try:
            time.sleep(AROUND_SECONDS)
            yield made
            time.sleep(AROUND_SECONDS)
        finally:
            made.has_ended.set()
        writing.result()
        for agent in agents:
            made.ping(agent)
            time.sleep(1 / per_second)
        made.wait_for_answers()
    reading.result()


def ledger_rows(home: Path) -> Counter[str]:
    with transaction(Home(home).database, write=False) as db:
        return Counter(
            dict(db.execute("SELECT name, count(*) FROM agents JOIN ledger ON agent = id GROUP BY id").fetchall())
        )


def measure(count: int, per_second: int, history: int, kills: int) -> tuple[dict[str, str], bool]:
    with stage() as (folder, relay):
        old, new = folder / "old" / "home", folder / "new" / "home"
        everyone = make_home(old, count, relay.url)
        add_history(old, history)
        Home.open(new)
        with (
            Subject(old.parent, [DORMOUSE, "run"], listeners=count) as first,
            Subject(new.parent, [DORMOUSE, "run"], listeners=0),
        ):
            with traffic(relay.url, everyone, per_second) as seen:
                rows_before, began = ledger_rows(old), time.perf_counter()
                command = [str(DORMOUSE), "move", "--all", "--to", str(new)]
                run = partial(
                    subprocess.run, command, env=first.server.environment, stdout=subprocess.DEVNULL, check=True
                )
                for _ in range(kills):
                    with suppress(subprocess.TimeoutExpired):  # which ends it with SIGKILL
                        run(timeout=random.uniform(*KILLED_AFTER_SECONDS))
                run()
                seconds = time.perf_counter() - began
            rows_lost, left = (rows_before - ledger_rows(new)).total(), len(list(Home(old).agents.iterdir()))
    lost = len(seen.sent_at.keys() - seen.answers.keys())
    twice = seen.answers.total() - len(seen.answers.keys() & seen.sent_at.keys())
    return {
        "The move": f"{seconds:.1f} s",
        "Messages sent": f"{len(seen.sent_at):,}",
        "Lost": f"{lost:,}",
        "Answered twice": f"{twice:,}",
        "Ledger rows lost": f"{rows_lost:,}",
        "Agents left behind": f"{left:,}",
        "Wait for an answer, median": f"{statistics.median(seen.waits) * 1000:.0f} ms",
        "Wait for an answer, longest": f"{max(seen.waits):.1f} s",
    }, not (lost or twice or rows_lost or left)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--agents", type=positive, default=1000, help="how many are moved")
    parser.add_argument("--per-second", type=positive, default=30, help="messages to the whole fleet")
    parser.add_argument("--history", type=int, default=100, help="answered messages that each agent has stored")
    parser.add_argument("--kills", type=int, default=0, help="how often the command is killed and run again")
    options = parser.parse_args()
    results, is_sound = measure(options.agents, options.per_second, options.history, options.kills)
    print_table("Agents", {f"{options.agents:,}": results})
    if not is_sound:
        raise SystemExit("Something was lost, or done twice.")


if __name__ == "__main__":
    main()
