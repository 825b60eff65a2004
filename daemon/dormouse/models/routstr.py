"""Thinking paid in sats, from prepaid credit at a Routstr node.

The node gives the key to whoever shows a top-up's id or invoice, and its errors may echo any of the three.
So none of them, no token, and none of the node's words, goes into a message or a repr.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from urllib.parse import quote

from dormouse.base.clock import MINUTE
from dormouse.base.endpoint import Endpoint, NoReplyError, Reply, clean_base_url, clean_key, retry_after_seconds
from dormouse.base.errors import DormouseError, UsageError
from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.base.text import is_token
from dormouse.base.waiting import loop_time
from dormouse.config.nodes import root_of
from dormouse.lightning.invoices import MAX_AMOUNT_MSAT, Invoice, parse_invoice
from dormouse.models.base import (
    Completion,
    Message,
    ModelError,
    OutOfCreditError,
    ToolSpec,
    UnknownCostError,
    UnknownKeyError,
)
from dormouse.models.openai import MAX_REPLY_BYTES, MAX_RETRY_AFTER_SECONDS, ChatModel
from dormouse.models.openai_faults import find_fault
from dormouse.models.openai_wire import read_completion
from dormouse.models.routstr_prices import Price, find_price, read_prices

MAX_TOP_UP_SATS = 1_000_000  # the node's own bound
REQUEST_SECONDS = 45  # the node waits up to 30 for its mint
PRICE_SECONDS = 10 * MINUTE  # the list can be a megabyte, and the margin in `Price` covers this much drift
MAX_REFUND_CHARS = 32_000  # some 100 proofs, where any top-up fits in 20
MAX_MINTS = 100

_TOKEN = re.compile("[!-~]{1,512}")  # fit for a header
_NEEDED = re.compile(r"\b([0-9]{1,18}) msats\)? required", re.IGNORECASE)
_COST = re.compile("[0-9]{1,18}")


@dataclass(frozen=True, slots=True)
class TopUp:
    """Both fields are secrets."""

    invoice_id: str = field(repr=False)
    invoice: Invoice = field(repr=False)


@dataclass(frozen=True, slots=True)
class TopUpStatus:
    state: Literal["pending", "paid", "expired"]
    """An expired top-up that was paid after all can still become paid, for a day."""
    api_key: str | None = field(default=None, repr=False)


class RoutstrNode:
    """Every failure is a `ModelError`."""

    def __init__(self, url: str, http: HttpClients, policy: NetworkPolicy) -> None:
        self._root = root_of(clean_base_url(url, "model", "https://node.example.com/v1"))
        self.url = f"{self._root}/v1"
        self._http = http
        self._policy = policy
        self._prices: dict[str, Price] = {}
        self._prices_expire = -math.inf

    async def request_top_up(self, sats: int, key: str | None) -> TopUp:
        """Without a key, paying it makes one. The invoice's network and expiry are for the caller to judge."""
        if not 1 <= sats <= MAX_TOP_UP_SATS:
            raise self._error(f"sells credit from 1 to {MAX_TOP_UP_SATS:,} sats at a time.")
        order = {"amount_sats": sats, "purpose": "topup" if key else "create"}
        match await self._ask("/lightning/invoice", "a top-up", key, order):
            case {"invoice_id": str(invoice_id), "bolt11": str(bolt11)} if _TOKEN.fullmatch(invoice_id):
                try:
                    invoice = parse_invoice(bolt11)  # the reply's own payment_hash is something else
                except UsageError:
                    raise self._error("sent a broken invoice.") from None
                if invoice.amount_msat != sats * 1000:
                    raise self._error("sent an invoice for another amount than was asked.")
                return TopUp(invoice_id, invoice)
        raise self._not_routstr()

    async def top_up_status(self, invoice_id: str) -> TopUpStatus:
        """One that the node does not know counts as expired: waiting will not mend it."""
        match await self._ask(f"/lightning/invoice/{quote(invoice_id, safe='')}/status", "a top-up's status"):
            case {"status": "paid", "api_key": str(key)} if _TOKEN.fullmatch(key):
                return TopUpStatus("paid", key)
            case {"status": "expired"}:
                return TopUpStatus("expired")
            case {"status": str()}:  # also while the node settles with its mint, or its operator has to
                return TopUpStatus("pending")
        raise self._not_routstr()

    async def credit_msat(self, key: str) -> int:
        """Less what the node holds back for calls under way."""
        match await self._ask("/v1/balance/info", "the credit", key):
            case {"balance": balance} if type(balance) is int and balance <= MAX_AMOUNT_MSAT:
                return max(0, balance)
        raise self._not_routstr()

    async def takes_mint(self, mint_url: str) -> bool:
        """It would take another mint's ecash too, but less Lightning's fees, and would refund it at its own mint."""
        from dormouse.cashu.urls import normal_mint_url

        reply = await self._request("/v1/info")
        match reply.status, reply.body:
            case 200, {"mints": list(mints)}:
                for mint in mints[:MAX_MINTS]:
                    with suppress(DormouseError):
                        if isinstance(mint, str) and normal_mint_url(mint) == normal_mint_url(mint_url):
                            return True
            case status, _ if status not in (200, 404):
                raise self._refusal(reply, "its mints")
        return False

    async def deposit(self, token: str, key: str | None) -> str:
        """Returns the key that has the credit. Without one, the token makes one."""
        if key is None:
            if made := await self.key_made_by(token):
                return made
            raise self._error("refused the token.")
        match await self._ask("/v1/balance/topup", "a top-up", key, {"cashu_token": token}):
            case {"msats": int()}:
                return key
        raise self._not_routstr()

    async def key_made_by(self, token: str) -> str | None:
        """The same each time, also once the token is spent. None if the node refuses the token."""
        reply = await self._request("/v1/balance/create", None, {"initial_balance_token": token})
        match reply.status, reply.body:
            case 200, {"api_key": str(key)} if _TOKEN.fullmatch(key):
                return key
            case 400 | 401 | 422, _:
                return None
        raise self._refusal(reply, "a key")

    async def refund(self, key: str) -> str | None:
        """All of the key's credit as a token, and the same token again if asked again. None if there is nothing."""
        reply = await self._request("/v1/balance/refund", key, {})
        match reply.status, reply.body:
            case 200, {"token": str(token)} if len(token) <= MAX_REFUND_CHARS and is_token(token):
                return token
            case 400, {"detail": "No balance to refund" | "Balance too small to refund"}:
                return None
            case 410, {"detail": "Refund has been swept"}:
                return None
            case 401, {"detail": {"error": {"code": "key_not_found"}}} | {"error": {"code": "key_not_found"}}:
                raise self._error("does not know this agent's key.", UnknownKeyError)
        raise self._refusal(reply, "a refund")

    async def max_cost_msat(
        self, model: str, messages: Sequence[Message], tools: Sequence[ToolSpec], max_tokens: int
    ) -> int:
        """By the listed prices. A node with a flat fee, or one that falls back on a dearer provider, may want more."""
        return (await self.price(model)).max_cost_msat(messages, tools, max_tokens)

    async def price(self, model: str) -> Price:
        if loop_time() >= self._prices_expire or find_price(self._prices, model) is None:
            match await self._ask("/v1/models", "its prices"):
                case {"data": list(models)}:
                    self._prices = read_prices(models)
                    self._prices_expire = loop_time() + PRICE_SECONDS
                case _:
                    raise self._not_routstr()
        price = find_price(self._prices, model)
        if price is None:
            raise self._error(f"lists no price in sats for this model. Check model.name against {self.url}/models.")
        return price

    async def chat(self, key: str, request: Mapping[str, Any], seconds: float) -> Reply:
        """One paid request. What comes back is a completion, or a refusal that cost nothing."""
        try:
            reply = await self._endpoint(key).request("/v1/chat/completions", seconds, request)
        except NoReplyError as error:
            raise self._no_reply(error, UnknownCostError if error.sent else ModelError) from None
        # The node charges for any 200, and a gateway in front of it may fail after the node has charged.
        is_ours = isinstance(reply.body, dict) and "error" in reply.body
        if reply.status < 300 and (find_fault(reply) or read_completion(reply.body) is None):
            raise self._error("sent no answer, and may have charged for it.", UnknownCostError)
        if reply.status >= 500 and not is_ours:
            raise self._error(f"failed (status {reply.status}), and may have charged.", UnknownCostError)
        if reply.status in (401, 402):
            await self._explain_refusal(reply, key)
        return reply

    async def _explain_refusal(self, reply: Reply, key: str) -> None:
        """The node passes its provider's refusals on as they are, and more credit would mend none of those."""
        credit_msat = await self.credit_msat(key)
        match reply.body:
            case {"error": {"code": "insufficient_balance", "message": str(words)}}:
                needed_msat = int(found[1]) if (found := _NEEDED.search(words)) else None
                if needed_msat is None or credit_msat < needed_msat:
                    raise OutOfCreditError(f"The credit at {self.url} does not cover this call.", needed_msat)
            case {"error": {"code": "balance_limit_exceeded"}}:
                raise self._error("says that this key has reached its spending limit. Use another key.")
        raise self._error(f"refused (status {reply.status}) although the key and its credit are good. Try again later.")

    async def _ask(self, path: str, what: str, key: str | None = None, body: Mapping[str, Any] | None = None) -> object:
        reply = await self._request(path, key, body)
        match reply.status, reply.body:
            case (200, answer):
                return answer
            case (401, {"error": {"code": "invalid_api_key"}}) | (404, {"detail": "API key not found"}) if key:
                raise self._error("does not know this agent's key.", UnknownKeyError)
            case (404, {"detail": "Invoice not found"}):
                return {"status": "expired"}
        raise self._refusal(reply, what)

    async def _request(self, path: str, key: str | None = None, body: Mapping[str, Any] | None = None) -> Reply:
        try:
            return await self._endpoint(key).request(path, REQUEST_SECONDS, body)
        except NoReplyError as error:
            raise self._no_reply(error) from None

    def _refusal(self, reply: Reply, what: str) -> ModelError:
        if reply.status < 400 or reply.status in (404, 405):
            return self._not_routstr()
        refusal = self._error(f"refused a request for {what} (status {reply.status}). Try again later.")
        if (wait := retry_after_seconds(reply.headers)) is not None:
            refusal.retry_after = min(wait, MAX_RETRY_AFTER_SECONDS)
        return refusal

    def _endpoint(self, key: str | None) -> Endpoint:
        try:
            headers = {"Authorization": f"Bearer {clean_key(key, 'Routstr')}"} if key else {}
        except UsageError as error:
            raise ModelError(str(error)) from None
        return Endpoint(self._root, headers, self._http, self._policy, MAX_REPLY_BYTES)

    def _error(self, predicate: str, kind: type[ModelError] = ModelError) -> ModelError:
        return kind(f"The Routstr node at {self.url} {predicate}")

    def _no_reply(self, error: NoReplyError, kind: type[ModelError] = ModelError) -> ModelError:
        return self._error(f"{error}. Check its address, and that it runs.", kind)

    def _not_routstr(self) -> ModelError:
        return self._error("did not answer as Routstr does. Check its address in model.url or model.fallbacks.")


class RoutstrModel(ChatModel):
    """Tries each call once, since a second try could be a second charge. `key` is asked for at each call."""

    def __init__(
        self,
        node: RoutstrNode,
        name: str,
        key: Callable[[], str | None],
        timeout_seconds: float,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(node.url, name, timeout_seconds, max_attempts=1, options=options)
        self._node = node
        self._key = key

    async def check(self) -> None:
        """Having no key yet is no fault: the first top-up makes one."""
        await self._node.price(self._name)
        if key := self._key():
            await self._node.credit_msat(key)

    async def _post(self, request: Mapping[str, Any], seconds: float) -> Reply:
        if not (key := self._key()):
            raise OutOfCreditError(f"No credit has been bought at {self._url} yet.")
        return await self._node.chat(key, request, seconds)

    def _read(self, reply: Reply) -> Completion | None:
        completion = super()._read(reply)
        return completion and replace(completion, cost_msat=_cost_msat(reply))


def _cost_msat(reply: Reply) -> int | None:
    """The body has it too, should a proxy drop the header. Its `cost_sats` is rounded down, often to nothing."""
    stated = reply.headers.get("x-routstr-cost-msats")
    match reply.body:
        case {"usage": {"cost": {"total_msats": total}}} if stated is None:
            stated = str(total)
    return int(stated) if stated and _COST.fullmatch(stated) else None
