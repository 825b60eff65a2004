"""Signs what the agent writes of its own accord, and gives the change that records and sends it.

Nothing happens until that change is committed, and it checks the record and the caps again, since ticks run side by
side. A crash therefore leaves all of a deed or none of it.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from dormouse.base.errors import RelayError
from dormouse.config.identity import Identity
from dormouse.jobs import inbox, stages
from dormouse.jobs.outbox import EVERYONE
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, sign_event
from dormouse.nostr.filters import Filter
from dormouse.nostr.references import code_of
from dormouse.relays.client import RelayClient
from dormouse.relays.lookups import Lookups
from dormouse.store import agents
from dormouse.store.connection import Effect, Tx, together
from dormouse.store.database import AgentStore
from dormouse.tools.base import ToolError
from dormouse.work.mind import conversations
from dormouse.work.mind.action_base import Result
from dormouse.work.mind.publishing import articles, caps, deeds, follows, recalling
from dormouse.work.mind.publishing.caps import Cap
from dormouse.work.mind.publishing.deeds import Deed, Verb
from dormouse.work.mind.publishing.writings import Article, Delete, Follow, Note, Post, React, Repost, SendDm, Writing

_KINDS = {
    Verb.REPLY: [kinds.NOTE, kinds.COMMENT],
    Verb.QUOTE: [kinds.NOTE, kinds.COMMENT],
    Verb.REPOST: [kinds.REPOST, kinds.GENERIC_REPOST],
    Verb.REACT: [kinds.REACTION],
}


class Letters(Protocol):
    """The channel that cuts text to what relays take, and addresses it."""

    async def sign_notes(self, reader: str, text: str, kind: int, tags: list[list[str]], date: int) -> list[Event]: ...

    async def start_dm(self, reader: str, text: str) -> tuple[str, Effect]: ...

    def sending(self, reader: str, events: Sequence[Event]) -> Effect: ...


class Publisher:
    def __init__(
        self, identity: Identity, store: AgentStore, relays: RelayClient, lookups: Lookups, letters: Letters
    ) -> None:
        self._identity = identity
        self._store = store
        self._relays = relays
        self._lookups = lookups
        self._letters = letters

    async def prepare(self, action: Writing, *, may_be_repeat: bool = False) -> Result:
        """Raises ToolError if it has been done before, passes a cap, or depends on relays that do not answer."""
        try:
            match action:
                case Post():
                    return await self._post(action, may_be_repeat=may_be_repeat)
                case React():
                    event = self._sign(kinds.REACTION, action.reaction, action.note.pointers)
                    return await self._gesture("Reacted.", Verb.REACT, action.note, event)
                case Repost():
                    return await self._repost(action)
                case Article():
                    return await self._article(action)
                case Delete():
                    return await self._delete(action)
                case Follow():
                    return await self._follow(action)
                case SendDm():
                    return await self._dm(action)
        except RelayError:  # an approval would wait for them, and hold up the owner's other commands
            raise ToolError.fixed("The relays that it depends on do not answer. Try again later.") from None

    async def _post(self, post: Post, *, may_be_repeat: bool) -> Result:
        parent, quote, now = post.parent, post.quote, self._store.now()
        if may_be_repeat and not parent and (earlier := await self._store.read(_by_earlier_life, post.text)):
            return Result("Posted before the revival.", made=code_of(earlier.target))
        once = [(Verb.QUOTE, target) for target in post.quoted_once] + ([(Verb.REPLY, parent.target)] if parent else [])
        await self._ask_relays_about(once)
        reader = parent.author if parent else EVERYONE
        events = await self._letters.sign_notes(reader, post.text, post.event_kind, post.tags, now)
        if not events:
            raise ToolError.fixed("The text is empty.")
        # Those who are in the thread already hear of a reply through no choice of the agent's.
        in_thread = {tag[1] for tag in post.tags if tag[0] == "p"} - {reader}
        people = dict.fromkeys(key for event in events for key in event.tag_values("p") if key not in in_thread)
        unasked = people.keys() - {note.author for note in (parent, quote) if note and note.invites}
        done = [deed for event in events for deed in deeds.deeds_of(event, untrusted=post.untrusted)]
        done += caps.reached(self._identity, Cap.WORDS, events[0].id, unasked, now)
        effect = await self._recording(done, once)
        return Result(
            "Replied." if parent else "Posted.",
            effect=together(
                effect, self._sending(events, [reader, *people]), self._answering(parent) if parent else None
            ),
            made=code_of(events[0].id),
        )

    def _answering(self, parent: Note) -> Effect:
        """The note may have come as a mention too, or may yet."""

        def end_mention(tx: Tx) -> None:
            now = self._store.now()
            inbox.mark_seen(tx, parent.id, now)
            if (job := inbox.get(tx, parent.id)) and job.is_public:
                stages.drop(tx, job, self._identity.settings, now, ("dropped", "another tick has replied to it"))

        return end_mention

    async def _repost(self, repost: Repost) -> Result:
        kind = kinds.REPOST if repost.note.kind == kinds.NOTE else kinds.GENERIC_REPOST
        event = self._sign(kind, repost.original, repost.note.pointers)
        if await self._excess_bytes(event):  # clients then fetch the note by its tags
            event = self._sign(kind, "", repost.note.pointers)
        return await self._gesture("Reposted.", Verb.REPOST, repost.note, event)

    async def _gesture(self, told: str, verb: Verb, note: Note, event: Event) -> Result:
        once = [(verb, note.target)]
        await self._ask_relays_about(once)
        counted = caps.reached(self._identity, Cap.GESTURES, event.id, [note.author], event.created_at)
        effect = await self._recording([*deeds.deeds_of(event), *counted], once)
        return Result(told, effect=together(effect, self._sending([event], [note.author])))

    async def _article(self, article: Article) -> Result:
        address, now = articles.address_of(self._identity.keys.pubkey, article.identifier), self._store.now()
        versions = await self._learn({"kinds": [kinds.ARTICLE], "#d": [article.identifier]})
        published_at, date = dates = await self._store.read(articles.dates_for, address, now)
        event = self._sign(kinds.ARTICLE, article.markdown, articles.tags_of(article, published_at), date)
        if excess := await self._excess_bytes(event):
            raise ToolError.fixed(f"The article is {excess:,} bytes too large for your relays. Shorten or divide it.")
        people = event.tag_values("p")
        new = set(people).difference(*(version.tag_values("p") for version in versions))
        counted = caps.reached(self._identity, Cap.WORDS, event.id, new, now)

        def check_unchanged(tx: Tx) -> None:
            if articles.dates_for(tx, address, now) != dates:
                raise ToolError.fixed("The article has just been changed. Try again.")

        effect = await self._recording([*deeds.deeds_of(event, untrusted=article.untrusted), *counted])
        return Result(
            "Published." if published_at == date else "Updated.",
            effect=together(check_unchanged, effect, self._sending([event], [EVERYONE, *people])),
            made=code_of(address),
        )

    async def _delete(self, delete: Delete) -> Result:
        note = delete.note
        tags = [["e", note.id], *([["a", note.address]] if note.address else []), ["k", str(note.kind)]]
        last = await self._store.read(deeds.get, Verb.ARTICLE, note.target)  # a deletion spares later versions
        event = self._sign(kinds.DELETION, "", tags, max(self._store.now(), delete.created_at, last.at if last else 0))
        effect = await self._recording(list(deeds.deeds_of(event)), [(Verb.DELETE, note.id)])
        return Result(
            "Relays are asked to delete it. Some may keep a copy.",
            effect=together(effect, self._sending([event], [EVERYONE, *delete.readers])),
        )

    async def _follow(self, follow: Follow) -> Result:
        ours, now = await self._store.read(follows.last_written), self._store.now()
        old = await follows.read(self._identity, self._relays, self._lookups, ours)
        if (tags := follows.changed(old, follow.pubkey, stop=follow.stop)) is None:
            return Result("You do not follow them." if follow.stop else "You follow them already.")
        event = self._sign(kinds.FOLLOWS, old.content if old else "", tags, max(now, old.created_at + 1 if old else 0))
        if not follow.stop and await self._excess_bytes(event):
            raise ToolError.fixed("The follow list would be too large for your relays. Unfollow someone first.")
        people = [] if follow.stop else [follow.pubkey]
        effect = await self._recording(caps.reached(self._identity, Cap.GESTURES, event.id, people, now))
        return Result(
            "Unfollowed." if follow.stop else "Followed.",
            effect=together(lambda tx: follows.write(tx, ours, event), effect, self._sending([event], [EVERYONE])),
        )

    async def _dm(self, dm: SendDm) -> Result:
        now = self._store.now()
        message_id, send = await self._letters.start_dm(dm.reader, dm.text)
        effect = await self._recording(caps.reached(self._identity, Cap.WORDS, message_id, [dm.reader], now))

        def remember(tx: Tx) -> None:
            conversations.add_unasked(tx, dm.reader, dm.text, untrusted=True, now=now)

        return Result("Sent.", effect=together(effect, send, remember))

    def _sign(self, kind: int, content: str, tags: Iterable[Sequence[str]], date: int | None = None) -> Event:
        return sign_event(self._identity.keys, kind, content, tags, date or self._store.now())

    def _sending(self, events: Sequence[Event], readers: Iterable[str]) -> Effect:
        me = self._identity.keys.pubkey
        distinct = dict.fromkeys(EVERYONE if reader == me else reader for reader in readers)
        return together(*(self._letters.sending(reader, events) for reader in distinct))

    async def _recording(self, done: Sequence[Deed], once: Sequence[tuple[Verb, str]] = ()) -> Effect:
        def check(tx: Tx) -> None:
            for verb, target in once:
                if deeds.get(tx, verb, target):
                    raise ToolError.fixed(f"You have {verb} that note already.")
            caps.check(tx, self._identity, done, self._store.now())

        await self._store.read(check)
        return together(check, lambda tx: deeds.add(tx, done))

    async def _ask_relays_about(self, once: Sequence[tuple[Verb, str]]) -> None:
        """They know of deeds that the record has dropped, that came before it, or that another client did."""
        for verb, target in once:
            if not await self._store.read(deeds.get, verb, target):
                name = "#q" if verb is Verb.QUOTE else "#a" if ":" in target else "#e"
                await self._learn({"kinds": _KINDS[verb], name: [target]})

    async def _learn(self, wanted: Filter) -> list[Event]:
        identity = self._identity
        events = await self._relays.lookup(identity.settings.nostr.relays, wanted | {"authors": [identity.keys.pubkey]})
        if events:
            await self._store.write(recalling.take_up, identity, events)
        return events

    async def _excess_bytes(self, event: Event) -> int:
        """By how much it is too large for the roomiest of the agent's relays."""
        size, excesses = len(event.to_json().encode()), []
        for url in self._identity.settings.nostr.relays:
            limits = await self._relays.limits(url)
            over_content = len(event.content) - (limits.max_content_chars or size)
            if (excess := max(size - limits.max_event_bytes, over_content)) <= 0:
                return 0
            excesses.append(excess)
        return min(excesses)


def _by_earlier_life(tx: Tx, text: str) -> Deed | None:
    """A post that began with these words, between the last snapshot and the revival."""
    agent, gist = agents.load(tx), deeds.gist_of(text)
    since, until = agent.recall_since or 0, agent.revived_at or 0
    return next((deed for deed in deeds.latest(tx, Verb.POST) if deed.text == gist and since <= deed.at <= until), None)
