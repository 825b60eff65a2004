"""Which proofs to spend, and which amounts to ask for. Pure."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from dormouse.base.clock import DAY, is_past
from dormouse.cashu.amounts import split
from dormouse.cashu.keysets import KeysetInfo
from dormouse.cashu.proofs import Proof, total

OF_EACH_AMOUNT = 2  # enough to make most sums exactly, also twice running
MAX_PROOFS = 100  # above this the small ones are merged, since each is in every snapshot
MERGED_AT_ONCE = 100
LEAVING_SECONDS = 30 * DAY  # before a keyset expires, since the agent may be stopped for some of them

FeeOf = Callable[[Sequence[Proof]], int]


def inputs_for(sats: int, proofs: Sequence[Proof], fee_of: FeeOf) -> list[Proof] | None:
    """Enough for the amount and their own fee, with little over. None if all of them are too few."""
    largest_first, fee = sorted(proofs, key=lambda proof: -proof.amount), 0
    while chosen := _covering(sats + fee, largest_first):
        if total(chosen) - fee_of(chosen) >= sats:
            return chosen
        fee = fee_of(chosen)
    return None


def _covering(sats: int, largest_first: Sequence[Proof]) -> list[Proof] | None:
    chosen: list[Proof] = []
    rest = total(largest_first)
    for proof in largest_first:
        rest -= proof.amount
        if sats > 0 and (proof.amount <= sats or rest < sats):
            chosen.append(proof)
            sats -= proof.amount
    return chosen if sats <= 0 else None


def amounts_for(sats: int, kept: Sequence[Proof], denominations: Collection[int]) -> list[int]:
    """The small amounts that the wallet lacks come first, so that a payment need not tie up a large proof."""
    have, amounts = Counter(proof.amount for proof in kept), []
    for amount in sorted(denominations):
        count = max(0, min(OF_EACH_AMOUNT - have[amount], sats // amount))
        amounts += [amount] * count
        sats -= amount * count
    return sorted(amounts + split(sats, denominations))


def lasting_ids(keysets: Iterable[KeysetInfo], now: int) -> set[str]:
    return {each.id for each in keysets if each.active and not is_past(each.final_expiry, now + LEAVING_SECONDS)}


def to_renew(proofs: Sequence[Proof], lasting: Collection[str], largest: int, fee_of: FeeOf) -> list[Proof]:
    """Those of a keyset that the mint may soon stop honouring; else the surplus of a wallet that has too many.

    Proofs of the mint's `largest` amount cannot be merged.
    """
    chosen = [proof for proof in proofs if proof.keyset_id not in lasting]
    if not chosen and len(proofs) > MAX_PROOFS:
        seen: Counter[int] = Counter()
        for proof in sorted(proofs, key=lambda proof: proof.amount):
            seen[proof.amount] += 1
            if seen[proof.amount] > OF_EACH_AMOUNT and proof.amount < largest:
                chosen.append(proof)
        if len(chosen) < MAX_PROOFS // 4:  # or the same few might be swapped again and again, each time for a fee
            return []
    chosen = chosen[:MERGED_AT_ONCE]
    return chosen if total(chosen) > fee_of(chosen) else []
