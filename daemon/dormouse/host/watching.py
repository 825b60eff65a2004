"""Adding or changing a watch from outside the agent, as a command or the console does."""

from collections.abc import Callable

import anyio

from dormouse.base.network import HttpClients
from dormouse.channels.watching import feeds
from dormouse.config.settings import Settings
from dormouse.host.registry import Registry
from dormouse.host.status import settings_of
from dormouse.store.connection import Tx
from dormouse.tools.base import ToolError
from dormouse.tools.feeds import Feed, Version, read_feed
from dormouse.work.watches import watches
from dormouse.work.watches.watch import Kind, Watch
from dormouse.work.watches.written import NewWatch, checked, merged


async def add_watch(registry: Registry, agent: str, new: NewWatch) -> Watch:
    """Whatever is published after this returns is new to the watch, whether or not a daemon runs.

    A feed is read for that first. If it cannot be, the watch is added all the same, with its `source_problem`.
    """
    return await _store(registry, agent, new, None, lambda tx, settings: watches.add(tx, new, settings, registry.now()))


async def edit_watch(registry: Registry, agent: str, watch_id: int, changes: NewWatch) -> Watch:
    """The same holds for a new source, with which it also gets a new id."""

    def edit(tx: Tx, settings: Settings) -> Watch:
        return watches.edit(tx, watches.get_watch(tx, watch_id), changes, settings, registry.now())

    with registry.reading(agent) as tx:
        before = watches.get_watch(tx, watch_id)
    return await _store(registry, agent, merged(before, changes), before, edit)


async def _store(
    registry: Registry, agent: str, new: NewWatch, before: Watch | None, write: Callable[[Tx, Settings], Watch]
) -> Watch:
    settings, _ = settings_of(registry.home, registry.get(agent))
    wanted = checked(new, settings.schedule.timezone, registry.now())
    found: Feed | ToolError | None = None
    if wanted.kind is Kind.FEED and not (before and before.sources == wanted.sources):
        try:
            async with HttpClients() as http:
                found = await read_feed(wanted.sources[0], Version(), http, settings.network.policy)
        except ToolError as error:
            found = error
    with registry.changing(agent) as tx:
        watch = write(tx, settings)
        if isinstance(found, Feed):
            feeds.take(tx, watch.id, found, registry.now(), is_at_adding=True)
        elif found:
            feeds.note_problem(tx, watch.id, str(found))
        watch = watches.get_watch(tx, watch.id)
    with anyio.move_on_after(1):  # a note's date is a whole second, and this one's may be from before
        while watch.kind.brings_notes and registry.now() == watch.made_at:  # noqa: ASYNC110
            await anyio.sleep(0.02)
    return watch
