"""Finds an agent's highest complete snapshot, given its key and at least one relay."""

import json
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

import anyio

from dormouse.base.errors import DormouseError, NotFoundError, RelayError
from dormouse.base.waiting import owned_tasks
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.keys import Keys
from dormouse.nostr.relay_lists import newest, read_relays, write_relays
from dormouse.relays.client import RelayClient
from dormouse.state import format as state_format
from dormouse.state.format import Head, NewerFormatError, Part
from dormouse.state.snapshot import FoundPack, Snapshot

RELAY_PATIENCE_SECONDS = 120  # for one relay's whole answer; a silent one is given up much sooner
PROGRESS_SECONDS = 5
MAX_SLOTS = 20_000  # two snapshots of the largest size
NAMES_AT_ONCE = 10  # khatru finds nothing for a filter with more tag values


@dataclass(frozen=True, slots=True)
class Found:
    snapshot: Snapshot
    highest: state_format.Position  # of any head, complete or not
    silent: dict[str, str]  # relays that did not answer, and why
    documents: Sequence[bytes] = ()  # their text, which only a backup holds


class NothingStoredError(NotFoundError):
    def __init__(self, silent: dict[str, str]) -> None:
        unheard = f" These did not answer, and might: {', '.join(silent)}." if silent else ""
        super().__init__(f"The relays that answered hold no state for this key. Check the key and the relays.{unheard}")
        self.silent = silent


async def own_events(client: RelayClient, url: str, pubkey: str, others: Iterable[int]) -> AsyncIterator[Event]:
    """All the agent's state on one relay, and its events of the `others` kinds.

    Paging goes by date, so it can miss some of the many parts that share a second. Those are asked for by name.
    """
    found: set[str] = set()
    async for page in client.history(url, {"kinds": [*others, kinds.AGENT_STATE], "authors": [pubkey]}):
        for event in page:
            if event.kind == kinds.AGENT_STATE:
                found.add(event.tag("d") or "")
            yield event
            if len(found) >= NAMES_AT_ONCE:  # megabytes of them must not hold up everything else
                await anyio.lowlevel.checkpoint()
    asked: set[str] = set()
    while len(found) >= NAMES_AT_ONCE:
        end = max(state_format.slot_of(name) or 0 for name in found) + NAMES_AT_ONCE
        names = chain([state_format.HEAD], map(state_format.slot_name, range(min(end + 1, MAX_SLOTS))))
        if not (batch := list(islice((n for n in names if n not in found and n not in asked), NAMES_AT_ONCE))):
            return
        asked.update(batch)
        for event in await client.query(url, {"kinds": [kinds.AGENT_STATE], "authors": [pubkey], "#d": batch}):
            found.add(event.tag("d") or "")
            yield event


async def find_snapshot(
    keys: Keys,
    urls: Sequence[str],
    client_for: Callable[[Sequence[str]], RelayClient],
    progress: Callable[[str], None],
) -> Found:
    """Also asks the relays that the agent itself names, in its lists or in its settings."""
    events: dict[str, Event] = {}
    silent: dict[str, str] = {}
    asked: set[str] = set()
    received: dict[str, int] = {}  # bytes, from each relay that is still being asked

    async def ask(client: RelayClient, url: str) -> None:
        received[url] = 0
        try:
            with anyio.fail_after(RELAY_PATIENCE_SECONDS):
                async for event in own_events(client, url, keys.pubkey, [kinds.RELAY_LIST]):
                    events[event.id] = event
                    received[url] += len(event.content)
            progress(f"{url} answered with {received[url] / 1000:,.0f} kB")
        except (RelayError, TimeoutError) as error:
            silent[url] = str(error) or "too slow"
            progress(f"{url} did not answer: {silent[url]}")
        del received[url]

    async def tell_of_slow_ones() -> None:
        while True:
            await anyio.sleep(PROGRESS_SECONDS)
            for url, size in received.items():
                progress(f"Still waiting for {url}: {size / 1000:,.0f} kB so far")

    snapshot, heads = None, list[Head]()
    unasked = list(urls)
    while unasked:
        asked.update(unasked)
        client = client_for(unasked)
        async with owned_tasks() as teller, anyio.create_task_group() as tasks:
            teller.start_soon(tell_of_slow_ones)
            for url in unasked:
                tasks.start_soon(ask, client, url)
        snapshot, heads = best_snapshot(keys, events.values())
        unasked = [url for url in _named_relays(events.values(), heads) if url not in asked]

    if snapshot:
        return Found(snapshot, heads[0].position, silent)
    if len(silent) == len(asked):
        raise RelayError(f"No relay answered, so nothing is known about this agent. {' '.join(silent.values())}")
    if heads:
        raise DormouseError("The relays hold only part of this agent's state. Try again, or name more of its relays.")
    if any(map(state_format.is_head, events.values())):
        raise DormouseError("The relays hold a state for this key that Dormouse cannot read. Another program wrote it.")
    raise NothingStoredError(silent)


def best_snapshot(keys: Keys, events: Iterable[Event]) -> tuple[Snapshot | None, list[Head]]:
    """The highest snapshot whose parts are all among the events, and every head, highest first."""
    heads: list[Head] = []
    parts: dict[tuple[str, int], tuple[Part, str]] = {}
    for event in events:
        if event.kind != kinds.AGENT_STATE:
            continue
        if state_format.is_head(event):
            if head := state_format.open_head(keys, event):
                heads.append(head)
            elif state_format.is_newer(event):
                raise NewerFormatError
        elif part := state_format.open_part(keys, event.content):
            # A relay that was away may still have words that have been forgotten.
            known, _ = parts.get((part.pack_id, part.index), (part, ""))
            if part.erased >= known.erased:
                parts[part.pack_id, part.index] = part, event.content
    heads.sort(key=lambda head: head.position, reverse=True)
    for head in heads:
        if head.version > state_format.VERSION:
            raise NewerFormatError
        try:
            return _assemble(head, parts), heads
        except (KeyError, ValueError, TypeError):
            continue
    return None, heads


def _assemble(head: Head, parts: dict[tuple[str, int], tuple[Part, str]]) -> Snapshot:
    first, *lines = state_format.unpack_lines(head.body)
    header = json.loads(first)
    packs = []
    for listed in header.pop("packs"):
        found = {slot: parts[listed["id"], index] for index, slot in enumerate(listed["slots"])}
        packed = state_format.unpack_lines(b"".join(part.data for part, _ in found.values()))
        dropped = set(listed["dropped"])
        lines += [line for index, line in enumerate(packed) if line and index not in dropped]
        contents = {slot: content for slot, (_, content) in found.items()}
        packs.append(FoundPack(listed["id"], packed, dropped, contents))
    # In format 1, a record that was dropped, packed anew and then came back is there twice.
    return Snapshot(head.position, head.saved_at, header, list(dict.fromkeys(lines)), packs, head.version)


def _named_relays(events: Iterable[Event], heads: list[Head]) -> list[str]:
    named: list[str] = []
    if listing := newest(event for event in events if event.kind == kinds.RELAY_LIST):
        named += write_relays(listing) + read_relays(listing)
    for head in heads:  # one that lacks parts may name the very relay that has them
        with suppress(KeyError, ValueError, TypeError):
            named += json.loads(state_format.unpack_lines(head.body)[0])["settings"]["nostr"]["relays"]
    return list(dict.fromkeys(named))
