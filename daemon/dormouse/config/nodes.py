"""A Routstr node that the owner chose, written as `URL` or `URL#MODEL`."""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from dormouse.config import values

MAX_FALLBACKS = 7  # each may hold a top-up


class Node(NamedTuple):
    url: str
    model: str | None = None


def read_node(text: str) -> Node:
    url, _, model = text.partition("#")
    return Node(url.strip(), model.strip() or None)


def root_of(url: str) -> str:
    """A node is the same with `/v1` and without."""
    return url.removesuffix("/chat/completions").removesuffix("/v1")


def _cleaned(text: str) -> str:
    node = read_node(text)
    url = values.model_url(node.url)
    return f"{url}#{node.model}" if node.model else url


Fallbacks = Annotated[
    tuple[Annotated[str, Field(max_length=1000), AfterValidator(_cleaned)], ...],
    Field(max_length=MAX_FALLBACKS),
    values.Listed,
]
