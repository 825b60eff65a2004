"""The agent's purchases as the owner sees them, at the terminal and with `/purchases`."""

from dataclasses import dataclass
from hashlib import sha256

from dormouse.base.errors import NotFoundError, UsageError
from dormouse.books import payments, wording
from dormouse.books.payments import FAILED, OPEN, Intent
from dormouse.config.settings import Settings
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Effect, Tx
from dormouse.work.buying import claims
from dormouse.work.buying.claims import Claim

ID_CHARS = 8
SHOWN_IN_DM = 10  # besides those that were not delivered
UNDELIVERED = "undelivered"


@dataclass(frozen=True, slots=True)
class Listed:
    id: str
    at: int
    amount_msat: int
    seller: str
    state: str
    problem: str

    def as_line(self, settings: Settings) -> str:
        amount = wording.sats(self.amount_msat / MSAT_PER_SAT, settings)
        return f"{amount} to {self.seller}: {self.state}. {self.problem}".strip()


def purchases(tx: Tx) -> list[Listed]:
    """Oldest first. A seller who did not deliver is remembered for longer than the payment."""
    paid = {intent.id: intent for intent in payments.of_services(tx)}
    owed = {claim.id: claim for claim in claims.unfinished(tx)}
    found = [_listed(paid.get(key) or owed[key], owed.get(key)) for key in paid | owed]
    return sorted(found, key=lambda each: each.at)


def _listed(record: Intent | Claim, claim: Claim | None) -> Listed:
    seller, paying = (record.payee, record.state) if isinstance(record, Intent) else (record.seller, "")
    problem = (claim and claim.problem) or ""
    fetching = UNDELIVERED if problem else "awaited" if claim else "closed"
    state = {OPEN: "paying", FAILED: "not paid"}.get(paying, fetching)
    return Listed(_short_id(record.id), record.created_at, record.amount_msat, seller, state, problem)


def _short_id(purchase_id: str) -> str:
    return sha256(purchase_id.encode()).hexdigest()[:ID_CHARS]


def find_claim(tx: Tx, written_id: str) -> Claim:
    for claim in claims.unfinished(tx):
        if _short_id(claim.id) == written_id.strip().lstrip("#").lower():
            return claim
    raise NotFoundError("No purchase that lacks its result has that ID. `dormouse purchase list` shows them.")


def obey(tx: Tx, argument: str, settings: Settings) -> tuple[str, Effect | None]:
    """The answer to `/purchases`, and its change."""
    verb, _, seller = " ".join(argument.split()).partition(" ")
    if verb.lower() == "forgive" and seller:
        name = claims.held_against(tx, seller)
        return f"Nothing is held against {name} now.", lambda tx: claims.forgive(tx, name)
    if verb.lower() not in ("", "list"):
        raise UsageError("Send /purchases to list them, or /purchases forgive SELLER.")
    found = purchases(tx)
    shown = [each for each in found[:-SHOWN_IN_DM] if each.problem] + found[-SHOWN_IN_DM:]
    lines = [each.as_line(settings) for each in shown]
    if any(each.problem for each in shown):
        lines.append("\nI ask before I pay again whoever did not deliver. To end that: /purchases forgive SELLER")
    return "\n".join(lines) or "I have bought nothing in the last 30 days.", None
