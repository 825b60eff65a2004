"""What a fleet is asked to do: answer a first message, keep many agents busy, and wake one with a zap."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path
from secrets import token_bytes

from websockets.sync.client import ClientConnection, connect

from benchmarks.traffic import ANSWER_SECONDS, crowd
from dormouse.host import play_payments
from dormouse.host.home import Home
from dormouse.host.play_wallet import sign_invoice
from dormouse.lightning.zaps import make_receipt, make_request
from dormouse.nostr import kinds
from dormouse.nostr.dm import open_dm, write_dm
from dormouse.nostr.events import parse_event
from dormouse.nostr.keys import Keys
from dormouse.store import agents
from dormouse.store.connection import Tx, transaction
from dormouse.wallets.base import Payment

GAP_SECONDS = 0.3  # for what follows a reply, such as a snapshot
BUSY_PERIOD_SECONDS = 30  # between two messages to one busy agent
WAKING_MSAT = 10**9


def first_reply_seconds(url: str, agent_pubkey: str) -> float:
    """To a person who is new to the agent."""
    with crowd(url, [Keys.generate()], agent_pubkey, kinds.LEGACY_DM) as person:
        ping = person.pings(1)
        time.sleep(GAP_SECONDS)
        return person.exchange(ping)


@contextmanager
def _sockets(url: str, reader: str) -> Iterator[tuple[ClientConnection, ClientConnection]]:
    """One to send on, and one that gets what is written to `reader`."""
    dial = partial(connect, url, compression=None, proxy=None, max_queue=None)
    with ExitStack() as stack:
        outgoing, incoming = stack.enter_context(dial()), stack.enter_context(dial())
        incoming.send(
            json.dumps(["REQ", "answers", {"kinds": [kinds.LEGACY_DM, kinds.GIFT_WRAP, kinds.NOTE], "#p": [reader]}])
        )
        incoming.recv(ANSWER_SECONDS)
        yield outgoing, incoming


def busy_reply_seconds(url: str, busy: Sequence[Keys], seconds: float) -> list[float]:
    """Each of these agents gets a ping every half minute. It fails unless each ping gets its own pong, once."""
    person, gap = Keys.generate(), BUSY_PERIOD_SECONDS / len(busy)
    sent_at: dict[str, float] = {}
    answers: list[tuple[float, str]] = []

    def listen_until(deadline: float) -> None:
        while len(answers) < len(sent_at) and (left := deadline - time.perf_counter()) > 0:
            try:
                frame = str(incoming.recv(left))
            except TimeoutError:
                return
            answers.append((time.perf_counter(), frame))

    with _sockets(url, person.pubkey) as (outgoing, incoming):
        began = time.perf_counter()
        for number in range(max(1, int(seconds / gap))):
            pubkey, now = busy[number % len(busy)].pubkey, int(time.time())
            ping, _ = write_dm(person, pubkey, f"/ping {number}", kind=kinds.LEGACY_DM, created_at=now)
            time.sleep(max(0, began + number * gap - time.perf_counter()))
            sent_at[f"pong {number}"] = time.perf_counter()
            outgoing.send(f'["EVENT",{ping.to_json()}]')
            listen_until(began + (number + 1) * gap)
        listen_until(time.perf_counter() + ANSWER_SECONDS)
    opened = [(at, open_dm(person, parse_event(json.loads(frame)[2]))) for at, frame in answers]
    if sorted(message.text for _, message in opened if message) != sorted(sent_at):
        raise RuntimeError("Not every ping got its own pong, once.")
    return [at - sent_at[message.text] for at, message in opened if message]


def zap_seconds(url: str, home: Path, agent: Keys) -> float:
    """From the receipt of a zap in play money to the thanks. The daemon is told nothing else of the payment."""
    person, now = Keys.generate(), int(time.time())
    request = make_request(person, agent.pubkey, WAKING_MSAT, [url], now).to_json()
    invoice = sign_invoice(token_bytes(32), WAKING_MSAT, "", now, 600, sha256(request.encode()).hexdigest())
    with transaction(Home(home).database) as db:
        row = agents.find(db, agent.pubkey)
        assert row
        play_payments.add(Tx(db, row.id), Payment(invoice.payment_hash, WAKING_MSAT, 0, now, "zap"))
    frame = f'["EVENT",{make_receipt(agent, request, invoice.bolt11, now).to_json()}]'
    with _sockets(url, person.pubkey) as (outgoing, incoming):
        time.sleep(1)  # the daemon looks at a database that another program has written
        began = time.perf_counter()
        outgoing.send(frame)
        incoming.recv(ANSWER_SECONDS)
        return time.perf_counter() - began
