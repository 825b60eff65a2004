"""All that is changed to make virtual days cheap. None of it changes a rule."""

from contextlib import contextmanager
from functools import cache
from hashlib import sha256

import pytest

from dormouse.agent import heartbeat
from dormouse.clock import HOUR, MINUTE
from dormouse.invoices import Invoice
from dormouse.nostr import connection, curve, dm, pool
from tests.support import fakes

LOOK_SECONDS = 6 * HOUR  # the operator's commands wake the host, as its next look would

# Timers that fire when nothing happens. They only delay the noticing of a dead socket or a moved clock.
_STRETCHED = [
    (connection, "PROBE_SECONDS", HOUR),
    (pool, "CLOCK_CHECK_SECONDS", 15 * MINUTE),
    (heartbeat, "LONGEST_SLEEP_SECONDS", HOUR),
]


@contextmanager
def quickened(*, real_timers):
    with pytest.MonkeyPatch.context() as patch:
        # The cryptography is real, but each result is worked out once.
        patch.setattr(dm, "unwrap", cache(dm.unwrap))
        patch.setattr(curve, "verify", cache(curve.verify))
        patch.setattr(curve.KeyPair, "shared_x", _once_for_each_pair(curve.KeyPair.shared_x))
        patch.setattr(fakes, "sign_invoice", _unsigned_invoice)
        for module, name, seconds in () if real_timers else _STRETCHED:
            patch.setattr(module, name, seconds)
        yield


def _unsigned_invoice(preimage, amount_msat, memo, now, expiry_seconds, hashed_description, network):
    """The daemon only passes its own invoices on, and encoding a real one costs as much as a whole message."""
    payment_hash = sha256(preimage).hexdigest()
    return Invoice(f"lnbcrt{payment_hash}", payment_hash, amount_msat, network, now, now + expiry_seconds, memo, None)


def _once_for_each_pair(shared_x):
    known = {}

    def remembered(ours, theirs):
        pair = frozenset((ours.public, theirs))
        if pair not in known:
            known[pair] = shared_x(ours, theirs)
        return known[pair]

    return remembered
