"""Answers MCP requests that come over Nostr. Selling is the seller's: this only reads, asks it, and tells the buyer.

An answer that is ready at once goes straight to the relays, so a flood cannot fill the outbox. One that comes later
is put there by the transaction that makes it due.
"""

import secrets
from dataclasses import asdict

from dormouse.base.rates import Throttle
from dormouse.base.scheduler import Tasks
from dormouse.base.waiting import Observable, loop_time
from dormouse.channels.contextvm import answers, catalogue, repeats
from dormouse.channels.contextvm.answers import Address
from dormouse.channels.contextvm.hearing import FRESH_SECONDS, Hearing
from dormouse.channels.contextvm.repeats import Asking
from dormouse.config.identity import Identity
from dormouse.jobs import outbox
from dormouse.jobs.job import Channel, Rank
from dormouse.jobs.outbox import Letter
from dormouse.nostr.contextvm import envelopes, listings, rpc
from dormouse.nostr.contextvm.rpc import Body, Code, Request, RpcError
from dormouse.nostr.events import Event, Tags
from dormouse.relays.client import RelayClient
from dormouse.skills.graph import plain_name
from dormouse.state.announcer import Announcer
from dormouse.store.connection import HealthChanged, Tx
from dormouse.store.database import AgentStore
from dormouse.work.selling.calls import Call, State
from dormouse.work.selling.checking import tidied
from dormouse.work.selling.offers import Offer
from dormouse.work.selling.refusing import NotSoldError, too_many
from dormouse.work.selling.seller import Seller
from dormouse.work.selling.tickets import digest

# Each is a minute's, for one key and for all.
REQUESTS = 60, 300
CUSTOMERS_REQUESTS = 60, 600  # more, for keys that have paid
LISTINGS = 20, 60  # an answer can be 40 kB
REFUSALS = 2, 30  # past these, a request gets no answer

MAX_SESSIONS = 1000
TOO_OLD = f"That request was signed over {FRESH_SECONDS // 60} minutes ago. Check your clock, and sign it again."


class McpServer:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        tasks: Tasks,
        *,
        relays: RelayClient,
        seller: Seller,
        announcer: Announcer,
        connected: Observable[bool],
    ) -> None:
        """Until it is started, it only answers for calls that were taken before."""
        self._identity = identity
        self._store = store
        self._tasks = tasks
        self._relays = relays
        self._seller = seller
        self._announcer = announcer
        self._connected = connected
        self._sessions: dict[str, str] = {}  # by buyer, the oldest first
        self._priced: set[str] = set()
        self._requests, self._customers, self._listings, self._refusals = (
            Throttle(each=each, in_all=in_all) for each, in_all in (REQUESTS, CUSTOMERS_REQUESTS, LISTINGS, REFUSALS)
        )
        seller.listen(Channel.MCP, self._tell)

    async def start(self) -> None:
        if await self._store.read(outbox.count):
            await self._store.write(repeats.note_unsent)
        await self.announce()
        Hearing(self._identity, self._store, self._tasks, self._take).start(self._relays)

    async def announce(self) -> list[Offer]:
        """Takes up any change to the skills."""
        offers = await self._seller.catalogue()
        self._priced = {offer.name for offer in offers if offer.price_sats}
        if self._announcer.offer(catalogue.announcements(self._identity, offers)):
            self._store.emit(HealthChanged())
        return offers

    async def _take(self, message: Event, envelope: int) -> None:
        """It starts a task only for what the rates allow."""
        request: Request | RpcError | None
        try:
            request = rpc.read_request(message.content)
        except RpcError as error:
            request = None if message.tag("e") else error  # a peer's garbled answer to an error would bounce for ever
        if request is None:
            return
        if isinstance(request, Request) and request.id is None and request.method != rpc.CANCELLED:
            if request.method == rpc.INITIALIZED:
                self._begin_session(message.pubkey)
            return
        request_id = request.request_id if isinstance(request, RpcError) else request.id
        to = Address(message.pubkey, message.id, message.created_at, envelope, request_id)
        if seconds := await self._wait_seconds(to.reader, request):
            if request_id is not None and not self._refusals.take_or_wait_seconds(to.reader, loop_time()):
                self._send(to, answers.refusal(to, too_many("requests", seconds)))
        elif isinstance(request, RpcError):
            self._send(to, rpc.error(request_id, request.code, str(request)))
        else:
            self._tasks.start(self._answer, to, request, message)

    def _begin_session(self, buyer: str) -> None:
        """One that is forgotten only makes a repeat likelier than a second purchase."""
        self._sessions.pop(buyer, None)
        self._sessions[buyer] = secrets.token_hex(8)
        if len(self._sessions) > MAX_SESSIONS:
            del self._sessions[next(iter(self._sessions))]

    async def _wait_seconds(self, buyer: str, request: Request | RpcError) -> float:
        """A crowd that pays nothing cannot keep a customer from a result."""
        if isinstance(request, Request) and request.method == "tools/list":
            return self._listings.take_or_wait_seconds(buyer, loop_time())
        seconds = self._requests.take_or_wait_seconds(buyer, loop_time())
        if seconds and await self._store.read(repeats.has_paid, buyer):
            return self._customers.take_or_wait_seconds(buyer, loop_time())
        return seconds

    async def _answer(self, to: Address, request: Request, message: Event) -> None:
        try:
            match request.method:
                case rpc.CANCELLED:
                    await self._note_cancelled(to.reader, request.params.get("requestId"))
                case "tools/call":
                    await self._sell(to, request, message.tag_values("pmi"))
                case _:
                    result, tags = await self._describe(request)
                    self._send(to, rpc.result(request.id, result), tags)
        except RpcError as error:
            self._send(to, rpc.error(request.id, error.code, str(error)))
        except NotSoldError as error:
            self._send(to, answers.refusal(to, error))

    async def _note_cancelled(self, buyer: str, request_id: object) -> None:
        """A client says so when it times out. A run that is paid for goes on, and its result is kept."""
        if isinstance(request_id, int | str):
            await self._store.write_unsynced(repeats.note_missed, buyer, request_id)

    async def _describe(self, request: Request) -> tuple[Body, Tags]:
        match request.method:
            case "initialize":
                return catalogue.greeting(self._identity, request.params.get("protocolVersion"))
            case "ping":
                return {}, ()
            case "tools/list":
                listing, prices = catalogue.page(await self.announce(), request.params.get("cursor"))
                return listing, (*prices, (listings.ENCRYPTS,), listings.PAYS_BY_LIGHTNING)
        raise RpcError(Code.UNKNOWN_METHOD, "This server answers initialize, ping, tools/list and tools/call.")

    async def _sell(self, to: Address, request: Request, payment_methods: list[str]) -> None:
        store, asked = self._store, rpc.read_tool_call(request.params)
        name = plain_name(asked.tool)
        if name in self._priced and payment_methods and rpc.LIGHTNING not in payment_methods:
            raise RpcError(Code.REFUSED, f"This server is paid only by {rpc.LIGHTNING}.")
        key = f"given {asked.purchase_key}" if asked.purchase_key else to.event
        # A skill that is no longer on sale may have been paid for.
        is_tracked = not asked.purchase_key and (name in self._priced or await store.read(repeats.has_paid, to.reader))
        if not asked.purchase_key and to.date < store.now() - FRESH_SECONDS:
            # Anyone can put an old plain request in a new wrap, which must not spend its author's credit.
            if (known := await store.read(repeats.key_of_event, to.reader, to.event)) is None:
                raise RpcError(Code.REFUSED, TOO_OLD)
            key = known
        elif is_tracked:
            assert request.id is not None
            terms = digest(name, tidied(asked.arguments), to.envelope == envelopes.PLAIN)
            asking = Asking(to.event, to.reader, terms, request.id, self._sessions.get(to.reader, ""))
            key = await store.write_unsynced(repeats.key_for, asking, store.now())
        call = await self._seller.ask(Channel.MCP, to.reader, name, asked.arguments, key=key, address=asdict(to))
        if is_tracked:
            await store.write(repeats.note_call, key, call)
        if event := answers.about(self._identity.keys, to, call, store.now()):
            self._publish(event)

    def _tell(self, tx: Tx, call: Call) -> None:
        settings, now = self._identity.settings, self._store.now()
        for to in (Address(**address) for address in call.addresses):
            if event := answers.about(self._identity.keys, to, call, now):
                letter = Letter(to.reader, event.to_json(), relays=settings.nostr.relays)
                outbox.add(tx, [letter], Rank.PAID if call.price_msat else Rank.FREE, now)
            if call.state is not State.RUNNING and not self._connected.value:
                repeats.note_missed(tx, to.reader, to.request_id)

    def _send(self, to: Address, body: Body, tags: Tags = ()) -> None:
        self._publish(answers.write(self._identity.keys, to, body, self._store.now(), tags))

    def _publish(self, event: Event) -> None:
        for url in self._identity.settings.nostr.relays:
            self._tasks.start(self._relays.publish, url, event)
