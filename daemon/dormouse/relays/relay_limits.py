"""A relay's NIP-11 sizes: read when first asked for, kept, and never waited for long."""

import math
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import anyio
from anyio.abc import TaskGroup

from dormouse.base.clock import HOUR, MINUTE
from dormouse.base.waiting import loop_time
from dormouse.relays.relay_types import DEFAULT_MAX_EVENT_BYTES, RelayLimits

# A reply waits for this, once. The fetch goes on behind it.
WAIT_SECONDS = 2
FETCH_SECONDS = 20
KEEP_SECONDS = 6 * HOUR
KEEP_NOTHING_SECONDS = 15 * MINUTE
# Smaller claims are raised to these, or a stranger's relay could have one reply cut into thousands.
LEAST_EVENT_BYTES = 4096
LEAST_CONTENT_CHARS = 2048

_ENVELOPE_BYTES = len('["EVENT",]')


def limits_from(document: Mapping[str, Any]) -> RelayLimits:
    limitation = document.get("limitation")
    if not isinstance(limitation, dict):
        return RelayLimits()
    stated = {name: value for name, value in limitation.items() if type(value) is int and value > 0}
    event_bytes = DEFAULT_MAX_EVENT_BYTES
    if message_bytes := stated.get("max_message_length"):
        # Never above the default: strfry states its frame size, which is twice what an event may have.
        event_bytes = min(max(message_bytes - _ENVELOPE_BYTES, LEAST_EVENT_BYTES), event_bytes)
    content_chars = stated.get("max_content_length")
    return RelayLimits(
        event_bytes,
        content_chars and max(content_chars, LEAST_CONTENT_CHARS),
        stated.get("max_subscriptions"),
    )


class LimitsCache:
    def __init__(self, fetch: Callable[[], Awaitable[Mapping[str, Any]]], tasks: TaskGroup) -> None:
        self.known = RelayLimits()
        self._fetch = fetch
        self._tasks = tasks
        self._fresh_until = -math.inf
        self._settled = anyio.Event()

    async def get(self) -> RelayLimits:
        if loop_time() >= self._fresh_until:
            self._fresh_until = math.inf
            self._tasks.start_soon(self._refresh)
        if not self._settled.is_set():
            with anyio.move_on_after(WAIT_SECONDS):
                await self._settled.wait()
            self._settled.set()
        return self.known

    async def _refresh(self) -> None:
        document: Mapping[str, Any] = {}
        with anyio.move_on_after(FETCH_SECONDS):
            document = await self._fetch()
        if document:
            self.known = limits_from(document)
        self._fresh_until = loop_time() + (KEEP_SECONDS if document else KEEP_NOTHING_SECONDS)
        self._settled.set()
