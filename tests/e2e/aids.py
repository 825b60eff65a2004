"""A model server that a test can hold up, and senders by the thousand."""

import json
import threading
import time
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from websockets.sync.client import connect

from dormouse.nostr import kinds
from dormouse.nostr.dm import open_dm, write_dm
from dormouse.nostr.events import parse_event, sign_event
from dormouse.nostr.keys import Keys
from dormouse.nostr.threads import parent_id
from tests.support.command import PATIENCE_SECONDS

NO_LIMITS = [
    "--set=limits.daily_sats=10000000",
    "--set=limits.strangers_daily_sats=10000000",
    "--set=limits.strangers_daily_share=1",
    "--set=limits.sender_ticks_per_day=100000",
    "--set=limits.sender_messages_per_minute=100000",
    "--set=limits.replies_per_minute=100000",
]


def spawn_funded(dormouse, relay_url, *options):
    """Makes pip, on ten million play sats, and returns its public key."""
    pubkey = dormouse.json("spawn", "pip", "--relay", relay_url, "--play-money", *options)["pubkey"]
    dormouse.run("fund", "pip", 10_000_000)
    return pubkey


def texts(messages):
    return sorted(message.text for message in messages)


class EchoModel(ThreadingHTTPServer):
    """Answers "re: TEXT" in OpenAI's format, whenever `may_answer` is set."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Echo)
        self.options = ["--model-url", f"http://127.0.0.1:{self.server_port}/v1", "--model", "echo"]
        self.prompts = []
        self.may_answer = threading.Event()
        self.may_answer.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A killed daemon leaves half a request."""


class _Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer({"data": [{"id": "echo"}]})

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        if not messages[0]["content"].startswith("Summarise"):  # a long talk's upkeep, within a tick
            self.server.prompts.append([message["content"] for message in messages])
        self.server.may_answer.wait()
        message = {"role": "assistant", "content": f"re: {messages[-1]['content']}"}
        self._answer({"choices": [{"message": message, "finish_reason": "stop"}]})

    def _answer(self, value):
        with suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


class Crowd:
    """Writes with Dormouse's own Nostr code, since nostr-tools would take minutes over these numbers."""

    KINDS = (kinds.CHAT, kinds.LEGACY_DM, kinds.NOTE)

    def __init__(self, relay_url, agent, size):
        self._connection = connect(relay_url, proxy=None, ping_interval=None)
        self._agent = agent
        self._people = [Keys.generate() for _ in range(size)]
        self.expected = {}  # message id -> the one answer that it should get

    def __enter__(self):
        self._socket = self._connection.__enter__()
        return self

    def __exit__(self, *details):
        self._connection.__exit__(*details)

    def send(self, *, padding="", seconds_ago=0, command=False):
        """The next person writes, in the next kind. One in five DMs is a command; `command` asks for such a DM."""
        number = len(self.expected)
        keys, kind = self._people[number % len(self._people)], self.KINDS[number % len(self.KINDS)]
        if command and kind == kinds.NOTE:
            kind = kinds.CHAT
        text, date = f"message {number}{padding}", int(time.time()) - seconds_ago
        answer = f"re: {text}"
        if kind == kinds.NOTE:
            event = sign_event(keys, kind, text, [["p", self._agent]], date)
            message_id = event.id
        else:
            if command or number % 5 == 0:
                text, answer = f"/ping {text}", f"pong {text}"
            event, own_copy = write_dm(keys, self._agent, text, kind=kind, created_at=date)
            message_id = open_dm(keys, own_copy or event).id
        self._socket.send(json.dumps(["EVENT", event.to_dict()]))
        verdict = self._receive()
        assert verdict[:3] == ["OK", event.id, True], verdict
        self.expected[message_id] = answer

    @property
    def ticks(self):
        return sum(answer.startswith("re: ") for answer in self.expected.values())

    def assert_each_answered_once(self):
        """One answer wrapped anew counts twice, as some clients would show it twice."""
        answers = defaultdict(list)
        for keys in self._people:
            for event in self._stored({"kinds": [kinds.GIFT_WRAP, kinds.LEGACY_DM, kinds.NOTE], "#p": [keys.pubkey]}):
                if event.kind == kinds.NOTE:
                    answers[parent_id(event)].append(event.content)
                else:
                    message = open_dm(keys, event)
                    answers[next((tag[1] for tag in message.tags if tag[0] == "e"), None)].append(message.text)
        lost = sum(message_id not in answers for message_id in self.expected)
        twice = sum(len(found) > 1 for found in answers.values())
        assert {"lost": lost, "twice": twice} == {"lost": 0, "twice": 0}
        assert answers == {message_id: [answer] for message_id, answer in self.expected.items()}

    def _stored(self, wanted):
        self._socket.send(json.dumps(["REQ", "answers", wanted]))
        events = []
        while (frame := self._receive())[0] == "EVENT":
            events.append(parse_event(frame[2]))
        assert frame[0] == "EOSE", frame
        self._socket.send(json.dumps(["CLOSE", "answers"]))
        return events

    def _receive(self):
        return json.loads(self._socket.recv(PATIENCE_SECONDS))
