"""Zap receipts (NIP-57). A receipt says who paid and why; only the wallet says that anyone did.

The caller must still check that the signer is the recipient's zap server and that the wallet has the payment.
The invoice's description hash is not compared with the request: large services get it wrong or leave it out.
"""

from dataclasses import dataclass, field

from dormouse.errors import UsageError
from dormouse.invoices import parse_invoice
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, InvalidEventError, clean_text, load_json, parse_event


@dataclass(frozen=True)
class Zap:
    receipt_id: str
    signer: str
    payment_hash: str
    amount_msat: int
    sender: str | None  # None when anonymous
    comment: str
    bolt11: str = field(repr=False)


def read_receipt(receipt: Event, recipient: str) -> Zap:
    """Read a verified receipt whose request verifies, names the recipient and agrees with the invoice."""
    if receipt.kind != kinds.ZAP_RECEIPT:
        raise InvalidEventError(f"kind {receipt.kind} is not a zap receipt")
    if recipient not in receipt.tag_values("p"):
        raise InvalidEventError("the zap receipt is for someone else")
    request = read_request(receipt.tag("description") or "", recipient)
    try:
        invoice = parse_invoice(receipt.tag("bolt11") or "")
    except UsageError:
        raise InvalidEventError("the zap receipt has no valid invoice") from None
    if invoice.amount_msat is None:
        raise InvalidEventError("the zap's invoice has no amount")
    if request.tag("amount") not in (None, str(invoice.amount_msat)):
        raise InvalidEventError("the zap's request and invoice disagree on the amount")
    # Anonymous and private zaps carry this tag, often with no value, and are signed by a throwaway key.
    is_anonymous = any(tag[:1] == ("anon",) for tag in request.tags)
    return Zap(
        receipt_id=receipt.id,
        signer=receipt.pubkey,
        payment_hash=invoice.payment_hash,
        amount_msat=invoice.amount_msat,
        sender=None if is_anonymous else request.pubkey,
        comment=clean_text(request.content),
        bolt11=invoice.bolt11,
    )


def read_request(json_text: str, recipient: str) -> Event:
    """A zap request that verifies, and names the recipient and nobody else."""
    request = parse_event(load_json(json_text))
    if request.kind != kinds.ZAP_REQUEST:
        raise InvalidEventError(f"kind {request.kind} is not a zap request")
    if set(request.tag_values("p")) != {recipient}:
        raise InvalidEventError("the zap request is for someone else")
    return request
