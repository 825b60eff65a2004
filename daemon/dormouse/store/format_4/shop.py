"""The kinds of credit, and each day's totals. Earlier formats have neither, so both are worked out from the ledger."""

import sqlite3
from collections import Counter, defaultdict

from dormouse.store import saved_rows
from dormouse.store.schema import AGENT, run

_STATEMENTS = f"""
ALTER TABLE credits ADD COLUMN bought_msat INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sales ADD COLUMN bought_msat INTEGER NOT NULL DEFAULT 0;
CREATE TABLE totals (
    {AGENT},
    day INTEGER NOT NULL,
    line TEXT NOT NULL,
    msat INTEGER NOT NULL,
    count INTEGER NOT NULL,
    courtesy_msat INTEGER NOT NULL,
    PRIMARY KEY (agent, day, line)
) WITHOUT ROWID
"""
_DAYS = """
SELECT at / 86400, CASE kind
    WHEN 'thinking' THEN 'thinking'
    WHEN 'opening' THEN CASE why WHEN 'earlier rows' THEN 'unknown' ELSE 'found' END
    WHEN 'income' THEN CASE
        WHEN why IN ('zap', 'anonymous zap') THEN 'zaps' WHEN why = 'funds' THEN 'funds'
        WHEN why = 'top-up' THEN 'top_ups' WHEN why = 'credit' THEN 'prepaid'
        WHEN why = 'unattributed' THEN 'unattributed' ELSE 'other_income' END
    WHEN 'outflow' THEN CASE
        WHEN why IN ('operator', 'not by the agent') THEN 'withdrawn' WHEN why IN ('settle', 'credit') THEN 'under_way'
        WHEN why = 'sweep' THEN 'swept' WHEN why = 'mint fees' THEN 'fees' ELSE 'purchases' END
    WHEN 'write_off' THEN 'written_off'
    WHEN 'credit' THEN 'provider_losses'
    ELSE 'under_way' END,
    sum(wallet_msat + fee_msat + credit_msat - owed_msat), sum(fee_msat)
FROM ledger WHERE agent = ? GROUP BY 1, 2
"""
_PAYMENTS = """
SELECT at / 86400, who, why = 'credit', wallet_msat + fee_msat FROM ledger
WHERE agent = ? AND kind IN ('income', 'outflow') AND kind = 'income' AND why IN ('credit', 'zap') ORDER BY seq DESC
"""
_SOLD = "sale earlier (unknown)"


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
    saved_rows.track(db, "totals")
    for (agent,) in db.execute("SELECT id FROM agents").fetchall():
        fill_in(db, agent)


def fill_in(db: sqlite3.Connection, agent: int) -> None:
    """For an agent whose rows are of an earlier format, in a database, a snapshot or a backup."""
    sums: Counter[tuple[int, str]] = Counter()
    for day, line, msat, fee_msat in db.execute(_DAYS, (agent,)):
        sums[day, line] += msat
        sums[day, "fees"] -= fee_msat
    # When credit was used is not recorded. Most is bought for an order, which runs at once.
    sums.update({(day, _SOLD): msat for day, msat in _class_credit(db, agent).items()})
    db.executemany(
        "INSERT OR REPLACE INTO totals VALUES (?, ?, ?, ?, 0, 0)",
        [(agent, day, line, msat) for (day, line), msat in sums.items() if msat or line == "unknown"],
    )


def _class_credit(db: sqlite3.Connection, agent: int) -> Counter[int]:
    """Returns the bought credit that has been used, by the day on which it was bought.

    What a customer has left is taken to be their latest payments. So a purchase counts only as far as later zaps
    do not explain the credit, and credit that the ledger's rows do not explain at all is a courtesy.
    """
    credits = dict(db.execute("SELECT pubkey, msat FROM credits WHERE agent = ?", (agent,)).fetchall())
    sql = "SELECT job, buyer, price_msat FROM sales WHERE agent = ? AND state = 'paid' ORDER BY rowid DESC"
    undelivered = db.execute(sql, (agent,)).fetchall()
    unexplained = defaultdict(int, {customer: max(0, msat) for customer, msat in credits.items()})
    for _, customer, price_msat in undelivered:
        unexplained[customer] += price_msat
    bought: Counter[str] = Counter()
    used: Counter[int] = Counter()
    for day, customer, is_bought, msat in db.execute(_PAYMENTS, (agent,)).fetchall():
        unused_msat = min(msat, unexplained[customer])
        unexplained[customer] -= unused_msat
        if is_bought:
            bought[customer] += unused_msat
            used[day] += msat - unused_msat
    # Sales under way have it first: it is theirs if they were ordered by invoice, and less can then be refunded.
    for job, customer, price_msat in undelivered:
        if msat := min(price_msat, bought[customer]):
            bought[customer] -= msat
            db.execute("UPDATE sales SET bought_msat = ? WHERE agent = ? AND job = ?", (msat, agent, job))
    db.executemany(
        "UPDATE credits SET bought_msat = ? WHERE agent = ? AND pubkey = ?",
        [(msat, agent, customer) for customer, msat in bought.items() if msat],
    )
    return used
