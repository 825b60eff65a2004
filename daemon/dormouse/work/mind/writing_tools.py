"""Tools that write on Nostr. Each finds what it is about, and holds the tick to the notes that it may touch."""

import re
from contextlib import suppress
from typing import Annotated

from pydantic import Field, StringConstraints

from dormouse.base.errors import RelayError
from dormouse.base.text import one_line
from dormouse.config.identity import Identity
from dormouse.jobs.rights import OWNER, Act
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, clean_text
from dormouse.nostr.filters import posts_by_id
from dormouse.nostr.keys import is_hex_key, parse_pubkey, tidy_key_text
from dormouse.nostr.marks import AUTOMATIC_TAG, UNASKED
from dormouse.nostr.references import (
    MAX_RECORD_BYTES,
    code_of,
    has_code,
    names_too_many,
    notes_named,
    parse_note,
    people_named,
)
from dormouse.nostr.threads import MAX_PEOPLE, parent_author, reply_to
from dormouse.relays.lookups import Lookups
from dormouse.store.database import AgentStore
from dormouse.tools.base import ToolError
from dormouse.work.mind.actions import Action
from dormouse.work.mind.answers import argument_text
from dormouse.work.mind.finding import find_note
from dormouse.work.mind.policy import may_touch
from dormouse.work.mind.publishing import articles, deeds
from dormouse.work.mind.publishing.caps import GESTURES_PER_TICK, NOTES_PER_TICK
from dormouse.work.mind.publishing.deeds import Verb
from dormouse.work.mind.publishing.writings import Article, Delete, Follow, Note, Post, React, Repost, SendDm
from dormouse.work.mind.threads import is_invitation
from dormouse.work.mind.toolkit import Arguments, Tick, built_in

MAX_POST_CHARS = 4000
MAX_ARTICLE_CHARS = 60_000  # common relays take 65,536 bytes
MAX_ORIGINAL_CHARS = 16_000  # of a note inside its repost, which an approval and the outbox must hold

_NOT_HERE = "Here you may answer, quote, react to, repost or name only the notes that you were given and their authors."


class _Post(Arguments):
    text: str = Field(min_length=1, max_length=MAX_POST_CHARS)
    reply_to: str = Field("", max_length=5000, description="A note id")
    quote: str = Field("", max_length=5000, description="A note id")


class _Note(Arguments):
    note: str = Field(max_length=5000)


class _Reaction(_Note):
    reaction: str = Field("+", min_length=1, max_length=16, description="+ or one emoji")


class _Article(Arguments):
    title: str = Field(min_length=1, max_length=deeds.GIST_CHARS)
    markdown: Annotated[str, StringConstraints(strip_whitespace=False, max_length=MAX_ARTICLE_CHARS)]
    summary: str = Field("", max_length=1000)
    identifier: str = Field("", max_length=5000, description="Its naddr, to change the title")


class _Person(Arguments):
    npub: str = Field(max_length=5000)


class _Dm(_Person):
    text: str = Field(min_length=1, max_length=MAX_POST_CHARS)


class WritingTools:
    def __init__(self, identity: Identity, store: AgentStore, lookups: Lookups) -> None:
        self._identity = identity
        self._me = identity.keys.pubkey
        self._store = store
        self._lookups = lookups

    @built_in(
        Act.PUBLISH,
        _Post,
        "Publish a public note, reply or quote.",
        most_per_tick=NOTES_PER_TICK,
        speaks=True,
        or_act=Act.REPLY,
    )
    async def post(self, tick: Tick, arguments: _Post) -> Action:
        text, situation = arguments.text, tick.situation
        if (Act.REPLY if arguments.reply_to else Act.PUBLISH) not in situation.rights.acts:
            raise ToolError.fixed("Here you may not reply." if arguments.reply_to else "Here you may only reply.")
        await self._check_named(tick, text)
        kind, tags, parent, quote = kinds.NOTE, list[list[str]](), None, None
        once = [] if situation.in_skill else await self._others_notes_in(text)  # a skill may link one every day
        if arguments.reply_to:
            event, parent = await self._to_answer(tick, arguments.reply_to)
            kind, tags = reply_to(event, parent.relay)
        if arguments.quote:
            _, quote = await self._to_answer(tick, arguments.quote)
            tags.append(["q", quote.target, quote.relay, *([] if quote.address else [quote.author])])
            once.append(quote.target)
            if not any(named.target == quote.target and named.author for named in notes_named(text)):
                text = _with_quote(text, quote)
        if parent or people_named(text) or situation.rights.only_notes:
            tags.append(list(UNASKED))
        return Post(
            text=text,
            parent=parent,
            event_kind=kind,
            tags=tags,
            quote=quote,
            quoted_once=tuple(once),
            untrusted=situation.tainted,
        )

    @built_in(Act.REACT, _Reaction, "React to a note.", most_per_tick=GESTURES_PER_TICK, speaks=True)
    async def react(self, tick: Tick, arguments: _Reaction) -> Action:
        _, note = await self._find(tick, arguments.note)
        return React(
            event_id=note.id,
            author=note.author,
            event_kind=note.kind,
            reaction=arguments.reaction,
            address=note.address,
            relay=note.relay,
        )

    @built_in(Act.REPOST, _Note, "Repost a note.", most_per_tick=GESTURES_PER_TICK)
    async def repost(self, tick: Tick, arguments: _Note) -> Action:
        event, note = await self._find(tick, arguments.note)
        original = event.to_json()
        # NIP-70 and NIP-40: its author wants no copies. Nor would a copy verify once it had been cleaned.
        is_withheld = ("-",) in event.tags or event.expires_at is not None or clean_text(original) != original
        return Repost(note=note, original="" if is_withheld or len(original) > MAX_ORIGINAL_CHARS else original)

    @built_in(Act.MANAGE_ACCOUNT, _Article, "Publish a long article. The same title updates it.", most_per_tick=2)
    async def publish_article(self, tick: Tick, arguments: _Article) -> Action:
        title, markdown = " ".join(argument_text(arguments.title).split()), arguments.markdown
        if not (title and markdown.strip()):
            raise ToolError.fixed("An article needs a title and a text.")
        if arguments.identifier:
            identifier = self._identifier_in(arguments.identifier)
        else:
            identifier = await self._store.read(articles.identifier_for, title)
        return Article(
            identifier=identifier,
            title=title,
            summary=argument_text(arguments.summary),
            markdown=markdown,
            untrusted=tick.situation.tainted,
            overwrites=await self._has_article(identifier),
        )

    @built_in(Act.MANAGE_ACCOUNT, _Note, "Delete your own public post or article.", most_per_tick=3)
    async def delete_note(self, tick: Tick, arguments: _Note) -> Action:
        event, note = await self._find(tick, arguments.note)
        if event.pubkey != self._me:
            raise ToolError.fixed("That note is not yours.")
        readers = tuple(filter(is_hex_key, event.tag_values("p")))[:MAX_PEOPLE]
        return Delete(note=note, created_at=event.created_at, readers=readers)

    @built_in(Act.MANAGE_ACCOUNT, _Person, "Follow a person.", most_per_tick=5)
    async def follow(self, tick: Tick, arguments: _Person) -> Action:
        return self._following(arguments.npub, stop=False)

    @built_in(Act.MANAGE_ACCOUNT, _Person, "Unfollow a person.", most_per_tick=5)
    async def unfollow(self, tick: Tick, arguments: _Person) -> Action:
        return self._following(arguments.npub, stop=True)

    @built_in(Act.SEND_DM, _Dm, "Send a DM to someone other than your owner.", most_per_tick=3, speaks=True)
    async def send_dm(self, tick: Tick, arguments: _Dm) -> Action:
        reader = parse_pubkey(arguments.npub)
        if reader in (self._me, self._identity.settings.owner.pubkey):
            raise ToolError.fixed("That is you." if reader == self._me else "That is your owner: use message_owner.")
        return SendDm(reader=reader, text=arguments.text)

    def _following(self, npub: str, *, stop: bool) -> Follow:
        return Follow(pubkey=parse_pubkey(npub), stop=stop, sets_access=self._identity.settings.access.who == "follows")

    async def _has_article(self, identifier: str) -> bool:
        """Relays know of one that another client wrote."""
        if await self._store.read(deeds.get, Verb.ARTICLE, articles.address_of(self._me, identifier)):
            return True
        return bool(await self._lookups.find({"kinds": [kinds.ARTICLE], "authors": [self._me], "#d": [identifier]}))

    def _identifier_in(self, text: str) -> str:
        if tidy_key_text(text).startswith("naddr1") and (address := parse_note(text).address):
            if address[:2] != (kinds.ARTICLE, self._me):
                raise ToolError.fixed("That naddr is not an article of yours.")
            return address[2]
        if len(text.encode()) > MAX_RECORD_BYTES or not text.isprintable():
            raise ToolError.fixed(f"An identifier is one line of at most {MAX_RECORD_BYTES} bytes.")
        return text

    async def _find(self, tick: Tick, text: str) -> tuple[Event, Note]:
        named = parse_note(text)
        if not (named.address or may_touch(named.target, tick.situation)):
            raise ToolError.fixed(_NOT_HERE)
        event, elsewhere = await find_note(self._lookups, tick, text)
        if not may_touch(event.id, tick.situation):
            raise ToolError.fixed(_NOT_HERE)
        if event.has_expired(self._store.now()):
            raise ToolError.fixed("That note has expired.")
        if not has_code(event):
            raise ToolError.fixed("That article has an identifier that no naddr can hold.")
        is_tagged = self._me in event.tag_values("p")
        return event, Note(
            id=event.id,
            author=event.pubkey,
            kind=event.kind,
            address=event.address,
            relay=await self._lookups.holder_of(event.id, elsewhere),
            gist=one_line(clean_text(event.tag("title") or event.content), deeds.GIST_CHARS),
            invites=is_tagged and is_invitation(event.content, self._me, None, parent_author(event)),
        )

    async def _to_answer(self, tick: Tick, text: str) -> tuple[Event, Note]:
        event, note = await self._find(tick, text)
        if event.tag(AUTOMATIC_TAG) and event.pubkey != self._me and tick.situation.rights is not OWNER:
            raise ToolError.fixed(
                "Another agent wrote that in answer to someone. Leave it, or you two might never stop."
            )
        return event, note

    async def _check_named(self, tick: Tick, text: str) -> None:
        """What a text names is tagged, so it is held to the same notes as `reply_to` and `quote` are."""
        given = tick.situation.rights.only_notes
        if given is not None and names_too_many(text):  # those past the limit could be tagged in a later part
            raise ToolError.fixed("The text names too many people and notes.")
        named = {*people_named(text), *(note.target for note in notes_named(text))}
        if given is None or not (named := named - given - {self._me, self._identity.settings.owner.pubkey}):
            return
        notes = await self._lookups.posts(given) if given else []
        for url in set(tick.note_relays.values()) if len(notes) < len(given) else ():
            with suppress(RelayError):
                notes += await self._lookups.find(posts_by_id(given), [url])
        if named.difference(*((note.pubkey, deeds.target_of(note)) for note in notes)):
            raise ToolError.fixed(_NOT_HERE)

    async def _others_notes_in(self, text: str) -> list[str]:
        targets = [note.target for note in notes_named(text) if note.author != self._me]
        return [target for target in targets if not await self._store.read(deeds.get, Verb.POST, target)]


def _with_quote(text: str, quote: Note) -> str:
    """Clients show a quote where the text names it. A bare note id there gives way to one that names the author."""
    bare, full = code_of(quote.id), code_of(quote.target, quote.author, quote.relay)
    replaced, count = re.subn(rf"(?<![\w/=#:])(?:nostr:)?{bare}\b", f"nostr:{full}", text)
    return replaced if count else f"{text}\n\nnostr:{full}"


TOOLS = (
    WritingTools.post,
    WritingTools.react,
    WritingTools.repost,
    WritingTools.publish_article,
    WritingTools.delete_note,
    WritingTools.follow,
    WritingTools.unfollow,
    WritingTools.send_dm,
)
