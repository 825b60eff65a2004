"""Commands for an agent's watches and hooks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dormouse.base.errors import UsageError
from dormouse.cli import options as o
from dormouse.cli.output import note, print_json, result, say, table

if TYPE_CHECKING:
    from dormouse.host.registry import Registry
    from dormouse.work.watches.written import NewWatch

_Do = Annotated[str | None, Option("--do", metavar="TEXT", help="What the model should do with new items.")]
_Skill = Annotated[str | None, Option("--skill", metavar="NAME", help="A skill to run in place of the model.")]
_Budget = Annotated[
    int | None, Option("--daily-sats", metavar="N", help="The most that it may cost in a day. Default: 5,000.")
]
_Hashtags = Annotated[list[str] | None, Option("--hashtag", metavar="TAG", help="A hashtag. Repeat for more.")]
_Authors = Annotated[list[str] | None, Option("--author", metavar="NPUB", help="A person. Repeat for more.")]
_Feeds = Annotated[list[str] | None, Option("--feed", metavar="URL", help="An RSS, Atom or JSON feed.")]
_Every = Annotated[
    int | None,
    Option("--every", metavar="SECONDS", help="The least time between batches. Default: 300, and 900 for a feed."),
]
_Schedule = Annotated[
    str | None, Option("--schedule", metavar="WHEN", help='Set times for batches instead, such as "daily at 08:00".')
]
_WatchActs = Annotated[
    list[str] | None,
    Option(
        "--allow",
        metavar="ACTS",
        help="Any of reply, react, repost, post, owner and read, or none. Default: all but read.",
    ),
]
_HookActs = Annotated[
    list[str] | None,
    Option("--allow", metavar="ACTS", help="Any of post, owner and read, or none. Default: post, owner."),
]
_WatchId = Annotated[int, Argument(metavar="ID", help="The watch, as `watch list` shows it.", show_default=False)]
_HookName = Annotated[str, Argument(metavar="NAME", help="The hook, such as ci.", show_default=False)]
_COUNTS = ("HANDLED", "WAITING", "SKIPPED", "SATS TODAY")


def add_watch(
    agent: o.AgentArgument,
    hashtag: _Hashtags = None,
    author: _Authors = None,
    feed: _Feeds = None,
    do: _Do = None,
    skill: _Skill = None,
    every: _Every = None,
    schedule: _Schedule = None,
    allow: _WatchActs = None,
    daily_sats: _Budget = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Have the agent watch hashtags, authors or a feed, and deal with what is new.

    New items come in batches, and each batch costs a tick. A watch never pays, and sees nothing private.
    """
    from dormouse.work.watches.written import NewWatch

    new = NewWatch(hashtag or (), author or (), _only(feed), None, do, skill, allow, every, schedule, daily_sats)
    _store_watch(o.open_to_change(home, agent), agent, None, new, as_json)


def edit_watch(
    agent: o.AgentArgument,
    watch_id: _WatchId,
    hashtag: _Hashtags = None,
    author: _Authors = None,
    feed: _Feeds = None,
    do: _Do = None,
    skill: _Skill = None,
    every: _Every = None,
    schedule: _Schedule = None,
    allow: _WatchActs = None,
    daily_sats: _Budget = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Change a watch. What you leave out stays as it is.

    Sources that you give replace the old ones. It then starts afresh under a new ID, without the items that waited.
    """
    from dormouse.work.watches.written import NewWatch

    new = NewWatch(hashtag or (), author or (), _only(feed), None, do, skill, allow, every, schedule, daily_sats)
    _store_watch(o.open_to_change(home, agent), agent, watch_id, new, as_json)


def _only(feeds: list[str] | None) -> str | None:
    if len(feeds or ()) > 1:
        raise UsageError("A watch has one feed. Add a watch for each.")
    return feeds[0] if feeds else None


def _store_watch(registry: "Registry", agent: str, watch_id: int | None, new: "NewWatch", as_json: bool) -> None:
    import anyio

    from dormouse.host import watching
    from dormouse.work.watches import listing

    if watch_id is None:
        watch = anyio.run(watching.add_watch, registry, agent, new)
    else:
        watch = anyio.run(watching.edit_watch, registry, agent, watch_id, new)
    with registry.reading(agent) as tx:
        stored = listing.described(tx, watch, registry.now())
    if watch.source_problem:
        note(f"Warning: {stored['problem']} The daemon will keep trying.")
    done = "Added" if watch_id is None else "Changed" if watch_id == watch.id else f"Replaced watch {watch_id} with"
    text = (
        f"{done} watch {watch.id}, of {', '.join(stored['sources'])}. What is new comes in a batch {_timing(stored)}."
    )
    result(as_json, stored, f"{text}\n{_terms(stored)}")


def list_watches(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Show the agent's watches, and how many items each has handled and skipped."""
    from dormouse.work.watches import listing

    registry = o.open_registry(home)
    with registry.reading(agent) as tx:
        found = listing.of_watches(tx, registry.now())
    if as_json:
        print_json(found)
    elif found:
        cells = [(str(each["id"]), _sources(each), _timing(each), *_cells(each)) for each in found]
        table(("ID", "SOURCE", "BATCHES", *_COUNTS, "ALLOW", "DO"), cells, right=_COUNTS)
        _say_troubles(found, "Watch {id}")
    else:
        say(f"No watches. Add one with `dormouse watch add {agent} --hashtag TAG --do TEXT`.")


def remove_watch(
    agent: o.AgentArgument,
    watch_id: _WatchId,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Remove a watch, and the items that wait for it."""
    from dormouse.host.status import settings_of
    from dormouse.work.watches import watches

    registry = o.open_to_change(home, agent)
    settings, _ = settings_of(registry.home, registry.get(agent))
    with registry.changing(agent) as tx:
        dropped = watches.remove(tx, watches.get_watch(tx, watch_id), settings, registry.now())
    result(as_json, {"removed": watch_id, "dropped": dropped}, f"Removed watch {watch_id}.{_dropped(dropped)}")


def add_hook(
    agent: o.AgentArgument,
    name: _HookName,
    do: _Do = None,
    skill: _Skill = None,
    allow: _HookActs = None,
    daily_sats: _Budget = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Give the agent an address for HTTP POSTs, such as a CI's, with a token of its own.

    The token is shown only now. The daemon serves the address when it runs with --listen.
    """
    from dormouse.host.status import settings_of
    from dormouse.work.watches import listing, watches
    from dormouse.work.watches.written import NewWatch

    registry = o.open_to_change(home, agent)
    settings, _ = settings_of(registry.home, registry.get(agent))
    new = NewWatch(hook=name, do=do, skill=skill, allow=allow, daily_sats=daily_sats)
    with registry.changing(agent) as tx:
        hook = watches.add(tx, new, settings, registry.now())
        added = listing.described(tx, hook, registry.now()) | {"token": watches.renew_token(tx, hook)}
    result(as_json, added, f"Added hook {added['name']}. {_terms(added)}\n\n{_how_to_call(added)}")


def edit_hook(
    agent: o.AgentArgument,
    name: _HookName,
    do: _Do = None,
    skill: _Skill = None,
    allow: _HookActs = None,
    daily_sats: _Budget = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Change a hook. Its token, and what you leave out, stay as they are."""
    from dormouse.host.status import settings_of
    from dormouse.work.watches import listing, watches
    from dormouse.work.watches.written import NewWatch

    registry = o.open_to_change(home, agent)
    settings, _ = settings_of(registry.home, registry.get(agent))
    changes = NewWatch(do=do, skill=skill, allow=allow, daily_sats=daily_sats)
    with registry.changing(agent) as tx:
        hook = watches.edit(tx, watches.get_hook(tx, name), changes, settings, registry.now())
        changed = listing.described(tx, hook, registry.now())
    result(as_json, changed, f"Changed {hook.label}. {_terms(changed)}")


def token(agent: o.AgentArgument, name: _HookName, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Give a hook a new token. The old one stops working."""
    from dormouse.work.watches import listing, watches

    registry = o.open_to_change(home, agent)
    with registry.changing(agent) as tx:
        hook = watches.get_hook(tx, name)
        renewed = listing.described(tx, hook, registry.now()) | {"token": watches.renew_token(tx, hook)}
    result(as_json, renewed, f"The old token no longer works.\n\n{_how_to_call(renewed)}")


def list_hooks(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Show the agent's hooks, and how many POSTs each has handled."""
    from dormouse.work.watches import listing

    registry = o.open_registry(home)
    with registry.reading(agent) as tx:
        found = listing.of_hooks(tx, registry.now())
    if as_json:
        print_json(found)
    elif found:
        cells = [(each["name"], each["path"], *_cells(each)) for each in found]
        table(("NAME", "PATH", *_COUNTS, "ALLOW", "DO"), cells, right=_COUNTS)
        _say_troubles(found, "Hook {name}")
    else:
        say(f"No hooks. Add one with `dormouse hook add {agent} NAME --do TEXT`.")


def remove_hook(
    agent: o.AgentArgument, name: _HookName, home: o.HomeOption = None, as_json: o.JsonOption = False
) -> None:
    """Remove a hook, and the POSTs that wait for it."""
    from dormouse.host.status import settings_of
    from dormouse.work.watches import watches

    registry = o.open_to_change(home, agent)
    settings, _ = settings_of(registry.home, registry.get(agent))
    with registry.changing(agent) as tx:
        hook = watches.get_hook(tx, name)
        dropped = watches.remove(tx, hook, settings, registry.now())
    result(as_json, {"removed": hook.sources[0], "dropped": dropped}, f"Removed {hook.label}.{_dropped(dropped)}")


def _timing(watch: dict[str, Any]) -> str:
    return watch["schedule"] or f"at most every {watch['every_seconds']:,} s"


def _terms(watch: dict[str, Any]) -> str:
    return f"It is allowed: {', '.join(watch['allow']) or 'none'}. It costs at most {watch['daily_sats']:,} sats a day."


def _sources(watch: dict[str, Any]) -> str:
    first, *rest = sources = watch["sources"]
    return f"{first} and {len(rest)} more" if rest and watch["kind"] == "author" else " ".join(sources)


def _cells(watch: dict[str, Any]) -> list[str]:
    counts = [f"{watch[name]:,}" for name in ("handled", "waiting", "skipped")]
    spent = f"{watch['spent_today_sats']:,} of {watch['daily_sats']:,}"
    return [*counts, spent, ",".join(watch["allow"]) or "none", watch["do"] or f"/{watch['skill']}"]


def _say_troubles(found: Sequence[dict[str, Any]], label: str) -> None:
    for each in found:
        if trouble := each["problem"] or (each["last_skip"] and f"It last skipped items because {each['last_skip']}."):
            say(f"{label.format_map(each)}: {trouble}")


def _dropped(count: int) -> str:
    return f" Items that still waited, and are dropped: {count:,}." if count else ""


def _how_to_call(hook: dict[str, Any]) -> str:
    return (
        f"Its token is shown only this once:\n\n  {hook['token']}\n\n"
        "The daemon serves it when started with --listen. It needs no domain:\n\n"
        "  dormouse run --listen 127.0.0.1:8080\n"
        f"  curl -H \"Authorization: Bearer $TOKEN\" -d 'The build failed' http://127.0.0.1:8080{hook['path']}\n\n"
        "For senders on other machines, put a proxy with TLS in front of that address."
    )
