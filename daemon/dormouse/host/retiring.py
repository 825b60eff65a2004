"""Ends an agent's life on relays: nothing invites a message, a zap or a purchase, and its snapshot is emptied.

Each event is replaced, which every relay honours. A request to delete it (NIP-09) is one that a relay may ignore.
"""

import json
from collections.abc import Sequence

import anyio

from dormouse.agent import Agent
from dormouse.base.errors import DormouseError, RelayError
from dormouse.base.text import json_object
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, sign_event
from dormouse.nostr.keys import Keys
from dormouse.relays.relay_types import Verdict
from dormouse.state import announcements
from dormouse.state import format as state_format
from dormouse.state.fetching import own_events
from dormouse.store import agents

ABOUT = "Retired. This agent no longer answers or takes zaps."
PATIENCE_SECONDS = 120  # for one relay, first to read and then to write

_KINDS = [kind for kind in announcements.KINDS if kind != kinds.RELAY_LIST]  # by which its posts are still found
_KEPT_FIELDS = ("name", "display_name", "picture", "bot")


def replacement(keys: Keys, event: Event, now: int) -> Event | None:
    """None if it is retired already."""
    tags = [tag for tag in event.tags if tag[:1] == ("d",)]
    content = announcements.NOTHING_FOR_SALE.get(event.kind, "")
    if event.kind in (kinds.PROFILE, kinds.AGENT_PROFILE):
        fields = json_object(event.content) or {}
        content = json.dumps({key: fields[key] for key in _KEPT_FIELDS if key in fields} | {"about": ABOUT})
    elif event.kind == kinds.AGENT_SCHEDULE:
        tags.append(("active", "false"))
    if (tuple(tags), content) == (event.tags, event.content):
        return None
    return sign_event(keys, event.kind, content, tags, max(now, event.created_at + 1))


async def retire(agent: Agent) -> list[str]:
    """Returns what went wrong, a line for each relay. The agent must not be running."""
    held: dict[str, list[Event]] = {}
    problems: list[str] = []

    async def read(url: str) -> None:
        try:
            with anyio.fail_after(PATIENCE_SECONDS):
                held[url] = [event async for event in own_events(agent.relays, url, agent.identity.keys.pubkey, _KINDS)]
        except (RelayError, TimeoutError) as error:
            problems.append(str(error) or f"{url}: no answer in time")

    async def write(url: str) -> None:
        if problem := await _replace_all(agent, url, held[url]):
            problems.append(f"{url}: {problem}")

    async with anyio.create_task_group() as tasks:
        for url in agent.identity.settings.nostr.relays:
            tasks.start_soon(read, url)
    await _refuse_if_moved(agent, [event for events in held.values() for event in events])
    async with anyio.create_task_group() as tasks:
        for url in held:
            tasks.start_soon(write, url)
    return problems


async def _refuse_if_moved(agent: Agent, events: Sequence[Event]) -> None:
    row = await agent.store.read(agents.load)
    for event in filter(state_format.is_head, events):
        head = state_format.open_head(agent.identity.keys, event)
        if head is None or (head.position.epoch, head.position.writer) > (row.epoch, row.writer):
            raise DormouseError(
                f"{row.name} has been revived in another home, so nothing was retired or deleted. "
                "Retire it there, and delete this copy without retiring it."
            )


async def _replace_all(agent: Agent, url: str, events: Sequence[Event]) -> str | None:
    """The head goes before its parts, so that breaking off never leaves a snapshot with holes."""
    with anyio.move_on_after(PATIENCE_SECONDS):
        for event in sorted(events, key=lambda event: (event.kind == kinds.AGENT_STATE, event.tag("d") or "")):
            if new := replacement(agent.identity.keys, event, agent.store.now()):
                delivery = await agent.relays.publish(url, new)
                while delivery.verdict is Verdict.RATE_LIMITED:
                    await anyio.sleep(1)
                    delivery = await agent.relays.publish(url, new)
                if delivery.verdict is not Verdict.ACCEPTED:
                    return delivery.words or delivery.verdict
        return None
    return "not finished in time"
