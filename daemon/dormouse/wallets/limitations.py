"""What a wallet cannot do, in the words that `doctor` and `status` show."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limitation:
    """Something that a wallet cannot do, and what to do about it. `doctor` and `status` show both."""

    what: str
    fix: str

    def __str__(self) -> str:
        return f"{self.what} {self.fix}"


def forbidden(method: str, loss: str) -> Limitation:
    return Limitation(f"The wallet connection may not {loss}.", f"In the wallet, allow it to use {method}.")


def no_invoices(words: str) -> Limitation:
    return Limitation(
        f"The wallet made no invoice when asked, so the agent cannot sell replies or take zaps. {words}",
        "Check the node or funding source behind it.",
    )


NO_LIST = forbidden("list_transactions", "list payments, so some will show in the balance and not in the ledger")
NO_DESCRIPTION_HASH = Limitation(
    "The wallet puts no description hash in its invoices. The agent's own Lightning address gives plain ones, "
    "which some payers' wallets refuse, and whose zaps some clients do not show.",
    "If that matters, use the wallet's own address: set profile.lud16, and run without --public-url.",
)
NO_SMALL_INVOICES = Limitation(
    "The wallet refuses an invoice for 1 sat, so small zaps and prices may not be payable.",
    "Keep prices above the least that its funding source takes.",
)
CAPPED_BALANCE = Limitation(
    "The wallet shows no more than what is left of the connection's daily budget. "
    "Above that, the agent counts only the payments that it has seen.",
    "If it should see more, give it a connection with no budget.",
)
NAMELESS_TRANSFERS = Limitation(
    "The wallet lists transfers with other Spark wallets without their invoice, so those buy no credit or zap receipt.",
    "To sell replies to their users, use another wallet.",
)
NO_LOCKS = Limitation(
    "The mint cannot lock ecash to a key (NUT-11), so anyone who sees a nutzap can take it.",
    "To send and take nutzaps, use another mint.",
)
UNLISTED_FEE = Limitation(
    "The wallet does not list its own service fee, which shows as a difference from the ledger.",
    "The balance is right, so nothing needs mending.",
)
