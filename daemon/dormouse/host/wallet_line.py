"""An agent's connection to its wallet. One to a server stays open while the agent is put away."""

from collections.abc import Callable

from anyio.abc import TaskGroup

from dormouse.base.scheduler import Scheduler, Tasks
from dormouse.books.treasury import Treasury
from dormouse.host.play_wallet import PlayWallet
from dormouse.wallets.base import Wallet, as_ecash


def is_local(wallet: Wallet) -> bool:
    """Its money is in the agent's own tables, so it is a part of the agent."""
    return isinstance(wallet, PlayWallet) or as_ecash(wallet) is not None


class WalletLine:
    """Whoever has the agent in hand sets `treasury`, which hears of the wallet's news, and `on_failure`."""

    __slots__ = ("on_failure", "tasks", "treasury", "wallet")

    def __init__(
        self, wallet: Wallet, treasury: Treasury, on_failure: Callable[[Exception], None], scheduler: Scheduler
    ) -> None:
        self.wallet, self.treasury, self.on_failure = wallet, treasury, on_failure
        self.tasks = Tasks(scheduler, self._fail)

    def open(self, group: TaskGroup) -> None:
        self.tasks.open(group)
        self.wallet.watch(self.tasks, self._hint)

    def _hint(self) -> None:
        self.treasury.hint()

    def _fail(self, error: Exception) -> None:
        self.on_failure(error)
