"""What holds for every wallet. The books rest on each of these rules, so a wallet that breaks one can lose money."""

import asyncio
import time
from abc import ABC, abstractmethod
from hashlib import sha256
from unittest import SkipTest

import anyio

from dormouse.base.errors import WalletError
from dormouse.base.scheduler import open_tasks
from dormouse.lightning.invoices import Invoice, parse_invoice
from dormouse.testing.contracts.running import Contract, OpenRig, expect, expect_equal, expect_error, run_checks
from dormouse.wallets.base import Outcome, PayState, Wallet, is_watched
from dormouse.wallets.checks import NoDescriptionHashError, hash_of

HINT_SECONDS = 30
MORE_THAN_A_PAGE = 25
UNKNOWN_HASH = "ab" * 32


class WalletRig(ABC):
    """A new, empty wallet that may pay and list, and the world around it. The checks pay it up to 500 sats.

    The attributes after `wallet` state habits that a sound wallet may have. Each is then checked as stated.
    """

    wallet: Wallet
    fee_msat: int = 0
    """What it costs to pay an invoice from `bill`, up to 1,000."""
    memo_suffix: str = ""
    """What it adds to every memo."""
    hashes_memos: bool = False
    """Its invoices carry the hash of a memo, and only its list has the text."""
    max_hashed_bytes: int | None = None
    """The longest `hashed_description` that it takes. 0 if it takes none, and None if there is no limit."""
    knows_preimages: bool = True
    """If not, the preimage of a paid invoice is empty."""
    dates_settling: bool = True
    """If not, it dates a payment by its invoice."""
    hints_at_payments: bool = True
    """If not, its `watch` gives a hint only on connecting."""
    refuses_for_certain: bool = True
    """If not, a payment that it cannot afford is PENDING and not FAILED."""
    sets_expiry: bool = True
    """If not, its server decides how long an invoice lasts."""
    asks_before_paying: bool = False
    """If so, it needs an answer before it sends a payment, so one that got none at all is FAILED and not PENDING."""

    @abstractmethod
    async def pay(self, bolt11: str) -> None:
        """Someone else pays this invoice of the wallet's. Returns once the wallet has the money."""

    @abstractmethod
    async def bill(self, sats: int) -> Invoice:
        """Someone else's new invoice, which the wallet can reach."""

    @abstractmethod
    async def cut_off(self) -> None:
        """From now on `wallet` cannot reach its server. Raise `unittest.SkipTest` if it has none."""

    async def next_second(self) -> int:
        """Waits until the wallet's clock shows a new second, and returns it."""
        await anyio.sleep(1.01 - time.time() % 1)
        return int(time.time())


async def _receive(rig: WalletRig, sats: int, memo: str = "tip") -> str:
    invoice = await rig.wallet.create_invoice(sats * 1000, memo)
    await rig.pay(invoice.bolt11)
    return invoice.payment_hash


async def _hashes_since(rig: WalletRig, since: int) -> list[str]:
    return [payment.payment_hash for payment in await rig.wallet.settled_since(since)]


async def _expect_empty(rig: WalletRig, rule: str) -> None:
    expect_equal((await rig.wallet.balance_msat(), await rig.wallet.settled_since(0)), (0, []), rule)


async def _expect_never_sent(rig: WalletRig, payment_hash: str) -> None:
    outcome = await rig.wallet.lookup_payment(payment_hash)
    expect_equal(outcome.state, PayState.NOT_FOUND, "A lookup finds only a payment that this wallet sent")


def _refusal(rig: WalletRig) -> PayState:
    return PayState.FAILED if rig.refuses_for_certain else PayState.PENDING


async def an_invoice_says_what_was_asked_and_is_no_money_yet(rig: WalletRig) -> None:
    memo = "café ☕"
    invoice = await rig.wallet.create_invoice(21_000, memo, expiry_seconds=120)
    expect_equal(invoice, parse_invoice(invoice.bolt11), "An Invoice is what parse_invoice reads in its text")
    expect_equal(invoice.amount_msat, 21_000, "An invoice is for the amount asked")
    if rig.hashes_memos:
        expect_equal(invoice.description_hash, hash_of(memo), "An invoice carries the hash of its memo")
    else:
        expect_equal(invoice.description, memo + rig.memo_suffix, "An invoice carries its memo")
    if rig.sets_expiry:
        expect_equal(invoice.expires_at - invoice.created_at, 120, "An invoice lasts as long as was asked")
    else:
        expect(invoice.expires_at > invoice.created_at, "An invoice lasts for a while")
    await _expect_empty(rig, "An unpaid invoice is neither in the balance nor in the list")


async def any_memo_makes_an_invoice(rig: WalletRig) -> None:
    for memo in ("", "🐭" * 700, "half a pair: \ud83d"):
        invoice = await rig.wallet.create_invoice(1000, memo)
        expect_equal(invoice.amount_msat, 1000, "A memo that does not fit is cut, and the invoice is made")


async def an_impossible_amount_is_refused(rig: WalletRig) -> None:
    for amount_msat in (0, -1000, 10**22):
        await expect_error(WalletError, rig.wallet.create_invoice(amount_msat, ""), f"An invoice of {amount_msat} msat")


async def a_fraction_of_a_sat_is_exact_or_refused(rig: WalletRig) -> None:
    try:
        expect_equal((await rig.wallet.create_invoice(1900, "")).amount_msat, 1900, "An amount is never rounded")
    except WalletError as error:
        expect("whole sats" in str(error), 'A refusal of a fraction advises "whole sats"')


async def payments_in_and_out_add_up_to_the_balance(rig: WalletRig) -> None:
    began = await rig.next_second()
    bill = await rig.bill(120)
    received = await _receive(rig, 500, "rent")
    await rig.wallet.pay(bill)
    payments = await rig.wallet.settled_since(began)
    expect_equal(
        [(each.payment_hash, each.amount_msat, each.fee_msat) for each in payments],
        [(received, 500_000, 0), (bill.payment_hash, -120_000, rig.fee_msat)],
        "The list has each hash, amount and fee, oldest first, and what was sent is negative",
    )
    expect_equal(payments[0].memo, f"rent{rig.memo_suffix}", "The list keeps the memo, which says whose credit it is")
    expect(all(began <= each.settled_at < began + 60 for each in payments), "A payment is dated in Unix seconds")
    expect_equal(await rig.wallet.balance_msat(), 380_000 - rig.fee_msat, "The balance is the sum of the list")


async def an_invoice_is_paid_once(rig: WalletRig) -> None:
    await _receive(rig, 21)
    expect_equal(await rig.wallet.balance_msat(), 21_000, "The balance is in millisatoshis")
    await _receive(rig, 10)
    bill, paid = await rig.bill(21), Outcome(PayState.SETTLED, rig.fee_msat)
    await _expect_never_sent(rig, bill.payment_hash)
    for more_sats, balance_msat in ((0, 10_000), (0, 10_000), (100, 110_000)):  # too little to pay again, and enough
        if more_sats:
            await _receive(rig, more_sats)
        expect_equal(await rig.wallet.pay(bill), paid, "An invoice that this wallet has paid is SETTLED, with its fee")
        expect_equal(await rig.wallet.lookup_payment(bill.payment_hash), paid, "A lookup finds what was paid")
        expect_equal(await rig.wallet.balance_msat(), balance_msat - rig.fee_msat, "An invoice is paid only once")
    expect_equal(await rig.wallet.received_preimage(bill.payment_hash), None, "What was sent was not received")


async def too_little_money_pays_nothing(rig: WalletRig) -> None:
    await _receive(rig, 20)
    bill = await rig.bill(21)
    outcome = await rig.wallet.pay(bill)
    expect_equal(outcome.state, _refusal(rig), "A payment above the balance is refused")
    expect(outcome.words, "A refusal says why, in its words")
    await _expect_never_sent(rig, bill.payment_hash)
    expect_equal(await rig.wallet.balance_msat(), 20_000, "A refused payment costs nothing")


async def payments_at_once_never_overdraw(rig: WalletRig) -> None:
    await _receive(rig, 350)
    bills = [await rig.bill(100) for _ in range(8)]
    states = [outcome.state for outcome in await asyncio.gather(*map(rig.wallet.pay, bills))]
    counts = states.count(PayState.SETTLED), states.count(_refusal(rig))
    expect_equal(counts, (3, 5), "Of eight payments at once, those that the balance covers are made and the rest not")
    expect_equal(await rig.wallet.balance_msat(), 50_000 - 3 * rig.fee_msat, "Each payment leaves the balance")


async def a_preimage_is_given_only_once_the_invoice_is_paid(rig: WalletRig) -> None:
    invoice = await rig.wallet.create_invoice(1000, "")
    for unpaid in (invoice.payment_hash, UNKNOWN_HASH):
        expect_equal(await rig.wallet.received_preimage(unpaid), None, "What is unpaid has no preimage yet")
    await rig.pay(invoice.bolt11)
    preimage = await rig.wallet.received_preimage(invoice.payment_hash)
    if rig.knows_preimages:
        found = preimage and sha256(bytes.fromhex(preimage)).hexdigest()
        expect_equal(found, invoice.payment_hash, "A paid invoice has the preimage of its hash, in hex")
    else:
        expect_equal(preimage, "", "A preimage that is not known is empty")
    await _expect_never_sent(rig, invoice.payment_hash)


async def a_wallet_that_pays_itself_has_both_sides(rig: WalletRig) -> None:
    await _receive(rig, 50)
    invoice = await rig.wallet.create_invoice(5000, "")
    paid, found = await rig.wallet.pay(invoice), await rig.wallet.lookup_payment(invoice.payment_hash)
    expect_equal((paid.state, found.state), (PayState.SETTLED,) * 2, "A wallet can pay its own invoice")
    expect(await rig.wallet.received_preimage(invoice.payment_hash) is not None, "Its own payment is received too")
    amounts = sorted(payment.amount_msat for payment in await rig.wallet.settled_since(0))
    expect_equal(amounts, [-5000, 5000, 50_000], "A payment to itself is listed as sent and as received")
    expect_equal(await rig.wallet.balance_msat(), 50_000 - paid.fee_msat, "A payment to itself costs only its fee")


async def an_invoice_carries_the_hash_of_a_description_or_is_refused(rig: WalletRig) -> None:
    for text in ('{"content":"⚡"}', "⚡" * 2000):
        making = rig.wallet.create_invoice(1000, "left out", hashed_description=text)
        if rig.max_hashed_bytes is not None and len(text.encode()) > rig.max_hashed_bytes:
            await expect_error(NoDescriptionHashError, making, "A description that the wallet cannot hash")
        else:
            invoice = await making
            found = invoice.description, invoice.description_hash
            expect_equal(found, (None, hash_of(text)), "The hash of a description takes the place of the memo")


async def info_is_steady_and_names_the_network_of_the_invoices(rig: WalletRig) -> None:
    info = await rig.wallet.info()
    expect_equal((info.can_pay, info.can_list), (True, True), "The rig's wallet may pay and list")
    expect_equal(info.network, (await rig.wallet.create_invoice(1000, "")).network, "It names its invoices' network")
    expect_equal(await rig.wallet.info(), info, "A wallet's info stays the same")
    await _expect_empty(rig, "Asking for info moves no money")


async def payments_are_listed_by_when_they_settled(rig: WalletRig) -> None:
    old = await rig.wallet.create_invoice(1000, "made first, paid last")
    early = await _receive(rig, 2)
    since = await rig.next_second()
    await rig.pay(old.bolt11)
    if not rig.dates_settling:
        found = set(await _hashes_since(rig, since))
        expect_equal(found, {early, old.payment_hash}, "With no dates, the list has all that may be that late")
        return
    expect_equal(await _hashes_since(rig, since), [old.payment_hash], "The list goes by when a payment settled")
    (late,) = await rig.wallet.settled_since(since)
    expect_equal(await rig.wallet.settled_since(late.settled_at), [late], "The list includes the second `since`")
    expect_equal(await rig.wallet.settled_since(late.settled_at + 1), [], "The list has nothing from before `since`")
    expect_equal(await _hashes_since(rig, 0), [early, old.payment_hash], "The list is oldest first")


async def more_payments_than_a_page_are_listed(rig: WalletRig) -> None:
    hashes = [await _receive(rig, 1) for _ in range(MORE_THAN_A_PAGE)]
    expect_equal(await _hashes_since(rig, 0), hashes, "The list is whole and in order, however long")


async def watch_hints_on_connecting_and_on_a_payment(rig: WalletRig) -> None:
    if not is_watched(rig.wallet):
        raise SkipTest("This wallet has no `watch`, so it is only polled.")
    hints: asyncio.Queue[None] = asyncio.Queue()

    async def expect_hint(when: str) -> None:
        with anyio.move_on_after(HINT_SECONDS) as waiting:
            await hints.get()
        expect(not waiting.cancelled_caught, f"`watch` gives a hint {when}")

    async with open_tasks() as tasks:
        rig.wallet.watch(tasks, lambda: hints.put_nowait(None))
        await expect_hint("on connecting")
        await rig.next_second()
        expect(hints.empty(), "`watch` is quiet while no money moves")
        await _receive(rig, 7)
        if rig.hints_at_payments:
            await expect_hint("when money comes")
        expect_equal(await rig.wallet.balance_msat(), 7000, "The balance has the money by the time of its hint")


async def a_wallet_that_is_out_of_reach_is_unknown_and_not_empty(rig: WalletRig) -> None:
    await _receive(rig, 50)
    unpaid = await rig.bill(10)
    await rig.cut_off()
    wallet, out_of_reach = rig.wallet, "of a wallet that is out of reach"
    await expect_error(WalletError, wallet.balance_msat(), f"The balance {out_of_reach}")
    await expect_error(WalletError, wallet.settled_since(0), f"The list {out_of_reach}")
    await expect_error(WalletError, wallet.lookup_payment(unpaid.payment_hash), f"A lookup {out_of_reach}")
    await expect_error(WalletError, wallet.received_preimage(UNKNOWN_HASH), f"A preimage {out_of_reach}")
    outcome = await wallet.pay(unpaid)
    if rig.asks_before_paying:
        expect_equal(outcome.state, PayState.FAILED, "A payment that was never sent has failed")
    else:
        expect_equal(outcome.state, PayState.PENDING, "A payment that got no answer may have been made")


WALLET_CHECKS = (
    an_invoice_says_what_was_asked_and_is_no_money_yet,
    any_memo_makes_an_invoice,
    an_impossible_amount_is_refused,
    a_fraction_of_a_sat_is_exact_or_refused,
    payments_in_and_out_add_up_to_the_balance,
    an_invoice_is_paid_once,
    too_little_money_pays_nothing,
    payments_at_once_never_overdraw,
    a_preimage_is_given_only_once_the_invoice_is_paid,
    a_wallet_that_pays_itself_has_both_sides,
    an_invoice_carries_the_hash_of_a_description_or_is_refused,
    info_is_steady_and_names_the_network_of_the_invoices,
    payments_are_listed_by_when_they_settled,
    more_payments_than_a_page_are_listed,
    watch_hints_on_connecting_and_on_a_payment,
    a_wallet_that_is_out_of_reach_is_unknown_and_not_empty,
)
"""Each is an async function of a `WalletRig`."""


async def check_wallet(open_rig: OpenRig[WalletRig]) -> None:
    """Runs every check, each on a new rig, and stops at the first that fails."""
    await run_checks(WALLET_CHECKS, open_rig)


class WalletContract(Contract[WalletRig], checks=WALLET_CHECKS):
    """One test for each check. Set `open_rig` to a function that gives an async context manager of a `WalletRig`."""
