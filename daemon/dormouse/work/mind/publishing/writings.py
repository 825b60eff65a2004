"""The actions that write on Nostr. Approvals store them, so a new field needs a default."""

from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from dormouse.base.text import quoted
from dormouse.config.settings import Settings
from dormouse.jobs.rights import Act
from dormouse.nostr import kinds
from dormouse.nostr.keys import npub_of
from dormouse.nostr.references import code_of
from dormouse.work.mind.action_base import BaseAction


class Note(BaseModel):
    """What is kept of a note that an action is about."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    author: str
    kind: int
    address: str | None = None
    relay: str = ""  # one that holds it
    gist: str = ""
    invites: bool = False  # it speaks to the agent

    @property
    def target(self) -> str:
        return self.address or self.id

    @property
    def pointers(self) -> list[list[str]]:
        """The tags of a reaction or a repost."""
        address = [["a", self.address, self.relay]] if self.address else []
        return [["e", self.id, self.relay], *address, ["p", self.author], ["k", str(self.kind)]]

    def describe(self) -> str:
        return f"{code_of(self.target)} by {npub_of(self.author)}, which says {quoted(self.gist)}"


class Post(BaseAction):
    kind: Literal["post"] = "post"
    text: str
    parent: Note | None = None
    event_kind: int = kinds.NOTE
    tags: list[list[str]] = []  # noqa: RUF012
    quote: Note | None = None
    quoted_once: tuple[str, ...] = ()  # the targets that must not have been quoted before
    untrusted: bool = True

    @property
    def act(self) -> Act:
        return Act.REPLY if self.parent else Act.PUBLISH

    def describe(self, settings: Settings) -> str:
        lines = [f"{'Reply' if self.parent else 'Post'} in public: {quoted(self.text)}"]
        about = (("It answers", self.parent), ("It quotes", self.quote))
        return "\n".join(lines + [f"{verb} {note.describe()}" for verb, note in about if note])

    def _gist(self) -> tuple[str, str]:
        return "a reply" if self.parent else "a post", self.text


class React(BaseAction):
    act: ClassVar[Act] = Act.REACT
    kind: Literal["react"] = "react"
    event_id: str
    author: str
    event_kind: int
    reaction: str
    address: str | None = None
    relay: str = ""

    @property
    def note(self) -> Note:
        return Note(id=self.event_id, author=self.author, kind=self.event_kind, address=self.address, relay=self.relay)

    def describe(self, settings: Settings) -> str:
        return f"React with {quoted(self.reaction)} to note {self.event_id}"

    def _gist(self) -> tuple[str, str]:
        return "a reaction", self.event_id


class Repost(BaseAction):
    act: ClassVar[Act] = Act.REPOST
    kind: Literal["repost"] = "repost"
    note: Note
    original: str  # its JSON, or nothing if that may not be passed on

    def describe(self, settings: Settings) -> str:
        return f"Repost {self.note.describe()}"

    def _gist(self) -> tuple[str, str]:
        return "a repost", self.note.id


class Article(BaseAction):
    kind: Literal["article"] = "article"
    identifier: str
    title: str
    summary: str
    markdown: str
    untrusted: bool
    overwrites: bool = False

    @property
    def act(self) -> Act:
        return Act.ERASE if self.overwrites else Act.MANAGE_ACCOUNT

    def describe(self, settings: Settings) -> str:
        return (
            f"Publish the article {quoted(self.title)}, in place of any with the identifier {quoted(self.identifier)}."
            f"\nSummary: {quoted(self.summary)}\nText: {quoted(self.markdown)}"
        )

    def _gist(self) -> tuple[str, str]:
        return "an article", self.title


class Delete(BaseAction):
    act: ClassVar[Act] = Act.ERASE
    kind: Literal["delete"] = "delete"
    note: Note
    created_at: int
    readers: tuple[str, ...]  # whose relays it was sent to

    def describe(self, settings: Settings) -> str:
        return f"Delete my own {code_of(self.note.target)}, which says {quoted(self.note.gist)}"

    def _gist(self) -> tuple[str, str]:
        return "a deletion", self.note.id


class Follow(BaseAction):
    kind: Literal["follow"] = "follow"
    pubkey: str
    stop: bool = False
    sets_access: bool = False  # the list decides who may write to the agent

    @property
    def act(self) -> Act:
        """Letting someone in, or shutting them out, is as much the owner's choice as writing to them."""
        return Act.SEND_DM if self.sets_access else Act.MANAGE_ACCOUNT

    def describe(self, settings: Settings) -> str:
        access = ", which changes who may write to me" if self.sets_access else ""
        return f"{'Unfollow' if self.stop else 'Follow'} {npub_of(self.pubkey)}{access}"

    def _gist(self) -> tuple[str, str]:
        return "an unfollow" if self.stop else "a follow", npub_of(self.pubkey)


class SendDm(BaseAction):
    act: ClassVar[Act] = Act.SEND_DM
    kind: Literal["dm"] = "dm"
    reader: str
    text: str

    def describe(self, settings: Settings) -> str:
        return f"Send a DM to {npub_of(self.reader)}: {quoted(self.text)}"

    def _gist(self) -> tuple[str, str]:
        return "a DM", self.text


Writing = Post | React | Repost | Article | Delete | Follow | SendDm
