"""What a search returns."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, repr=False)
class Note:
    text: str
    at: int
    untrusted: bool
    expires_at: int | None = None  # with the message that it was made for
    id: str = ""  # the database gives it one


@dataclass(frozen=True, slots=True, repr=False)
class Passage:
    source: str
    place: str
    text: str
    untrusted: bool
