"""Makes one order of what words and meaning have found. Pure."""

from typing import NamedTuple


class Hit(NamedTuple):
    key: int
    score: float
    is_sure: bool  # a mere guess is not worth the taint of an untrusted text
