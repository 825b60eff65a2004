"""Reading an NWC wallet's transactions, newest first.

Wallets differ on whether the order and `from` go by an invoice's making or its settling, so `from` is not used.
They also cap pages at sizes of their own, so a short page does not end the list.
"""

import logging
import math
from collections.abc import Awaitable, Callable

from dormouse.base.clock import HOUR
from dormouse.base.errors import WalletError
from dormouse.base.waiting import loop_time
from dormouse.wallets.nwc_channel import SilentWalletError, strange_answer
from dormouse.wallets.nwc_habits import Habits
from dormouse.wallets.nwc_wire import Fields, Transaction, read_transaction, row_identity

log = logging.getLogger(__name__)

# NIP-47 advises 20. A relay drops a page that is too large for it, and the wallet then just seems silent.
PAGE_ROWS = (20, 3, 1)
SMALL_PAGES_SECONDS = HOUR
MAX_PAGES = 1000  # a wallet that never reaches the end must not fill the memory


class NwcHistory:
    def __init__(self, list_transactions: Callable[[Fields], Awaitable[Fields]]) -> None:
        self._list_transactions = list_transactions
        self._page_rows = PAGE_ROWS[0]
        self._shrunk_at = -math.inf

    async def read(
        self, params: Fields, habits: Habits, is_enough: Callable[[list[Transaction]], bool]
    ) -> list[Transaction]:
        """Pages until the end, or until what has been read `is_enough`."""
        found: list[Transaction] = []
        seen: set[str] = set()
        offset, until = 0, None
        for _ in range(MAX_PAGES):
            position = {"offset": offset} if until is None else {"until": until}
            rows = await self._page(params | position)
            # A payment that settles meanwhile pushes rows down, which repeats one and skips none.
            fresh = [row for row in rows if row_identity(row) not in seen]
            seen.update(map(row_identity, fresh))
            found += filter(None, (read_transaction(row, habits) for row in fresh))
            offset += len(rows)
            if not rows or is_enough(found):
                return found
            if until is not None or not fresh:  # the wallet ignores offsets
                if not found or until == found[-1].created_at:
                    return found
                until = found[-1].created_at
        raise WalletError(f"The NWC wallet lists more than {len(seen):,} payments in that time. Ask for a shorter one.")

    async def _page(self, params: Fields) -> list[object]:
        if loop_time() > self._shrunk_at + SMALL_PAGES_SECONDS:
            self._page_rows = PAGE_ROWS[0]
        limit = self._page_rows
        while True:
            try:
                result = await self._list_transactions(params | {"limit": limit})
                break
            except SilentWalletError:
                if limit == PAGE_ROWS[-1]:
                    raise
                limit = PAGE_ROWS[PAGE_ROWS.index(limit) + 1]
        if limit < self._page_rows:
            log.info("The NWC wallet's lists come through only in pages of %d", limit)
            self._page_rows, self._shrunk_at = limit, loop_time()
        if "transactions" not in result or not isinstance(rows := result["transactions"] or [], list):
            raise strange_answer("list_transactions")
        return rows
