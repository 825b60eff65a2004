"""Every case in which a trade may fall short of a rule, and what in the run's own record must show it."""

import math

from dormouse.base.clock import MINUTE
from tests.simulation import internals
from tests.simulation.excuses import BACK_OFF_SECONDS, RECOVERY_SECONDS
from tests.simulation.trade.record import HTTP
from tests.simulation.troubles import BOTH
from tests.support.fakes import Fault

ALL = []
PATIENCE_SECONDS = 6 * MINUTE  # by when a buyer has given up
RESTART_SECONDS = 30  # a buyer outlasts a seller who is down for this long


def _excuse(words):
    ALL.append(words)
    return words


CALLED_FAILED = _excuse("paid again: the wallet called the first failed, it settled later, and the owner approved anew")
PURCHASE_LOST = _excuse("purchase not in the books as one: the disk was lost, and the revived snapshot lacked it")
ROOM_FORGOTTEN = _excuse("past a budget or a daily amount: by no more than payments that the revived snapshot lacked")
ROOM_GIVEN_BACK = _excuse("past a budget or a daily amount: by no more than payments that were called failed")
THEFT_FORGOTTEN = _excuse("thief paid again: the revived snapshot was made before the theft was known")
THEFT_IN_DOUBT = _excuse("thief paid again: the first payment, a wallet, a model, a disk or a relay was faulty")
RUN_LOST = _excuse("run twice: the revived snapshot was made no later than the first run")
RUN_UNRECORDED = _excuse("run twice: the process ended, or the disk was full, at the instant of its last answer")
RESULT_LOST = _excuse("another result: the revived snapshot was made before the first was sent")
RUN_FAILED = _excuse("no result, and still claimed: the seller's model gave no text for it, four times")
PAYMENT_FAULTY = _excuse("no result, and still claimed: the wallet did not call its payment settled at once")
WAY_BLOCKED = _excuse("no result, and still claimed: the web, a relay, a wallet, a model or a disk was faulty")
SELLER_DOWN = _excuse("no result, and still claimed: the seller was down for over 30 seconds, or lost its disk")
BUYER_REVIVED = _excuse("no result, and still claimed: the buyer lost its disk while it waited")


def for_paying_again(want, first, second):
    return CALLED_FAILED if first.was_denied_at(second.at) and want.approvals > 1 else None


def _is_forgotten(sending, life):
    return sending.life is not life and not internals.knows_payment(life.first, sending.hash)


def for_forgetting(sim, sending):
    return PURCHASE_LOST if _is_forgotten(sending, sim.lives.current) else None


def for_passing(sending, counted, excess_msat):
    """`counted` has each payment that counts, with its cost."""
    denied_msat = sum(msat for each, msat in counted.values() if each is not sending and each.was_denied_at(sending.at))
    forgotten_msat = sum(msat for each, msat in counted.values() if _is_forgotten(each, sending.life))
    if excess_msat <= denied_msat:
        return ROOM_GIVEN_BACK
    return ROOM_FORGOTTEN if excess_msat <= denied_msat + forgotten_msat else None


def end_of_patience(sending):
    """When the life that paid had first run for long enough since, without a break, to have given up on the result."""
    ends = ((max(began, sending.at) + PATIENCE_SECONDS, ended) for began, ended in sending.life.runs)
    return next((end for end, ended in ends if end <= ended), math.inf)


def for_trusting_again(lost, first, second):
    sim, span = lost.buyer, (first.at, end_of_patience(first))
    if not second.life.descends_from(first.life, span[1], strictly=True):
        return THEFT_FORGOTTEN
    is_slow = first.payment.fault != Fault() or _was_faulty(sim, ("wallet", "model", "disk"), *span)
    is_unheard = lost.stall.protocol != HTTP and _relays_failed(sim, *span)
    return THEFT_IN_DOUBT if is_slow or is_unheard else None


def _is_unrecorded(run):
    return run.at in run.life.ends or run.seller.troubles.was_faulty("disk", run.at)


def is_surely_booked(run):
    return run.seller.lives.current.descends_from(run.life, run.at, strictly=True) and not _is_unrecorded(run)


def for_running_again(first, second):
    if not second.life.descends_from(first.life, first.at, strictly=True):
        return RUN_LOST
    return RUN_UNRECORDED if _is_unrecorded(first) else None


def for_another_result(first, second):
    return None if second.life.descends_from(first.life, first.at, strictly=True) else RESULT_LOST


def for_no_result(want, sending):
    sim, seller = want.buyer, want.stall.agent
    span = sending.at, end_of_patience(sending)
    if seller and sum(token == want.token for token, _ in seller.model.silences) >= 4:
        return RUN_FAILED
    if sending.payment.fault != Fault():
        return PAYMENT_FAULTY
    if span[1] == math.inf:
        return BUYER_REVIVED
    if _was_faulty(sim, ("web", "wallet", "model", "disk"), *span) or _relays_failed(sim, *span):
        return WAY_BLOCKED
    return SELLER_DOWN if seller and not _stayed_up(seller, *span) else None


def _was_faulty(sim, parts, start, end):
    return any(sim.troubles.was_faulty(part, start - BACK_OFF_SECONDS, end) for part in parts)


def _relays_failed(sim, start, end):
    relays = sim.world.network.relays.values()
    return not all(sim.troubles.was_well(each, use, start - RECOVERY_SECONDS, end) for each in relays for use in BOTH)


def _stayed_up(sim, start, end):
    """On one disk, with no more than quick restarts."""
    for life in sim.lives.all:
        covered = start
        for began, ended in life.runs:
            covered = max(covered, ended) if began <= covered + RESTART_SECONDS else covered
        if life.runs and life.runs[0][0] <= start and covered >= end:
            return True
    return False
