"""Which files a message brings, and which earlier pictures it may be about. Pure."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from dormouse.base.clock import HOUR
from dormouse.jobs.job import Channel, Job
from dormouse.nostr.attachments import Attachment, Medium, files_of
from dormouse.work.mind.conversations import Turn

MAX_PICTURES = 4  # in one prompt
FOLLOW_UPS = 3  # so many later messages see a picture again
FOLLOW_UP_SECONDS = HOUR
MAX_FROM_THREAD = 2
CHANNELS = (Channel.DM, Channel.MENTION, Channel.CHAT)


def in_address(described: Sequence[Attachment], *, is_file_message: bool = False) -> dict[str, Any]:
    """What only the tags say. A job keeps its address when a handler passes it on."""
    return {"files": [file.fields for file in described], "is_file": is_file_message} if described else {}


def is_file_message(job: Job) -> bool:
    return bool(job.address.get("is_file"))


def brought_by(job: Job, text: str) -> list[Attachment]:
    if job.channel not in CHANNELS:
        return []
    return files_of(text, (Attachment(**fields) for fields in job.address.get("files", ())))


def for_turn(seen: Iterable[Attachment]) -> str:
    fields = [file.fields for file in seen]
    return json.dumps(fields) if fields else ""


def earlier(turns: Sequence[Turn], thread: str, now: int) -> list[Attachment]:
    """Oldest first. Clients send a picture and its question as two messages, and people ask under another's note."""
    recent = [turn for turn in turns if turn.role == "user"][-FOLLOW_UPS:]
    stored = [turn.pictures for turn in recent if turn.pictures and now - turn.at < FOLLOW_UP_SECONDS]
    linked = [file for note in thread.splitlines() for file in files_of(note)]
    above = [file for file in linked if file.medium is Medium.PICTURE][-MAX_FROM_THREAD:]
    files = [*(Attachment(**fields) for each in stored for fields in json.loads(each)), *above]
    return [*{file.url: file for file in files}.values()]
