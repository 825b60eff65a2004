"""All that is changed to make virtual days cheap. None of it changes a rule."""

import gc
from contextlib import contextmanager
from functools import cache
from hashlib import sha256

import pytest

from dormouse.base.clock import HOUR, MINUTE
from dormouse.cashu import curve as cashu_curve
from dormouse.cashu.seed import Seed
from dormouse.lightning import zaps
from dormouse.lightning.invoices import Invoice
from dormouse.nostr import curve, dm
from dormouse.relays import connection, pool
from dormouse.testing import wallet
from dormouse.wallets import checks, lnurl
from tests.simulation import internals

LOOK_SECONDS = 6 * HOUR  # the operator's commands wake the host, as its next look would

# Timers that fire when nothing happens. They only delay the noticing of a dead socket or a moved clock.
_STRETCHED = [
    (connection, "PROBE_SECONDS", HOUR),
    (pool, "CLOCK_CHECK_SECONDS", 15 * MINUTE),
    *internals.STRETCHED_TIMERS,
]


@contextmanager
def quickened(*, real_timers):
    with pytest.MonkeyPatch.context() as patch, _rare_collections():
        # The cryptography is real, but each result is worked out once.
        patch.setattr(dm, "unwrap", cache(dm.unwrap))
        patch.setattr(curve, "verify", cache(curve.verify))
        patch.setattr(curve.KeyPair, "shared_x", _once_for_each_pair(curve.KeyPair.shared_x))
        for name in ("hash_to_curve", "blind", "unblind"):
            patch.setattr(cashu_curve, name, cache(getattr(cashu_curve, name)))
        patch.setattr(Seed, "secret_and_r", _once_for_each_counter(Seed.secret_and_r))
        invoices = _UnsignedInvoices()
        patch.setattr(wallet, "sign_invoice", invoices.make)
        for module in (lnurl, zaps, checks, *internals.INVOICE_READERS):
            patch.setattr(module, "parse_invoice", invoices.__getitem__)
        for module, name, seconds in () if real_timers else _STRETCHED:
            patch.setattr(module, name, seconds)
        yield


@contextmanager
def _rare_collections():
    before = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)


class _UnsignedInvoices(dict):
    """Encoding or decoding a real invoice costs as much as a whole message."""

    def make(self, preimage, amount_msat, memo, now, expiry_seconds, description_hash, network):
        payment_hash = sha256(preimage).hexdigest()
        text, expires_at = f"lnbcrt{payment_hash}", now + expiry_seconds
        memo = None if description_hash else memo
        self[text] = Invoice(text, payment_hash, amount_msat, network, now, expires_at, memo, description_hash)
        return self[text]


def _once_for_each_counter(secret_and_r):
    known = {}

    def remembered(seed, keyset_id, counter):
        if (key := (seed.words, keyset_id, counter)) not in known:
            known[key] = secret_and_r(seed, keyset_id, counter)
        return known[key]

    return remembered


def _once_for_each_pair(shared_x):
    known = {}

    def remembered(ours, theirs):
        pair = frozenset((ours.public, theirs))
        if pair not in known:
            known[pair] = shared_x(ours, theirs)
        return known[pair]

    return remembered
