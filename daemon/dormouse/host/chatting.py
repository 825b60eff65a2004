"""The operator's way to talk to an agent: a message goes into its inbox as the owner's DM would."""

import secrets
from dataclasses import dataclass

import anyio

from dormouse.agent.intake import COMMAND, MAX_MESSAGE_CHARS
from dormouse.errors import DormouseError, UsageError
from dormouse.host.registry import Registry
from dormouse.nostr.events import clean_text
from dormouse.store import agents, chat, inbox
from dormouse.store.connection import Tx
from dormouse.store.inbox import OPERATOR, Trigger, TriggerKind

LOOK_SECONDS = 0.1
PATIENCE_SECONDS = 600  # six steps of a slow model
UNHEARD_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Said:
    trigger_id: str
    seq: int


def say(tx: Tx, text: str, now: int) -> Said:
    if reason := agents.load(tx).stood_down:
        raise DormouseError(reason)
    text = clean_text(text).strip()
    if not 0 < len(text) <= MAX_MESSAGE_CHARS:
        raise UsageError(f"A message has between 1 and {MAX_MESSAGE_CHARS:,} characters.")
    kind = TriggerKind.COMMAND if COMMAND.fullmatch(text) else TriggerKind.DM
    trigger = Trigger(f"chat-{secrets.token_hex(8)}", kind, OPERATOR, now, text)
    inbox.add(tx, trigger, now)
    agents.raise_revision(tx)
    return Said(trigger.id, chat.add(tx, chat.OPERATOR, text, now))


async def ask(registry: Registry, agent: str, text: str) -> list[str]:
    """All that the agent says until it has dealt with the message, or has said why it waits. A daemon must run."""

    def send() -> Said:
        with registry.changing(agent) as tx:
            return say(tx, text, registry.now())

    def look() -> tuple[list[str], str]:
        with registry.reading(agent) as tx:
            lines = [line.text for line in chat.after(tx, said.seq) if line.speaker == chat.AGENT]
            return lines, inbox.progress_of(tx, said.trigger_id)

    said = await anyio.to_thread.run_sync(send)
    began = anyio.current_time()
    while True:
        lines, progress = await anyio.to_thread.run_sync(look)
        if progress in ("done", "skipped"):
            return lines
        if progress == "parked":
            raise DormouseError(f"The message failed again and again. `dormouse status {agent}` says why.")
        if anyio.current_time() - began > (PATIENCE_SECONDS if progress == "begun" else UNHEARD_SECONDS):
            why = "the model is slow" if progress == "begun" else "the agent is not running, or has no relay"
            raise DormouseError(f"No answer yet, and the message waits: {why}. `dormouse doctor {agent}` checks that.")
        await anyio.sleep(LOOK_SECONDS)
