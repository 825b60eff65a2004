"""Whatever happens in the books, the report equals the ledger and figures that are kept apart from both."""

import random
from collections import Counter

import pytest

from dormouse.base.clock import DAY
from dormouse.books import credit, ledger, purchases, readings, sales
from dormouse.books.ledger import Entry, EntryKind
from dormouse.books.payments import FAILED, SETTLED, Purpose
from dormouse.books.periods import Period
from dormouse.books.purchases import PaymentRefusedError, Purchase
from dormouse.books.report import report_of
from dormouse.config.secrets import PLAY_WALLET, Secrets
from dormouse.host import customers
from dormouse.host.registry import Registry
from dormouse.host.status import settings_of
from dormouse.store import agents
from dormouse.store.format_4 import shop
from tests.books.aids import ALL_TIME

FIRST_DAY = 20_000
PEOPLE = [digit * 64 for digit in "abc"]
OLD_PURPOSES = [Purpose.AGENT, Purpose.OPERATOR, Purpose.SETTLE, Purpose.CREDIT, Purpose.SWEEP]


@pytest.fixture
def books(tmp_path):
    registry = Registry(tmp_path, lambda: FIRST_DAY * DAY)
    settings = {"nostr.relays": ["wss://relay.example"], "wallet.kind": "play", "limits.tick_sats": 10_000}
    agent = registry.spawn("pip", settings, Secrets())
    with registry.changing("pip") as tx:
        ledger.append(tx, Entry(FIRST_DAY * DAY, EntryKind.OPENING, wallet_msat=10**9, why="already in the wallet"))
        agents.update(tx, wallet_msat=10**9)
        yield tx, settings_of(registry.home, agent)[0]


class Shop:
    """Each step notes, by day, what it expects of the report."""

    def __init__(self, tx, settings, seed, purposes):
        self.tx, self.settings, self.random, self.purposes = tx, settings, random.Random(seed), purposes
        self.now, self.expected = FIRST_DAY * DAY, Counter()
        self.bought, self.courtesy, self.sales, self.open = Counter(), Counter(), [], []

    def run(self, steps):
        moves = [self.income, self.income, self.cost, self.sell, self.end_sale, self.pay, self.end_payment, self.other]
        for number in range(steps):
            self.now += self.random.randrange(DAY // 2)
            self.random.choice(moves)(f"{number:064x}", self.random.randrange(1, 50_000), self.random.choice(PEOPLE))

    def expect(self, name, msat, at=None):
        self.expected[name, (at or self.now) // DAY] += msat

    def income(self, ref, msat, who):
        why = self.random.choice(["credit", "credit", "zap", "anonymous zap", "funds", "top-up", "Lightning address"])
        at, fee = max(FIRST_DAY * DAY, self.now - self.random.randrange(DAY)), self.random.choice([0, msat // 100])
        for _ in range(2):  # a wallet lists a payment again and again
            ledger.append(self.tx, Entry(at, EntryKind.INCOME, ref, msat - fee, fee, why="unattributed"))
            ledger.attribute(self.tx, ref, who if why in ("credit", "zap") else "", why)
        self.expect("costs", fee, at)
        if why == "credit":
            credit.buy(self.tx, who, msat, at)
            self.bought[who] += msat
        elif why not in ("funds", "top-up"):
            self.expect("revenue", msat, at)
        if why == "zap":
            credit.grant(self.tx, who, msat)
            self.courtesy[who] += msat

    def cost(self, ref, msat, who):
        entry = self.random.choice(
            [
                Entry(self.now, EntryKind.THINKING, ref, owed_msat=msat),
                Entry(self.now, EntryKind.THINKING, ref, credit_msat=-msat),
                Entry(self.now, EntryKind.CREDIT, credit_msat=-msat, why="left at another provider"),
                Entry(self.now, EntryKind.OUTFLOW, ref, -msat, why="mint fees"),
            ]
        )
        ledger.append(self.tx, entry)
        self.expect("costs", msat)

    def other(self, ref, msat, who):
        ledger.append(self.tx, Entry(self.now, EntryKind.OUTFLOW, ref, -msat, why="not by the agent"))
        readings.write_off(self.tx, self.now, "by the operator")
        if Purpose.REFUND in self.purposes:
            credit.grant(self.tx, who, msat)
            self.courtesy[who] += msat
            ledger.append(self.tx, Entry(self.now, EntryKind.INCOME, ref, msat, why="back from the provider"))
            self.expect("costs", -msat)
            if self.bought[who] >= 1000:
                self.bought[who] -= 1000 * customers.note_refund(self.tx, who, 1, self.settings, self.now)

    def sell(self, ref, msat, who):
        if msat <= self.bought[who] + self.courtesy[who]:
            sales.sell(self.tx, ref, who, msat)
            free = min(msat, self.courtesy[who])
            self.courtesy[who] -= free
            self.bought[who] -= msat - free
            self.sales.append((ref, who, free, msat - free))

    def end_sale(self, *_):
        if self.sales:
            (job, who, free, paid), item = self.sales.pop(0), self.random.choice(["weigh", "sum", None])
            sales.close(self.tx, job, 0, 0, self.now, delivered=item and sales.Delivered("http", item))
            if item:
                self.expect("revenue", paid)
                self.expect(item, paid)
            else:
                self.courtesy[who] += free
                self.bought[who] += paid

    def pay(self, ref, msat, who):
        purpose = self.random.choice(self.purposes)
        try:
            purchase = Purchase(ref, purpose, who if purpose is Purpose.REFUND else ref)
            self.open.append(purchases.begin_payment(self.tx, purchase, ref, msat, self.settings, self.now)[0])
        except PaymentRefusedError:
            assert purpose is Purpose.SETTLE or (purpose is Purpose.REFUND and msat > self.bought[who])
        else:
            self.bought[who] -= msat * (purpose is Purpose.REFUND)
            assert self.bought[who] >= 0

    def end_payment(self, ref, msat, who):
        if not self.open:
            return
        intent, states = self.open.pop(0), self.random.choice([[SETTLED], [SETTLED], [FAILED], [FAILED, SETTLED]])
        for state in states:
            for _ in range(2):
                purchases.conclude(self.tx, intent.id, state, self.now, fee_msat=msat // 100)
        if states[-1] == SETTLED:
            is_cost = intent.purpose in (Purpose.AGENT, Purpose.SERVICE, Purpose.OPERATOR_SERVICE)
            self.expect("costs", msat // 100 + intent.amount_msat * is_cost)
        elif intent.purpose == Purpose.REFUND:
            self.bought[intent.cause] += intent.amount_msat

    def total(self, name, period):
        return sum(self.expected[name, day] for day in range(period.first_day, period.last_day + 1))


def held_before(tx, at):
    return sum(each.wallet_msat + each.credit_msat - each.owed_msat for each in ledger.every(tx) if each.at < at)


@pytest.mark.parametrize("seed", range(3))
def test_any_span_adds_up_to_the_ledger(books, seed):
    tx, settings = books
    purposes = [*OLD_PURPOSES, Purpose.SERVICE, Purpose.OPERATOR_SERVICE, Purpose.REFUND, Purpose.REFUND]
    made = Shop(tx, settings, seed, purposes)
    made.run(400)
    for _ in range(8):
        period = Period(*sorted(made.random.randint(FIRST_DAY - 1, made.now // DAY + 1) for _ in range(2)))
        found = report_of(tx, period)
        assert (found.revenue_msat, found.costs_msat) == (made.total("revenue", period), made.total("costs", period))
        assert sum(found.by_channel().values()) == found.revenue_msat
        assert {each.item: each.msat for each in found.by_skill() if each.msat} == {
            item: msat for item in ("weigh", "sum") if (msat := made.total(item, period))
        }
        ends = period.seconds.start, period.seconds.stop
        assert [found.opening_msat, found.closing_msat] == [held_before(tx, at) for at in ends]
        assert found.agrees
    for who in PEOPLE:
        assert credit.get(tx, who) == credit.Credit(who, made.bought[who] + made.courtesy[who], made.bought[who])
    refunding = sum(each.amount_msat for each in made.open if each.purpose == Purpose.REFUND)
    owed_msat = made.bought.total() + sum(paid for *_, paid in made.sales)
    assert report_of(tx, ALL_TIME).prepaid_msat - refunding == credit.prepaid_msat(tx) == owed_msat


def as_before_the_upgrade(tx):
    for sql in ("DELETE FROM totals", "UPDATE credits SET bought_msat = 0", "UPDATE sales SET bought_msat = 0"):
        tx.execute(sql)
    shop.fill_in(tx.db, tx.agent)


@pytest.mark.parametrize("seed", range(2))
def test_history_from_before_the_upgrade_has_the_same_lines(books, seed):
    tx, settings = books
    made = Shop(tx, settings, seed, OLD_PURPOSES)
    made.run(300)
    period = Period(FIRST_DAY, FIRST_DAY + 50)
    before, prepaid_msat = report_of(tx, period), credit.prepaid_msat(tx)
    as_before_the_upgrade(tx)
    after = report_of(tx, period)
    assert (after.lines, after.agrees) == (before.lines, True)
    assert 0 < report_of(tx, ALL_TIME).prepaid_msat == credit.prepaid_msat(tx)
    assert all(
        credit.get(tx, who).bought_msat <= made.bought[who] + prepaid_msat - made.bought.total() for who in PEOPLE
    )
    assert "before the upgrade" in after.notes[0]


@pytest.mark.parametrize(
    ("payments", "left", "bought"),
    [
        ([("credit", 100)], 60, 60),
        ([("zap", 100)], 100, 0),
        ([("credit", 100), ("zap", 100)], 100, 0),
        ([("credit", 100), ("zap", 100)], 130, 30),
        ([("zap", 100), ("credit", 100)], 150, 100),
        ([("credit", 20)], 500, 20),  # a snapshot has left out the rest
        ([("credit", 20)], -5, 0),
    ],
)
def test_earlier_credit_is_bought_only_as_far_as_the_ledger_shows(books, payments, left, bought):
    tx, who = books[0], PEOPLE[0]
    for number, (why, msat) in enumerate(payments):
        ledger.append(tx, Entry(FIRST_DAY * DAY, EntryKind.INCOME, str(number), msat, who=who, why=why))
    credit.adjust(tx, who, left)
    as_before_the_upgrade(tx)
    assert credit.get(tx, who) == credit.Credit(who, left, bought)


def test_play_money_leaves_nothing_to_refund(books):
    (tx, settings), now = books, FIRST_DAY * DAY
    credit.buy(tx, PEOPLE[0], 5000, now)
    sales.sell(tx, "job", PEOPLE[0], 2000)
    agents.update(tx, wallet_id=PLAY_WALLET)
    readings.book_reading(tx, readings.Reading("real", 0, [], now, agents.load(tx)), settings)
    sales.cancel(tx, "job", now)
    found = report_of(tx, ALL_TIME)
    assert (credit.prepaid_msat(tx), found.prepaid_msat, found.closing_msat, found.agrees) == (0, 0, 0, True)
    assert "play money until" in found.notes[0]


def test_totals_that_differ_from_the_ledger_are_noticed(books):
    tx = books[0]
    tx.execute("UPDATE totals SET msat = msat + 1")
    assert report_of(tx, ALL_TIME).agrees is False
