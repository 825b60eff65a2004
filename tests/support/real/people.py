"""People who talk to an agent through nostr-tools, so that another implementation checks every event.

Calls block. When the relay or the agent runs on the test's own event loop, use `anyio.to_thread.run_sync`.
"""

import json
import subprocess
import threading
import time
from dataclasses import dataclass

from tests.support.real.tools import node_script

WAIT_SECONDS = 60
POLL_SECONDS = 0.25  # a faster pace soon meets rust-nostr's limit on queries, which cannot be lifted
DM_KINDS = (1059, 4)
PUBLIC_KINDS = (1, 1111)


class NostrToolsError(Exception):
    """No relay took the event or answered the query, or a received event could not be opened."""


@dataclass(frozen=True)
class Message:
    id: str  # of the rumor, for NIP-17
    sender: str
    kind: int  # 14, 4, 1 or 1111
    text: str
    tags: list[list[str]]
    created_at: int
    root_id: str | None  # this and the next as nostr-tools reads the tags
    parent_id: str | None
    event: dict  # as the relay holds it: the gift wrap, for NIP-17


class NostrTools:
    """One Node process that plays any number of people. It ends when its input closes."""

    def __init__(self, folder):
        command, environment = node_script("people.cjs", folder)
        self._turn = threading.Lock()
        self._process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )
        self.zap_server = Person(self, [])

    def call(self, pubkey, action, parameters):
        with self._turn:
            request = {"pubkey": pubkey, "action": action, "parameters": parameters}
            print(json.dumps(request), file=self._process.stdin, flush=True)
            line = self._process.stdout.readline()
        assert line, "the nostr-tools process has ended"
        answer = json.loads(line)
        if "error" in answer:
            raise NostrToolsError(answer["error"])
        return answer["result"]

    def close(self):
        self._process.kill()
        self._process.communicate()


class Person:
    """A fresh key on `relays`. Methods that take `relays` use those instead for that one call."""

    def __init__(self, client, relays):
        self._client = client
        self.relays = list(relays)
        keys = client.call(None, "join", {})
        self.pubkey, self.npub, self.nsec = keys["pubkey"], keys["npub"], keys["nsec"]

    def publish(self, kind, content="", tags=(), *, created_at=None, relays=None):
        """Sign and send any event, and return it."""
        event = self._call("sign", None, kind=kind, content=content, tags=tags, created_at=created_at)
        return self._call("send", relays, event=event)

    def publish_relay_lists(self, *, read=None, dm=None, relays=None):
        """Kinds 10002 and 10050. Both name the person's relays, unless `read` or `dm` names others."""
        self.publish(10002, tags=[["r", url] for url in read or self.relays], relays=relays)
        self.publish(10050, tags=[["relay", url] for url in dm or self.relays], relays=relays)

    def send_dm(self, recipient, text, *, kind=14, tags=(), created_at=None, relays=None):
        """By NIP-17, or by NIP-04 with `kind=4`. `recipient` is a hex key."""
        fields = {"recipient": recipient, "text": text, "kind": kind, "tags": tags, "created_at": created_at}
        return Message(**self._call("sendDm", relays, **fields))

    def mention(self, recipient, text, *, kind=1, tags=(), created_at=None, relays=None):
        """A note, or with `kind=1111` a comment, which goes under a new article unless `tags` place it."""
        if kind == 1111 and not tags:
            article = self.publish(30023, "An article.", [["d", "article"]], relays=relays)
            parent = [["a", f"30023:{self.pubkey}:article"], ["k", "30023"], ["p", self.pubkey]]
            root = [[name.upper(), value] for name, value in parent]
            tags = [*root, *parent, ["e", article["id"], "", self.pubkey]]
        event = self.publish(kind, text, [*tags, ["p", recipient]], created_at=created_at, relays=relays)
        return Message(**self._client.call(self.pubkey, "open", event))

    def zap_request(self, recipient, sats, comment=""):
        """A signed kind 9734 as JSON text, for an invoice that must carry its hash."""
        return self._call("zapRequest", None, recipient=recipient, amount=sats * 1000, comment=comment)

    def zap(self, recipient, bolt11, comment="", *, request=None, preimage=None, server=None, relays=None):
        """Publish the receipt of this person's zap, signed by a zap server's key. It pays nothing."""
        signer = (server or self._client.zap_server).pubkey
        fields = {"recipient": recipient, "bolt11": bolt11, "comment": comment, "request": request}
        return self._call("zap", relays, preimage=preimage, server=signer, **fields)

    def query(self, filter, *, relays=None):
        """Stored events whose ids and signatures verify, oldest first."""
        return self._call("query", relays, filter=filter)

    def dms(self, *, relays=None):
        """DMs of both kinds from others, oldest first. A rumor that was wrapped twice is listed twice."""
        return [Message(**fields) for fields in self._call("received", relays, kinds=DM_KINDS)]

    def replies(self, *, relays=None):
        """Others' notes and comments that tag this person, oldest first."""
        return [Message(**fields) for fields in self._call("received", relays, kinds=PUBLIC_KINDS)]

    def wait_for_dms(self, count=1, *, where=None, seconds=WAIT_SECONDS, relays=None):
        """All the DMs that satisfy `where`, once there are at least `count`."""
        return _wait_for(lambda: self.dms(relays=relays), count, where, seconds)

    def wait_for_replies(self, count=1, *, where=None, seconds=WAIT_SECONDS, relays=None):
        return _wait_for(lambda: self.replies(relays=relays), count, where, seconds)

    def wait_for_events(self, filter, count=1, *, where=None, seconds=WAIT_SECONDS, relays=None):
        return _wait_for(lambda: self.query(filter, relays=relays), count, where, seconds)

    def _call(self, action, relays, **parameters):
        return self._client.call(self.pubkey, action, {"relays": relays or self.relays, **parameters})


def _wait_for(look, count, where, seconds):
    deadline = time.monotonic() + seconds
    while True:
        seen = look()
        found = list(filter(where, seen))
        if len(found) >= count:
            return found
        if time.monotonic() > deadline:
            raise TimeoutError(f"{len(found)} of {count} came in {seconds} s; seen in all: {seen}")
        time.sleep(POLL_SECONDS)
