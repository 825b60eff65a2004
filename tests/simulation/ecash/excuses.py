"""The losses of ecash that the guarantees list, and what in the run's own record must show each."""

from dormouse.base.clock import MINUTE
from dormouse.cashu.amounts import split
from dormouse.cashu.locks import locked_output
from dormouse.cashu.seed import Seed
from tests.simulation import internals
from tests.simulation.excuses import for_missing_a_snapshot

SAVE_SECONDS = 15  # the daemon saves a stranger's invoice within 10
COLLECTING_SECONDS = 5 * MINUTE  # it asks at least once a minute, and some requests meet a fault

ALL = (
    INVOICE_FORGOTTEN := "invoice not collected: the disk was lost, and the revived snapshot lacked it",
    INVOICE_EXPIRED := "invoice not collected: until it expired, the daemon and the mint were never up for 5 minutes",
    CREDIT_FORGOTTEN := "no credit: the disk was lost after the request to collect, and the revived snapshot lacked it",
    OUTCOME_UNKNOWN := "payment still reserved: the revived snapshot had the purchase and not the mint's quote",
    NUTZAP_FORGOTTEN := "nutzap made and not delivered: each snapshot with it lay on a relay that could not be read",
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


def forgotten_nutzaps(sim, life, position, heads, began):
    """The requests for locked tokens that this revival lacks, and that a snapshot which it could not read had."""
    holders = [relay for relay, head in heads.items() if head and head > position]
    if not (holders and for_missing_a_snapshot(sim, holders, began, failed=False)):
        return []
    latest = max(heads[relay] for relay in holders)
    missed = [each.disk for at, each in sim.lives.snapshots.items() if position < at <= latest]
    requests = [request for disk in missed for request in internals.locked_token_requests(disk)]
    return [request for request in requests if not internals.knows_payment(life.first, request["reference"])]


def undelivered_sats(sim, requests, delivered):
    """For each of those tokens that the mint signed, unless its payee has it or the agent has found it again."""
    keys, books = sim.world.keys, sim.market.mint.books
    entropy, secrets = Seed.of_agent(keys.secret_bytes()).entropy, {proof.secret for proof in delivered}
    found = {reference for (reference,) in sim.lives.current.rows(internals.TOKENS_MADE)}
    tokens = {}
    for request in requests:
        reference, keyset_id = request["reference"], request["keyset_id"]
        amounts, lock = split(request["amount_msat"] // 1000, books.public_keys[keyset_id]), request["locked_to"]
        outputs = [
            locked_output(amount, keyset_id, lock, entropy(f"token {reference} {place}"), [("P", keys.pubkey)])
            for place, amount in enumerate(amounts)
        ]
        if reference not in found and all(each.blinded in books.signed for each in outputs):
            tokens[reference] = sum(each.amount for each in outputs if each.secret not in secrets)
    return [sats for sats in tokens.values() if sats]


def _revivals(sim):
    return zip(sim.lives.all, sim.lives.all[1:], strict=False)


def _was_not_slow_to_save(sim, life, payment_hash):
    """It made a snapshot with the invoice, or was hindered within the time that it has for that."""
    if any(internals.knows_quote(each.disk, payment_hash) for each in sim.lives.snapshots.values()):
        return True
    began = sim.market.quoted_at[payment_hash]
    has_ended = any(began <= ended <= began + SAVE_SECONDS for _, ended in life.runs)
    return has_ended or any(sim.troubles.was_faulty(part, began, began + SAVE_SECONDS) for part in ("state", "disk"))
