"""Dishonest buyers. Each wants more runs than it pays for."""

import json
from contextlib import suppress

import anyio

from dormouse.base.endpoint import NoReplyError
from dormouse.base.network import WebRequest
from dormouse.nostr import kinds
from dormouse.nostr.contextvm import envelopes, rpc
from dormouse.nostr.keys import Keys
from tests.simulation.trade.record import HTTP, SKILL

UNPAID = "unpaid"  # shows the token, even with its true preimage, and never pays
REPLAY = "replay"  # pays once, and asks many times: at once, and later
SWAP = "swap"  # pays for one input, and asks for another with that token or key
TRICKS = (UNPAID, REPLAY, SWAP)


class Stranger:
    def __init__(self, trade, stall):
        self._trade, self._stall = trade, stall
        self._wallet = stall.agent.world.wallet
        self._keys = Keys.generate()
        self._credential = None

    async def play(self, trick, pauses):
        trade = self._trade
        first, other = self._want(), self._want()
        self._stall.agent.note(f"a stranger tries {trick} on {self._stall.protocol}, with {first.token}")
        self._stall.agent.count(f"strangers who tried {trick}")
        await self._ask(first)
        await anyio.sleep(2)
        bills = [payment_hash for payment_hash, want in trade.record.bills.items() if want is first]
        if not bills:
            return
        if trick != UNPAID:
            self._wallet.settle(bills[0])
        for pause in pauses:
            await anyio.sleep(pause)
            async with anyio.create_task_group() as tasks:
                for want in (other, other, first) if trick == SWAP else (first, first):
                    tasks.start_soon(self._ask, want, self._wallet.preimage(bills[0]))

    def _want(self):
        return self._trade.record.want(self._trade.record.new_token("s"), None, self._stall)

    async def _ask(self, want, preimage=""):
        inputs = {"text": want.token}
        if self._stall.protocol == HTTP:
            with suppress(NoReplyError):
                await self._post(inputs, preimage)
            return
        seller, now = self._stall.agent, int(self._trade.clock())
        body = rpc.request(now, "tools/call", {"name": SKILL, "arguments": inputs, "_meta": {rpc.PURCHASE_KEY: "key"}})
        self._trade.wire.listen_as(self._keys)
        request = envelopes.sign(self._keys, seller.world.keys.pubkey, body, [], now)
        self._trade.hub.add(envelopes.enclose(request, seller.world.keys.pubkey, kinds.GIFT_WRAP, now))

    async def _post(self, inputs, preimage):
        headers = {"Authorization": f"L402 {self._credential}:{preimage}"} if self._credential else {}
        request = WebRequest("POST", self._stall.target, json.dumps(inputs).encode(), headers, seconds=300)
        page = await self._stall.agent.world.web.send(request)
        if page.status == 402 and not self._credential:
            self._credential = json.loads(page.body)["token"]
