"""What came of a purchase, in a sentence. Pure."""

from dormouse.base.text import quoted
from dormouse.books import wording
from dormouse.books.payments import FAILED, SETTLED
from dormouse.config.settings import Settings
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.work.buying.bought import Bought

_AGAIN = " Asking for the same again tries to fetch the result, and pays nothing more."


def receipt(bought: Bought, settings: Settings) -> str:
    if bought.listed_msat:
        price = wording.sats(bought.listed_msat / MSAT_PER_SAT, settings)
        return f"No invoice came, so the seller may have taken its {price} from credit that was left with them"
    if bought.intent is None:
        return "It was free"
    return f"Bought {'earlier ' * bought.was_paid_earlier}for {wording.sats(bought.paid_msat / MSAT_PER_SAT, settings)}"


def failure_text(bought: Bought, settings: Settings, *, with_wallets_words: bool = False) -> str:
    """It holds outside text only if the seller's or the wallet's words are in it."""
    intent, words = bought.intent, f" They say: {quoted(bought.words)}" if bought.words else ""
    if intent is None and bought.listed_msat:
        return f"{bought.problem} {receipt(bought, settings)}. Asking for the same again is the same purchase.{words}"
    if intent is None:
        return f"{bought.problem} Nothing was paid.{words}"
    again = _AGAIN if bought.may_come and intent.state != FAILED else ""
    if intent.state != SETTLED:
        return wording.payment_result(intent, settings, with_words=with_wallets_words) + again
    paid = wording.sats(intent.amount_msat / MSAT_PER_SAT, settings)
    return f"{intent.payee} was paid {paid}, but there is no result. {bought.problem}{again}{words}"
