"""A purchase as the model, a block, a handler and the owner are told of it."""

from dataclasses import replace

from dormouse.base.text import quoted, shortened
from dormouse.books import wording
from dormouse.books.payments import OPEN, SETTLED
from dormouse.config.senders import OPERATOR
from dormouse.config.settings import Settings
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.work.buying.buyer import Bought, bounded
from dormouse.work.mind import conversations, goals
from dormouse.work.mind.action_base import MAX_RESULT_CHARS, Result
from dormouse.work.mind.buy_action import Buy
from dormouse.work.mind.conversations import Turn, person_of

GOALS_RESULT_CHARS = 3000  # each tick for the goal pays for it, until the model rewrites its progress


def failure_text(bought: Bought, settings: Settings, *, with_wallets_words: bool = False) -> str:
    intent, words = bought.intent, f" They say: {quoted(bought.words)}" if bought.words else ""
    if intent is None:
        return f"{bought.problem} Nothing was paid.{words}"
    if intent.state != SETTLED:
        return wording.payment_result(intent, settings, with_words=with_wallets_words)
    paid = wording.sats(intent.amount_msat / MSAT_PER_SAT, settings)
    return f"{intent.payee} was paid {paid}, but there is no result. {bought.problem}{words}"


def result_of(bought: Bought, settings: Settings) -> Result:
    if bought.result is not None:
        price = wording.sats(bought.paid_msat / MSAT_PER_SAT, settings)
        heading = f"{f'Bought for {price}' if bought.intent else 'It was free'}. The seller's answer:\n"
        answer, max_chars = bounded(bought.result), len(heading) + MAX_RESULT_CHARS
        return Result(
            heading + answer, True, bought.close, max_chars=max_chars, bought=answer, paid_msat=bought.paid_msat
        )
    text, state = failure_text(bought, settings), bought.intent and bought.intent.state
    if state not in (OPEN, SETTLED):
        reason = bought.problem or "the wallet could not make the payment"
        return Result(text, bool(bought.words), outcome="failed", reason=reason)
    text += " Asking for the same again later fetches the result, and pays nothing more."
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
