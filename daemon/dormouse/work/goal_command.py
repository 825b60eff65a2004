"""`/goal`: the owner lists, adds and removes goals by DM."""

import re
from dataclasses import replace

from dormouse.base.errors import UsageError
from dormouse.base.text import quoted
from dormouse.store.connection import Effect, Tx
from dormouse.work.mind import goals
from dormouse.work.mind.goals import NewGoal, Priority

_LISTING = re.compile(r"(?:list|ls|show)?(?: ?(?:all|goals))?[.!?]*", re.IGNORECASE)
_REMOVAL = re.compile(r"(?:remove|rm|delete|del|done|cancel):? *(?:goal *)?#?([0-9]{1,9})[.!]?", re.IGNORECASE)
_NEW_BUDGET = re.compile(r"budget:? *(?:goal *)?#?([0-9]{1,9})(?:[:=\s]+(?:to +)?(.*))?", re.IGNORECASE | re.DOTALL)
_BUDGET = re.compile(r"(?:budget(?: of)?[:=\s]*|(?=[0-9][0-9,_ ]*sats$))(.*)", re.DOTALL)
_ADDING = re.compile(r"add(?:[:\s]+|$)", re.IGNORECASE)
# Taken for a goal, a mistyped order would cost a tick at every heartbeat.
_NO_GOAL = re.compile(
    r"(?:remove|rm|delete|del|done|cancel|clear|edit|list|pause|resume|stop)\b.*|\S+ +#?[0-9]+\W*|\S+",
    re.IGNORECASE | re.DOTALL,
)

USAGE = """\
Nothing has changed. Write one of:
/goal - lists the goals and their numbers
/goal add TEXT | daily at 08:00 | high | private | budget 2000
/goal budget 2 5000
/goal remove 2"""


def obey(tx: Tx, argument: str, zone: str, now: int) -> tuple[str, Effect | None]:
    """The answer, and the change that makes it true. It only reads."""
    if _LISTING.fullmatch(argument):
        return _listing(tx, zone, now), None
    if found := _REMOVAL.fullmatch(argument):
        return f"Removed goal {found[1]}.", lambda tx: goals.remove(tx, int(found[1]))
    if found := _NEW_BUDGET.fullmatch(argument):
        if not found[2]:
            raise UsageError(USAGE)
        goal_id, sats = int(found[1]), goals.parse_budget(found[2])
        news = goals.budget_news(goals.with_budget(goals.get(tx, goal_id), sats))
        return news, lambda tx: goals.set_budget(tx, goal_id, sats)
    if adding := _ADDING.match(argument):
        argument = argument[adding.end() :]
    elif _NO_GOAL.fullmatch(argument):
        raise UsageError(USAGE)
    written = _read(argument)
    goal = goals.drafted(written, zone, now)
    when = goals.when_due(goal, zone, now) if goal.schedule else "due at each heartbeat until it is done"
    when += f", with a budget of {written.budget_sats:,} sats" if written.budget_sats else ""
    return f"Added the {'private ' * goal.private}goal ({when}).", lambda tx: goals.add_written(tx, written, zone, now)


def _read(argument: str) -> NewGoal:
    text, *options = (part.strip() for part in argument.split("|"))
    goal = NewGoal(text)
    for option in filter(None, options):
        word = option.lower().rstrip(".!")
        if word in list(Priority):
            goal = replace(goal, priority=word)
        elif word == "private":
            goal = replace(goal, private=True)
        elif budget := _BUDGET.fullmatch(word):
            goal = replace(goal, budget_sats=goals.parse_budget(budget[1]))
        elif goal.schedule:
            raise UsageError(USAGE)
        else:
            goal = replace(goal, schedule=option)
    return goal


def _listing(tx: Tx, zone: str, now: int) -> str:
    lines = [
        f"{goal.id}. {goal.text} ({goal.priority}, {'private, ' * goal.private}{goals.when_due(goal, zone, now)})"
        + (f"\nBudget: {goal.spending}" if goal.spending else "")
        + (f"\nProgress: {quoted(goal.progress)}" if goal.progress else "")
        for goal in goals.active(tx)
    ]
    return "\n".join(lines) or "I have no goals. Add one with: /goal add TEXT"
