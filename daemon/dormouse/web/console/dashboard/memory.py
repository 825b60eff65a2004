"""The calls for an agent's memory notes."""

from typing import Any

from starlette.requests import Request

from dormouse.store.connection import Tx
from dormouse.web.console.api import Page, Text, about, read_body, read_query
from dormouse.web.console.backend import Backend
from dormouse.work.mind import note_keeping

RECALLED = 5


class _Notes(Page):
    own: bool = False


async def every(backend: Backend, request: Request) -> object:
    """The newest first. With words: all notes that hold them, and then those that the agent would recall for them."""
    page, agent = read_query(request, _Notes), request.path_params["agent"]
    settings = await backend.read(agent, backend.settings)
    reach = note_keeping.Reach(settings, with_strangers=not page.own)
    recalled = []
    if page.words.strip():
        async with backend.searcher(agent) as searcher:
            recalled = await searcher.notes(page.words, reach, limit=RECALLED)

    def look(tx: Tx) -> dict[str, Any]:
        found = note_keeping.every(tx, reach, backend.now())[::-1]
        if page.words.strip():
            found = [kept for kept in found if page.matches(f"{kept.note.id} {kept.note.text}")]
            found = list(dict.fromkeys(found + note_keeping.of(tx, recalled, backend.now())))
        return {"notes": [kept.as_json(settings) for kept in page.of(found)], "total": len(found)}

    return await backend.read(agent, look)


async def add(backend: Backend, request: Request) -> object:
    text = (await read_body(request, Text)).text

    def keep(tx: Tx) -> dict[str, Any]:
        settings = backend.settings(tx)
        with about("text"):
            return note_keeping.add(tx, text, settings, backend.now()).as_json(settings)

    return await backend.change(request.path_params["agent"], keep)


async def correct(backend: Backend, request: Request) -> object:
    text = (await read_body(request, Text)).text

    def edit(tx: Tx) -> dict[str, Any]:
        with about("text"):
            kept = note_keeping.edit(tx, request.path_params["id"], text, backend.now())
        return kept.as_json(backend.settings(tx))

    return await backend.change(request.path_params["agent"], edit)


async def remove(backend: Backend, request: Request) -> object:
    agent, note_id = request.path_params["agent"], request.path_params["id"]
    [kept] = await backend.change(agent, lambda tx: note_keeping.remove(tx, [note_id], backend.now()))
    return {"removed": kept.note.id}
