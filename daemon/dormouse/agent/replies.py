"""Turns text into signed letters: in the kind that was used, threaded, and cut to what relays take."""

import json
from contextlib import suppress

import anyio

from dormouse.agent.context import Context
from dormouse.agent.directory import Directory
from dormouse.errors import RelayError
from dormouse.nostr import kinds
from dormouse.nostr.dm import open_dm, write_dm
from dormouse.nostr.events import Event, clean_text, sign_event
from dormouse.nostr.keys import Keys
from dormouse.nostr.splitting import split_text, text_room
from dormouse.nostr.threads import parent_id
from dormouse.store import people
from dormouse.store.inbox import Trigger, TriggerKind
from dormouse.store.outbox import EVERYONE, Letter

ZAP_TAG = "payment_hash"
FITS_ANYWHERE_BYTES = 600  # twice wrapped, this stays under the smallest limit seen (4,096 characters)
SMALLEST_ROOM_BYTES = 500  # a relay that claims less must not turn one reply into hundreds of events
MAX_REPLY_CHARS = 64_000
LIMITS_PATIENCE_SECONDS = 5
MAX_AHEAD_SECONDS = 5
MAX_LEAD_SECONDS = 60  # of a burst to one reader, dated a second apart; relays refuse what is far ahead


def answered_id(keys: Keys, event: Event) -> str | None:
    """The trigger that this event answers, if the agent wrote it. Notices answer none, and carry no such tag."""
    if event.kind == kinds.GIFT_WRAP:
        message = open_dm(keys, event)
        tags = message.tags if message and message.sender == keys.pubkey else ()
    elif event.pubkey != keys.pubkey:
        return None
    elif event.kind == kinds.LEGACY_DM:
        tags = event.tags
    else:
        return parent_id(event)
    return next((tag[1] for tag in tags if len(tag) > 1 and tag[0] in ("e", ZAP_TAG)), None)


class Replies:
    def __init__(self, context: Context, directory: Directory) -> None:
        self._context = context
        self._directory = directory
        self._next_dates: dict[str, int] = {}

    async def answer(self, trigger: Trigger, text: str) -> list[Letter]:
        """Raises RelayError if the kind of DM to use is unknown and cannot be looked up."""
        # Clients sort by date, and an answer within the same second could show above its question.
        now = self._context.now()
        date = max(now, min(trigger.created_at + 1, now + MAX_AHEAD_SECONDS))
        if trigger.thread:
            kind, tags = json.loads(trigger.thread)
            return await self._notes(trigger.sender, text, kind, tags, date)
        tag = [ZAP_TAG if trigger.kind is TriggerKind.ZAP else "e", trigger.id]
        return await self._dms(trigger.sender, text, trigger.dm_kind, [tag], date)

    async def notice(self, reader: str, text: str) -> list[Letter]:
        return await self._dms(reader, text, None, [], self._context.now())

    async def post(self, text: str) -> list[Letter]:
        return await self._notes(EVERYONE, text, kinds.NOTE, [], self._context.now())

    async def dm_kind_for(self, reader: str) -> int:
        if kind := await self._context.store.run(people.last_dm_kind, reader):
            return kind
        return kinds.CHAT if await self._directory.relays_of(reader, kinds.CHAT) else kinds.LEGACY_DM

    async def _dms(self, reader: str, text: str, kind: int | None, tags: list[list[str]], date: int) -> list[Letter]:
        kind = kind or await self.dm_kind_for(reader)
        parts = await self._parts(reader, text, kind)
        date = self._in_sequence(reader, date, len(parts))
        return [
            Letter(
                reader,
                *write_dm(self._context.keys, reader, part, kind=kind, created_at=date + index, tags=tags),
            )
            for index, part in enumerate(parts)
        ]

    def _in_sequence(self, reader: str, earliest: int, parts: int) -> int:
        """A date after the reader's last DM, since clients shuffle those of one second."""
        now = self._context.now()
        self._next_dates = {key: date for key, date in self._next_dates.items() if date > now}
        date = max(earliest, min(self._next_dates.get(reader, 0), now + MAX_LEAD_SECONDS))
        self._next_dates[reader] = date + parts
        return date

    async def _notes(self, reader: str, text: str, kind: int, tags: list[list[str]], date: int) -> list[Letter]:
        return [
            Letter(reader, sign_event(self._context.keys, kind, part, tags, date + index))
            for index, part in enumerate(await self._parts(reader, text, kind))
        ]

    async def _parts(self, reader: str, text: str, kind: int) -> list[str]:
        text = clean_text(text[:MAX_REPLY_CHARS]).strip()
        if len(text.encode()) <= FITS_ANYWHERE_BYTES:
            return [text] if text else []
        rooms = [text_room(kind, 65_536, None)]

        async def ask(url: str) -> None:
            limits = await self._context.relays.limits(url)
            rooms.append(text_room(kind, limits.max_event_bytes, limits.max_content_chars))

        with anyio.move_on_after(LIMITS_PATIENCE_SECONDS):
            urls = set(self._context.own_relays)
            with suppress(RelayError):
                urls.update(await self._directory.relays_of(reader, kind) if reader else ())
            async with anyio.create_task_group() as tasks:
                for url in urls:
                    tasks.start_soon(ask, url)
        return split_text(text, max(SMALLEST_ROOM_BYTES, min(rooms)))
