"""People who send /ping. Messages are signed before the clock starts, and answers are checked after it stops."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from websockets.sync.client import ClientConnection, connect

from benchmarks.rig import Subject
from dormouse.nostr import kinds
from dormouse.nostr.dm import open_dm, write_dm
from dormouse.nostr.events import parse_event
from dormouse.nostr.keys import Keys

ANSWER_SECONDS = 120  # this long a silence ends the run
BURST_SENDERS = 30
WARM_UP_PINGS = 5
GAP_SECONDS = 0.06  # longer than a delayed TCP acknowledgement, which the relay would wait for
AFTERMATH_SECONDS = 1.5  # for the work that follows the last answer


class Crowd:
    def __init__(
        self, outgoing: ClientConnection, incoming: ClientConnection, people: list[Keys], agent_pubkey: str, kind: int
    ) -> None:
        self._outgoing = outgoing
        self._incoming = incoming
        self._people = people
        self._agent_pubkey = agent_pubkey
        self._kind = kind
        self._expected: list[tuple[str, str]] = []
        self._answers: list[object] = []

    def pings(self, count: int) -> list[str]:
        """Frames for `exchange`, from each person in turn."""
        frames = []
        for number in range(count):
            person = self._people[number % len(self._people)]
            word = secrets.token_hex(4)  # two pings with the same text in one second would be one message
            text = f"/ping {word}"
            event, _ = write_dm(person, self._agent_pubkey, text, kind=self._kind, created_at=int(time.time()))
            frames.append(f'["EVENT",{event.to_json()}]')
            self._expected.append((person.pubkey, f"pong {word}"))
        return frames

    def exchange(self, frames: list[str]) -> float:
        """Sends them all at once. Returns the seconds until as many answers have come."""
        wanted = len(self._answers) + len(frames)
        began = time.perf_counter()
        for frame in frames:
            self._outgoing.send(frame)
        while len(self._answers) < wanted:
            match json.loads(self._incoming.recv(ANSWER_SECONDS)):
                case ["EVENT", _, event]:
                    self._answers.append(event)
                case other:
                    raise RuntimeError(f"The relay said: {other}")
        return time.perf_counter() - began

    def check(self) -> None:
        keys_of = {person.pubkey: person for person in self._people}
        got = []
        for event in map(parse_event, self._answers):
            reader = keys_of[event.tag_values("p")[0]]
            message = open_dm(reader, event)
            if message and (message.sender, message.kind) == (self._agent_pubkey, self._kind):
                got.append((reader.pubkey, message.text))
        if sorted(got) != sorted(self._expected):
            raise RuntimeError("Not every ping got its own pong, once, in the kind of DM that was sent.")


@contextmanager
def crowd(url: str, people: list[Keys], agent_pubkey: str, kind: int) -> Iterator[Crowd]:
    wanted = {"kinds": [kinds.LEGACY_DM, kinds.GIFT_WRAP], "#p": [person.pubkey for person in people]}
    # On one socket, the relay holds an answer back until its OK for the ping is acknowledged: 40 ms.
    dial = partial(connect, url, compression=None, proxy=None, max_queue=None)
    with dial() as outgoing, dial() as incoming:
        incoming.send(json.dumps(["REQ", "answers", wanted | {"limit": 1}]))
        while (verb := json.loads(incoming.recv(ANSWER_SECONDS))[0]) == "EVENT":
            pass  # an answer from an earlier visit
        if verb != "EOSE":
            raise RuntimeError("The relay did not take the subscription.")
        made = Crowd(outgoing, incoming, people, agent_pubkey, kind)
        yield made
        made.check()


def reply_seconds(url: str, agent_pubkey: str, kind: int, count: int) -> list[float]:
    """One person sends a ping and waits for its answer, again and again."""
    seconds = []
    with crowd(url, [Keys.generate()], agent_pubkey, kind) as person:
        for ping in person.pings(WARM_UP_PINGS + count):
            time.sleep(GAP_SECONDS)
            seconds.append(person.exchange([ping]))
    return seconds[WARM_UP_PINGS:]


def burst(subject: Subject, url: str, agent_pubkey: str, kind: int, count: int) -> tuple[float, float]:
    """Many new people send their pings at once. Returns the seconds on the wall, and of the subject's CPU."""
    with crowd(url, [Keys.generate() for _ in range(BURST_SENDERS)], agent_pubkey, kind) as people:
        pings = people.pings(count)
        cpu_before = subject.cpu_seconds()
        wall_seconds = people.exchange(pings)
        time.sleep(AFTERMATH_SECONDS)
        return wall_seconds, subject.cpu_seconds() - cpu_before
