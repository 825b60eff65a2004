"""What a goal may cost in all: its thinking, its payments and their fees.

A job or an approval is the *cause* of its costs. One that is for a single goal names it at the end of its id, so a
payment that settles after its job has ended still finds the budget.
"""

import re

from dormouse.store.connection import Tx

_FOR_GOAL = re.compile(r"(?:heartbeat|approval)-[\w-]+-goal-([0-9]{1,18})")
_HELD = (
    "SELECT job, max(msat, coalesce(spent_msat, 0)) FROM reservations WHERE agent = :agent AND job LIKE :ending "
    "UNION ALL "
    "SELECT cause, reserve_msat FROM payments WHERE agent = :agent AND state = 'open' AND cause LIKE :ending"
)


def cause_for(goal_id: int, cause: str) -> str:
    return f"{cause}-goal-{goal_id}" if goal_id else cause


def goal_of(cause: str) -> int:
    """0 if it is for no single goal."""
    found = _FOR_GOAL.fullmatch(cause)
    return int(found[1]) if found else 0


def left_msat(tx: Tx, cause: str) -> int | None:
    """What is neither spent nor reserved. None if no budget covers the cause."""
    if not (goal_id := goal_of(cause)):
        return None
    sql = "SELECT budget_msat - spent_msat FROM goals WHERE agent = :agent AND id = :id AND budget_msat"
    if (unspent_msat := tx.value(sql, id=goal_id)) is None:
        return None
    held = tx.rows(_HELD, ending=cause_for(goal_id, "%"))
    return int(unspent_msat - sum(msat for holder, msat in held if goal_of(holder)))


def covers(tx: Tx, cause: str, more_msat: int) -> bool:
    left = left_msat(tx, cause)
    return left is None or more_msat <= left


def charge(tx: Tx, cause: str, msat: int) -> None:
    """In the transaction that ends its reservation."""
    if msat and (goal_id := goal_of(cause)):
        sql = "UPDATE goals SET spent_msat = spent_msat + :msat WHERE agent = :agent AND id = :id AND budget_msat"
        if tx.execute(sql, id=goal_id, msat=msat).rowcount:
            tx.save()
