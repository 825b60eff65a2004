"""Adding a watch from outside the agent, as a command or the console does."""

import anyio

from dormouse.base.network import HttpClients
from dormouse.channels.watching import feeds
from dormouse.host.registry import Registry
from dormouse.host.status import settings_of
from dormouse.tools.base import ToolError
from dormouse.tools.feeds import Feed, Version, read_feed
from dormouse.work.watches import watches
from dormouse.work.watches.watch import Kind, Watch
from dormouse.work.watches.written import NewWatch, checked


async def add_watch(registry: Registry, agent: str, new: NewWatch) -> Watch:
    """Whatever is published after this returns is new to the watch, whether or not a daemon runs.

    A feed is read for that first. If it cannot be, the watch is added all the same, with its `source_problem`.
    """
    settings, _ = settings_of(registry.home, registry.get(agent))
    wanted = checked(new, settings.schedule.timezone, registry.now())
    found: Feed | ToolError | None = None
    if wanted.kind is Kind.FEED:
        try:
            async with HttpClients() as http:
                found = await read_feed(wanted.sources[0], Version(), http, settings.network.policy)
        except ToolError as error:
            found = error
    with registry.changing(agent) as tx:
        watch = watches.add(tx, new, settings, registry.now())
        if isinstance(found, Feed):
            feeds.take(tx, watch.id, found, registry.now(), is_at_adding=True)
        elif found:
            feeds.note_problem(tx, watch.id, str(found))
        watch = watches.get_watch(tx, watch.id)
    while watch.kind.brings_notes and registry.now() == watch.made_at:  # noqa: ASYNC110
        await anyio.sleep(0.02)  # a note's date is a whole second, and this one's may be from before
    return watch
