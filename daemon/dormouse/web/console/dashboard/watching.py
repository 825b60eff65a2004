"""The calls for an agent's watches and hooks."""

import shlex
from typing import Any

from pydantic import StrictInt
from starlette.requests import Request

from dormouse.config.schedules import timing
from dormouse.host import watching
from dormouse.store.connection import Tx
from dormouse.web.console.api import Body, NumberedPath, about, read_body, read_path
from dormouse.web.console.backend import Backend
from dormouse.work.skills import skills
from dormouse.work.watches import listing, watches, written
from dormouse.work.watches.watch import Watch
from dormouse.work.watches.written import NewWatch

SUGGESTED_LISTEN = "127.0.0.1:8080"


class _Task(Body):
    do: str | None = None
    skill: str | None = None
    allow: list[str] | None = None
    daily_sats: StrictInt | None = None


class _Watch(_Task):
    hashtags: tuple[str, ...] = ()
    authors: tuple[str, ...] = ()
    feed: str | None = None
    every: StrictInt | None = None
    schedule: str | None = None


class _Hook(_Task):
    name: str


async def every(backend: Backend, request: Request) -> object:
    def look(tx: Tx) -> dict[str, Any]:
        library, zone = skills.library(tx), backend.settings(tx).schedule.timezone
        return {
            "watches": [_with_time(each, zone) for each in listing.of_watches(tx, backend.now())],
            "hooks": listing.of_hooks(tx, backend.now()),
            "hooks_url": backend.hooks_url,
            "skills": sorted([*library, *library.commands]),
            "defaults": {"daily_sats": written.DAILY_SATS, "every_seconds": written.EVERY_SECONDS},
        }

    return await backend.read(request.path_params["agent"], look)


def _with_time(watch: dict[str, Any], zone: str) -> dict[str, Any]:
    return watch | {"when": watch["schedule"] and timing(watch["schedule"], watch["next_at"], zone)}


async def add_watch(backend: Backend, request: Request) -> object:
    new = NewWatch(**dict(await read_body(request, _Watch)))
    agent = (await backend.here(request.path_params["agent"])).name
    watch = await watching.add_watch(backend.registry, agent, new)
    return await backend.read(agent, lambda tx: listing.described(tx, watch, backend.now()))


async def edit_watch(backend: Backend, request: Request) -> object:
    path, changes = read_path(request, NumberedPath), NewWatch(**dict(await read_body(request, _Watch)))
    agent = (await backend.here(path.agent)).name
    watch = await watching.edit_watch(backend.registry, agent, path.id, changes)
    return await backend.read(agent, lambda tx: listing.described(tx, watch, backend.now()))


async def remove_watch(backend: Backend, request: Request) -> object:
    path = read_path(request, NumberedPath)
    dropped = await backend.change(path.agent, lambda tx: _remove(backend, tx, watches.get_watch(tx, path.id)))
    return {"removed": path.id, "dropped": dropped}


async def add_hook(backend: Backend, request: Request) -> object:
    asked = dict(await read_body(request, _Hook))
    with about("name"):
        name = written.hook_name(asked.pop("name"))

    def add(tx: Tx) -> dict[str, Any]:
        hook = watches.add(tx, NewWatch(hook=name, **asked), backend.settings(tx), backend.now())
        return _with_new_token(backend, tx, hook)

    return await backend.change(request.path_params["agent"], add)


async def edit_hook(backend: Backend, request: Request) -> object:
    changes = NewWatch(**dict(await read_body(request, _Task)))

    def edit(tx: Tx) -> dict[str, Any]:
        hook, now = watches.get_hook(tx, request.path_params["name"]), backend.now()
        return listing.described(tx, watches.edit(tx, hook, changes, backend.settings(tx), now), now)

    return await backend.change(request.path_params["agent"], edit)


async def renew_token(backend: Backend, request: Request) -> object:
    agent, name = request.path_params["agent"], request.path_params["name"]
    return await backend.change(agent, lambda tx: _with_new_token(backend, tx, watches.get_hook(tx, name)))


async def remove_hook(backend: Backend, request: Request) -> object:
    def remove(tx: Tx) -> dict[str, Any]:
        hook = watches.get_hook(tx, request.path_params["name"])
        return {"removed": hook.sources[0], "dropped": _remove(backend, tx, hook)}

    return await backend.change(request.path_params["agent"], remove)


def _remove(backend: Backend, tx: Tx, watch: Watch) -> int:
    return watches.remove(tx, watch, backend.settings(tx), backend.now())


def _with_new_token(backend: Backend, tx: Tx, hook: Watch) -> dict[str, Any]:
    shown, token = listing.described(tx, hook, backend.now()), watches.renew_token(tx, hook)
    url = (backend.hooks_url or f"http://{SUGGESTED_LISTEN}") + shown["path"]
    # The shell's own echo starts no process, so the token is in no list of processes.
    curl = f"echo 'Authorization: Bearer {token}' | curl -H @- -d 'A test' {shlex.quote(url)}"
    return shown | {"token": token, "curl": curl}
