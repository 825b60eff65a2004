"""Reads what a private message asks for. That is settled once, when its job is made. Pure."""

import re
from dataclasses import replace

from dormouse.jobs.job import Command, HandlerCall, Job, Message, SkillCall, Thanks, TooLong
from dormouse.skills.graph import COMMANDS, Library, Skill
from dormouse.skills.nesting import is_paid
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.work.pictures import files
from dormouse.work.skills import offering

MAX_MESSAGE_CHARS = 16_000  # some six pages; the operator pays for each token that the model reads

LATER_COMMANDS = frozenset({"memory", "new", "purchases", "remind", "reminders"})
"""Built in since the first release, so a user's skill of the same name wins."""

COMMAND = re.compile(r"/([a-z][\w-]*)[.,:!?]*(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)


def parsed(job: Job, text: str, library: Library, *, is_stranger: bool) -> Job:
    """To a stranger, a skill that is not open to them does not exist."""
    if job.is_answer:  # a model's words order nothing, however they begin
        return replace(job, request=Message(text[:MAX_MESSAGE_CHARS]), thinks=False)
    if len(text) > MAX_MESSAGE_CHARS:
        return replace(job, request=TooLong(), thinks=False)

    def call(skill: Skill, request: SkillCall) -> Job:
        price_msat = skill.price_sats * MSAT_PER_SAT if is_stranger else 0
        return replace(job, request=request, thinks=is_paid(skill, library), price_msat=price_msat)

    if found := COMMAND.fullmatch(text):
        name, argument = found[1].lower(), found[2] or ""
        skill = None if name in COMMANDS else library.called(name)
        if skill and (not is_stranger or offering.is_open(skill, library)):
            return call(skill, SkillCall(name, argument))
        return replace(job, request=Command(name, argument), thinks=False)
    for skill in library.values():
        if skill.default and (not is_stranger or offering.is_on_offer(skill, library)):
            if files.is_file_message(job):  # a skill takes only text, and the model must not answer for nothing
                return replace(job, request=Message(text), thinks=False)
            return call(skill, SkillCall(skill.name, text, is_plain=True))
    return replace(job, request=Message(text), thinks=True)


def through_handlers(job: Job, text: str, handlers: list[str]) -> Job:
    """They get a message that is read as `job`, unless it is a built-in command or a skill's."""
    match job.request:
        case Command(name) if name in COMMANDS | LATER_COMMANDS:
            return job
        case Message() | Command() | SkillCall(is_plain=True) if handlers:
            return replace(job, request=HandlerCall(handlers, text), thinks=False, price_msat=0)
    return job


def thanks(job: Job, comment: str, amount_msat: int) -> Job:
    return replace(job, request=Message(comment, amount_msat) if comment else Thanks(amount_msat), thinks=bool(comment))
