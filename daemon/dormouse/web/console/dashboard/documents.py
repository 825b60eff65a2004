"""The calls for an agent's documents. A file comes as its bytes and goes by its source: no call takes a path."""

from typing import Any

from pydantic import Field
from starlette.requests import Request

from dormouse.base.errors import NotFoundError
from dormouse.host.documents import adding, removing, views
from dormouse.store.connection import Tx
from dormouse.web.console.api import Body, Page, read_file, read_query
from dormouse.web.console.backend import Backend
from dormouse.work import documents

MAX_UPLOAD_BYTES = 50 * 2**20  # half of what the command takes, since the daemon holds it in memory
UPLOAD_SECONDS = 300


class _Upload(Body):
    name: str
    public: bool | None = None
    trusted: bool | None = None


class _Source(Body):
    source: str


class _Search(Body):
    words: str
    public: bool = False
    limit: int = Field(documents.PASSAGES_FOUND, ge=1, le=100)


async def every(backend: Backend, request: Request) -> object:
    page = read_query(request, Page)

    def look(tx: Tx) -> dict[str, Any]:
        found = [each for each in documents.every(tx) if page.matches(each.source)]
        found.sort(key=lambda each: not each.missing)
        return {
            "documents": [views.of_document(each) for each in page.of(found)],
            "total": len(found),
            "max_upload_bytes": MAX_UPLOAD_BYTES,
        }

    return await backend.read(request.path_params["agent"], look)


async def upload(backend: Backend, request: Request) -> object:
    asked = read_query(request, _Upload)
    agent = (await backend.here(request.path_params["agent"])).name
    async with backend.uploading:
        content = await read_file(request, MAX_UPLOAD_BYTES, UPLOAD_SECONDS)
        terms = adding.Terms(asked.public, asked.trusted)
        return views.of_taken(await adding.add_upload(backend.registry, agent, asked.name, content, terms))


async def remove(backend: Backend, request: Request) -> object:
    source = read_query(request, _Source).source
    agent = (await backend.here(request.path_params["agent"])).name
    if not (meant := [each for each in await backend.read(agent, documents.every) if each.source == source]):
        raise NotFoundError("The agent has no such document. It may have been removed already.")
    await backend.in_thread(lambda: removing.erase(backend.registry, agent, meant))
    return {"removed": source}


async def search(backend: Backend, request: Request) -> object:
    asked = read_query(request, _Search)
    async with backend.searcher(request.path_params["agent"]) as searcher:
        found = await searcher.passages(asked.words, private=not asked.public, limit=asked.limit)
    return [{"source": each.source, "place": each.place, "text": each.text} for each in found]
