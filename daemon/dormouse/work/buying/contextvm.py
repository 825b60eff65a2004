"""Buys a tool's result from an MCP server on Nostr.

One purchase is one signed request, however often it is sent: ContextVM bills each new event anew.
"""

import json
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import astuple, dataclass
from typing import Any

import anyio

from dormouse.base.errors import RelayError
from dormouse.base.scheduler import Tasks, open_tasks
from dormouse.base.text import json_object
from dormouse.config.identity import Identity
from dormouse.config.sellers import NostrService
from dormouse.nostr import kinds
from dormouse.nostr.contextvm import envelopes, listings, rpc
from dormouse.nostr.contextvm.listings import ListedTool
from dormouse.nostr.contextvm.rpc import Answer, Bill
from dormouse.nostr.events import Event
from dormouse.nostr.relay_lists import MAX_RELAYS, newest, read_relays, usable_relays
from dormouse.relays.client import RelayClient
from dormouse.relays.lookups import NEWER_COPY_SECONDS
from dormouse.work.buying.contextvm_line import Line, Wanted
from dormouse.work.buying.seam import WORKING_SECONDS, Delivery, Inputs, NotYetError, Offer, Seller, SellerError

LISTING_SECONDS = 8
ANSWER_SECONDS = 60  # as long as MCP's own clients wait
COLLECT_SECONDS = 30
SILENT = "The seller did not answer."


@dataclass(frozen=True, slots=True)
class _Claim:
    """With the inputs, it gives the same request again."""

    key: str
    request_id: str
    date: int
    envelope: int


@asynccontextmanager
async def open_contextvm(
    identity: Identity, now: Callable[[], int], relays: RelayClient, service: NostrService
) -> AsyncIterator[Seller]:
    async with open_tasks() as tasks:
        yield _Server(identity, now, relays, tasks, service)


class _Server:
    def __init__(
        self, identity: Identity, now: Callable[[], int], relays: RelayClient, tasks: Tasks, service: NostrService
    ) -> None:
        self._identity = identity
        self._now = now
        self._relays = relays
        self._tasks = tasks
        self._service = service
        self._line: Line | None = None
        self._announced: dict[int, Event | None] = {}
        self._terms: tuple[ListedTool | None, int] | None = None
        self._is_awaited = False  # the seller has the request, and answers once it sees the payment
        self._spent: set[str] = set()  # failures that have been reported

    async def input_schema(self) -> Mapping[str, Any] | None:
        tool, _ = await self._read_terms()
        return tool.input_schema if tool else None

    async def price_on_credit_msat(self) -> int:
        tool, _ = await self._read_terms()
        return (tool.price.most_msat or 0) if tool and tool.price and tool.price.is_fixed else 0

    async def ask(self, inputs: Inputs, key: str) -> Offer | Delivery:
        tool, envelope = await self._read_terms()
        claim = _Claim(key, secrets.token_hex(16), self._now(), envelope)
        request, line = self._call(claim, inputs), await self._connect()

        def is_wanted(message: Event) -> object:
            return self._is_answer(message) or _bill(message)

        replies = await self._send(request, envelope, is_wanted, ANSWER_SECONDS)
        if not replies and await _is_working(line, request):  # on credit, or for free
            replies = await line.hear(request, is_wanted, WORKING_SECONDS - ANSWER_SECONDS)
        if not replies:
            raise NotYetError(SILENT)
        if not (bill := _bill(replies[0])):
            return self._delivery(replies)
        self._is_awaited = True
        return Offer(bill.invoice, json.dumps(astuple(claim)), _stated_msat(tool, bill))

    async def collect(self, inputs: Inputs, claim: str, preimage: str) -> Delivery:
        """A further bill is passed over: the seller may not have seen the payment yet."""
        held = _Claim(*json.loads(claim))
        request = self._call(held, inputs)
        is_awaited, self._is_awaited = self._is_awaited, False
        line = await self._connect()
        if is_awaited:
            replies = await line.hear(request, self._is_answer, COLLECT_SECONDS)
        else:
            replies = await self._send(request, held.envelope, self._is_answer, COLLECT_SECONDS)
        if not replies:
            raise NotYetError("The seller has sent no result.", is_working=await _is_working(line, request))
        return self._delivery(replies)

    def _is_answer(self, message: Event) -> bool:
        return message.id not in self._spent and isinstance(rpc.read_reply(message.content), Answer)

    def _delivery(self, replies: list[Event]) -> Delivery:
        """Relays may hold the failures of earlier tries beside the result."""
        read = (rpc.read_reply(reply.content) for reply in sorted(replies, key=lambda reply: reply.created_at))
        answers = [answer for answer in read if isinstance(answer, Answer)]
        for answer in answers:
            if not answer.is_error:
                return Delivery(answer.text)
        self._spent.update(reply.id for reply in replies)
        last = answers[-1]
        if last.retry_seconds is None:
            raise SellerError("The seller answered with an error.", last.text)
        raise NotYetError("The seller could not do it for now.", last.text, wait_seconds=last.retry_seconds)

    def _call(self, claim: _Claim, inputs: Inputs) -> Event:
        arguments = json.loads(json.dumps(dict(inputs), sort_keys=True))
        params = {"name": self._service.tool, "arguments": arguments, "_meta": {rpc.PURCHASE_KEY: claim.key}}
        return self._sign(rpc.request(claim.request_id, "tools/call", params), claim.date)

    def _sign(self, body: rpc.Body, date: int) -> Event:
        try:
            return envelopes.sign(self._identity.keys, self._service.pubkey, body, [listings.PAYS_BY_LIGHTNING], date)
        except envelopes.TooLargeError:
            most = envelopes.MAX_EVENT_BYTES
            raise SellerError(f"The inputs are too long: a request over Nostr holds {most:,} bytes.") from None

    async def _send(self, request: Event, envelope: int, wanted: Wanted, seconds: float) -> list[Event]:
        line = await self._connect()
        sent = envelopes.enclose(request, self._service.pubkey, envelope, self._now())
        return await line.ask(request, sent, wanted, seconds)

    async def _read_terms(self) -> tuple[ListedTool | None, int]:
        """The tool as the server lists it, and the envelope to use."""
        if self._terms is None:
            await self._connect()
            self._terms = await self._find_terms()
        return self._terms

    async def _find_terms(self) -> tuple[ListedTool | None, int]:
        """Relays store a wrap of kind 1059, so an answer in one is still there after a restart."""
        server, tools = self._announced[kinds.MCP_SERVER], self._announced[kinds.MCP_TOOLS]
        choices = [kinds.GIFT_WRAP, envelopes.PLAIN]
        if server and json_object(server.content):  # a withdrawn one is empty
            choices = [kinds.GIFT_WRAP if listings.encrypts(server) else envelopes.PLAIN]
            if tools and (tool := self._ours_among(listings.announced_tools(tools))):
                return tool, choices[0]
        for envelope in choices:
            request = self._sign(rpc.request(secrets.token_hex(8), "tools/list", {}), self._now())
            for reply in await self._send(request, envelope, lambda _: True, LISTING_SECONDS):
                listing = rpc.object_at(json_object(reply.content) or {}, "result")
                tool = self._ours_among(listings.read_tools(listing, reply.tags))
                return tool, kinds.GIFT_WRAP if listings.encrypts(reply) else envelope
        raise NotYetError(SILENT)

    def _ours_among(self, tools: list[ListedTool]) -> ListedTool | None:
        return next((tool for tool in tools if tool.name == self._service.tool), None)

    async def _connect(self) -> Line:
        if self._line is None:
            self._line = Line(self._identity.keys, self._relays, self._tasks, self._service.pubkey, await self._find())
        return self._line

    async def _find(self) -> list[str]:
        """Reads its announcements, and returns the relays on which to call it: those that it names, and ours."""
        nostr, pubkey = self._identity.settings.nostr, self._service.pubkey
        wanted = {"kinds": [kinds.RELAY_LIST, kinds.MCP_SERVER, kinds.MCP_TOOLS], "authors": [pubkey]}
        hints = usable_relays(self._service.relays, MAX_RELAYS)
        asked = [*hints, *nostr.every_relay]
        events = await self._relays.lookup(asked, wanted)
        relay_list = newest(event for event in events if event.kind == kinds.RELAY_LIST)
        listed = read_relays(relay_list) if relay_list else []
        if unasked := [url for url in listed if url not in asked]:
            with suppress(RelayError), anyio.move_on_after(NEWER_COPY_SECONDS):
                events += await self._relays.lookup(unasked, wanted)
        for kind in (kinds.MCP_SERVER, kinds.MCP_TOOLS):
            self._announced[kind] = newest(event for event in events if event.kind == kind)
        return list(dict.fromkeys([*hints, *listed, *nostr.relays]))


async def _is_working(line: Line, request: Event) -> bool:
    return bool(await line.hear(request, lambda message: rpc.is_progress(message.content), 0))


def _bill(message: Event) -> Bill | None:
    """A server may send one for each way of paying that it takes."""
    reply = rpc.read_reply(message.content)
    return reply if isinstance(reply, Bill) and reply.method == rpc.LIGHTNING else None


def _stated_msat(tool: ListedTool | None, bill: Bill) -> int | None:
    """The lower of the listed price and the bill's own figure. Neither can be compared if it is not in sats."""
    price = tool.price if tool else None
    if price and price.most_msat is None:
        return None
    billed = None if bill.amount is None else round(bill.amount * 1000)
    return min((msat for msat in (billed, price.most_msat if price else None) if msat is not None), default=None)
