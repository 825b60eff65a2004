"""Getting an invoice with a description hash from an NWC wallet. No one request suits them all.

LND takes the hash. LDK and phoenixd take it only if no description comes with it. Core Lightning needs the
description, of any length. Primal and Electrum never put a hash in an invoice.
"""

import math
from collections.abc import Awaitable, Callable

from dormouse.base.waiting import loop_time
from dormouse.lightning.invoices import Invoice
from dormouse.wallets.checks import MAX_MEMO_BYTES, NO_HASH_SECONDS, NoDescriptionHashError, check_made_invoice, hash_of
from dormouse.wallets.nwc_channel import RefusedRequestError
from dormouse.wallets.nwc_wire import Fields

WALLET_NAME = "The NWC wallet"
_MAY_BE_THE_DESCRIPTION = frozenset({"INTERNAL", "OTHER", "BAD_REQUEST"})


class HashedInvoices:
    def __init__(self, make_invoice: Callable[[Fields, str], Awaitable[Fields]]) -> None:
        self._make_invoice = make_invoice
        self._with_text: bool | None = None  # the way that last worked
        self._hopeless_until = -math.inf

    async def make(self, amount_msat: int, expiry_seconds: int, text: str) -> Invoice:
        if loop_time() < self._hopeless_until:
            raise NoDescriptionHashError(WALLET_NAME)
        # With the text if it fits, so that the wallet's own history shows what was paid for.
        first = len(text.encode()) <= MAX_MEMO_BYTES if self._with_text is None else self._with_text
        refusals = []
        for with_text in (first, not first):
            params: Fields = {"amount": amount_msat, "expiry": expiry_seconds, "description_hash": hash_of(text)}
            try:
                made = await self._make_invoice(params | {"description": text} if with_text else params, text)
                invoice = check_made_invoice(WALLET_NAME, str(made.get("invoice")), amount_msat, text)
            except NoDescriptionHashError:
                continue
            except RefusedRequestError as refusal:
                if refusal.code not in _MAY_BE_THE_DESCRIPTION:
                    raise
                refusals.append(refusal)
                continue
            self._with_text = with_text
            return invoice
        if len(refusals) == 2:
            raise refusals[0]
        if not refusals and self._with_text is None:  # else this text may be the cause, and a stranger chose it
            self._hopeless_until = loop_time() + NO_HASH_SECONDS
        raise NoDescriptionHashError(WALLET_NAME)
