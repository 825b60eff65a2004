"""What the model is shown. Pure. It holds no secret, and no words but those of the person being answered."""

from collections.abc import Sequence
from datetime import UTC, datetime

from dormouse.agent import wording
from dormouse.config.settings import Settings
from dormouse.model.base import Message
from dormouse.store.agents import MSAT_PER_SAT, AgentRow
from dormouse.store.goals import Goal
from dormouse.store.inbox import Trigger, TriggerKind
from dormouse.store.people import Turn

HISTORY_CHARS = 8000  # about 2,000 tokens, which leaves room in the smallest common context

_OCCASIONS = {
    TriggerKind.DM: "You are answering a private message.",
    TriggerKind.MENTION: "You are answering in public, in a thread where you were mentioned.",
    TriggerKind.HEARTBEAT: "Nobody has written. Work on your goals with the tools, or do nothing if that is best.",
}


def build_prompt(
    trigger: Trigger,
    agent: AgentRow,
    settings: Settings,
    turns: Sequence[Turn],
    goals: Sequence[Goal],
    now: int,
) -> list[Message]:
    if trigger.kind is TriggerKind.HEARTBEAT:
        text = "Your goals:\n" + "\n".join(f"- Goal {goal.id}: {goal.text}" for goal in goals)
    else:
        text = trigger.text
    return [Message("system", _system(trigger, agent, settings, now)), *_recent(turns), Message("user", text)]


def _system(trigger: Trigger, agent: AgentRow, settings: Settings, now: int) -> str:
    if trigger.kind is TriggerKind.ZAP:
        amount = wording.sats(trigger.amount_msat // MSAT_PER_SAT, settings)
        occasion = f"This person has zapped you {amount} with a comment. Thank them, and answer it."
    else:
        occasion = _OCCASIONS[trigger.kind]
    lines = [
        f"You are {agent.name}, an AI agent on Nostr that pays for its own thinking.",
        settings.profile.about,
        occasion,
        "The person is your owner." if trigger.sender == settings.owner.pubkey else "",
        "Write plain text without Markdown, and keep it short.",
        f"It is {datetime.fromtimestamp(now, UTC):%A %Y-%m-%d %H:%M} UTC.",
    ]
    return "\n".join(line for line in lines if line)


def _recent(turns: Sequence[Turn]) -> list[Message]:
    """The latest turns that fit, beginning with the person's, as strict chat templates demand."""
    start, room = len(turns), HISTORY_CHARS
    for index in reversed(range(len(turns))):
        room -= len(turns[index].text)
        if room < 0:
            break
        if turns[index].role == "user":
            start = index
    return [Message("user" if turn.role == "user" else "assistant", turn.text) for turn in turns[start:]]
