"""A Routstr node in memory, for faults and virtual time, and the same node behind HTTP on loopback.

node = FakeRoutstr(lambda msat: seller.create_invoice(msat, "credit"))
top_up = await node.request_top_up(100, None)
node.paid(top_up.invoice.payment_hash)
model = node.model(MODEL, lambda: key)

async with serve_routstr(node) as url: ...

With `till=Till(mint)`, where `mint` is a `Mint` client of a fake or a real mint, it also takes and refunds ecash.
"""

import json
import math
import secrets
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from hashlib import sha256

import anyio
from anyio.lowlevel import checkpoint
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from dormouse.base.clock import HOUR
from dormouse.base.errors import DormouseError
from dormouse.cashu.amounts import split
from dormouse.cashu.keysets import input_fee, resolve_id
from dormouse.cashu.proofs import make_output, total, unblind
from dormouse.cashu.tokens import Token, decode, encode
from dormouse.lightning.invoices import Invoice, parse_invoice
from dormouse.models.base import (
    Message,
    ModelError,
    OutOfCreditError,
    ToolCall,
    ToolSpec,
    UnknownCostError,
    UnknownKeyError,
)
from dormouse.models.routstr import MAX_TOP_UP_SATS, TopUp, TopUpStatus
from dormouse.models.routstr_prices import find_price, read_prices
from dormouse.nostr import kinds
from dormouse.nostr.events import sign_event
from dormouse.nostr.keys import Keys
from dormouse.testing.model import ScriptedModel
from dormouse.web.server import serve_http

MODEL = "acme/small"
CONTEXT_TOKENS, ANSWER_TOKENS = 128_000, 16_000


@dataclass
class Order:
    invoice: Invoice
    key: str
    expires: float
    shows: float | None = None
    credited: bool = False


class Till:
    """A node's ecash. It swaps each token at the mint, so a token that it took is really spent."""

    def __init__(self, mint):
        self.mint = mint
        self.proofs = []
        self._keys = {}

    async def take(self, text):
        """The sats that it brought, less the mint's fee."""
        taken, _ = await self._swap(decode(text).proofs, 0)
        self.proofs += taken
        return total(taken)

    async def give(self, sats):
        """The node pays the mint's fee, as far as it can."""
        self.proofs, given = await self._swap(self.proofs, sats)
        return encode(Token(self.mint.url, tuple(given)))

    async def _swap(self, proofs, apart_sats):
        infos = {info.id: info for info in await self.mint.keysets()}
        active = next(info for info in infos.values() if info.active and info.unit == "sat")
        keyset = self._keys[active.id] = self._keys.get(active.id) or await self.mint.keys(active)
        proofs = [replace(proof, keyset_id=resolve_id(proof.keyset_id, infos)) for proof in proofs]
        sats = total(proofs) - input_fee(proofs, infos)
        kept, apart = split(max(0, sats - apart_sats)), split(min(sats, apart_sats))
        outputs = [
            make_output(each, active.id, secrets.token_hex(32), secrets.token_bytes(32)) for each in kept + apart
        ]
        made = [unblind(*pair, keyset) for pair in zip(outputs, await self.mint.swap(proofs, outputs), strict=True)]
        return made[: len(kept)], made[len(kept) :]


def announcement(urls, now, *, keys=None, name="A node", mints=(), identifier="node"):
    """As a node publishes it."""
    tags = [["d", identifier], *(["u", url] for url in urls), *(["mint", mint] for mint in mints)]
    content = json.dumps({"name": name, "about": "Sells thinking"})
    return sign_event(keys or Keys.generate(), kinds.ROUTSTR_NODE, content, [*tags, ["version", "0.4.5"]], int(now))


class FakeRoutstr:
    """Has `RoutstrNode`'s methods. It lives outside the daemon, so it outlasts crashes.

    `await make_invoice(amount_msat)` gives an Invoice or a bolt11. Tell the node of a payment with `paid`, or
    give it `await is_paid(invoice)` to ask. `brain`, a ScriptedModel, writes the answers.
    """

    url = "https://routstr.example/v1"

    def __init__(self, make_invoice, *, is_paid=None, till=None, prompt_token_msat=2, completion_token_msat=10):
        self.make_invoice = make_invoice
        self.is_paid = is_paid
        self.prompt_token_msat = prompt_token_msat
        self.completion_token_msat = completion_token_msat
        self.brain = ScriptedModel()
        self.orders = {}
        self.credit = {}  # msat by key
        self.charges = []  # msat, one for each call
        self.latency = 0
        self.down = False
        self.shows_after_seconds = 0  # from the payment; math.inf for never
        self.loses_answers = False  # after charging for them
        self.model_id = MODEL
        self.till = till
        self.mints = [till.mint.url] if till else []
        self.refunds = {}  # the last token, by key
        self.around_ecash = lambda moment: None  # "before deposit", "after refund" and so on; it may raise

    def paid(self, payment_hash):
        """Other payments are ignored, so a wallet can report all that it pays."""
        for order in self.orders.values():
            if order.invoice.payment_hash == payment_hash and order.shows is None:
                order.shows = anyio.current_time() + self.shows_after_seconds

    def new_key(self, sats):
        key = f"sk-{secrets.token_hex(32)}"
        self.credit[key] = sats * 1000
        return key

    def model(self, name, key, timeout_seconds=60):
        return FakeRoutstrModel(self, name, key, timeout_seconds)

    async def request_top_up(self, sats, key):
        await self._request(key)
        if not 1 <= sats <= MAX_TOP_UP_SATS:
            raise ModelError("The node does not sell that amount.")
        invoice = await self.make_invoice(sats * 1000)
        invoice = parse_invoice(invoice) if isinstance(invoice, str) else invoice
        invoice_id = secrets.token_urlsafe(16)
        self.orders[invoice_id] = Order(invoice, key or f"sk-{secrets.token_hex(32)}", anyio.current_time() + HOUR)
        return TopUp(invoice_id, invoice)

    async def top_up_status(self, invoice_id):
        await self._request()
        if (order := self.orders.get(invoice_id)) is None:
            return TopUpStatus("expired")
        if order.credited:
            return TopUpStatus("paid", order.key)
        return TopUpStatus("expired" if anyio.current_time() > order.expires else "pending")

    async def credit_msat(self, key):
        await self._request(key)
        return self.credit[key]

    async def takes_mint(self, mint_url):
        await self._request()
        return mint_url in self.mints

    async def deposit(self, token, key):
        if key is None:
            key = await self.key_made_by(token)
        else:
            await self._request(key)
            key = await self._redeem(token, key)
        if key is None:
            raise ModelError("The node refused the token.")
        return key

    async def key_made_by(self, token):
        await self._request()
        key = f"sk-{sha256(token.encode()).hexdigest()}"
        return key if key in self.credit else await self._redeem(token, key)

    async def _redeem(self, token, key):
        self.around_ecash("before deposit")
        with anyio.CancelScope(shield=True):  # a node goes on when its client has gone
            try:
                sats = await self.till.take(token)
            except DormouseError:
                return None
            self.credit[key] = self.credit.get(key, 0) + sats * 1000
        self.around_ecash("after deposit")
        await checkpoint()
        return key

    async def refund(self, key):
        await self._request(key)
        self.around_ecash("before refund")
        if not self.credit[key]:
            return self.refunds.get(key)
        if not (sats := self.credit[key] // 1000):
            return None
        with anyio.CancelScope(shield=True):
            self.refunds[key] = await self.till.give(sats)
            self.credit[key] = 0
        self.around_ecash("after refund")
        await checkpoint()
        return self.refunds[key]

    async def max_cost_msat(self, model, messages, tools, max_tokens):
        return (await self.price(model)).max_cost_msat(messages, tools, max_tokens)

    async def price(self, model):
        await self._request()
        if (price := find_price(read_prices([self.listing()]), model)) is None:
            raise ModelError("The node does not have this model.")
        return price

    def listing(self):
        prompt, completion = self.prompt_token_msat / 1000, self.completion_token_msat / 1000
        prices = {
            "prompt": prompt,
            "completion": completion,
            "request": 0.001,
            "max_completion_cost": ANSWER_TOKENS * completion,
            "max_cost": (CONTEXT_TOKENS - ANSWER_TOKENS) * prompt + ANSWER_TOKENS * completion,
        }
        limits = {"context_length": CONTEXT_TOKENS, "max_completion_tokens": ANSWER_TOKENS}
        return {"id": self.model_id, "sats_pricing": prices, "top_provider": limits}

    async def complete(self, key, model, messages, tools, max_tokens):
        await self.price(model)
        await self._request(key)
        prompt_chars = sum(len(message.content) for message in messages)
        held = self._msat(prompt_chars // 3, max_tokens)
        if self.credit[key] < held:
            raise OutOfCreditError("The credit does not cover this call.", held)
        self.credit[key] -= held
        try:
            answer = await self.brain.complete(messages, tools, max_tokens)
        finally:
            self.credit[key] += held
        read = answer.prompt_tokens or prompt_chars // 4
        written = answer.completion_tokens or min(max_tokens, 1 + len(answer.text) // 4)
        cost = min(self.credit[key], self._msat(read, written))
        self.credit[key] -= cost
        self.charges.append(cost)
        if self.loses_answers:
            raise UnknownCostError("The node broke off the connection.")
        return replace(answer, prompt_tokens=read, completion_tokens=written, cost_msat=cost)

    def _msat(self, read, written):
        return max(1, math.ceil(read * self.prompt_token_msat + written * self.completion_token_msat))

    async def _request(self, key=None):
        await anyio.sleep(self.latency)
        if self.down:
            raise ModelError("The node is down.")
        for order in list(self.orders.values()):
            if order.shows is None and self.is_paid and await self.is_paid(order.invoice):
                self.paid(order.invoice.payment_hash)
            if order.shows is not None and order.shows <= anyio.current_time() and not order.credited:
                order.credited = True
                self.credit[order.key] = self.credit.get(order.key, 0) + order.invoice.amount_msat
        if key is not None and key not in self.credit:
            raise UnknownKeyError("The node does not know this key.")


class FakeRoutstrModel:
    """Takes `RoutstrModel`'s arguments, with a FakeRoutstr as the node."""

    def __init__(self, node, name, key, timeout_seconds):
        self.node, self.name, self.key, self.timeout_seconds = node, name, key, timeout_seconds

    async def complete(self, messages, tools, max_tokens):
        if not (key := self.key()):
            raise OutOfCreditError("No credit has been bought yet.")
        with anyio.move_on_after(self.timeout_seconds):
            return await self.node.complete(key, self.name, messages, tools, max_tokens)
        raise UnknownCostError("The node did not answer in time.")

    async def check(self):
        await self.node.price(self.name)
        if key := self.key():
            await self.node.credit_msat(key)


def lnbits_routstr(lnbits, **options):
    """A node that sells its credit through a wallet of its own, `.wallet`, on real LNbits."""
    wallet = lnbits.new_wallet()

    async def make_invoice(amount_msat):
        return await anyio.to_thread.run_sync(lnbits.invoice, wallet, amount_msat // 1000)

    async def is_paid(invoice):
        path, headers = f"/api/v1/payments/{invoice.payment_hash}", {"X-Api-Key": wallet.invoice_key}
        return (await anyio.to_thread.run_sync(lnbits._call, "GET", path, None, headers))["paid"]

    node = FakeRoutstr(make_invoice, is_paid=is_paid, **options)
    node.wallet = wallet
    return node


@asynccontextmanager
async def serve_routstr(node):
    """Gives the URL, which ends in /v1. The node's invoices must be real bolt11."""

    async def top_up(request):
        order = await request.json()
        made = await node.request_top_up(order["amount_sats"], _key(request) if order["purpose"] == "topup" else None)
        return JSONResponse(
            {"invoice_id": made.invoice_id, "bolt11": made.invoice.bolt11, "payment_hash": "a-quote-id"}
        )

    async def status(request):
        found = await node.top_up_status(request.path_params["id"])
        return JSONResponse({"status": found.state, "api_key": found.api_key})

    async def balance(request):
        return JSONResponse({"api_key": _key(request), "balance": await node.credit_msat(_key(request))})

    async def info(request):
        await node._request()
        return JSONResponse({"name": "A node", "version": "0.4.5", "mints": node.mints})

    async def create(request):
        if key := await node.key_made_by((await request.json())["initial_balance_token"]):
            return JSONResponse({"api_key": key, "balance": node.credit[key]})
        return JSONResponse({"detail": {"error": {"code": "cashu_token_already_spent"}}}, 400)

    async def deposit(request):
        key = _key(request)
        before = await node.credit_msat(key)
        await node.deposit((await request.json())["cashu_token"], key)
        return JSONResponse({"msats": node.credit[key] - before})

    async def refund(request):
        if token := await node.refund(_key(request)):
            return JSONResponse({"token": token, "sats": str(decode(token).amount)})
        return JSONResponse({"detail": "No balance to refund"}, 400)

    async def models(request):
        await node.price(node.model_id)
        return JSONResponse({"data": [node.listing()]})

    async def chat(request):
        body = await request.json()
        tools = [ToolSpec(**tool["function"]) for tool in body.get("tools", [])]
        messages = list(map(_read_message, body["messages"]))
        answer = await node.complete(_key(request), body["model"], messages, tools, body["max_tokens"])
        return JSONResponse(_write_completion(answer), headers={"X-Routstr-Cost-Msats": str(answer.cost_msat)})

    routes = [
        Route("/lightning/invoice", top_up, methods=["POST"]),
        Route("/lightning/invoice/{id}/status", status),
        Route("/v1/balance/info", balance),
        Route("/v1/info", info),
        Route("/v1/balance/create", create, methods=["POST"]),
        Route("/v1/balance/topup", deposit, methods=["POST"]),
        Route("/v1/balance/refund", refund, methods=["POST"]),
        Route("/v1/models", models),
        Route("/v1/chat/completions", chat, methods=["POST"]),
    ]
    async with serve_http(Starlette(routes=routes, exception_handlers={ModelError: _refuse}), "127.0.0.1", 0) as port:
        yield f"http://127.0.0.1:{port}/v1"


def _key(request):
    return request.headers.get("authorization", "").removeprefix("Bearer ")


def _read_message(message):
    calls = tuple(ToolCall(call["id"], **call["function"]) for call in message.get("tool_calls", []))
    return Message(message["role"], message["content"], calls, message.get("tool_call_id"))


def _write_completion(answer):
    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}} for call in answer.tool_calls
    ]
    message = {"role": "assistant", "content": answer.text, "tool_calls": calls}
    return {
        "choices": [{"message": message, "finish_reason": "length" if answer.cut_off else "stop"}],
        "usage": {"prompt_tokens": answer.prompt_tokens, "completion_tokens": answer.completion_tokens},
    }


async def _refuse(request, error):
    if isinstance(error, OutOfCreditError):
        words = f"{error.needed_msat} mSats required"
        return JSONResponse({"error": {"code": "insufficient_balance", "message": words}}, 402)
    if isinstance(error, UnknownKeyError) and request.url.path == "/lightning/invoice":
        return JSONResponse({"detail": "API key not found"}, 404)
    if isinstance(error, UnknownKeyError) and request.url.path == "/v1/balance/refund":
        return JSONResponse({"detail": {"error": {"code": "key_not_found"}}}, 401)
    if isinstance(error, UnknownKeyError):
        return JSONResponse({"error": {"code": "invalid_api_key"}}, 401)
    if isinstance(error, UnknownCostError):
        return JSONResponse(None, 504)  # as from a gateway in front of the node
    return JSONResponse({"error": {"message": str(error)}}, 503)
