"""An event loop whose time jumps to the next timer whenever every task is waiting.

Nothing on it may wait for a thread or a real socket: time would run on without them.
"""

import asyncio
import contextvars
import selectors

import anyio

START = 1_800_000_000


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise RuntimeError("Deadlock: every task is waiting and no timer is set")
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jumping = _JumpingSelector()
        super().__init__(self._jumping)
        # After some months, a float can no longer tell the default nanosecond apart.
        self._clock_resolution = 1e-6

    def time(self):
        return self._jumping.now

    def call_at(self, when, callback, *args, context=None):
        # A timer within the resolution fires with no time passing, so waiting out a rounding error would never end.
        if when > self.time():
            when = max(when, self.time() + 2 * self._clock_resolution)
        return super().call_at(when, callback, *args, context=context)


def run_virtual(async_fn, *args):
    """In an empty context, since a longer-lived async fixture leaves word in this one that a loop is running."""
    return contextvars.Context().run(anyio.run, async_fn, *args, backend_options={"loop_factory": VirtualLoop})


class VirtualClock:
    """A `Clock` that follows the running loop. Give the relays another than the one that you skew."""

    def __init__(self, start=START, skew=0.0):
        self.start = start
        self.skew = skew

    def __call__(self):
        return self.start + self.skew + anyio.current_time()

    def jump(self, seconds):
        """Moves the date but not loop time, as setting the clock or suspending the machine does."""
        self.skew += seconds
