"""Faults planted in the daemon, one at a time. The simulation must catch each, under the rule that it breaks."""

from dataclasses import replace

import pytest

from dormouse.agent import listener, recall
from dormouse.agent.courier import Courier
from dormouse.agent.endings import Endings
from dormouse.agent.money import reservations
from dormouse.agent.state.guard import Guard
from dormouse.nostr.relay_types import Delivery, Verdict
from dormouse.store import contents, inbox, ledger, outbox
from tests.simulation.run import Case, run, sweep

SEEDS = 40


def no_deduplication(patch):
    patch.setattr(inbox, "mark_seen", lambda tx, trigger_id, created_at: inbox.get(tx, trigger_id) is None)


def reply_queued_after_the_ending_transaction(patch):
    end = Endings.end

    async def in_two_steps(self, trigger, ending):
        await end(self, trigger, replace(ending, letters=[]))
        await _queue(self, ending.letters)

    patch.setattr(Endings, "end", in_two_steps)


def reply_queued_before_the_ending_transaction(patch):
    end = Endings.end

    async def in_two_steps(self, trigger, ending):
        await _queue(self, ending.letters)
        await end(self, trigger, replace(ending, letters=[]))

    patch.setattr(Endings, "end", in_two_steps)


async def _queue(endings, letters):
    context = endings._context
    await context.store.change(lambda tx: [outbox.add(tx, letter, context.now()) for letter in letters])
    endings._courier.queued(letters)


def cursor_moved_before_storing(patch):
    take = listener._Reader.take

    async def cursor_first(self, events, *, stored):
        await self._context.store.run(inbox.set_cursor, self._url, self._stream.name, self._context.now())
        await take(self, events, stored=stored)

    patch.setattr(listener._Reader, "take", cursor_first)


def reservation_never_released(patch):
    def forget(tx, trigger, settings, now):
        inbox.update(tx, trigger.id, reserved_msat=None, reserved_day=None)

    patch.setattr(reservations, "release", forget)


def no_recall(patch):
    patch.setattr(recall, "answered", lambda keys, event: None)


def no_own_copy_of_a_wrap(patch):
    add = outbox.add
    patch.setattr(outbox, "add", lambda tx, letter, now: add(tx, replace(letter, own_copy=None), now))


def any_attempt_counts_as_sent(patch):
    send = Courier._send

    async def hopefully(*arguments):
        await send(*arguments)
        return Delivery(Verdict.ACCEPTED, "")

    patch.setattr(Courier, "_send", hopefully)


def readers_relays_ignored(patch):
    async def none(self, pubkey, kind):
        return ()

    patch.setattr("dormouse.agent.directory.Directory.relays_of", none)


def conversations_left_out_of_snapshots(patch):
    patch.delitem(contents._ROWS, "turns")


def daily_tally_not_kept(patch):
    patch.setattr(ledger, "tally", lambda *arguments, **amounts: None)


def payments_booked_under_new_names(patch):
    append = ledger.append

    def renamed(tx, entry):
        rows = tx.value("SELECT count(*) FROM ledger")
        return append(tx, replace(entry, ref=f"{entry.ref}/{rows}") if entry.kind == "income" else entry)

    patch.setattr(ledger, "append", renamed)


def wraps_taken_as_dated_truly(patch):
    start_of = listener.start_of
    patch.setattr(listener, "start_of", lambda stream, *rest: start_of(replace(stream, backdating_seconds=0), *rest))


def later_lives_ignored(patch):
    async def ours(self, event):
        return True

    patch.setattr(Guard, "judge", ours)


def long_runs():
    return map(Case, range(SEEDS))


def crashes_with_the_disk_kept():
    return (case for case in sweep(0) if case.side == "after" and not case.disk_lost)


def one_quiet_run():
    return [Case(0, commit=0)]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("plant", "cases", "rule"),
    [
        (no_deduplication, one_quiet_run, "answered twice"),
        (readers_relays_ignored, one_quiet_run, "unanswered"),
        slow(reply_queued_after_the_ending_transaction, crashes_with_the_disk_kept, "unanswered"),
        slow(reply_queued_before_the_ending_transaction, crashes_with_the_disk_kept, "answered twice"),
        slow(cursor_moved_before_storing, long_runs, "unanswered"),
        slow(wraps_taken_as_dated_truly, long_runs, "unanswered"),
        slow(any_attempt_counts_as_sent, long_runs, "unanswered"),
        slow(no_recall, long_runs, "answered twice"),
        slow(no_own_copy_of_a_wrap, long_runs, "answered twice"),
        slow(reservation_never_released, long_runs, "ledger"),
        slow(payments_booked_under_new_names, long_runs, "ledger"),
        slow(daily_tally_not_kept, long_runs, "limits"),
        slow(conversations_left_out_of_snapshots, long_runs, "revival"),
        slow(later_lives_ignored, long_runs, "twin"),
    ],
)
def test_a_planted_fault_is_caught(plant, cases, rule):
    with pytest.MonkeyPatch.context() as patch:
        plant(patch)
        caught = next((case for case in cases() if rule in dict(run(case).failures)), None)
    assert caught, f"No run broke the rule {rule!r}."
    print(f"Caught by: {caught.command}")
    assert not run(caught).failures, "That run fails without the planted fault too."
