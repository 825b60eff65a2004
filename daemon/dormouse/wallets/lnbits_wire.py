"""What LNbits' replies mean. Pure."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from dormouse.lightning.invoices import MAX_AMOUNT_MSAT
from dormouse.wallets.base import Outcome, Payment, PayState
from dormouse.wallets.checks import proven_preimage

_STATES = {"success": PayState.SETTLED, "failed": PayState.FAILED}


@dataclass(frozen=True, slots=True)
class Row:
    payment: Payment
    """Money only once the state is SETTLED. Until then its fee is the reserve."""
    state: PayState
    preimage: str = field(repr=False)
    """No proof of anything: an unpaid invoice has it too."""
    dates_settling: bool = True
    """Whether it shows a server that moves a row's date when it settles. Those up to 1.4.0 do not."""

    @property
    def is_outgoing(self) -> bool:
        return self.payment.amount_msat < 0

    @property
    def outcome(self) -> Outcome:
        return Outcome(
            self.state, self.payment.fee_msat if self.state is PayState.SETTLED else 0, preimage=self.preimage
        )


def read_row(body: object) -> Row | None:
    match body:
        case {
            "payment_hash": str(payment_hash),
            "amount": int(amount_msat),
            "fee": int(fee_msat),
            "status": str(status),
            "updated_at": str(changed),
            **rest,
        }:
            changed_at, created_at = _date(changed), _date(rest.get("created_at"))
            if changed_at is None or max(abs(amount_msat), abs(fee_msat)) > MAX_AMOUNT_MSAT:
                return None
            payment = Payment(
                payment_hash=payment_hash.lower(),
                amount_msat=amount_msat,
                fee_msat=abs(fee_msat),  # routing fees are negative and service fees positive
                settled_at=changed_at,
                memo=str(rest.get("memo") or ""),
                description=_description(rest.get("extra")),
            )
            preimage = proven_preimage(rest.get("preimage"), payment.payment_hash)
            # external_id came with 1.6. A new row's two dates are taken one after the other, so may be a second apart.
            dates_settling = "external_id" in rest or created_at is None or changed_at > created_at + 1
            return Row(payment, _STATES.get(status, PayState.PENDING), preimage, dates_settling)
    return None


def rules_out_payment(status: int, body: object) -> bool:
    """Whether LNbits itself, and not a proxy, says that this request is over and started nothing that may yet pay.

    "success" is among these: it is said of an invoice that some wallet on the server had paid before.
    """
    match status, body:
        case 520, {"status": "failed" | "success", "detail": str()}:
            return True
        case 200 | 201, _:
            return (row := read_row(body)) is not None and row.state is PayState.FAILED
        case 429, {"error": str()}:
            return True
        case 400 | 401 | 403 | 404, _:
            return bool(detail_of(body))
    return False


def detail_of(body: object) -> str:
    match body:
        case {"detail": str(words)} | {"detail": [{"msg": str(words)}, *_]}:
            return words
    return ""


def _date(text: object) -> int | None:
    try:
        moment = datetime.fromisoformat(str(text))
    except ValueError:
        return None
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def _description(extra: object) -> str:
    match extra:
        case {"nostr": str(text)} | {"hashed_description": str(text)}:  # the lnurlp extension's, and ours
            return text
    return ""
