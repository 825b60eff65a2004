"""What the model is shown. Pure. It holds no secret, and no private words but those of the person being answered.

All that comes from memory shares one budget, so the prompt is no larger after a year than after a day.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from dormouse.base.clock import earliest
from dormouse.base.text import cut_to_bytes, shortened
from dormouse.config.settings import Settings
from dormouse.jobs import job as jobs
from dormouse.jobs.job import DueGoals, Job
from dormouse.jobs.rights import Rights
from dormouse.models.base import Message
from dormouse.nostr.profiles import UNKNOWN, Profile
from dormouse.store.agents import AgentRow
from dormouse.work.mind.briefing import occasion_of, stamp, system_lines
from dormouse.work.mind.conversations import Turn
from dormouse.work.mind.goals import Goal, when_due
from dormouse.work.mind.notes import Note
from dormouse.work.mind.notes import line as line_of_note
from dormouse.work.mind.publishing.deeds import Deed
from dormouse.work.search.searcher import Passage

BYTES_PER_TOKEN = 3  # English takes about four; most other scripts fewer


# Shares of mind.memory_tokens. Recent turns have what the others leave.
GOALS_SHARE_AT_HEARTBEAT, GOALS_SHARE = 0.75, 0.15
REQUESTS_SHARE = 0.1
POSTS_SHARE = 0.15
NOTES_SHARE = 0.15
SUMMARY_SHARE = 0.15
THREAD_SHARE = 0.3
DOCUMENTS_SHARE = 0.8  # on top of the rest, so that an agent with documents remembers no less

UNASKED = "(They wrote nothing. You sent the next message of your own accord.)"

_DOCUMENTS = "Passages from your documents that may bear on the message. Name the source of any that you use:"
_STAMP_BYTES = 23
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True, repr=False)
class Recollection:
    goals: Sequence[Goal] = ()
    notes: Sequence[Note] = ()
    summary: Turn | None = None
    turns: Sequence[Turn] = ()
    requests: Sequence[str] = ()
    posts: Sequence[Deed] = ()  # its own latest, for a heartbeat
    background: str = ""  # the thread above a mention
    passages: Sequence[Passage] = ()
    has_documents: bool = False  # that it may see
    profile: Profile = UNKNOWN  # the sender's
    credit_msat: int | None = None  # the sender's, where it may be said


@dataclass(frozen=True, slots=True, repr=False)
class Prompt:
    messages: list[Message]
    bare: list[Message]  # without the memory, for a model whose context that overflows
    tainted: bool
    goals: list[Goal]
    given: list[str]  # its text, less what the model wrote itself after reading outside text
    expires_at: int | None = None  # of the first of its memories to go; from then on only `bare` may be shown
    turns: Sequence[Turn] = ()  # those that it holds


def budget_bytes(settings: Settings) -> int:
    return settings.mind.memory_tokens * BYTES_PER_TOKEN


def build_prompt(
    job: Job,
    asked: jobs.Message | DueGoals,
    rights: Rights,
    agent: AgentRow,
    settings: Settings,
    known: Recollection,
    now: int,
) -> Prompt:
    budget, zone = budget_bytes(settings), settings.schedule.timezone
    is_beat = isinstance(asked, DueGoals)
    goal_line = partial(_goal_line, zone=zone, now=now)
    goals = _fitting(known.goals, goal_line, budget * (GOALS_SHARE_AT_HEARTBEAT if is_beat else GOALS_SHARE))
    goals = goals or list(known.goals[:is_beat])  # a heartbeat has at least one, however long
    note_line = partial(line_of_note, zone=zone)
    notes = _fitting(known.notes, note_line, budget * NOTES_SHARE)
    goal_lines = _section("Your goals:", map(goal_line, goals))
    posts_room = budget * POSTS_SHARE
    sections = [
        "" if is_beat else goal_lines,
        _section("You asked your owner to approve:", _fitting(known.requests, str, budget * REQUESTS_SHARE)),
        _section("Your latest posts:", _fitting(_post_lines(known.posts, zone), str, posts_room)),
        _section("Your notes:", map(note_line, notes)),
        _section(
            "Earlier in this conversation:", [_cut(known.summary.text, budget * SUMMARY_SHARE)] if known.summary else ()
        ),
        _section("The thread so far, in other people's words:", _sharing(known.background, budget * THREAD_SHARE)),
    ]
    turns = recent_turns(known.turns, budget - sum(_size(section) for section in sections))
    passages = _fitting(known.passages, _passage_line, budget * DOCUMENTS_SHARE)
    sections.append(_section(_DOCUMENTS, map(_passage_line, passages)))
    occasion = occasion_of(job, asked, rights, agent, settings, known.profile, known.credit_msat, now)
    system = system_lines(agent, settings, rights, occasion, now)
    question = Message("user", goal_lines if isinstance(asked, DueGoals) else asked.text)
    read: list[Goal | Note | Turn] = [*goals, *notes, *turns, *([known.summary] if known.summary else ())]
    written_by_others = [system, question.content, *(goal.text for goal in goals), *(each.text for each in passages)]
    return Prompt(
        [Message("system", "\n\n".join(filter(None, [system, *sections]))), *_history(turns, zone), question],
        [Message("system", system), question],
        not rights.is_trusted or any(item.untrusted for item in read) or any(each.untrusted for each in passages),
        goals,
        [*written_by_others, *(item.text for item in read if not item.untrusted)],
        earliest(item.expires_at for item in read if not isinstance(item, Goal)),
        turns,
    )


def recent_turns(turns: Sequence[Turn], room: float) -> Sequence[Turn]:
    """The latest that fit, never beginning with an answer whose question is left out."""
    start = len(turns)
    for index in reversed(range(len(turns))):
        is_unasked = _is_unasked(turns, index)
        room -= _size(turns[index].text) + _STAMP_BYTES + len(UNASKED) * is_unasked
        if room < 0:
            break
        if turns[index].role == "user" or is_unasked:
            start = index
    return turns[start:]


def _is_unasked(turns: Sequence[Turn], index: int) -> bool:
    return turns[index].role != "user" and (index == 0 or turns[index - 1].role != "user")


def _history(turns: Sequence[Turn], zone: str) -> list[Message]:
    """The roles alternate, as strict chat templates demand. A model would copy a date on its own turns."""
    messages = []
    for index, turn in enumerate(turns):
        if turn.role == "user" or _is_unasked(turns, index):
            messages.append(
                Message("user", f"[{stamp(turn.at, zone)}] {turn.text if turn.role == 'user' else UNASKED}")
            )
        if turn.role != "user":
            messages.append(Message("assistant", turn.text))
    return messages


def _post_lines(posts: Sequence[Deed], zone: str) -> list[str]:
    """Words that a page may have chosen would taint the tick, and carry from one goal to another."""
    lines = [
        f"- {each.verb} {stamp(each.at, zone)}: {shortened(each.text, 120)}" for each in posts if not each.untrusted
    ]
    if hidden := [each.at for each in posts if each.untrusted]:
        lines.append(f"- {len(hidden)} that only list_posts shows, the latest from {stamp(max(hidden), zone)}")
    return lines


def _passage_line(passage: Passage) -> str:
    return f"[{', '.join(filter(None, [passage.source, passage.place]))}]\n{passage.text}"


def summary_prompt(summary: Turn | None, turns: Sequence[Turn], settings: Settings) -> list[Message]:
    budget = budget_bytes(settings)
    words = max(20, int(budget * SUMMARY_SHARE) // 7)
    lines = [
        f"[{stamp(turn.at, settings.schedule.timezone)}] {'They' if turn.role == 'user' else 'You'}: "
        + _cut(turn.text, budget / len(turns) * 2)
        for turn in turns
    ]
    return [
        Message(
            "system",
            f"Summarise this conversation in at most {words} words. Keep names, dates, facts and open requests.",
        ),
        Message(
            "user",
            _cut("\n".join([f"Summary so far: {summary.text}" if summary else "", *lines]).strip(), budget * 1.2),
        ),
    ]


def _goal_line(goal: Goal, zone: str, now: int) -> str:
    facts = [
        f"{goal.priority} priority" if goal.priority != "normal" else "",
        (goal.schedule or "") if goal.is_due(now) else when_due(goal, zone, now),
        "private" if goal.private else "",
        goal.spending and f"budget: {goal.spending}",
        goal.progress and f"progress: {goal.progress}",
    ]
    details = "; ".join(filter(None, facts))
    return f"- Goal {goal.id}: {goal.text}" + (f"\n  ({details})" if details else "")


def _section(heading: str, lines: Iterable[str]) -> str:
    body = "\n".join(lines)
    return f"{heading}\n{body}" if body else ""


def _fitting(items: Iterable[_T], text_of: Callable[[_T], str], room: float) -> list[_T]:
    kept = []
    for item in items:
        if (room := room - _size(text_of(item))) < 0:
            break
        kept.append(item)
    return kept


def _sharing(text: str, room: float) -> list[str]:
    """Its lines, the long ones cut alike, so that the first cannot crowd out the last."""
    lines = text.splitlines()
    for left, index in enumerate(sorted(range(len(lines)), key=lambda index: len(lines[index].encode()))):
        lines[index] = _cut(lines[index], room / (len(lines) - left))
        room -= len(lines[index].encode())
    return lines


def _size(text: str) -> int:
    return len(text.encode()) + 12 if text else 0  # each piece costs a few tokens of framing


def _cut(text: str, room: float) -> str:
    return cut_to_bytes(text, int(room))
