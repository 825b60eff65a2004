"""The files that strangers may bring in a day. One that is no picture costs no tick, so no other limit counts it."""

from dormouse.books import ledger
from dormouse.books.limits import today
from dormouse.config.settings import Settings
from dormouse.jobs import inbox
from dormouse.jobs.job import Rank
from dormouse.store import agents
from dormouse.store.connection import Tx

FOR_EACH_SENDER = 100
FOR_A_CUSTOMER = 1000
FOR_ALL_BUT_CUSTOMERS = 500


def take(tx: Tx, sender: str, wanted: int, settings: Settings, now: int) -> int:
    """How many of them are granted. A negative number gives that many back."""
    rank, day, own = inbox.rank_of(tx, sender, settings), today(agents.load(tx), now), f"files of {sender}"
    if rank is Rank.OWN:
        return wanted
    limits = {own: FOR_A_CUSTOMER} if rank is Rank.PAID else {own: FOR_EACH_SENDER, "files": FOR_ALL_BUT_CUSTOMERS}
    granted = min(wanted, *(max(0, limit - ledger.spent(tx, day, who).ticks) for who, limit in limits.items()))
    for who in limits if granted else ():
        ledger.tally(tx, day, who, ticks=granted, msat=0)
    return granted
