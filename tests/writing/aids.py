"""Short ways to have the owner order a tool call, and to lose the disk."""

import anyio

from dormouse.nostr import kinds
from dormouse.nostr.references import code_of
from tests.mind.aids import do, say

THEIRS = "wss://theirs.example"


async def order(world, tool, **arguments):
    """What the tool said, in a clean conversation."""
    await say(world.owner, "/new")
    return await say(world.owner, do(tool, **arguments))


def id_in(result):
    return result.rpartition(" ")[2]


def note_of(event):
    return code_of(event.id)


def someones_note(world, text="gm", tags=(), **options):
    return world.person().publish(kinds.NOTE, text, tags, **options)


def reader_elsewhere(world):
    """A person, and the relay that they read, which is not the agent's. Call it once the agent lives."""
    relay, person = world.network.add(THEIRS), world.person()
    person.publish(kinds.RELAY_LIST, tags=[["r", THEIRS]])
    return person, relay


def hold_snapshot(world):
    """Returns a function that loses the disk and revives the agent from the snapshot that relays have now."""
    held = world.relay.query({"kinds": [kinds.AGENT_STATE]})

    async def revive():
        await world.machine.crash()
        for event in world.relay.query({"kinds": [kinds.AGENT_STATE]}):
            world.relay.remove(event)
        for event in held:
            world.relay.add(event)
        world.machine = world.new_machine()
        await world.machine.revive()
        assert not world.machine.rows("deeds")
        world.machine.start()
        await anyio.sleep(5)

    return revive
