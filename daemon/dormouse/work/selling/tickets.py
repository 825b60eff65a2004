"""An offer that its buyer carries, so that an unpaid request leaves nothing here. Pure.

It is sealed with a secret that follows from the agent's key, and so holds after a revival and for no other agent.
"""

import hmac
import json
from dataclasses import dataclass, field
from hashlib import sha256

from dormouse.lightning import macaroons
from dormouse.nostr.keys import Keys

_IDENTIFIER_VERSION = bytes(2)  # L402's: this, the payment hash, and 32 bytes that stand for the buyer
_CAVEATS = ("terms", "price_msat", "invoice_expires_at", "invoice")


@dataclass(frozen=True, slots=True)
class Ticket:
    payment_hash: str
    buyer: str
    terms: str  # the digest of the skill's name and the inputs
    price_msat: int
    invoice_expires_at: int
    invoice: str = field(repr=False)


def digest(*parts: object) -> str:
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def stand_in(keys: Keys, seed: str) -> str:
    """A public key for a buyer who brings none, since credit and invoices name their buyer by one."""
    return Keys(_secret(keys, f"buyer {seed}")).pubkey


def seal(keys: Keys, ticket: Ticket) -> str:
    identifier = _IDENTIFIER_VERSION + bytes.fromhex(ticket.payment_hash + ticket.buyer)
    caveats = [f"{name}={getattr(ticket, name)}".encode() for name in _CAVEATS]
    return macaroons.bake(_secret(keys, "tickets"), identifier, caveats)


def unseal(keys: Keys, token: str) -> Ticket | None:
    """Caveats that a client has added, such as its preimage, come after the agent's own and change nothing."""
    if (parts := macaroons.verify(_secret(keys, "tickets"), token)) is None:
        return None
    named = parts[0].removeprefix(_IDENTIFIER_VERSION)
    terms, price_msat, expires_at, invoice = (each.decode().partition("=")[2] for each in parts[1 : 1 + len(_CAVEATS)])
    return Ticket(named[:32].hex(), named[32:].hex(), terms, int(price_msat), int(expires_at), invoice)


def _secret(keys: Keys, use: str) -> bytes:
    return hmac.digest(keys.secret_bytes(), f"dormouse market {use}".encode(), "sha256")
