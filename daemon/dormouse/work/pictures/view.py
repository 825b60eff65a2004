"""What came of a message's files, and how that is put to the model and to the sender. Pure."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from dormouse.models.base import Message, Picture
from dormouse.nostr.attachments import Attachment, Medium
from dormouse.work.mind.prompt import Prompt
from dormouse.work.pictures.files import MAX_PICTURES

CANNOT_SEE = "I cannot see pictures: my model reads only text. Please describe it in words."
TEXT_ONLY = "I can only read text, so I cannot open pictures or other files. Please write to me in words."
TOO_MANY = f"I can only look at {MAX_PICTURES} pictures at a time, so I left out the rest."
ENOUGH = "I cannot open any more pictures today. Please send it again tomorrow."
REFUSED = "I could not look at that picture: my model did not take it."
FAILED = "I could not look at that picture: my model failed on it."
TOO_DEAR = "I could not look at that picture: it could cost more than I may spend at once."
NOT_DOWNLOADED = "It could not be downloaded."

_UNREAD = {
    Medium.SOUND: "I cannot listen to voice notes or other audio files. Please write it as text.",
    Medium.VIDEO: "I cannot watch videos. Please describe it in words.",
    Medium.OTHER: "I cannot open documents or other files that are sent to me. Please paste the text.",
}


def unread(files: Iterable[Attachment]) -> list[str]:
    """What the sender is told of those that are no pictures."""
    return [_UNREAD[file.medium] for file in files if file.medium in _UNREAD]


def not_opened(reason: str) -> str:
    return f"I could not open that picture. {reason}"


@dataclass(slots=True, repr=False)
class View:
    seen: dict[Attachment, Picture] = field(default_factory=dict)
    """The message's own."""
    earlier: list[Picture] = field(default_factory=list)
    lost: bool = False
    """An earlier picture cannot be shown again."""
    problems: list[str] = field(default_factory=list)
    downloads: int = 0

    @property
    def has_pictures(self) -> bool:
        return bool(self.seen or self.earlier)

    @property
    def notice(self) -> str:
        return " ".join(dict.fromkeys(self.problems))

    def with_notice(self, answer: str) -> str:
        """Code says it, because a model may as well make up what the file holds."""
        return "\n\n".join(filter(None, [answer, self.notice]))

    def shown_in(self, prompt: Prompt) -> Prompt:
        """The bare prompt, which has no earlier turns, has none of their pictures."""
        if not (self.has_pictures or self.lost or self.problems):
            return prompt
        return replace(
            prompt,
            messages=[*prompt.messages[:-1], self._question(prompt.messages[-1], self.earlier)],
            bare=[*prompt.bare[:-1], self._question(prompt.bare[-1], [])],
        )

    def _question(self, asked: Message, earlier: list[Picture]) -> Message:
        new = f" This message brought only the last {len(self.seen)}." if self.seen else ""
        notes = [
            f"(Pictures from earlier in this conversation are attached again.{new})" if earlier else "",
            "(You cannot see an earlier picture now.)" if self.lost or (self.earlier and not earlier) else "",
            f"(Do not guess what the file holds. They will be told: {self.notice})" if self.problems else "",
        ]
        text = "\n\n".join(filter(None, [asked.content, *notes]))
        return replace(asked, content=text, pictures=(*earlier, *self.seen.values()))
