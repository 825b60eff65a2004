"""Makes a run depend on its seed alone."""

import os
import random
from contextlib import contextmanager

import pytest
from anyio._backends import _asyncio as anyio_backend


class _OrderedSet(dict):
    def __init__(self, members=()):
        super().__init__(dict.fromkeys(members))

    def add(self, member):
        self[member] = None

    def remove(self, member):
        del self[member]

    def discard(self, member):
        self.pop(member, None)


@contextmanager
def seeded(seed):
    """Keys, nonces and jitter come from the seed. Nothing made in here is a secret."""
    entropy = random.Random(f"entropy {seed}").randbytes
    before = random.getstate()
    random.seed(f"jitter {seed}")
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "urandom", entropy)
            patch.setattr(random, "_urandom", entropy)  # where `secrets` draws from
            # anyio keeps a scope's tasks in sets, and would cancel them in the order of their addresses.
            patch.setattr(anyio_backend, "set", _OrderedSet, raising=False)
            yield
    finally:
        random.setstate(before)
