"""The losses of ecash that the guarantees list, and what in the run's own record must show each."""

from dormouse.base.clock import MINUTE
from tests.simulation import internals

SAVE_SECONDS = 15  # the daemon saves a stranger's invoice within 10
COLLECTING_SECONDS = 5 * MINUTE  # it asks at least once a minute, and some requests meet a fault

ALL = (
    INVOICE_FORGOTTEN := "invoice not collected: the disk was lost, and the revived snapshot lacked it",
    INVOICE_EXPIRED := "invoice not collected: until it expired, the daemon and the mint were never up for 5 minutes",
    CREDIT_FORGOTTEN := "no credit: the disk was lost after the request to collect, and the revived snapshot lacked it",
    OUTCOME_UNKNOWN := "payment still reserved: the revived snapshot had the purchase and not the mint's quote",
)


def for_an_uncollected_invoice(sim, offer):
    payment_hash = offer.deposit.invoice.payment_hash
    for old, new in _revivals(sim):
        if internals.knows_quote(old.last, payment_hash) and not internals.knows_quote(new.first, payment_hash):
            return INVOICE_FORGOTTEN if _was_not_slow_to_save(sim, old, payment_hash) else None
    return INVOICE_EXPIRED if offer.longest_chance < COLLECTING_SECONDS else None


def for_missing_credit(sim, offer):
    for life, at in offer.collections:
        if sim.lives.current.descends_from(life, at, strictly=True):
            continue
        disk = sim.lives.all[life.number].first  # of the life that followed
        if offer.deposit:
            payment_hash = offer.deposit.invoice.payment_hash
            if not internals.knows_quote(disk, payment_hash) and _was_not_slow_to_save(sim, life, payment_hash):
                return CREDIT_FORGOTTEN
        elif not internals.knows_taking(disk, offer.proofs):
            return CREDIT_FORGOTTEN
    return None


def for_an_open_payment(sim, payment_hash):
    for _, new in _revivals(sim):
        if internals.knows_payment(new.first, payment_hash) and not internals.knows_melt(new.first, payment_hash):
            return OUTCOME_UNKNOWN
    return None


def _revivals(sim):
    return zip(sim.lives.all, sim.lives.all[1:], strict=False)


def _was_not_slow_to_save(sim, life, payment_hash):
    """It made a snapshot with the invoice, or was hindered within the time that it has for that."""
    if any(internals.knows_quote(each.disk, payment_hash) for each in sim.lives.snapshots.values()):
        return True
    began = sim.market.quoted_at[payment_hash]
    has_ended = any(began <= ended <= began + SAVE_SECONDS for _, ended in life.runs)
    return has_ended or any(sim.troubles.was_faulty(part, began, began + SAVE_SECONDS) for part in ("state", "disk"))
