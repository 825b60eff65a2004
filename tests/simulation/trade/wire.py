"""Reads what buyers and sellers say to each other, on the web and on the relays. The web can be faulty."""

import json

import anyio

from dormouse.base.endpoint import NoReplyError
from dormouse.nostr.contextvm import envelopes, rpc
from tests.simulation.trade.record import RESULT, TOKEN, Moment
from tests.support.neighbours import PublicPort


class Wire:
    def __init__(self, trade):
        self._trade, self._record = trade, trade.record
        self.loses_requests = self.loses_answers = False
        self.latency = 0.05
        self.askers = {}  # by token: the key that asked for it over Nostr
        self._readers = {}  # by public key: its keys, and what to call with each message
        self._tokens = {}  # by the request's id
        self._read = set()

    def site_of(self, seller):
        port = PublicPort(seller.world)

        async def serve(request):
            await anyio.sleep(self.latency)
            if self.loses_requests or not seller.lives.is_up:
                raise NoReplyError("cannot be reached")
            token, runs = TOKEN.search((request.body or b"").decode()), len(seller.lives.current.runs)
            self._step_of_buyer(token, "a request")
            page = await port(request)
            if not seller.lives.is_up or len(seller.lives.current.runs) != runs:
                raise NoReplyError("broke off the connection")
            if token:
                self._note_answer(seller, token[0], json.loads(page.body).get("invoice"), page.body.decode())
                seller.note(f"answers {page.status} for {token[0]}")
            seller.lives.step("an answer on the web")
            await anyio.sleep(self.latency)
            if self.loses_answers:
                raise NoReplyError("broke off the connection")
            return page

        return serve

    def listen_as(self, keys, take=lambda message: None):
        self._readers.setdefault(keys.pubkey, (keys, take))

    def notice(self, event):
        """A relay has taken it."""
        keys, take = self._readers.get(event.tag("p"), (None, None))
        if not keys or event.kind not in envelopes.KINDS or event.id in self._read:
            return
        self._read.add(event.id)
        if (message := envelopes.open_envelope(keys, event)) is None:
            return
        author = next((sim for sim in self._trade.agents if sim.world.keys.pubkey == message.pubkey), None)
        if token := self._tokens.get(message.tag("e")):
            if author:
                reply = rpc.read_reply(message.content)
                author.note(f"answers for {token}: {message.content[:200]}")
                self._note_answer(author, token, isinstance(reply, rpc.Bill) and reply.invoice, message.content)
        elif '"tools/call"' in message.content:
            token = self._tokens[message.id] = TOKEN.search(message.content)[0]
            self.askers[token] = message.pubkey
        if author and not author.lives.has_written(event):  # which is a step already
            author.lives.step("a message to a program")
        take(message)

    def _step_of_buyer(self, token, words):
        if token and (buyer := self._record.wants[token[0]].buyer):
            buyer.lives.step(words)

    def _note_answer(self, seller, token, invoice, text):
        if invoice:
            self._record.note_bill(seller.world.wallet.invoices[invoice], token)
        if found := RESULT.search(text):
            self._record.sent_results[token].append((found[0], Moment(seller.lives.current, anyio.current_time())))
