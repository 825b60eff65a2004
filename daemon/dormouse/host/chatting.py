"""The operator's way to talk to an agent: a message goes into its inbox as the owner's DM would."""

import json
import secrets
from dataclasses import dataclass

import anyio

from dormouse.base.errors import DormouseError, UsageError
from dormouse.base.waiting import loop_time
from dormouse.channels.ecash import written
from dormouse.config.parsing import in_force
from dormouse.config.senders import OPERATOR
from dormouse.host.registry import Registry
from dormouse.jobs import inbox
from dormouse.jobs.job import Channel, Job, Notice
from dormouse.nostr.events import clean_text
from dormouse.plugins.base import Event
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.work import chat_log, requests
from dormouse.work.handlers import records
from dormouse.work.requests import MAX_MESSAGE_CHARS
from dormouse.work.skills import skills

LOOK_SECONDS = 0.1
PATIENCE_SECONDS = 600  # six steps of a slow model
UNHEARD_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Said:
    job_id: str
    seq: int


def say(tx: Tx, text: str, now: int, *, job_id: str | None = None) -> Said:
    """While a message of that `job_id` is in the inbox, saying it again adds nothing."""
    if reason := agents.load(tx).stood_down:
        raise DormouseError(reason)
    if job_id and inbox.get(tx, job_id):
        return Said(job_id, chat_log.latest_seq(tx))
    text = clean_text(text).strip()
    parted = written.part(text, is_taken=False)
    settings = in_force(json.loads(agents.load(tx).settings)) if parted.tokens else None
    if settings and written.takes_tokens(settings):
        parted = written.part(text, is_taken=True)
    if not text or len(parted.rest) > MAX_MESSAGE_CHARS:
        raise UsageError(f"A message has between 1 and {MAX_MESSAGE_CHARS:,} characters.")
    job = Job(job_id or f"chat-{secrets.token_hex(8)}", Channel.CHAT, OPERATOR, now, Notice(""))
    if not parted.is_only_tokens:  # else it says nothing, and ends when the tokens are dealt with
        job = parted.read_as(job, skills.library(tx), is_stranger=False)
    inbox.add(tx, requests.through_handlers(job, parted.rest, records.handlers_for(tx, Event.MESSAGE)), now)
    agents.raise_revision(tx)
    said = Said(job.id, chat_log.add(tx, chat_log.OPERATOR, parted.marked, now))
    if settings:
        written.tender(tx, job, parted.tokens, settings, now)
    return said


async def ask(registry: Registry, agent: str, text: str) -> list[str]:
    """All that the agent says until it has dealt with the message, or has said why it waits. A daemon must run."""

    def send() -> Said:
        with registry.changing(agent) as tx:
            return say(tx, text, registry.now())

    return await answers_to(registry, agent, await anyio.to_thread.run_sync(send), patient=True) or []


async def answers_to(registry: Registry, agent: str, said: Said, *, patient: bool) -> list[str] | None:
    """Unless `patient`, None if the message waits for the model to finish an earlier one."""

    def look() -> tuple[list[str], str]:
        with registry.reading(agent) as tx:
            lines = [line.text for line in chat_log.after(tx, said.seq) if line.speaker == chat_log.AGENT]
            progress = inbox.progress_of(tx, said.job_id)
            first = inbox.next_from(tx, OPERATOR)
            is_behind = progress == "waiting" and first and inbox.progress_of(tx, first.id) == "begun"
            return lines, "behind" if is_behind else progress

    began = last_busy = loop_time()
    while True:
        lines, progress = await anyio.to_thread.run_sync(look)
        now = loop_time()
        if progress in ("done", "skipped"):
            return lines
        if progress == "parked":
            with registry.reading(agent) as tx:
                why = "".join(f"{job['error'].rstrip('.')}. " for job in inbox.parked(tx) if job["id"] == said.job_id)
            raise DormouseError(f"The message is parked. {why}`dormouse status {agent}` says what to do.")
        if progress == "behind" and not patient:
            return None
        if progress != "waiting":
            last_busy = now
        if now - began > PATIENCE_SECONDS or now - last_busy > UNHEARD_SECONDS:
            why = "the agent has not got to it" if progress == "waiting" else "the model is slow"
            raise DormouseError(
                f"No answer yet: {why}. The message is kept, and will be acted on. `dormouse doctor {agent}` checks "
                "that the agent runs and reaches a relay."
            )
        await anyio.sleep(LOOK_SECONDS)
