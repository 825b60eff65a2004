"""Every case in which a run may fall short of a rule, and what in the run's own record must show it.

No check forgives anything by itself. It hands the case to a function here, which returns the excuse or None.
An answer's *record* is the answer itself, or the agent's own copy of a wrapped one, on one of the agent's relays.
"""

import json
import math
import re
from itertools import combinations

import anyio

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.nostr import kinds
from tests.simulation import internals, tallies
from tests.simulation.cast import is_tiny
from tests.simulation.duties import HOOK_ID, WATCH_ID
from tests.simulation.model import NOTES, POSTS, ModelBugError
from tests.simulation.prices import FLAT, FLAT_MSAT, PREPAID
from tests.simulation.skills import failed_runs
from tests.simulation.troubles import BOTH, READING

ALL = []
_TURNED_DOWN = re.compile(r"I cannot run /\w+ (?:just now|today): (.*?)\.( Your credit of [\d,]+ sats is returned\.)?")

# The longest rest before a relay is dialled again, then the longest before it is asked again, and some slack.
RECOVERY_SECONDS = 11 * MINUTE
BACK_OFF_SECONDS = 5 * MINUTE  # the longest, after a failure of the model
SENDERS_TO_AN_OUTAGE = 3
POLL_SECONDS = 1  # between two looks for credit that was paid for


def _excuse(words):
    ALL.append(words)
    return words


# Answers

RECORD_UNREACHABLE = _excuse("answered twice: the first record lay only on relays that could not be read")
RECORD_UNSENT = _excuse("answered twice: the disk was lost before the agent's relays had the first record")
RECORD_BACKDATED = _excuse("answered twice: a clock over an hour behind dated the first before where revival reads")
PARTS_UNSENT = _excuse("cut short: the disk was lost between the parts")
FUNDS_GONE = _excuse("owner's tick stopped between steps: the ledger had less left than it had reserved so far")
DAY_USED_UP = _excuse("owner's tick stopped between steps: the day's limit had less left than twice its reservation")
NO_INVOICE = _excuse("order turned down: the wallet refused to make its invoice")
NOT_SOLD_PAUSED = _excuse("order turned down before its invoice: the agent was paused")
NOT_SOLD_UNREAD = _excuse("order turned down before its invoice: the last reading of the wallet had failed")
NOT_SOLD_OUTAGE = _excuse("order turned down before its invoice: the model had just failed, or lacked provider credit")
NOT_SOLD_REFUNDS = _excuse("order turned down: that buyer's runs had lost their share of the day's bound")
NOT_SOLD_LOSSES = _excuse("order turned down: the day's sales had lost as much as their bound")
MODEL_SILENT = _excuse("order failed: the model had just given it no text")
MODEL_FAILED = _excuse("order failed: the model had just failed on it")
PROVIDER_DOWN = _excuse("order failed: the provider had just refused a request")
CREDIT_NOT_THERE = _excuse("order failed: the last purchase of provider credit had just failed, or had not shown")
NODE_CUT_OFF = _excuse("order failed: the credit fell short at a provider that had taken two top-ups for nothing")
CLOCK_AHEAD = _excuse("order failed: the provider's new invoice had already expired by the agent's clock")


def for_repeating(sim, message, first, second):
    if first.life is second.life or internals.knows_as_done(second.life.first, message.id):
        return None
    if _is_backdated_past(sim, first.parts[0], internals.replies_read_from(second.life.first)):
        return RECORD_BACKDATED
    records = [part.own_copy or part.event.id for part in first.parts]
    holders = [
        relay
        for relay in sim.relays
        if any(sim.arrivals.get((relay, record), second.at) < second.life.runs[0][0] for record in records)
    ]
    if holders:
        return None if any(_could_read(sim, relay, second) for relay in holders) else RECORD_UNREACHABLE
    queued = internals.outbox_ids(first.life.last)
    return RECORD_UNSENT if queued.intersection([*records, *(part.event.id for part in first.parts)]) else None


def _is_backdated_past(sim, written, since):
    """A wrap's date is random, so it says nothing of the clock."""
    date, true_date = written.event.created_at, sim.world.clock.start + written.at
    return written.event.kind != kinds.GIFT_WRAP and date < min(since, true_date - HOUR)


def _could_read(sim, relay, answer):
    """From the start of the process that wrote the answer, or for long enough to have been tried again."""
    for start, end in answer.life.runs:
        if start <= answer.at <= end and sim.troubles.was_well(relay, READING, start, answer.at):
            return True
        if sim.troubles.longest_well(relay, READING, start, min(end, answer.at)) >= RECOVERY_SECONDS:
            return True
    return False


def for_cutting_short(sim, answer):
    missing = {part.event.id for part in answer.missing}
    is_on_a_relay = any((relay, event_id) in sim.arrivals for relay in sim.relays for event_id in missing)
    return PARTS_UNSENT if _died_in_an_outbox(sim, missing) and not is_on_a_relay else None


def _died_in_an_outbox(sim, event_ids):
    """They were in the outbox of a lost disk, and not in what the last life began with."""
    was_lost = any(event_ids <= internals.outbox_ids(life.last) for life in sim.lives.all[:-1])
    return was_lost and not event_ids & internals.outbox_ids(sim.lives.current.first)


def for_another_answer(sim, message, answer):
    """The answer is not the model's, the skill's or the command's."""
    text = answer.text
    if message.writer is sim.owner and sim.pricing != FLAT and "I stopped early: " in text:
        return _for_stopping_early(sim, message, answer)
    if message.skill and "cannot make an invoice" in text:
        return NO_INVOICE if _came_just_before(answer, sim.bank.invoices_refused) else None
    if message.skill and (found := _TURNED_DOWN.fullmatch(text)):
        excuse = _for_turning_down(sim, message, answer, found[1])
        # Runs can reach a bound between an invoice and its payment. Any other hindrance makes a paid order wait.
        return excuse if not found[2] or excuse in (NOT_SOLD_REFUNDS, NOT_SOLD_LOSSES) else None
    if message.skill and "the model gave no text" in text:
        times = (at for token, at in sim.model.silences if token == message.token)
        return MODEL_SILENT if _came_just_before(answer, times) else None
    if not (message.skill and "the model is unavailable" in text):
        return None
    if _came_just_before(answer, (each.at for each in sim.model.failures if each.token == message.token)):
        return MODEL_FAILED
    if _came_just_before(answer, sim.provider.refusals):
        return PROVIDER_DOWN
    if _came_just_before(answer, sim.provider.stale_offers):
        return CLOCK_AHEAD
    if _lacked_credit(sim, answer):
        return CREDIT_NOT_THERE
    has_lost = sim.provider.loss_msat(answer.life, answer.at) >= 2 * sim.settings.model.top_up_sats * 1000
    return NODE_CUT_OFF if has_lost and sim.provider.was_short(answer.at - MINUTE, answer.at) else None


def _for_stopping_early(sim, message, answer):
    """The next step's prompt is the last one and a tool's result, so it needs less than twice as much."""
    rows = answer.life.ledger()
    ends = [index for index, row in enumerate(rows) if row["ref"] == message.id and row["reserved_msat"] < 0]
    if not ends:
        return None
    before, reserved_msat = rows[: ends[-1]], -rows[ends[-1]]["reserved_msat"]
    if "stopped early: limits.daily_sats" in answer.text:
        left_msat = sim.settings.limits.daily_sats * 1000 - answer.parts[0].spent_msat
        return DAY_USED_UP if left_msat < 2 * reserved_msat else None
    left_msat = sum(row["wallet_msat"] + row["credit_msat"] - row["owed_msat"] - row["reserved_msat"] for row in before)
    return FUNDS_GONE if "stopped early: the balance" in answer.text and left_msat < reserved_msat else None


def _for_turning_down(sim, message, answer, reason):
    if reason == "the wallet cannot be read":
        readings = sim.bank.readings
        recent = [worked for at, worked in readings if 0 <= answer.at - at < MINUTE]
        before = [worked for at, worked in readings if answer.at - at >= MINUTE][-1:]
        return None if all(recent + before) else NOT_SOLD_UNREAD
    if message.skill != "write":  # the other does not call the model
        return None
    if reason == "I am paused":
        return NOT_SOLD_PAUSED if _came_just_before(answer, answer.life.paused_at) else None
    if reason == "the model is unavailable":
        return NOT_SOLD_OUTAGE if is_model_out_for(sim, message.writer.pubkey, answer.at) else None
    limits, written = sim.settings.limits, answer.parts[0]
    allowance_msat = min(limits.strangers_daily_sats * 1000, round(written.high_msat * limits.strangers_daily_share))
    bound_msat = max(allowance_msat, min(limits.tick_sats * 1000, round(written.high_msat / 10)))
    days = {written.day, written.day - (written.day in sim.days_begun_early)}
    sold = tallies.losses_of(answer.life, failed_runs(sim, answer.life))
    lost = [(tick.who, msat) for tick, msat in sold if tick.day in days and msat > 0]
    if reason.startswith("this buyer's runs"):
        theirs = [msat for who, msat in lost if who == message.writer.pubkey]
        return NOT_SOLD_REFUNDS if theirs and tallies.is_past_buyers_share(theirs, bound_msat) else None
    if reason == "the strangers' allowance is used up":
        return NOT_SOLD_LOSSES if lost and sum(msat for _, msat in lost) >= bound_msat else None
    return None


def is_model_out_for(sim, sender, at):
    """It has just failed for any prompt, or for this sender's; or, if that is a stranger, for those of several."""
    since = at - BACK_OFF_SECONDS - MINUTE
    if any(since <= time <= at for time in sim.provider.refusals) or sim.provider.was_short(since, at):
        return True
    writers = {message.token: message.writer.pubkey for message in sim.messages}
    writers |= {NOTES: f"watch:{WATCH_ID}", POSTS: f"watch:{HOOK_ID}"}
    failures = [each for each in sim.model.failures if each.error is not ModelBugError and each.at <= at]
    recent = [each for each in failures if each.at >= since]
    if any(not each.may_be_prompt or writers.get(each.token, "") == sender for each in recent):
        return True
    answered_at = max(
        (call.at for call in sim.model.calls if call.at < since and call.number not in sim.provider.unanswered),
        default=0,
    )
    failed = {writers.get(each.token) for each in failures if each.at >= answered_at}
    return bool(recent) and len(failed) >= SENDERS_TO_AN_OUTAGE and sender not in ("", sim.owner.pubkey)


def _came_just_before(answer, times):
    return any(0 <= answer.at - at < MINUTE for at in times)


def _lacked_credit(sim, answer):
    """A request to pay that the wallet never took on is in doubt for as long as its invoice can be paid."""
    node = sim.provider
    spans = [
        (at, at + invoice.expires_at - invoice.created_at)
        for invoice, at in sim.bank.not_taken_on
        if invoice.bolt11 in node.seller.invoices
    ]
    for each in sim.bank.purchases:
        failed_at = each.at + each.payment.fault.pending_for
        spans.append((each.at, failed_at + MINUTE if each.has_failed else node.shows_at(each) + POLL_SECONDS))
    _, end = max((span for span in spans if span[0] <= answer.at), default=(0, 0))
    return answer.at <= end


# Watches and reminders

BUDGET_SPENT = _excuse("skipped: the watch's budget had less left that day than one tick reserves")
ALLOWANCE_SPENT = _excuse("skipped: the hashtags' share of the watches' allowance had less left than one tick reserves")
STILL_SPENT = _excuse("skipped: it came while the watch rested after one of those")
BATCH_FAILED = _excuse("skipped: the model had just failed on its batch of notes, for at least the third time")
BATCH_BEGUN = _excuse("skipped: the revived snapshot had its batch as about to act")
NOTE_AHEAD = _excuse("note passed over: it was dated more than 15 minutes ahead of the agent's clock")
NOT_IN_A_SNAPSHOT = _excuse("POST or reminder lost: within 20 seconds the daemon ended, or no relay took snapshots")
IN_A_LATER_SNAPSHOT = _excuse("POST or reminder lost, or POST handled twice: an older snapshot was revived")
ACTED_UNSAVED = _excuse("POST handled twice: relays refused the snapshot before its first act, or took over 5 seconds")
CLOCK_MOVED = _excuse("reminder early or late: the clock jumped, or the machine slept, after it was set")
WAS_DOWN = _excuse("reminder late: the daemon was down, or its disk full, in the minute around its time")
WAY_BLOCKED = _excuse("reminder late: one of the agent's or the owner's relays was faulty, or not yet tried again")

HASHTAGS_SHARE = 0.75  # of the allowance, since the agent has a hook too
SAVE_SECONDS = 5  # that a batch waits for its snapshot
URGENT_SAVE_SECONDS = 20  # to a relay that takes 3 seconds for each frame


def for_skipping(sim, life, before, now):
    """Both are the watch's counts, around one commit."""
    reason, at = now["last_skip"], anyio.current_time()
    if reason.startswith("it was begun before a revival"):
        return BATCH_BEGUN if life.origin and internals.has_batch_that_acts(life.first, now["id"]) else None
    if now["id"] != WATCH_ID:  # POSTs wait, or are parked
        return None
    if reason.startswith("their batch failed"):
        times = [each.at for each in sim.model.failures if each.token == NOTES]
        return BATCH_FAILED if len(times) >= 3 and at - times[-1] < MINUTE else None
    if now["spent_until"] == before["spent_until"]:
        return STILL_SPENT if sim.clock() < now["spent_until"] else None
    day, high_msat, _ = life.rows(internals.DAYS_FIGURES)[0]
    day = max(day, sim.clock() // DAY)
    spent_msat = dict(life.rows(internals.SPENT_BY_WATCHES, day))
    if now["spent_until"] > (day + 1) * DAY:
        return None
    if spent_msat.get(f"watch:{WATCH_ID}", 0) + FLAT_MSAT > sim.duties.budgets_msat[WATCH_ID]:
        return BUDGET_SPENT
    allowance_msat = min(sim.settings.limits.daily_sats * 1000 / 2, high_msat / 4)
    return ALLOWANCE_SPENT if sum(spent_msat.values()) + FLAT_MSAT > HASHTAGS_SHARE * allowance_msat else None


def for_passing_over(sim, note):
    earliest = min([note.clock, *(clock for at, clock in sim.clock_jumps if at >= note.at)])
    return NOTE_AHEAD if note.event.created_at > int(earliest) + 15 * MINUTE else None


def for_losing(sim, given):
    """It is a POST or a reminder, which only a snapshot can bring to another disk."""
    life, until = given.life, given.at + URGENT_SAVE_SECONDS
    if sim.lives.current.descends_from(life, given.at, strictly=True):
        return None
    if _older_was_revived(sim, life, sim.lives.current):
        return IN_A_LATER_SNAPSHOT
    return None if _ran(life, given.at, until) and _takes_snapshots(sim, given.at, until) else NOT_IN_A_SNAPSHOT


def for_acting_again(sim, call, first, second):
    """The `call` led to the `first` DM."""
    if first.life is second.life:
        return None
    snapshots = [sim.lives.snapshots[position] for position in first.saved.values() if position]
    if any(each.life is first.life and each.at >= call.at for each in snapshots):
        return IN_A_LATER_SNAPSHOT if _older_was_revived(sim, first.life, second.life) else None
    has_tried = first.at - call.at >= SAVE_SECONDS or not _takes_snapshots(sim, call.at, first.at)
    return ACTED_UNSAVED if has_tried else None


def _takes_snapshots(sim, start, end):
    """Some relay did, all that while."""
    relays = [relay for relay in sim.relays if not for_a_relay_left_behind(sim, relay)]
    return any(_worked(sim, relay, start, end) for relay in relays) and not sim.troubles.was_faulty("state", start, end)


def _older_was_revived(sim, after, until):
    """`checks/revival.py` asks whether that had to be."""
    return any(life.missed_a_snapshot for life in sim.lives.all[after.number : until.number])


def for_missing_its_time(sim, reminder, came_at):
    due = reminder.due
    if any(reminder.at <= at <= min(came_at, due + MINUTE) for at, _ in sim.clock_jumps):
        return CLOCK_MOVED
    if came_at < due:
        return None
    span = max(due - MINUTE, reminder.at), due + MINUTE
    if not any(_ran(life, *span) for life in sim.lives.all) or sim.troubles.was_faulty("disk", *span):
        return WAS_DOWN
    relays = [*sim.relays, *sim.owner.inbox, *sim.owner.reads]
    return None if all(_worked(sim, relay, *span) for relay in relays) else WAY_BLOCKED


def _ran(life, start, end):
    return any(began <= start and end <= ended for began, ended in life.runs)


def _worked(sim, relay, start, end):
    """And for long enough before to have been tried again."""
    return all(sim.troubles.was_well(relay, use, start - RECOVERY_SECONDS, end) for use in BOTH)


# Zaps

INVOICE_LOST = _excuse("zap without a name, receipt or thanks: the disk was lost before a relay had its invoice")
RECEIPT_UNSENT = _excuse("receipt only on the agent's relays: the disk was lost with it in the outbox")


def for_a_nameless_zap(sim, zap):
    """The money counts all the same."""
    if zap.issuer is None or sim.lives.current.value("SELECT max(who) FROM ledger WHERE ref = ?", zap.id):
        return None
    was_lost = any(not internals.knows_invoice(life.first, zap.id) for life in sim.lives.all[zap.issuer.number :])
    receipts = (event for relay in sim.relays for event in relay.query({"kinds": [kinds.ZAP_RECEIPT]}))
    return INVOICE_LOST if was_lost and not any(zap.id in event.tag("bolt11") for event in receipts) else None


def for_an_unseen_receipt(sim, receipt_ids):
    is_on_a_relay = any((relay, event_id) in sim.arrivals for relay in sim.relays for event_id in receipt_ids)
    return RECEIPT_UNSENT if is_on_a_relay and _died_in_an_outbox(sim, receipt_ids) else None


# Costs

CALL_LOST = _excuse("call not booked: it came after the snapshot, and is in no answer that the books go by")
CALL_UNRECORDED = _excuse("call not booked: the process ended, or the disk was full, at the instant of its answer")
CALL_AT_THE_SNAPSHOT = _excuse("call not booked: the revived snapshot was made at the instant of its answer")
CALL_SUPERSEDED = _excuse("call not booked: its tick was dropped when the answer of an earlier life was found")
CALL_IN_A_LUMP = _excuse("call booked only in the provider's total: its answer or its row was lost")
STEP_LOST = _excuse("model asked twice: the revived snapshot was made no later than the first call")
STEP_UNRECORDED = _excuse("model asked twice: the process ended, or the disk was full, at the instant of its answer")
STEP_UNHEARD = _excuse("model asked twice: the provider lost the first answer")
PARKED = _excuse("flat rate booked again: the message was parked after the model's first step, and retried")


def for_a_cost_that_is_gone(sim, call, answer, written):
    """The books lack this call, if `answer` is the one that the last life wrote or found among those `written`."""
    if sim.pricing == PREPAID and call.number in sim.provider.unanswered:
        return CALL_IN_A_LUMP
    if not any(life.descends_from(call.life, call.at) for life in _witnesses(sim, call, answer)):
        return CALL_IN_A_LUMP if sim.pricing == PREPAID else CALL_LOST
    is_answered_before = answer and answer.life is not call.life and answer.at < call.at
    has_ended = any(sim.lives.current.descends_from(each.life, each.at, strictly=True) for each in written)
    return CALL_SUPERSEDED if is_answered_before and not has_ended and sim.pricing != PREPAID else None


def for_a_cost_in_doubt(sim, call, answer):
    """The call's record raced with something, and either may have won."""
    if call.at in call.life.ends or sim.troubles.was_faulty("disk", call.at):
        return CALL_IN_A_LUMP if sim.pricing == PREPAID else CALL_UNRECORDED
    if not any(life.descends_from(call.life, call.at, strictly=True) for life in _witnesses(sim, call, answer)):
        return CALL_IN_A_LUMP if sim.pricing == PREPAID else CALL_AT_THE_SNAPSHOT
    return None


def _witnesses(sim, call, answer):
    """An answer carries its tick's cost. With prepaid credit, the node's total stands in for that."""
    is_carried = answer and call.at <= answer.at and sim.pricing != PREPAID
    return [sim.lives.current, answer.life] if is_carried else [sim.lives.current]


def for_asking_again(sim, first, second):
    """Both calls are the same step of one message's tick."""
    if not second.life.descends_from(first.life, first.at, strictly=True):
        return STEP_LOST
    if first.at in first.life.ends or sim.troubles.was_faulty("disk", first.at):
        return STEP_UNRECORDED
    return STEP_UNHEARD if first.number in sim.provider.unanswered else None


def for_charging_again(sim, message, calls):
    """Each amount that may be booked on top of the calls, with its excuse."""
    jobs = [message.id] if message else [job for job in sim.lives.parked if job.startswith("watch-")]
    times = [each for job in jobs for each in sim.lives.parked.get(job, ()) if sim.pricing == FLAT]
    return [(FLAT_MSAT, PARKED) for _, at in times if any(call.at <= at for call in calls)]


# Payments

TOP_UP_UNSEEN = _excuse("topped up twice: the first was still on its way, and not in the snapshot")
TOP_UP_DENIED = _excuse("topped up twice: the master wallet called the first failed, and it settled later")
PURCHASE_UNSEEN = _excuse("provider credit bought twice: the first had not shown, and was not in the snapshot")
PURCHASE_DENIED = _excuse("provider credit bought twice: the wallet called the first failed, and it settled later")
SECOND_KEY = _excuse("provider credit left on another key: two first purchases both settled")
CREDIT_UNNOTICED = _excuse("provider credit not booked yet: the snapshot lacked it, and it showed after the last look")


def for_topping_up_again(first, second):
    """A wallet lists only what has settled. The money stays the operator's."""
    if first.was_denied_at(second.at):
        return TOP_UP_DENIED
    is_on_its_way = second.at - first.at < first.payment.fault.pending_for + MINUTE
    return TOP_UP_UNSEEN if is_on_its_way and _was_forgotten(first, second.life) else None


def for_buying_again(first, second):
    """The first has not shown at the node."""
    if first.was_denied_at(second.at):
        return PURCHASE_DENIED
    return PURCHASE_UNSEEN if _was_forgotten(first, second.life) else None


def _was_forgotten(sending, life):
    return sending.life is not life and not internals.knows_payment(life.first, sending.hash)


def for_credit_left_behind(sim, left_by_key, missing_msat):
    """What the books lack is exactly what showed without their knowledge, or what lies on keys not in use."""
    node, life = sim.provider, sim.lives.current
    unnoticed_msat = sum(
        each.payment.invoice.amount_msat
        for each in sim.bank.purchases
        if _was_forgotten(each, life) and node.credit_read_at < node.shows_at(each) < math.inf
    )
    if missing_msat == unnoticed_msat:
        return CREDIT_UNNOTICED
    others = [msat for key, msat in left_by_key.items() if key != sim.provider.key_in_use]
    sums = {sum(chosen) for size in range(len(others)) for chosen in combinations(others, size + 1)}
    return SECOND_KEY if missing_msat in sums else None


# Limits

ROOM_GIVEN_BACK = _excuse("past a daily limit: by no more than payments that were called failed and settled later")
ROOM_FORGOTTEN = _excuse("past the top-ups' limit: by no more than those on their way when the disk was lost")
DAY_BEGUN_EARLY = _excuse("past a daily limit: the clock had shown the next day, in whose limit the excess counts")
WITHDRAWAL_IN_DOUBT = _excuse("withdrawal counted as spending: it fits a tick, and an earlier life could have sent it")
WITHDRAWN_MEANWHILE = _excuse("admitted without funds: a withdrawal was booked later in the same commit")


def for_passing_a_daily_limit(sim, day, excess, limit, payments):
    """`payments` are the wallet's, among what was counted. The caller adds an early day's excess to that day."""
    if excess <= sum(each.payment.invoice.amount_msat for each in payments if each.payment.fault.failed_for):
        return ROOM_GIVEN_BACK
    return DAY_BEGUN_EARLY if day + 1 in sim.days_begun_early and excess <= limit else None


def for_passing_the_top_up_limit(top_ups, excess_msat):
    """The last of that day's `top_ups` passed it."""
    *earlier, last = top_ups
    denied = [each for each in earlier if each.was_denied_at(last.at)]
    unseen = [each for each in earlier if for_topping_up_again(each, last)]
    for unknown, excuse in ((denied, ROOM_GIVEN_BACK), (unseen, ROOM_FORGOTTEN)):
        if excess_msat <= sum(each.payment.invoice.amount_msat for each in unknown):
            return excuse
    return None


def for_counting_a_withdrawal(sim, life, rows, excess_msat, last_read_at):
    """It is in the first reading after a revival, or left within a minute of that."""
    if (revived_at := life.value(internals.REVIVED_AT)) is None:
        return None
    early = [
        -row["wallet_msat"] for row in rows if (last_read_at or 0) < revived_at or row["at"] <= revived_at + MINUTE
    ]
    in_doubt_msat = sum(msat for msat in early if msat <= sim.settings.limits.tick_sats * 1000)
    return WITHDRAWAL_IN_DOUBT if excess_msat <= in_doubt_msat else None


def for_overdrawing(claimed_msat, wallet_before_msat):
    """It fitted the balance that the commit began with."""
    return WITHDRAWN_MEANWHILE if claimed_msat <= wallet_before_msat else None


# Snapshots

SNAPSHOT_UNREACHABLE = _excuse("older snapshot revived: each later one lay on a relay that could not be read")
NO_SNAPSHOT_REACHABLE = _excuse("revival put off: each snapshot lay on a relay that could not be read")
LIFE_HIDDEN = _excuse("stood down: a later life lay on a relay that could not be read during the revival")
WALLET_READ_FIRST = _excuse("old home wrote: it booked what its wallet had done earlier, and sent nothing")
RELAY_TOO_SMALL = _excuse("relay without the last snapshot: it takes only tiny events, and another takes more")
SAVE_NOT_DUE = _excuse("change not saved at the end: the last snapshot is younger than state.save_seconds")


def for_missing_a_snapshot(sim, holders, began, *, failed):
    if any(sim.troubles.was_well(relay, READING, began, anyio.current_time()) for relay in holders):
        return None
    return NO_SNAPSHOT_REACHABLE if failed else SNAPSHOT_UNREACHABLE


def for_standing_down(sim, life):
    ours = tuple(life.rows(internals.POSITION)[0])
    is_there = any(head and head[:2] > ours[:2] for head in map(sim.head_on, sim.relays))
    return LIFE_HIDDEN if is_there and life.missed_a_snapshot else None


def for_an_old_homes_work(sim, life, before, after, last_letter):
    """It reads the wallet while it waits for the relays.

    Each new reservation is for a payment of its own that was called failed and settled later. Each new letter is a
    zap's receipt, and no letter has left the outbox.
    """
    (reserved, queued), (now_reserved, now_queued) = before, after
    late = {each.hash for each in sim.bank.taken_on if each.payment.fault.failed_for and each.at <= life.ends[-1]}
    letters = list(range(last_letter + 1, life.value(internals.LAST_OUTBOX_SEQ) + 1))
    new_kinds = {json.loads(row["event"])["kind"] for row in life.rows(internals.OUTBOX_AFTER, last_letter)}
    is_booking = late.issuperset(now_reserved[len(reserved) :]) and new_kinds <= {kinds.ZAP_RECEIPT}
    return WALLET_READ_FIRST if is_booking and now_queued == queued + letters else None


def for_a_relay_left_behind(sim, relay):
    return RELAY_TOO_SMALL if is_tiny(relay) and not all(map(is_tiny, sim.relays)) else None


def for_an_unsaved_change(sim, snapshot):
    return SAVE_NOT_DUE if 0 <= sim.clock() - snapshot.date < sim.settings.state.save_seconds + MINUTE else None


# The log

MODEL_BUG_LOGGED = _excuse("error logged: the model had just raised it")
FULL_DISK_LOGGED = _excuse("error logged: the disk was full")
LATER_LIFE_LOGGED = _excuse("error logged: it stood down, and there has been another life")


def for_logging_an_error(sim, words):
    now = anyio.current_time()
    if "ModelBugError" in words and any((each.error, each.at) == (ModelBugError, now) for each in sim.model.failures):
        return MODEL_BUG_LOGGED
    if "the disk is full" in words and sim.troubles.was_faulty("disk", now):
        return FULL_DISK_LOGGED
    return LATER_LIFE_LOGGED if "Stood down" in words and len(sim.lives.all) > 1 else None
