"""The messages of Nostr Wallet Connect (NIP-47). Pure, and lenient, since wallets leave out most fields."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from hashlib import sha256
from typing import Any, Final

from dormouse.base.errors import UsageError
from dormouse.lightning.invoices import MAX_AMOUNT_MSAT, MAX_INVOICE_CHARS, parse_invoice
from dormouse.lightning.nwc_uri import NwcUri
from dormouse.nostr import nip44
from dormouse.nostr.events import MAX_TIMESTAMP, Event, InvalidEventError, compact_json, load_json, sign_event
from dormouse.nostr.keys import is_hex_key
from dormouse.wallets.base import Outcome, Payment, PayState
from dormouse.wallets.checks import proven_preimage
from dormouse.wallets.nwc_habits import USUAL, Habits

INFO: Final = 13194
REQUEST: Final = 23194
RESPONSE: Final = 23195
NOTIFICATIONS: Final = (23196, 23197)  # NIP-04 and NIP-44
DECODED_INVOICES = 1024  # each listing meets the same ones, and decoding takes milliseconds

Fields = dict[str, Any]


class Encryption(StrEnum):
    NIP04 = "nip04"
    NIP44 = "nip44_v2"

    @property
    def other(self) -> "Encryption":
        return Encryption.NIP04 if self is Encryption.NIP44 else Encryption.NIP44


@dataclass(frozen=True, slots=True)
class Transaction:
    payment: Payment
    """Money only once the state is SETTLED."""
    is_outgoing: bool
    state: PayState
    created_at: int
    preimage: str = field(repr=False)
    """Empty unless it is the hash's."""
    has_expired: bool = False
    is_bare: bool = False
    """It came with neither a state nor an amount, as a failed payment does from Coinos."""

    @property
    def key(self) -> tuple[str, bool]:
        return self.payment.payment_hash, self.is_outgoing

    @property
    def outcome(self) -> Outcome:
        fee_msat = self.payment.fee_msat if self.state is PayState.SETTLED else 0
        return Outcome(self.state, fee_msat, has_expired=self.has_expired, preimage=self.preimage)

    def less_its_fee(self) -> "Transaction":
        payment = self.payment
        return replace(self, payment=replace(payment, amount_msat=payment.amount_msat + payment.fee_msat))


def announced_encryption(info: Event) -> Encryption:
    return Encryption.NIP44 if Encryption.NIP44 in " ".join(info.tag_values("encryption")).split() else Encryption.NIP04


def announced_methods(info: Event) -> frozenset[str]:
    return frozenset(info.content.replace(",", " ").split())


def write_request(
    uri: NwcUri, encryption: Encryption, method: str, params: Fields, created_at: int, expires_at: int | None
) -> Event:
    text = compact_json({"method": method, "params": params})
    tags = [("p", uri.wallet_pubkey)]
    if expires_at is not None:
        tags.append(("expiration", str(expires_at)))
    if encryption is Encryption.NIP44:
        tags.append(("encryption", encryption.value))
        content = nip44.encrypt(uri.keys, uri.wallet_pubkey, text)
    else:
        content = uri.keys.nip04_encrypt(uri.wallet_pubkey, text)
    return sign_event(uri.keys, REQUEST, content, tags, created_at)


def read_message(uri: NwcUri, event: Event) -> Fields | None:
    """A response or a notification. A wallet may answer in another encryption than it was asked in."""
    try:
        if "?iv=" in event.content:
            message = load_json(uri.keys.nip04_decrypt(uri.wallet_pubkey, event.content))
        else:
            message = load_json(nip44.decrypt(uri.keys, uri.wallet_pubkey, event.content))
    except InvalidEventError:
        return None
    return message if isinstance(message, dict) else None


def read_error(response: Fields) -> tuple[str, str] | None:
    """The code and the message. Some wallets send an empty error beside a result."""
    match response.get("error"):
        case dict(error) if error.get("code") or error.get("message"):
            return str(error.get("code") or "OTHER").upper(), str(error.get("message") or "")
        case str(words) if words:
            return "OTHER", words
    return None


def whole_number(value: object) -> int | None:
    """JavaScript wallets that multiply sats by 1000 can be a hair off."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= MAX_AMOUNT_MSAT:
        return None
    return round(value)


def read_amount(value: object, habits: Habits) -> int | None:
    amount_msat = whole_number(value)
    return round(amount_msat, -3) if amount_msat and habits.counts_in_sats else amount_msat


def read_paid_fee(result: Fields, habits: Habits) -> int | None:
    """From the answer to `pay_invoice`."""
    fee = whole_number(result.get("fees_paid"))
    if fee is None:
        return None
    # A round figure is left alone, in case the wallet has been mended.
    return min(abs(fee) * 1000, MAX_AMOUNT_MSAT) if habits.counts_in_sats and fee % 1000 else abs(fee)


def row_identity(row: object) -> str:
    if not isinstance(row, dict):
        return ""
    return repr([row.get(name) for name in ("payment_hash", "invoice", "type", "created_at", "amount")])


def read_transaction(body: object, habits: Habits = USUAL) -> Transaction | None:
    """None for what is not a Lightning payment, such as an on-chain one."""
    if not isinstance(body, dict) or body.get("type") not in ("incoming", "outgoing"):
        return None
    is_outgoing = body["type"] == "outgoing"
    payment_hash, amount_msat = str(body.get("payment_hash")).lower(), read_amount(body.get("amount"), habits)
    has_hash = is_hex_key(payment_hash)
    if not has_hash or amount_msat is None:  # Coinos gives an id for the one, and leaves out the other
        invoice_hash, invoice_msat = _hash_and_amount(str(body.get("invoice"))[: MAX_INVOICE_CHARS + 1])
        payment_hash = payment_hash if has_hash else invoice_hash
        amount_msat = invoice_msat if amount_msat is None else amount_msat
    if not payment_hash and habits.transfers_without_hash:
        payment_hash = sha256(row_identity(body).encode()).hexdigest()
    preimage = proven_preimage(body.get("preimage"), payment_hash)
    created_at, settled_at = _date(body.get("created_at")), _date(body.get("settled_at"))
    stated = str(body.get("state") or "").lower()
    match stated:
        case "settled" if is_outgoing and not (has_hash or settled_at or body.get("preimage")):
            state = PayState.PENDING  # Coinos says so from the moment that it sets out to pay
        case "settled":
            state = PayState.SETTLED
        case "" if settled_at or (is_outgoing and preimage):  # a payee knows the preimage all along
            state = PayState.SETTLED
        case "failed":
            state = PayState.FAILED
        case _:  # even "expired", which Alby Hub says both of a failed payment and of one in flight
            state = PayState.PENDING
    if not payment_hash or (amount_msat is None and state is PayState.SETTLED):
        return None
    memo = text if isinstance(text := body.get("description"), str) else ""
    payment = Payment(
        payment_hash=payment_hash,
        amount_msat=abs(amount_msat or 0) * (-1 if is_outgoing else 1),
        # Taken to be out of the amount already, where an incoming payment has a fee.
        fee_msat=abs(read_amount(body.get("fees_paid"), habits) or 0) if is_outgoing else 0,
        settled_at=settled_at or created_at,
        memo=memo,
        description=_zap_request(body.get("metadata")) or memo,
    )
    is_bare = state is PayState.PENDING and not stated and body.get("amount") is None
    return Transaction(payment, is_outgoing, state, created_at, preimage, stated == "expired", is_bare)


@lru_cache(DECODED_INVOICES)
def _hash_and_amount(bolt11: str) -> tuple[str, int | None]:
    try:
        invoice = parse_invoice(bolt11)
    except UsageError:
        return "", None
    return invoice.payment_hash, invoice.amount_msat


def _date(value: object) -> int:
    """0 if there is none. One that is too late for seconds is in milliseconds."""
    date = max(whole_number(value) or 0, 0)
    return date if date <= MAX_TIMESTAMP else min(date // 1000, MAX_TIMESTAMP)


def _zap_request(metadata: object) -> str:
    match metadata:
        case {"nostr": str(text)}:
            return text
        case {"nostr": dict(request)}:
            return compact_json(request)
    return ""
