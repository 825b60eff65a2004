"""Reads what a private message asks for. That is settled once, when its job is made. Pure."""

import re
from dataclasses import replace

from dormouse.jobs.job import Command, HandlerCall, Job, Message, SkillCall, Thanks, TooLong
from dormouse.skills.graph import COMMANDS, Library, Skill
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.work.pictures import files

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

    found = COMMAND.fullmatch(text)
    command = Command(found[1].lower(), found[2] or "") if found else None
    if (library.skills or library.commands) and (call := _for_a_skill(job, text, command, library, is_stranger)):
        return call
    return replace(job, request=command or Message(text), thinks=command is None)


def _for_a_skill(job: Job, text: str, command: Command | None, library: Library, is_stranger: bool) -> Job | None:
    from dormouse.skills.nesting import is_paid
    from dormouse.work.skills import offering

    def call(skill: Skill, request: SkillCall) -> Job:
        price_msat = skill.price_sats * MSAT_PER_SAT if is_stranger else 0
        return replace(job, request=request, thinks=is_paid(skill, library), price_msat=price_msat)

    if command:
        skill = None if command.name in COMMANDS else library.called(command.name)
        if skill and (not is_stranger or offering.is_open(skill, library)):
            return call(skill, SkillCall(command.name, command.argument))
        return None
    for skill in library.values():
        if skill.default and (not is_stranger or offering.is_on_offer(skill, library)):
            if files.is_file_message(job):  # a skill takes only text, and the model must not answer for nothing
                return replace(job, request=Message(text), thinks=False)
            return call(skill, SkillCall(skill.name, text, is_plain=True))
    return None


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
