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
    jitter = random.Random(f"jitter {seed}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "urandom", entropy)
        patch.setattr(random, "_urandom", entropy)  # where `secrets` draws from
        # Not the shared generator: a library that is imported on first use draws from it, in that run alone.
        for name in ("random", "randrange", "uniform"):
            patch.setattr(random, name, getattr(jitter, name))
        # anyio keeps a scope's tasks in sets, and would cancel them in the order of their addresses.
        patch.setattr(anyio_backend, "set", _OrderedSet, raising=False)
        yield
