"""Those who pay: a person who buys replies by DM, and a program that buys runs over HTTP. Each waits for its answer."""

import json
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import httpx
from websockets.sync.client import ClientConnection, connect

from benchmarks.traffic import ANSWER_SECONDS
from dormouse.nostr import kinds
from dormouse.nostr.dm import open_dm, write_dm
from dormouse.nostr.events import parse_event
from dormouse.nostr.keys import Keys

PRICE_SATS = 21
INVOICE = re.compile(r"\blnbc\w+")
ANSWER = re.compile(r"Answer (\w+)\.")


@dataclass(frozen=True, slots=True)
class Shop:
    relay_url: str
    pubkey: str
    skill_url: str
    pay: Callable[[str], str]
    """Pays an invoice from the buyers' wallet, and returns its preimage."""


@dataclass(slots=True)
class Visit:
    asked: list[str] = field(default_factory=list)
    answered: list[str] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    @contextmanager
    def job(self) -> Iterator[str]:
        """Times one. Gives its question."""
        self.asked.append(secrets.token_hex(6))
        began = time.perf_counter()
        yield f"Question {self.asked[-1]}?"
        self.seconds.append(time.perf_counter() - began)


class Person:
    def __init__(self, shop: Shop, keys: Keys, outgoing: ClientConnection, incoming: ClientConnection) -> None:
        self._shop, self._keys, self._outgoing, self._incoming = shop, keys, outgoing, incoming
        self.visit = Visit()

    def buy(self, jobs: int) -> None:
        """One invoice pays for them all, and its time counts in the first job's."""
        for number in range(jobs):
            with self.visit.job() as question:
                if number == 0:
                    self._say(f"/fund {jobs * PRICE_SATS}")
                    offer = self._hear(ANSWER_SECONDS)
                    if not (invoice := INVOICE.search(offer)):
                        raise RuntimeError(f"The agent gave no invoice: {offer}")
                    self._shop.pay(invoice[0])
                self._say(question)
                while not ANSWER.search(self._hear(ANSWER_SECONDS)):
                    pass  # a notice of the price, if the question came before the agent knew of the payment

    def hear_the_rest(self) -> None:
        with suppress(TimeoutError):
            while True:
                self._hear(0)

    def _say(self, text: str) -> None:
        event, _ = write_dm(self._keys, self._shop.pubkey, text, kind=kinds.CHAT, created_at=int(time.time()))
        self._outgoing.send(f'["EVENT",{event.to_json()}]')

    def _hear(self, seconds: float) -> str:
        message = open_dm(self._keys, parse_event(json.loads(self._incoming.recv(seconds))[2]))
        assert message
        self.visit.answered += ANSWER.findall(message.text)
        return message.text


class Program:
    def __init__(self, shop: Shop, http: httpx.Client) -> None:
        self._shop, self._http = shop, http
        self.visit = Visit()

    def buy(self, jobs: int) -> None:
        """Each has an invoice of its own."""
        for _ in range(jobs):
            with self.visit.job() as question:
                challenge = self._post(question, 402).json()
                credential = f"L402 {challenge['token']}:{self._shop.pay(challenge['invoice'])}"
                self.visit.answered += ANSWER.findall(self._post(question, 200, Authorization=credential).text)

    def hear_the_rest(self) -> None:
        """Nothing comes unasked over HTTP."""

    def _post(self, question: str, status: int, **headers: str) -> httpx.Response:
        reply = self._http.post(self._shop.skill_url, json={"q": question}, headers=headers)
        if reply.status_code != status:
            raise RuntimeError(f"The agent said {reply.status_code}, and not {status}: {reply.text}")
        return reply


@contextmanager
def person(shop: Shop) -> Iterator[Person]:
    keys, dial = Keys.generate(), partial(connect, shop.relay_url, compression=None, proxy=None, max_queue=None)
    with dial() as outgoing, dial() as incoming:  # two, for the reason that `traffic.crowd` gives
        incoming.send(json.dumps(["REQ", "answers", {"kinds": [kinds.GIFT_WRAP], "#p": [keys.pubkey]}]))
        incoming.recv(ANSWER_SECONDS)
        yield Person(shop, keys, outgoing, incoming)


@contextmanager
def program(shop: Shop) -> Iterator[Program]:
    # This is plain HTTP, and loading the certificate authorities for each buyer would be slow.
    with httpx.Client(timeout=ANSWER_SECONDS, trust_env=False, verify=False) as http:
        yield Program(shop, http)
