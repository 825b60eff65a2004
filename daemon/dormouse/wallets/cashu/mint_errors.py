"""The two ways in which a request to a mint fails. The mint's own words are never passed on: they can quote coins."""

from enum import IntEnum

from dormouse.base.errors import WalletError


class Code(IntEnum):
    """The reasons that the NUTs number, and the two that Nutshell gives instead of some."""

    UNSTATED = 0
    NOT_ALLOWED = 10000
    INVALID_PROOF = 10001
    INVALID_TRANSACTION = 11000
    SPENT = 11001
    PROOFS_PENDING = 11002
    OUTPUTS_SIGNED = 11003
    OUTPUTS_PENDING = 11004
    UNBALANCED = 11005
    AMOUNT_OUT_OF_RANGE = 11006
    DUPLICATE_INPUTS = 11007
    DUPLICATE_OUTPUTS = 11008
    NO_AMOUNT = 11011
    KEYSET_UNKNOWN = 12001
    KEYSET_INACTIVE = 12002
    KEYSET_EXPIRED = 12003
    QUOTE_UNPAID = 20001
    QUOTE_ISSUED = 20002
    MINTING_DISABLED = 20003
    PAYMENT_FAILED = 20004
    QUOTE_PENDING = 20005
    INVOICE_PAID = 20006
    QUOTE_EXPIRED = 20007
    QUOTE_SIGNATURE = 20008


_REASONS: dict[int, str] = {
    Code.INVALID_PROOF: "it did not sign this ecash",
    Code.SPENT: "the ecash is already spent",
    Code.PROOFS_PENDING: "the ecash is part of a payment in flight",
    Code.OUTPUTS_SIGNED: "it has signed these coins before",
    Code.OUTPUTS_PENDING: "it is already signing these coins",
    Code.UNBALANCED: "the amounts and its fee do not add up",
    Code.AMOUNT_OUT_OF_RANGE: "the amount is outside its limits",
    Code.NO_AMOUNT: "the invoice has no amount",
    Code.KEYSET_UNKNOWN: "it does not know the keyset",
    Code.KEYSET_INACTIVE: "it has retired the keyset",
    Code.KEYSET_EXPIRED: "the keyset has expired",
    Code.QUOTE_UNPAID: "its invoice is not paid",
    Code.QUOTE_ISSUED: "it has already issued the ecash for this invoice",
    Code.MINTING_DISABLED: "it takes no deposits now",
    Code.PAYMENT_FAILED: "the Lightning payment failed",
    Code.QUOTE_PENDING: "it is still working on an earlier request",
    Code.INVOICE_PAID: "the invoice is already paid",
    Code.QUOTE_EXPIRED: "its quote has expired",
    Code.QUOTE_SIGNATURE: "the quote is locked to another key",
}


class MintRefusedError(WalletError):
    """The mint did not carry out this request. An earlier copy of it may be the reason."""

    def __init__(self, code: int, mint: str = "The mint") -> None:
        reason = f": {_REASONS[code]}" if code in _REASONS else ""
        super().__init__(f"{mint} refused{reason}" + (f" (code {code})." if code else "."))
        self.code = code


class MintUnknownError(WalletError):
    """No answer that can be relied on. Unless `sent` is False, the mint may have acted."""

    def __init__(
        self,
        predicate: str,
        mint: str = "The mint",
        *,
        sent: bool = True,
        answered: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(f"{mint} {predicate}.")
        self.sent = sent
        self.answered = answered
        """The mint reported an error with no code. It is done with the request, so asking it settles the rest."""
        self.retry_after = retry_after
