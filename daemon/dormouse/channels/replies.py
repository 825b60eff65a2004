"""Turns text into signed letters: in the kind that was used, threaded, and cut to what relays take."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest

import anyio

from dormouse.base.clock import MINUTE
from dormouse.base.errors import RelayError
from dormouse.config.identity import Identity
from dormouse.config.senders import OPERATOR
from dormouse.config.settings import Settings
from dormouse.jobs import earlier_life, inbox, outbox, senders
from dormouse.jobs.job import Channel, Job, Notice
from dormouse.jobs.outbox import EVERYONE, Letter
from dormouse.jobs.seams import Outcome, Receipt
from dormouse.managed import current_trace_id
from dormouse.nostr import kinds, nip44
from dormouse.nostr.dm import open_dm, write_dm
from dormouse.nostr.events import Event, clean_text, expiration_tags, sign_event
from dormouse.nostr.keys import Keys
from dormouse.nostr.marks import AUTOMATIC_TAG as AUTOMATIC_TAG
from dormouse.nostr.marks import NOTICE as NOTICE
from dormouse.nostr.marks import REPLY, UNASKED
from dormouse.nostr.references import with_text_tags
from dormouse.nostr.splitting import split_text, text_room
from dormouse.nostr.threads import parent_id
from dormouse.relays.client import RelayClient
from dormouse.relays.directory import Directory
from dormouse.store.agents import sats_rounded_up
from dormouse.store.connection import Effect, Tx, together
from dormouse.store.database import AgentStore
from dormouse.work import chat_log
from dormouse.work.mind.publishing import deeds

ZAP_TAG = "payment_hash"
JOB_TAG = "job"  # of a notice, which no event has asked for
STEP_TAG = "step"  # of a reply that does not end its job
OWN_TAG_BYTES = 300
FITS_ANYWHERE_BYTES = 600  # twice wrapped, this stays under the smallest limit seen (4,096 characters)
SMALLEST_ROOM_BYTES = 500  # a relay that claims less must not turn one reply into hundreds of events
MAX_REPLY_CHARS = 64_000
LIMITS_PATIENCE_SECONDS = 5
MAX_AHEAD_SECONDS = 5
LEAST_LIFE_SECONDS = MINUTE  # of an answer that expires with its question, so that it can still be sent and read
MAX_LEAD_SECONDS = 60  # of a burst to one reader, dated a second apart; relays refuse what is far ahead


@dataclass(frozen=True, slots=True)
class Answered:
    """What the agent's own reply says of its job."""

    job: str
    channel: Channel
    sender: str
    created_at: int
    cost_msat: int | None = None
    price_msat: int = 0
    step_id: str = ""  # if the job went on after it


def send(tx: Tx, letters: Sequence[Letter], settings: Settings, now: int) -> None:
    """They have one reader, whose rank they take."""
    if letters:
        outbox.add(tx, letters, inbox.rank_of(tx, letters[0].reader, settings), now)


def answered(keys: Keys, event: Event) -> Answered | None:
    """None if the agent did not write the event, or if it answers no job."""
    if event.kind not in (kinds.GIFT_WRAP, kinds.LEGACY_DM, kinds.NOTE, kinds.COMMENT):
        return None
    if event.kind == kinds.GIFT_WRAP:
        message = open_dm(keys, event)
        tags, date = (message.tags, message.created_at) if message and message.sender == keys.pubkey else ((), 0)
    else:
        tags, date = event.tags if event.pubkey == keys.pubkey else (), event.created_at

    def first(*names: str) -> tuple[str, ...]:
        return next((tag[1:] for tag in tags if len(tag) > 1 and tag[0] in names), ())

    is_public = event.kind in (kinds.NOTE, kinds.COMMENT)
    job_id = parent_id(event) if is_public and tags else next(iter(first("e", ZAP_TAG, JOB_TAG)), None)
    if job_id is None or not first("p"):
        return None
    reply = Answered(job_id, Channel.MENTION if is_public else Channel.DM, first("p")[0], date)
    try:
        if step := first(STEP_TAG):
            return replace(reply, step_id=nip44.decrypt(keys, keys.pubkey, step[0]))
        cost_msat, price_msat = map(int, nip44.decrypt(keys, keys.pubkey, first(AUTOMATIC_TAG)[1]).split())
    except (IndexError, ValueError):
        return reply
    return replace(reply, cost_msat=cost_msat, price_msat=price_msat)


class Replies:
    """The operator reads at the terminal or in the console, so what is for them never goes to a relay."""

    def __init__(self, identity: Identity, store: AgentStore, relays: RelayClient, directory: Directory) -> None:
        self._identity = identity
        self._store = store
        self._relays = relays
        self._directory = directory
        self._next_dates: dict[str, int] = {}
        self._tidied_at = 0

    async def answer(self, job: Job, text: str, receipt: Receipt | None) -> Effect:
        """Raises RelayError if the kind of DM to use is unknown and cannot be looked up."""
        mark = [AUTOMATIC_TAG, REPLY if receipt and receipt.delivered and not job.is_answer else NOTICE]
        if receipt:  # for the agent's eyes alone
            keys, earned_msat = self._identity.keys, receipt.price_msat if receipt.delivered else 0
            mark.append(nip44.encrypt(keys, keys.pubkey, f"{receipt.cost_msat} {earned_msat}"))
        return await self._in_reply(job, text, [mark])

    async def answer_in_part(self, job: Job, text: str, step: str) -> Effect:
        keys = self._identity.keys
        sealed = nip44.encrypt(keys, keys.pubkey, earlier_life.id_of(job.id, step))
        return await self._in_reply(job, text, [[AUTOMATIC_TAG, NOTICE], [STEP_TAG, sealed]])

    async def _in_reply(self, job: Job, text: str, marks: list[list[str]]) -> Effect:
        # Clients sort by date, and an answer within the same second could show above its question.
        now = self._store.now()
        date = max(now, min(job.created_at + 1, now + MAX_AHEAD_SECONDS))
        expires_at = None if job.expires_at is None else max(job.expires_at, date + LEAST_LIFE_SECONDS)
        marks = [*marks, *expiration_tags(expires_at)]
        if job.is_public:
            return await self._notes(job.sender, text, job.address["kind"], [*job.address["tags"], *marks], date)
        tag = [ZAP_TAG if job.channel is Channel.ZAP else JOB_TAG if isinstance(job.request, Notice) else "e", job.id]
        return await self._dms(job.sender, text, job.address.get("dm_kind"), [tag, *marks], date)

    async def notify(self, reader: str, text: str) -> Effect:
        return await self._dms(reader, text, None, [[AUTOMATIC_TAG, NOTICE]], self._store.now())

    async def start_dm(self, reader: str, text: str) -> tuple[str, Effect]:
        """The id of its first part, and the change that sends it. Another agent may answer it."""
        written = await self._sign_dms(reader, text, None, [list(UNASKED)], self._store.now())
        events, own_copies = [event for event, _ in written], [own_copy for _, own_copy in written]
        message = open_dm(self._identity.keys, own_copies[0] or events[0])
        assert message
        return message.id, self.sending(reader, events, own_copies)

    async def find(self, reader: str) -> None:
        await self._dm_kind_for(reader)

    async def post(self, text: str) -> Effect:
        return await self._notes(EVERYONE, text, kinds.NOTE, [], self._store.now())

    def report_tick(self, job: Job, outcome: Outcome, cost_msat: int, seconds: float) -> Effect:
        """Kind 39211. Its content is for the owner, or for the agent itself if it has none."""
        reader = self._identity.settings.owner.pubkey or self._identity.keys.pubkey
        tags = [
            ["d", current_trace_id() or str(self._store.now())],
            ["trigger", job.kind],
            ["status", outcome.result or ""],
            ["cost", str(sats_rounded_up(cost_msat))],
            ["duration", str(round(seconds * 1000))],
        ]
        sealed = nip44.encrypt(self._identity.keys, reader, json.dumps(outcome.tools))
        return self.sending(
            EVERYONE, [sign_event(self._identity.keys, kinds.TICK_RESULT, sealed, tags, self._store.now())]
        )

    def sending(self, reader: str, events: Sequence[Event], own_copies: Sequence[Event | None] = ()) -> Effect:
        letters = [
            Letter(reader, event.to_json(), own_copy.to_json() if own_copy else None)
            for event, own_copy in zip_longest(events, own_copies)
        ]
        return lambda tx: send(tx, letters, self._identity.settings, self._store.now())

    async def _dm_kind_for(self, reader: str) -> int:
        if kind := await self._store.read(senders.last_dm_kind, reader):
            return kind
        return kinds.CHAT if await self._directory.relays_of(reader, kinds.CHAT) else kinds.LEGACY_DM

    async def _dms(self, reader: str, text: str, kind: int | None, tags: list[list[str]], date: int) -> Effect:
        if reader == OPERATOR:
            return lambda tx: chat_log.add(tx, chat_log.AGENT, text, self._store.now())
        written = await self._sign_dms(reader, text, kind, tags, date)
        return self.sending(reader, [event for event, _ in written], [own_copy for _, own_copy in written])

    async def _sign_dms(
        self, reader: str, text: str, kind: int | None, tags: list[list[str]], date: int
    ) -> list[tuple[Event, Event | None]]:
        kind = kind or await self._dm_kind_for(reader)
        parts = await self._parts(reader, text, kind)
        date = self._in_sequence(reader, date, len(parts))
        return [
            write_dm(self._identity.keys, reader, part, kind=kind, created_at=date + index, tags=tags)
            for index, part in enumerate(parts)
        ]

    def _in_sequence(self, reader: str, earliest: int, parts: int) -> int:
        """A date after the reader's last DM, since clients shuffle those of one second."""
        now = self._store.now()
        if now != self._tidied_at:
            self._next_dates = {key: date for key, date in self._next_dates.items() if date > now}
            self._tidied_at = now
        date = max(earliest, min(self._next_dates.get(reader, 0), now + MAX_LEAD_SECONDS))
        self._next_dates[reader] = date + parts
        return date

    async def _notes(self, reader: str, text: str, kind: int, tags: list[list[str]], date: int) -> Effect:
        events = await self.sign_notes(reader, text, kind, tags, date)
        done = [deed for event in events for deed in deeds.deeds_of(event, is_answer=reader != EVERYONE)]
        return together(self.sending(reader, events), lambda tx: deeds.add(tx, done))

    async def sign_notes(self, reader: str, text: str, kind: int, tags: list[list[str]], date: int) -> list[Event]:
        return [
            sign_event(self._identity.keys, kind, part, with_text_tags(tags, part), date + index)
            for index, part in enumerate(await self._parts(reader, text, kind))
        ]

    async def _parts(self, reader: str, text: str, kind: int) -> list[str]:
        text = clean_text(text[:MAX_REPLY_CHARS]).strip()
        if len(text.encode()) <= FITS_ANYWHERE_BYTES:
            return [text] if text else []
        rooms = [text_room(kind, 65_536, None)]

        async def ask(url: str) -> None:
            limits = await self._relays.limits(url)
            rooms.append(text_room(kind, limits.max_event_bytes, limits.max_content_chars))

        with anyio.move_on_after(LIMITS_PATIENCE_SECONDS):
            urls = set(self._identity.settings.nostr.relays)
            with suppress(RelayError):
                urls.update(await self._directory.relays_of(reader, kind) if reader else ())
            async with anyio.create_task_group() as tasks:
                for url in urls:
                    tasks.start_soon(ask, url)
        return split_text(text, max(SMALLEST_ROOM_BYTES, min(rooms) - OWN_TAG_BYTES))
