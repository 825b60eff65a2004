"""Faults to plant in the daemon, one at a time. The simulation must catch each, under the rule that it breaks."""

import math
from collections.abc import Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import count

import pytest

from dormouse.books import ledger, limits, payments, purchases, readings, reservations, sales, top_ups, watch_budgets
from dormouse.books.invoicing import Invoicer
from dormouse.books.payer import Payer
from dormouse.books.prepaid import Prepaid
from dormouse.channels import listener, own_replies
from dormouse.channels.courier import Courier
from dormouse.channels.replies import Replies
from dormouse.channels.timetable import Timetable
from dormouse.channels.watching import notes
from dormouse.jobs import cursors, earlier_life, inbox, journal, notices, orders, outbox, stages
from dormouse.jobs.job import Rank
from dormouse.jobs.outages import Outages
from dormouse.jobs.rights import OWNER
from dormouse.relays.relay_types import Delivery, Verdict
from dormouse.state import contents
from dormouse.state.guard import Guard
from dormouse.state.manager import StateManager
from dormouse.store import agents
from dormouse.store.database import AgentStore
from dormouse.work.handlers.actions import JournaledActions
from dormouse.work.handlers.calls import HandlerCalls
from dormouse.work.mind import agenda, memory, meter
from dormouse.work.mind.publishing import deeds
from dormouse.work.mind.toolbox import Toolbox
from dormouse.work.watches import batches, items
from tests.simulation.prices import METERED, PREPAID
from tests.simulation.run import CUT, KEPT, LOST, STALE, Case, run, sweep

FAULTS = {}  # by name


@dataclass(frozen=True)
class Fault:
    plant: Callable
    rule: str
    story: str
    pricing: str | None
    crash: tuple[str, int] | None  # what becomes of the disk, and the step at which the fault was last caught

    def catch(self):
        """A run that breaks the rule with the fault and passes without it, or None."""
        for case in self._cases():
            if self.rule in dict(self.run(case).failures) and _passes(case):
                return case
        return None

    def run(self, case):
        with pytest.MonkeyPatch.context() as patch:
            self.plant(patch)
            return run(case)

    def _cases(self):
        if self.crash is None:
            yield Case(story=self.story, pricing=self.pricing)
            return
        disk, step = self.crash
        yield Case(story=self.story, step=step, disk=disk, pricing=self.pricing)
        with pytest.MonkeyPatch.context() as patch:
            self.plant(patch)  # which can add steps
            cases = sweep(self.story, disk, pricing=self.pricing)
        yield from sorted(cases, key=lambda case: abs(case.step - step))


@cache
def _passes(case):
    """With no fault. Many faults share a story."""
    return not run(case).failures


def fault(rule, story, *, pricing=None, crash=None):
    def register(plant):
        FAULTS[plant.__name__] = Fault(plant, rule, story, pricing, crash)

    return register


@fault("answered twice", "talk")
def no_deduplication(patch):
    patch.setattr(inbox, "mark_seen", lambda tx, job_id, created_at: inbox.get(tx, job_id) is None)


@fault("unanswered", "pay", crash=(KEPT, 51))
def reply_queued_after_the_ending_transaction(patch):
    _end_in_two_commits(patch, reply_first=False)


@fault("answered twice", "pay", crash=(KEPT, 51))
def reply_queued_before_the_ending_transaction(patch):
    _end_in_two_commits(patch, reply_first=True)


def _end_in_two_commits(patch, *, reply_first):
    write = AgentStore.write

    async def split(self, work, /, *arguments, **options):
        if work is not stages.finish or arguments[2] is None:
            return await write(self, work, *arguments, **options)
        job, outcome, send, *rest = arguments
        if reply_first:
            await write(self, send)
        ended = await write(self, work, job, outcome, None, *rest)
        if not reply_first:
            await write(self, send)
        return ended

    patch.setattr(AgentStore, "write", split)


@fault("unanswered", "weather", crash=(KEPT, 17))
def cursor_moved_before_storing(patch):
    take = listener.Listener.take

    async def cursor_first(self, reader, events, *, stored):
        await self._store.write(cursors.move, reader.url, reader.stream.name, self._store.now())
        await take(self, reader, events, stored=stored)

    patch.setattr(listener.Listener, "take", cursor_first)


@fault("ledger", "weather")
def reservation_never_released(patch):
    settle = reservations.settle
    patch.setattr(reservations, "settle", lambda tx, held, *rest: settle(tx, _forgotten_if_unused(held), *rest))


def _forgotten_if_unused(held):
    return held if held.calls else replace(held, msat=0)


@fault("unsaved", "weather")
def only_urgent_changes_saved(patch):
    patch.setattr(StateManager, "_note_change", lambda self: None)


@fault("answered twice", "talk", crash=(CUT, 43))
def nothing_synced(patch):
    patch.setattr(AgentStore, "write", AgentStore.write_unsynced)


@fault("answered twice", "talk", crash=(STALE, 76))
def no_recall(patch):
    patch.setattr(own_replies, "answered", lambda keys, event: None)


@fault("answered twice", "talk", crash=(STALE, 68))
def no_own_copy_of_a_wrap(patch):
    add = outbox.add

    def without(tx, letters, *rest):
        add(tx, [replace(letter, own_copy=None) for letter in letters], *rest)

    patch.setattr(outbox, "add", without)


@fault("unanswered", "weather")
def any_attempt_counts_as_sent(patch):
    publish = Courier._publish

    async def hopefully(self, event, holders, urls, beside=()):
        await publish(self, event, holders, urls, beside)
        holders.update(urls)
        return Delivery(Verdict.ACCEPTED, "")

    patch.setattr(Courier, "_publish", hopefully)


@fault("unanswered", "talk")
def readers_relays_ignored(patch):
    async def none(self, pubkey, kind):
        return ()

    patch.setattr("dormouse.relays.directory.Directory.relays_of", none)


@fault("revival", "talk", crash=(LOST, 80))
def conversations_left_out_of_snapshots(patch):
    _leave_out(patch, "turns")


def _leave_out(patch, table):
    read = contents._lines
    patch.setattr(contents, "_lines", lambda tx, name, *rest: () if name == table else read(tx, name, *rest))


@fault("limits", "weather")
def daily_tally_not_kept(patch):
    patch.setattr(ledger, "tally", lambda *arguments, **amounts: None)


@fault("ledger", "earn")
def payments_booked_under_new_names(patch):
    append = ledger.append

    def renamed(tx, entry):
        rows = tx.value("SELECT count(*) FROM ledger")
        return append(tx, replace(entry, ref=f"{entry.ref}/{rows}") if entry.kind == "income" else entry)

    patch.setattr(ledger, "append", renamed)


@fault("unanswered", "weather")
def wraps_taken_as_dated_truly(patch):
    start_of = listener.start_of
    patch.setattr(listener, "start_of", lambda stream, *rest: start_of(replace(stream, backdating_seconds=0), *rest))


@fault("twin", "weather")
def later_lives_ignored(patch):
    async def ours(self, event):
        return True

    patch.setattr(Guard, "judge", ours)


@fault("paid twice", "pay", crash=(KEPT, 44))
def a_new_payment_at_each_try(patch):
    call, tries = Toolbox.call, count()
    patch.setattr(Toolbox, "call", lambda self, tick, made, key: call(self, tick, made, f"{key}/{next(tries)}"))


@fault("paid unrecorded", "pay")
def sent_before_it_is_recorded(patch):
    pay_invoice = Payer.pay_invoice

    async def send_first(self, purchase, invoice):
        await self._wallet.pay(invoice)
        return await pay_invoice(self, purchase, invoice)

    patch.setattr(Payer, "pay_invoice", send_first)


@fault("paid twice", "pay", crash=(STALE, 44))
def no_approval_after_a_revival(patch):
    situation_of = memory.situation_of
    patch.setattr(memory, "situation_of", lambda *given: replace(situation_of(*given), may_be_repeat=False))


@fault("ledger", "pay")
def failed_taken_as_final(patch):
    conclude = purchases.conclude

    def once(tx, intent_id, *arguments, **options):
        return None if payments.get(tx, intent_id).state != "open" else conclude(tx, intent_id, *arguments, **options)

    patch.setattr(purchases, "conclude", once)


@fault("ledger", "pay")
def one_millisatoshi_of_fee_lost(patch):
    conclude = purchases.conclude

    def short(*arguments, fee_msat=0, **options):
        return conclude(*arguments, fee_msat=max(0, fee_msat - 1), **options)

    patch.setattr(purchases, "conclude", short)


@fault("topped up twice", "earn", crash=(KEPT, 20))
def a_top_up_at_each_look(patch):
    patch.setattr(top_ups, "is_needed", lambda tx, settings, now: agents.load(tx).balance_sats < 2000)


@fault("credit", "earn", crash=(LOST, 48))
def credit_left_out_of_snapshots(patch):
    _leave_out(patch, "credits")


@fault("credit", "earn", crash=(STALE, 40))
def recalled_replies_cost_no_credit(patch):
    book_missed = reservations.book_missed
    patch.setattr(reservations, "book_missed", lambda tx, missed, price_msat, *rest: book_missed(tx, missed, 0, *rest))


@fault("paid unasked", "weather")
def strangers_taken_for_the_owner(patch):
    patch.setattr(memory, "rights_of", lambda channel, sender, settings: OWNER)


@fault("costs", "think", crash=(STALE, 35))
def recalled_replies_cost_nothing(patch):
    book_missed = reservations.book_missed

    def for_free(tx, missed, *rest):
        book_missed(tx, replace(missed, msat=0), *rest)

    patch.setattr(reservations, "book_missed", for_free)


@fault("costs", "think", pricing=METERED, crash=(STALE, 36))
def recalled_replies_not_booked(patch):
    patch.setattr(reservations, "book_missed", lambda *arguments: None)


@fault("costs", "think", pricing=METERED)
def written_tokens_priced_as_read(patch):
    priced_msat = meter.priced_msat
    patch.setattr(meter, "priced_msat", lambda model, read, written: priced_msat(model, read + written, 0))


@fault("costs", "sell", pricing=METERED)
def only_the_last_call_of_a_run_booked(patch):
    spend = reservations.spend

    def afresh(tx, job, cost_msat):
        spend(tx, job, cost_msat - (reservations.get(tx, job).spent_msat or 0))

    patch.setattr(reservations, "spend", afresh)


@fault("asked twice", "sell", crash=(KEPT, 49))
def a_skills_steps_not_replayed(patch):
    patch.setattr(journal, "load", lambda tx, job_id: {})


@fault("sold unpaid", "sell")
def orders_run_before_they_are_paid(patch):
    patch.setattr(sales, "is_covered", lambda *arguments: True)


@fault("unanswered", "sell")
def orders_dropped_while_they_wait_for_payment(patch):
    bill = orders.Orders.bill

    async def and_forget(self, job, *rest):
        outcome = await bill(self, job, *rest)
        await self._store.write(inbox.remove, job)
        return outcome

    patch.setattr(orders.Orders, "bill", and_forget)


@fault("credit", "sell")
def a_failed_run_keeps_its_price(patch):
    close, anyway = sales.close, sales.Delivered("dm", "write")
    patch.setattr(sales, "close", lambda *arguments, delivered: close(*arguments, delivered=delivered or anyway))


@fault("wrong answer", "sell")
def orders_turned_down_though_the_wallet_works(patch):
    async def none(self, *arguments):
        return None

    patch.setattr(Invoicer, "make", none)


@fault("unanswered", "hold")
def a_full_inbox_pushes_out_orders(patch):
    patch.setattr(inbox, "UNSTARTED", "stage != 'admitted'")


@fault("unanswered", "hold")
def orders_lapse_by_a_clock_that_has_leapt(patch):
    lapse = orders.lapse
    patch.setattr(orders, "lapse", lambda tx, settings, believed, now: lapse(tx, settings, now, now))


@fault("untold", "hold")
def a_late_payer_hears_nothing(patch):
    patch.setattr(notices, "tell", lambda *arguments: None)


@fault("held up", "abuse")
def one_failed_message_is_an_outage(patch):
    async def everyone(self, job):
        return Rank.OWN

    patch.setattr(Outages, "_best_rank_held_up", everyone)


@fault("costs", "abuse", pricing=METERED)
def absurd_token_counts_believed(patch):
    by_tokens = meter.Meter._by_tokens
    patch.setattr(meter.Meter, "_by_tokens", lambda *arguments: by_tokens(*arguments[:-1], math.inf))


@fault("drained", "abuse")
def no_bound_for_each_buyer(patch):
    patch.setattr(limits, "BUYER_SHARE", 1)


@fault("locked out", "abuse")
def withdrawals_counted_as_spending(patch):
    patch.setattr(readings, "_may_be_its_own", lambda *arguments: True)


@fault("bought twice", "think", pricing=PREPAID)
def provider_credit_bought_for_each_call(patch):
    covering = Prepaid.covering

    @asynccontextmanager
    async def buy_first(self, need_msat):
        await self._buy(need_msat)
        async with covering(self, need_msat):
            yield

    patch.setattr(Prepaid, "covering", buy_first)


@fault("provider credit", "think", pricing=PREPAID, crash=(KEPT, 30))
def books_never_set_to_the_providers_figure(patch):
    async def trust_the_books(self, **options):
        self._is_reconciled = True

    patch.setattr(Prepaid, "_reconcile", trust_the_books)


@fault("costs", "think", pricing=PREPAID)
def prepaid_calls_booked_at_their_quote(patch):
    book_call = Prepaid.book_call

    def at_the_quote(self, job, who, why, stated_msat, most_msat):
        return book_call(self, job, who, why, most_msat, most_msat)

    patch.setattr(Prepaid, "book_call", at_the_quote)


@fault("wrong answer", "cheat", pricing=PREPAID)
def a_node_is_cut_off_at_its_first_overcharge(patch):
    patch.setattr("dormouse.books.prepaid.MOST_LOST_TOP_UPS", 0.1)


@fault("counted twice", "handle", crash=(KEPT, 24))
def a_handler_that_runs_again_finds_no_record(patch):
    key, numbers = JournaledActions._key, count()
    patch.setattr(JournaledActions, "_key", lambda *arguments: f"{key(*arguments)}/{next(numbers)}")


@fault("unanswered", "handle", crash=(LOST, 24))
def an_early_reply_is_taken_for_the_answer(patch):
    patch.setattr(Replies, "answer_in_part", lambda self, job, text, step: self.answer(job, text, None))


@fault("paid twice", "handle", crash=(STALE, 26))
def a_strangers_date_is_believed_after_a_revival(patch):
    patch.setattr(earlier_life, "id_of_arrival", lambda job_id: "another")


@fault("unanswered", "handle")
def a_message_that_is_passed_on_goes_nowhere(patch):
    patch.setattr(HandlerCalls, "_without_handlers", lambda *arguments: None)


@fault("handled twice", "watch")
def a_watch_keeps_no_ids(patch):
    patch.setattr(items, "has_seen", lambda *arguments: False)


@fault("handled twice", "watch", crash=(LOST, 31))
def a_batch_acts_before_it_is_saved(patch):
    patch.setattr(batches, "SavingJournal", lambda journal, *rest: journal)


@fault("from before", "watch")
def an_old_notes_date_is_believed(patch):
    patch.setattr(notes, "BASELINE_AHEAD_SECONDS", math.inf)


@fault("uncounted", "watch")
def skipped_notes_counted_as_handled(patch):
    skip = items.skip

    def and_count(tx, watch, *arguments, **values):
        waiting = items.count_waiting(tx, watch)
        skip(tx, watch, *arguments, **values)
        items.mark_handled(tx, watch, "", waiting - items.count_waiting(tx, watch))

    patch.setattr(items, "skip", and_count)


@fault("skipped", "watch", crash=(KEPT, 30))
def a_restart_is_taken_for_a_revival(patch):
    patch.setattr(batches, "was_acted_on_before", lambda journal, epoch: bool(journal.recorded))


@fault("deed twice", "watch")
def no_record_of_deeds(patch):
    patch.setattr(deeds, "get", lambda *arguments: None)


@fault("limits", "watch")
def a_watch_has_no_budget(patch):
    patch.setattr(watch_budgets, "refusal_of_more", lambda *arguments: None)


@fault("skipped", "flood")
def hashtags_get_only_half_the_allowance(patch):
    patch.setattr(watch_budgets, "SHARE_FOR_HASHTAGS", 0.5)


@fault("paid unasked", "watch")
def a_watch_has_the_owners_rights(patch):
    patch.setattr(batches, "rights_for", lambda *arguments: OWNER)


@fault("goals mixed", "plan")
def goals_share_a_tick_that_reads(patch):
    patch.setattr(agenda, "has_had_several", lambda tx: False)


@fault("reminded twice", "plan", crash=(STALE, 40))
def a_revival_does_not_look_for_reminders(patch):
    patch.setattr(earlier_life, "has_taken", lambda *arguments: False)


@fault("not reminded", "plan", crash=(LOST, 32))
def reminders_left_out_of_snapshots(patch):
    _leave_out(patch, "reminders")


@fault("not on time", "plan")
def reminders_wait_for_a_later_look(patch):
    remind = Timetable._remind

    async def later(self, reminder):
        return [date + 120 for date in await remind(self, reminder)]

    patch.setattr(Timetable, "_remind", later)
