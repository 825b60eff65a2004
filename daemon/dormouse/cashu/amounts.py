"""Amounts as coins."""

from collections.abc import Iterable

from dormouse.cashu.errors import InvalidCashuError

MAX_COINS = 1000  # in a token or a request; Nutshell takes no more

_POWERS_OF_TWO = tuple(2**power for power in range(64))


def split(amount: int, denominations: Iterable[int] | None = None) -> list[int]:
    """The fewest coins, smallest first: any other order would tell the mint which are change."""
    coins: list[int] = []
    for coin in sorted(_POWERS_OF_TWO if denominations is None else denominations, reverse=True):
        if coin <= amount:
            times, amount = divmod(amount, coin)
            if len(coins) + times > MAX_COINS:
                raise InvalidCashuError(f"The amount needs more than {MAX_COINS} of the mint's coins.")
            coins += [coin] * times
    if amount:
        raise InvalidCashuError("The mint's coins cannot make up the amount.")
    return coins[::-1]


def blank_count(overpaid: int) -> int:
    """How many blank outputs (NUT-08) hold any change up to `overpaid`."""
    return max(overpaid, 0).bit_length()
