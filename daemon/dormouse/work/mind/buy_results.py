"""A purchase as the model, a block, a handler and the owner are told of it."""

from dataclasses import replace

from dormouse.base.text import shortened
from dormouse.books.payments import OPEN, SETTLED
from dormouse.config.senders import OPERATOR
from dormouse.config.settings import Settings
from dormouse.store.connection import Tx
from dormouse.work.buying.bought import Bought, bounded
from dormouse.work.buying.wording import failure_text, receipt
from dormouse.work.mind import conversations, goals
from dormouse.work.mind.action_base import MAX_RESULT_CHARS, Result
from dormouse.work.mind.buy_action import Buy
from dormouse.work.mind.conversations import Turn, person_of

GOALS_RESULT_CHARS = 3000  # each tick for the goal pays for it, until the model rewrites its progress


def result_of(bought: Bought, settings: Settings) -> Result:
    if bought.result is not None:
        heading = f"{receipt(bought, settings)}. The seller's answer:\n"
        answer, max_chars = bounded(bought.result), len(heading) + MAX_RESULT_CHARS
        return Result(
            heading + answer, True, bought.close, max_chars=max_chars, bought=answer, paid_msat=bought.paid_msat
        )
    text, state = failure_text(bought, settings), bought.intent and bought.intent.state
    if state not in (OPEN, SETTLED):
        reason = bought.problem or "the wallet could not make the payment"
        return Result(text, bool(bought.words), outcome="failed", reason=reason)
    outcome = OPEN if state == OPEN else "undelivered"
    return Result(text, bool(bought.words), outcome=outcome, reason=bought.problem, paid_msat=bought.paid_msat)


def after_approval(result: Result, order: Buy, settings: Settings, now: int) -> Result:
    """The job that asked has ended, so the result goes where its successor will look: its goal, or the owner's talk."""

    def hand_over(tx: Tx) -> None:
        if result.effect:
            result.effect(tx)
        if not order.goal:
            turn = Turn("assistant", shortened(result.text, result.max_chars), result.untrusted)
            conversations.add_turns(tx, person_of(OPERATOR, settings), [turn], public=False, now=now)
        elif result.outcome == "done" and (goal := next((g for g in goals.every(tx) if g.id == order.goal), None)):
            progress = f"{goal.progress[: goals.MAX_PROGRESS_CHARS]} Your purchase was approved. {result.text}"
            told = replace(goal, progress=shortened(progress.strip(), GOALS_RESULT_CHARS), untrusted=True, reads=True)
            goals.save(tx, replace(told, status="active", due_at=min(goal.due_at, now)))

    return replace(result, effect=hand_over)
