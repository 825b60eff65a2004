"""Short ways to give an agent in the world a watch, and to see what came of it."""

import re

import anyio

from dormouse.channels.watching import hooks
from dormouse.host.status import settings_of
from dormouse.nostr import kinds
from dormouse.tools.feeds import Entry
from dormouse.work.watches import listing, watches
from dormouse.work.watches.written import NewWatch
from tests.agent.aids import agent_of
from tests.mind import aids
from tests.support.world import NAME

FEED = "https://news.example/feed"
METERED = {"model.url": "https://model.example/v1", "model.name": "m"} | {
    f"model.{side}_sats_per_million": 10_000 for side in ("input", "output")
}


def quiet(messages, tools):
    return "nothing to do"


async def live(world, settings=None, *, script=quiet, **options):
    await aids.live(world, settings, script=script, **options)


async def add(world, **fields):
    """As a command does, and then lets the daemon take it up."""
    registry = world.machine.registry
    settings, _ = settings_of(registry.home, registry.get(NAME))
    defaults = {} if "skill" in fields else {"do": "Look at these."}
    defaults |= {} if {"hook", "schedule"} & fields.keys() else {"every": 1}
    with registry.changing(NAME) as tx:
        watch = watches.add(tx, NewWatch(**defaults | fields), settings, registry.now())
    await noticed(world)
    return watch


async def edit(world, watch, **changes):
    registry = world.machine.registry
    with registry.changing(NAME) as tx:
        settings = agent_of(world).identity.settings
        watches.edit(tx, watches.get(tx, watch.id), NewWatch(**changes), settings, registry.now())
    await noticed(world)


async def noticed(world):
    if world.machine.host:
        world.machine.host.look_now()
    await anyio.sleep(2)


def note(person, text, tag="nuts", tags=(), **options):
    return person.publish(kinds.NOTE, text, [["t", tag], *tags], **options)


def entry(name, at=None):
    return Entry(name, at, f"Title {name}", f"https://news.example/{name}", name)


async def post(world, hook, body, key=""):
    store = agent_of(world).store
    return await store.write(hooks.take, hook.id, hooks.item_of(body, key, store.now()), store.now())


def batches(world):
    """For each first step of the model's on a batch, the ends of its items' lines."""
    firsts = [prompt[-1].content for prompt in world.model.prompts if len(prompt) == 2]
    lists = [text.split("\n")[1:] for text in firsts if text.startswith(("New ", "Sent to"))]
    return [[re.split(r": |\| ", line)[-1] for line in lines] for lines in lists]


def shown(world):
    return sorted(text for batch in batches(world) for text in batch)


def standing(world, watch):
    registry = world.machine.registry
    with registry.reading(NAME) as tx:
        return listing.described(tx, watches.get(tx, watch.id), registry.now())


def counts(world, watch):
    return tuple(standing(world, watch)[name] for name in ("handled", "waiting", "skipped"))


async def revive(world):
    await world.machine.crash()
    world.machine = world.new_machine()
    await world.machine.revive()
    world.machine.start()
    await anyio.sleep(20)
