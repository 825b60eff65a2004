"""What every action has, and what comes of one."""

from abc import abstractmethod
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from dormouse.base.text import quoted, shortened
from dormouse.store.connection import Effect

GIST_CHARS = 80
MAX_RESULT_CHARS = 6000


@dataclass(frozen=True, slots=True, repr=False)
class Result:
    """What came of a tool call. Its effect is committed together with the record of it."""

    text: str
    untrusted: bool = False
    effect: Effect | None = None
    outcome: str = "done"
    made: str = ""  # the id of what it published
    max_chars: int = MAX_RESULT_CHARS  # of the text, for the model
    reason: str = ""  # why it was not done, for the history; never the words of a model, a message or a page
    bought: str = ""  # a service's result by itself, for a block or a handler
    paid_msat: int = 0  # for that


class BaseAction(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def gist(self, *, in_its_words: bool) -> str:
        """For later prompts. Without `in_its_words` it holds no text that the model chose."""
        what, words = self._gist()
        return f"{what} ({quoted(shortened(words, GIST_CHARS))})" if in_its_words else what

    @abstractmethod
    def _gist(self) -> tuple[str, str]: ...
