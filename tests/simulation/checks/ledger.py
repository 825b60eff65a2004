"""The books balance: rows against totals at every commit, and against the wallet and the answers at the end."""

from collections import Counter

from tests.simulation.checks.base import Check

_TOTALS = """
SELECT agents.owed_msat, agents.reserved_msat, total(ledger.owed_msat), total(ledger.reserved_msat)
FROM agents LEFT JOIN ledger ON ledger.agent = agents.id
"""
_HELD = "SELECT (SELECT total(reserved_msat) FROM inbox) + total(reserve_msat) FROM payments WHERE state = 'open'"


class Ledger(Check):
    def __init__(self, sim, stack):
        super().__init__(sim, stack)
        self._parked = set()  # after the model had taken a step, which is paid for; so is the retry

    def logged(self, record):
        if "is parked" in record.getMessage():
            rows = self.sim.lives.current.db.execute("SELECT id FROM inbox WHERE parked NOT NULL AND steps != '[]'")
            self._parked.update(row["id"] for row in rows)

    def committed(self, life):
        owed, reserved, *sums = life.db.execute(_TOTALS).fetchone()
        self._equal([owed, reserved], sums, "the totals owed and reserved, and the sums of the rows")
        self._equal(reserved, life.value(_HELD), "reserved, and held by ticks and payments")

    def ended(self):
        life = self.sim.lives.current
        rows = life.db.execute("SELECT * FROM ledger").fetchall()
        self._equal(life.value("SELECT reserved_msat FROM agents"), 0, "still reserved")
        self._equal(life.value("SELECT drift_msat FROM agents"), 0, "the difference that `ledger` reports")
        self._agrees_with_wallet(life, rows)
        self._each_tick_costs_once(life, rows)

    def _agrees_with_wallet(self, life, rows):
        moved = {(each.payment_hash, each.amount_msat - each.fee_msat) for each in self.sim.world.wallet.payments}
        held = sum(msat for _, msat in moved)
        self._equal(life.value("SELECT wallet_msat FROM agents"), held, "the balance, and the wallet's")
        self._equal(sum(row["wallet_msat"] for row in rows), held, "the sum of the rows, and the wallet's balance")
        booked = [(row["ref"], row["wallet_msat"]) for row in rows if row["wallet_msat"] and row["kind"] != "opening"]
        self._equal(list((Counter(booked) - Counter(moved)).elements()), [], "booked but not in the wallet")
        fees = {each.payment_hash: each.fee_msat for each in self.sim.world.wallet.payments if each.amount_msat < 0}
        booked_fees = {row["ref"]: row["fee_msat"] for row in rows if row["kind"] == "outflow"}
        self._equal(booked_fees.items() ^ fees.items(), set(), "outflows and their fees that only one side has")

    def _each_tick_costs_once(self, life, rows):
        sim = self.sim
        costs = Counter(row["ref"] for row in rows if row["kind"] == "thinking")
        self._equal(life.value("SELECT tick_count FROM agents"), costs.total(), "ticks counted, and booked")
        lost = {row["ref"] for old in sim.lives.all[:-1] for row in old.last["ledger"] if row["kind"] == "thinking"}
        for message in sim.messages:
            if message.id in self._parked and costs[message.id] == 2:
                continue
            if message.is_zap:  # its thanks are free unless it has a comment and the agent can afford an answer
                self._equal(costs[message.id], min(costs[message.id], bool(message.text)), f"payments for {message}")
            elif message.id in lost and not costs[message.id] and not message.is_command:
                sim.count("excused, cost not booked: the disk was lost before a relay had the row")
            else:
                self._equal(costs[message.id], int(not message.is_command), f"the times that {message} was paid for")

    def _equal(self, found, expected, what):
        self.sim.require(found == expected, "ledger", f"{what}: {found} against {expected}")
