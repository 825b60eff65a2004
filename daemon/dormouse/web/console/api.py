"""What a section of the console is made of, and how its routes read a request."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import anyio
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from dormouse.base.errors import UsageError
from dormouse.web.console.backend import Backend

MAX_BODY_BYTES = 2 * 1024 * 1024  # the largest skill, and room for its escapes
BODY_SECONDS = 30
MAX_ROWS = 1000

T = TypeVar("T")

Handler = Callable[[Request], Awaitable[object]]
"""Returns what becomes the JSON answer, or a Response. A DormouseError becomes a status and its sentence."""


@dataclass(frozen=True, slots=True)
class Call:
    method: str
    path: str
    """Under /api, with Starlette's placeholders."""
    handler: Handler


@dataclass(frozen=True, slots=True)
class Section:
    """A page in the header, and its part of the API. It loads static/FOLDER/main.js and static/FOLDER/style.css."""

    title: str
    path: str
    folder: str
    calls: Callable[[Backend], Sequence[Call]]


class FieldError(UsageError):
    """A wrong value in one field of a request, which a form shows beside that field."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def about(field: str) -> Iterator[None]:
    """A UsageError within this is that field's, unless it is known to be another's."""
    try:
        yield
    except FieldError:
        raise
    except UsageError as error:
        raise FieldError(field, str(error)) from None


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Text(Body):
    text: str


class NumberedPath(BaseModel):
    agent: str
    id: int = Field(ge=1, le=2**53)


class Page(Body):
    """Part of a list that may be long."""

    words: str = Field("", max_length=1000)
    offset: int = Field(0, ge=0)
    limit: int = Field(50, ge=0, le=MAX_ROWS)

    def matches(self, text: str) -> bool:
        return all(word in text.casefold() for word in self.words.casefold().split())

    def of(self, found: Sequence[T]) -> Sequence[T]:
        return found[self.offset : self.offset + self.limit]


B = TypeVar("B", bound=BaseModel)


async def read_body(request: Request, shape: type[B]) -> B:
    _check_type(request, "JSON", "application/json")
    content = await _receive(request, MAX_BODY_BYTES, BODY_SECONDS)
    with _explained():
        return shape.model_validate_json(content)


async def read_file(request: Request, max_bytes: int, seconds: int) -> bytes:
    _check_type(request, "the file's bytes", "application/octet-stream")
    return bytes(await _receive(request, max_bytes, seconds))


def read_query(request: Request, shape: type[B]) -> B:
    with _explained():
        return shape.model_validate(dict(request.query_params))


def read_path(request: Request, shape: type[B]) -> B:
    with _explained():
        return shape.model_validate(request.path_params)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))[:100] or "The body"
        raise UsageError(f"{place}: {first['msg']}.") from None


def _check_type(request: Request, what: str, media_type: str) -> None:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != media_type:
        raise HTTPException(415, f"Send {what}, with Content-Type: {media_type}.")


async def _receive(request: Request, max_bytes: int, seconds: int) -> bytearray:
    content = bytearray()
    try:
        with anyio.fail_after(seconds):
            async for chunk in request.stream():
                content += chunk
                if len(content) > max_bytes:
                    raise HTTPException(413, f"A request may hold at most {max_bytes // 2**20} MiB.")
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The request did not arrive whole.") from None
    return content
