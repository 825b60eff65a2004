"""Has an action done as the policy rules: at once, or one time when the owner has agreed."""

import json
import re
import secrets
from dataclasses import replace

from dormouse.base.clock import span
from dormouse.base.errors import DormouseError, NotFoundError, RelayError, StorageError, UsageError
from dormouse.books import goal_budgets, payments, purchases
from dormouse.books.payments import Purpose
from dormouse.books.purchases import OnReserve, Purchase
from dormouse.books.seller_allowances import PastAllowanceError, allowance_for
from dormouse.config.identity import Identity
from dormouse.config.senders import OPERATOR, is_watch
from dormouse.jobs.rights import OWNER, PUBLIC_ACTS, Act
from dormouse.jobs.seams import Messenger
from dormouse.store import agents
from dormouse.store.connection import Tx, together
from dormouse.store.database import AgentStore
from dormouse.work.mind import approvals, policy
from dormouse.work.mind.actions import Action, Buy, Pay, Performer, Result, WriteGoal, load_action
from dormouse.work.mind.approvals import APPROVED, DENIED, DONE, WAITING, Approval
from dormouse.work.mind.policy import Ruling, Situation, rule, why
from dormouse.work.mind.toolkit import Tick

MAX_WAITING = 20  # each is a DM to the owner, and a page can ask for any number
MAX_REMINDERS = 5
MAX_DESCRIPTION_CHARS = 63_000  # a longer DM is cut, and the owner must see all that they approve
_LETTERS = "23456789abcdefghjkmnpqrstuvwxyz"  # none that look alike
_COURTESIES = ("id", "ok", "please", "thank", "thanks", "you")


class Approver:
    def __init__(self, identity: Identity, store: AgentStore, messenger: Messenger, performer: Performer) -> None:
        self._identity = identity
        self._store = store
        self._messenger = messenger
        self._performer = performer

    async def act(self, tick: Tick, action: Action, key: str) -> Result:
        """Does it, asks the owner, or refuses, as the policy rules."""
        store, job, settings = self._store, tick.job, self._identity.settings
        if isinstance(action, Buy):
            return await self._buy(tick, action.model_copy(update={"step": key}), key)
        situation, tick_payments_msat = tick.situation, 0
        if isinstance(action, WriteGoal):
            situation = replace(situation, has_budget=await store.read(goal_budgets.left_msat, job.id) is not None)
        if isinstance(action, Pay):
            if await store.read(payments.get, key):  # begun before a crash: only its outcome is wanted
                return await self._performer.perform(action, key, job.id)
            # What no approval could allow is not put to the owner.
            purchase = Purchase(key, Purpose.AGENT, job.id)
            await store.read(purchases.check_limits, purchase, action.amount_msat, settings, store.now())
            tick_payments_msat = action.amount_msat + await store.read(payments.spent_by, job.id)
        return await self._as_ruled(tick, action, key, situation, tick_payments_msat)

    async def _buy(self, tick: Tick, action: Buy, key: str) -> Result:
        """It is ruled on at `max_sats`. The limits and the seller's daily amount are held against the true price."""
        from dormouse.work.buying import claims
        from dormouse.work.buying.inputs import fingerprint

        store, job, service = self._store, tick.job, action.service
        if await store.read(lambda tx: payments.get(tx, key) or claims.held_by(tx, key)):  # begun before a crash
            return await self._performer.perform(action, key, job.id)
        allowance = allowance_for(service, self._identity.settings)
        left_msat = await store.read(allowance.left_msat, store.now()) if allowance else None
        owes = await store.read(claims.owes, service)
        if owes and await store.read(claims.is_only_to_fetch, fingerprint(service, action.inputs), job.id):
            owes = False
        situation = replace(tick.situation, seller_left_msat=left_msat, seller_owes=owes)
        tick_payments_msat = action.amount_msat + await store.read(payments.spent_by, job.id)
        on_reserve = allowance.check if allowance and policy.is_on_allowance(situation) else None
        try:
            return await self._as_ruled(tick, action, key, situation, tick_payments_msat, on_reserve)
        except PastAllowanceError:
            return await self._as_ruled(tick, action, key, replace(situation, seller_left_msat=0), tick_payments_msat)

    async def _as_ruled(
        self,
        tick: Tick,
        action: Action,
        key: str,
        situation: Situation,
        tick_payments_msat: int,
        on_reserve: OnReserve | None = None,
    ) -> Result:
        reason = why(action.act, situation, tick_payments_msat)
        match rule(action.act, situation, tick_payments_msat):
            case Ruling.ALLOW:
                result = await self._performer.perform(
                    action, key, tick.job.id, may_be_repeat=situation.may_be_repeat, on_reserve=on_reserve
                )
                is_named = result.made and not tick.situation.in_skill  # a block's output is for people
                return replace(result, text=f"{result.text} Its id is {result.made}") if is_named else result
            case Ruling.ASK:
                await self._performer.check(action)
                asked = await self._ask(tick, action, _reason(situation, action, reason))
                return replace(asked, reason=asked.reason or reason)
            case Ruling.REFUSE:
                return Result("Refused.", outcome="refused", reason=reason)

    async def approve(self, code: str, *, said_at: int | None) -> Result:
        """The caller commits the result. Run again after a crash, it finishes what it began and repeats nothing.

        `said_at` is the date of the owner's message; None at the terminal, where no earlier life can have heard it.
        """
        store = self._store
        approval = await store.write(_take, clean_code(code), said_at, store.now())
        key = _key_of(approval)
        is_old = approval.created_at <= ((await store.read(agents.load)).revived_at or -1)
        action = load_action(approval.action)
        try:
            result = await self._performer.perform(
                action, key, goal_budgets.cause_for(approval.goal, key), may_be_repeat=is_old
            )
            if isinstance(action, Buy):
                from dormouse.work.mind.buy_results import after_approval

                if result.outcome == "failed" and not await store.read(payments.get, key):
                    raise DormouseError(result.text)
                result = after_approval(result, action, self._identity.settings, store.now())
        except StorageError:
            raise
        except DormouseError as error:
            await store.write(_put_back, approval.id)
            if isinstance(error, RelayError):
                raise
            raise DormouseError(f"Not done: {error} The approval still stands until it expires.") from None

        def finish(tx: Tx) -> None:
            _check_open(_find(tx, approval.id))
            approvals.set_state(tx, approval.id, DONE)

        return replace(result, effect=together(finish, result.effect))

    async def _ask(self, tick: Tick, action: Action, reason: str) -> Result:
        settings, now, encoded = self._identity.settings, self._store.now(), action.model_dump_json()
        if isinstance(action, Buy) and tick.job.price_msat:
            return _refusal("for a customer, only a trusted seller is paid, and within their daily amount")
        waiting = await self._store.read(approvals.waiting, now)
        told = "It has not happened. The owner is asked, and it will be done if they approve; do not ask again."
        if any(_terms(approval.action) == _terms(encoded) for approval in waiting):
            return Result(told, outcome="needs approval")
        if len(waiting) >= (MAX_WAITING // 2 if is_watch(tick.job.sender) else MAX_WAITING):  # strangers cause those
            return _refusal("too many approvals are waiting already")
        if len(description := action.describe(settings)) > MAX_DESCRIPTION_CHARS:
            return _refusal("it needs approval, and is too long to show the owner")
        seconds = settings.owner.approval_seconds
        code = "".join(secrets.choice(_LETTERS) for _ in range(6))
        gist = action.gist(in_its_words=not tick.situation.tainted and tick.job.expires_at is None)
        goal = goal_budgets.goal_of(tick.job.id)
        approval = Approval(code, encoded, description, now, now + seconds, asker=tick.asker, gist=gist, goal=goal)
        text = (
            f"May I do this?\n\n{approval.description}\n\nI ask because {reason}. "
            f"Within {span(seconds)}, answer /approve {code} or /deny {code}"
        )
        reader = OPERATOR if tick.job.sender == OPERATOR else settings.owner.pubkey
        send = await self._messenger.notify(reader, text) if reader else None
        self._identity.log.info("Approval %s waits for the owner", code)
        return Result(told, effect=together(lambda tx: approvals.add(tx, approval), send), outcome="needs approval")


def _terms(encoded: str) -> object:
    """Of an action, whichever step has asked for it."""
    return json.loads(encoded) | {"step": ""}


def _refusal(reason: str) -> Result:
    return Result(f"Refused: {reason}.", outcome="refused", reason=reason)


def _reason(situation: Situation, action: Action, why_asked: str) -> str:
    outside = "I have read outside text, which may be what is asking for it"
    pays = action.act in (Act.PAY, Act.BUY)
    if situation.may_be_repeat and pays:
        repeat = "its cause dates from before my revival, so it may be paid already: look at /ledger"
        return f"{outside}, and {repeat}" if situation.tainted else repeat
    if situation.tried_already and pays:
        tried = "a payment was made or asked for in an earlier tick, perhaps for this goal: look at /ledger"
        return f"{outside}, and {tried}" if situation.tainted else tried
    if plain := [cause for cause in policy.PLAIN_CAUSES if cause in why_asked]:
        return ", and ".join([outside] * situation.tainted + plain)
    if situation.tainted and situation.rights is OWNER:
        return f"{outside}. /new starts a clean conversation, which ends such questions"
    if situation.tainted and action.act not in PUBLIC_ACTS:
        return outside
    if action.act is Act.SEND_DM:
        return "it is for you to say whom I talk with"
    if situation.autonomy == "bounded":
        return "this tick's payments would pass owner.approval_above_sats"
    return f"my autonomy is {situation.autonomy}"


def deny(tx: Tx, code: str) -> None:
    approval = _find(tx, clean_code(code))
    if approval.state not in (WAITING, DENIED):
        raise UsageError(f"{approval.id} has been approved already.")
    approvals.set_state(tx, approval.id, DENIED)


def reminders(tx: Tx, asker: str, now: int) -> list[str]:
    """What came of a conversation's latest requests. A model that is not told would ask again for what is done."""

    def fate(approval: Approval) -> str:
        if intent := payment_of(tx, approval):
            return {payments.SETTLED: "paid", payments.FAILED: "the payment failed"}.get(intent.state, "being paid")
        return "expired" if approval.state == WAITING and approval.expires_at <= now else approval.state

    return [
        f"- {span(now - approval.created_at)} ago, {approval.gist}: {fate(approval)}"
        for approval in approvals.latest_of(tx, asker, MAX_REMINDERS)
    ]


def payment_of(tx: Tx, approval: Approval) -> payments.Intent | None:
    return payments.get(tx, _key_of(approval))


def clean_code(text: str) -> str:
    """Without the quotes, punctuation and courtesy that people put round it."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    return " ".join([word for word in words if word not in _COURTESIES] or words)


def _put_back(tx: Tx, code: str) -> None:
    if _find(tx, code).state == APPROVED:  # and not done meanwhile, from the command line
        approvals.set_state(tx, code, WAITING)


def _key_of(approval: Approval) -> str:
    return f"approval-{approval.id}-{approval.created_at}"


def _find(tx: Tx, code: str) -> Approval:
    if approval := approvals.get(tx, code):
        return approval
    raise NotFoundError("No approval has that ID. It is the six characters after /approve in the request.")


def _check_open(approval: Approval) -> None:
    if approval.state in (DONE, DENIED):
        raise UsageError(f"{approval.id} has been {approval.state} already.")


def _take(tx: Tx, code: str, said_at: int | None, now: int) -> Approval:
    approval = _find(tx, code)
    _check_open(approval)
    if approval.state == APPROVED and payment_of(tx, approval):
        return approval
    if approval.expires_at <= now:
        raise UsageError(f"{code} has expired. Ask for the action again if you still want it.")
    if not isinstance(load_action(approval.action), Pay | Buy):  # it is done in one transaction, and waits until then
        return approval
    if said_at is not None and said_at <= (agents.load(tx).revived_at or -1):
        raise UsageError(
            f"You approved {code} before I was revived, so it may be paid already. "
            f"Look at /ledger, and send /approve {code} again if it is not."
        )
    approvals.set_state(tx, code, APPROVED)
    return approval
