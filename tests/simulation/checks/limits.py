"""No tick is admitted while paused or without funds, and no tick or payment past a daily limit or a watch's budget."""

from collections import Counter, defaultdict

from dormouse.base.clock import DAY
from tests.simulation import excuses, internals, tallies
from tests.simulation.checks.base import Check


class Limits(Check):
    def __init__(self, sim):
        super().__init__(sim)
        self._before = {}  # by life: its last row, and its wallet's balance

    def committed(self, life):
        sim = self.sim
        first_seq = max((row["seq"] for row in life.first["ledger"]), default=0)
        seq, wallet_before = self._before.get(life, (first_seq, 0))
        [totals] = life.rows(internals.TOTALS)
        self._before[life] = life.value("SELECT coalesce(max(seq), 0) FROM ledger"), totals["wallet_msat"]
        rows = life.rows("SELECT * FROM ledger WHERE seq > ? AND kind = 'reserve'", seq)
        for row in (row for row in rows if row["why"] not in tallies.PAYMENTS):
            sql = "SELECT total(reserved_msat) FROM ledger WHERE ref = ? AND seq < ?"
            if not life.value(sql, row["ref"], row["seq"]):  # a tick that has begun may reserve more, and finish
                sim.require(not life.value(internals.IS_PAUSED), "limits", "a tick was admitted while paused")
            claimed = totals["owed_msat"] + totals["reserved_msat"] - totals["paying_msat"] - totals["credit_msat"]
            if claimed > totals["wallet_msat"]:
                sim.excuse(excuses.for_overdrawing(claimed, wallet_before), "limits", "a tick overdrew the wallet")

    def ended(self):
        for life in self.sim.lives.all:
            self._days_hold(life.ledger(), tallies.ticks_of(life))

    def _days_hold(self, rows, ticks):
        sim, limits = self.sim, self.sim.settings.limits
        used, payments = Counter(), defaultdict(list)
        everyone, strangers = ("everyone", limits.daily_sats * 1000), ("strangers", limits.strangers_daily_sats * 1000)
        budgets = {f"watch:{watch_id}": msat for watch_id, msat in sim.duties.budgets_msat.items()}
        settled = {each.hash: each for each in sim.bank.sendings if not each.has_failed}
        for row in rows:
            if row["kind"] == "reserve" and (sending := settled.pop(row["ref"], None)):
                key = (*everyone, row["at"] // DAY)
                used[key] += sending.payment.invoice.amount_msat
                payments[key].append(sending)
        for tick in ticks:
            if (msat := max(tick.reserved_msat, tick.cost_msat)) and not tick.price_msat:
                used[*everyone, tick.day] += msat
                if tick.who in budgets:
                    used[tick.who, budgets[tick.who], tick.day] += msat
                    used["watches", limits.daily_sats * 500, tick.day] += msat
                elif tick.who not in ("", sim.owner.pubkey):
                    used[*strangers, tick.day] += msat
                    used[tick.who, limits.sender_ticks_per_day, tick.day] += 1
        for key in sorted(used):
            who, limit, day = key
            sim.count("daily limits reached", used[key] == limit)
            if (excess := used[key] - limit) > 0:
                excuse = excuses.for_passing_a_daily_limit(sim, day, excess, limit, payments[key])
                sim.excuse(excuse, "limits", f"{who[:9]} used {used[key]} of {limit} on day {day}")
                used[who, limit, day + 1] += excess * (excuse is excuses.DAY_BEGUN_EARLY)
