"""Whether what a seller asks may be paid. Pure."""

from dormouse.base.errors import UsageError
from dormouse.books.purchases import PaymentRefusedError
from dormouse.lightning.invoices import Invoice, parse_invoice
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.work.buying.seam import MAX_CLAIM_CHARS, Offer


def checked_invoice(offer: Offer, max_sats: int) -> Invoice:
    """The payer checks its network and its expiry, and the limits."""
    try:
        invoice = parse_invoice(offer.invoice)
    except UsageError:
        raise PaymentRefusedError("The seller's invoice is not valid.") from None
    if not invoice.amount_msat:
        raise PaymentRefusedError("The seller's invoice has no amount.")
    if offer.stated_msat is not None and invoice.amount_msat > offer.stated_msat:
        message = (
            f"The seller's invoice is for {_sats(invoice.amount_msat)}, which is more than the price that they state."
        )
        raise PaymentRefusedError(message, reason="the invoice is for more than the stated price")
    check_price(invoice.amount_msat, max_sats)
    if len(offer.claim) > MAX_CLAIM_CHARS:
        raise PaymentRefusedError("The seller's demand for payment is too long to keep.")
    return invoice


def check_price(price_msat: int, max_sats: int) -> None:
    if price_msat > max_sats * MSAT_PER_SAT:
        message = f"The price is {_sats(price_msat)}, and the most allowed is {max_sats:,}."
        raise PaymentRefusedError(message, reason="the price is above max_sats")


def _sats(msat: int) -> str:
    return f"{msat / MSAT_PER_SAT:,.12g} sats"
