"""A mint's HTTP API, for sats over Lightning. It keeps nothing, and repeats no request that may have worked.

A definite no to a quote or to moving money raises `MintRefusedError`, and all else `MintUnknownError`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, Self, TypeVar
from urllib.parse import quote, urlsplit

from dormouse.base.endpoint import Endpoint, NoReplyError, Reply, retry_after_seconds
from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.cashu.errors import InvalidCashuError
from dormouse.cashu.keysets import Keyset, KeysetInfo
from dormouse.cashu.locks import SigningKey, amended_quote_message, quote_message
from dormouse.cashu.proofs import Output, Proof, Signature
from dormouse.cashu.urls import normal_mint_url
from dormouse.wallets.cashu import mint_wire as wire
from dormouse.wallets.cashu.mint_errors import Code, MintRefusedError, MintUnknownError
from dormouse.wallets.cashu.mint_wire import Body, MeltQuote, MintInfo, MintQuote, ProofState

REQUEST_SECONDS = 20
MELT_SECONDS = 60  # the mint answers once the Lightning payment has ended
MAX_REPLY_BYTES = 2 * 2**20  # 1,000 signatures take a sixth of it
BATCH = 100  # as NUT-13 advises for restoring

_OLD_OUTPUTS_SIGNED = 10002  # what older mints call it

_T = TypeVar("_T")


class Transport(Protocol):
    """As `Endpoint`."""

    url: str

    async def request(self, path: str, seconds: float, body: Mapping[str, Any] | None = None) -> Reply: ...


class Mint:
    def __init__(self, transport: Transport) -> None:
        self.url = transport.url
        self._transport = transport
        self._name = f"The mint at {urlsplit(self.url).netloc}"

    @classmethod
    def at(cls, url: str, http: HttpClients, policy: NetworkPolicy) -> Self:
        """Only for a mint that the owner named: the address may be a private one."""
        return cls(Endpoint(normal_mint_url(url), {}, http, policy, MAX_REPLY_BYTES))

    async def info(self) -> MintInfo:
        return await self._ask("info", wire.read_info)

    async def keysets(self) -> list[KeysetInfo]:
        """Of every unit, retired ones too, but none of an unknown version."""
        return await self._ask("keysets", wire.read_keysets)

    async def keys(self, info: KeysetInfo) -> Keyset:
        """Checked against the keyset's id."""
        return await self._ask(f"keys/{info.id}", partial(wire.read_keyset, info=info))

    async def mint_quote(self, sats: int, description: str | None = None, pubkey: str | None = None) -> MintQuote:
        """A mint without NUT-20 ignores `pubkey`, and the quote then has none."""
        optional = {name: value for name, value in (("description", description), ("pubkey", pubkey)) if value}
        return await self._ask("mint/quote/bolt11", wire.read_mint_quote, {"amount": sats, "unit": "sat", **optional})

    async def mint_quote_state(self, quote_id: str) -> MintQuote:
        read = partial(wire.read_mint_quote, expected_id=quote_id)
        return await self._ask(f"mint/quote/bolt11/{quote(quote_id, safe='')}", read)

    async def mint(self, quote_id: str, outputs: Sequence[Output], key: SigningKey | None = None) -> list[Signature]:
        """One signature for each output, in order. `key` is for a locked quote."""
        body: Body = {"quote": quote_id, "outputs": [output.to_json() for output in outputs]}
        ask = partial(self._ask, "mint/bolt11", partial(wire.read_signatures, outputs=outputs), moves_money=True)
        if key is None:
            return await ask(body)
        try:
            return await ask(body | {"signature": key.sign(quote_message(quote_id, outputs))})
        except MintRefusedError as refusal:
            if refusal.code != Code.QUOTE_SIGNATURE:
                raise
        # A mint does not say which of the two messages it wants.
        return await ask(body | {"signature": key.sign(amended_quote_message(quote_id, outputs))})

    async def swap(self, proofs: Sequence[Proof], outputs: Sequence[Output]) -> list[Signature]:
        read = partial(wire.read_signatures, outputs=outputs)
        return await self._ask("swap", read, _exchange(proofs, outputs), moves_money=True)

    async def melt_quote(self, invoice: str) -> MeltQuote:
        return await self._ask("melt/quote/bolt11", wire.read_melt_quote, {"request": invoice, "unit": "sat"})

    async def melt_quote_state(self, quote_id: str) -> MeltQuote:
        read = partial(wire.read_melt_quote, expected_id=quote_id)
        return await self._ask(f"melt/quote/bolt11/{quote(quote_id, safe='')}", read)

    async def melt(self, quote_id: str, proofs: Sequence[Proof], blanks: Sequence[Output]) -> MeltQuote:
        read, body = partial(wire.read_melt_quote, expected_id=quote_id), _exchange(proofs, blanks)
        return await self._ask("melt/bolt11", read, {"quote": quote_id, **body}, moves_money=True, seconds=MELT_SECONDS)

    async def states(self, ys: Sequence[str]) -> dict[str, ProofState]:
        """By `Proof.y`. A forged proof is UNSPENT too."""
        states: dict[str, ProofState] = {}
        for batch in _batches(list(dict.fromkeys(ys))):
            states |= await self._ask("checkstate", partial(wire.read_states, ys=batch), {"Ys": batch})
        return states

    async def restore(self, outputs: Sequence[Output]) -> list[tuple[Output, Signature]]:
        """Those of `outputs` that the mint has ever signed, in order, whatever amount they were given here."""
        restored: list[tuple[Output, Signature]] = []
        for batch in _batches(outputs):
            body = {"outputs": [output.to_json() for output in batch]}
            restored += await self._ask("restore", partial(wire.read_restored, outputs=batch), body)
        return restored

    async def _ask(
        self,
        path: str,
        read: Callable[[Body], _T],
        body: Body | None = None,
        *,
        moves_money: bool = False,
        seconds: float = REQUEST_SECONDS,
    ) -> _T:
        try:
            reply = await self._transport.request(f"/v1/{path}", seconds, body)
        except NoReplyError as error:
            raise MintUnknownError(str(error), self._name, sent=error.sent) from None
        if reply.status != 200 or not isinstance(reply.body, dict):
            failure = _failure(reply, self._name, moves_money)
            if isinstance(failure, MintRefusedError) and not (moves_money or "/quote/" in path):
                # A refusal would be taken for the verdict on the swap or token that this question was asked for.
                raise MintUnknownError(f"reported an error (code {failure.code})", self._name)
            raise failure
        try:
            return read(reply.body)
        except InvalidCashuError as error:
            flaw = str(error).removesuffix(".")
            raise MintUnknownError(f"gave an answer that cannot be used. {flaw}", self._name) from None


def _failure(reply: Reply, name: str, moves_money: bool) -> MintRefusedError | MintUnknownError:
    if reply.status == 429:
        wait = retry_after_seconds(reply.headers)
        return MintUnknownError("asks for fewer requests", name, sent=False, retry_after=wait)
    body = reply.body if isinstance(reply.body, dict) else {}
    code = body.get("code")
    if 400 <= reply.status < 500 and type(code) is int:
        if 10_000 <= code < 50_000:  # above that, CDK reports errors that it did not expect
            return MintRefusedError(Code.OUTPUTS_SIGNED if code == _OLD_OUTPUTS_SIGNED else code, name)
        if not moves_money:
            return MintRefusedError(Code.UNSTATED, name)
        # Nutshell answers so for any exception, even one that came after the money had moved.
        return MintUnknownError("reported an error with no reason", name, answered=True)
    if reply.status == 422 and "detail" in body:  # Nutshell's check of the request's form
        return MintRefusedError(Code.UNSTATED, name)
    if reply.status >= 500:
        return MintUnknownError(f"is out of order (HTTP {reply.status})", name)
    return MintUnknownError(f"does not answer as a Cashu mint does (HTTP {reply.status}). Check its address", name)


def _exchange(proofs: Sequence[Proof], outputs: Sequence[Output]) -> Body:
    return {"inputs": [proof.to_input() for proof in proofs], "outputs": [output.to_json() for output in outputs]}


def _batches(everything: Sequence[_T]) -> Iterator[Sequence[_T]]:
    return (everything[start : start + BATCH] for start in range(0, len(everything), BATCH))
