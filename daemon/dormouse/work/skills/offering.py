"""Who may run a skill, and how it is put to them. Pure."""

from dataclasses import replace

from dormouse.base.text import shortened
from dormouse.books import wording
from dormouse.config.settings import Settings
from dormouse.config.tools import Trust
from dormouse.jobs.rights import STRANGER, Act
from dormouse.skills.arguments import usage
from dormouse.skills.block_type import Power
from dormouse.skills.breakage import broken, why_broken
from dormouse.skills.graph import Library, Skill
from dormouse.skills.nesting import is_paid, missing_tool, most_bought_sats, powers_of, tools_within
from dormouse.skills.runs import Run
from dormouse.work.mind.policy import OUTSIDE_ACTS, Ruling, Situation, rule

ABOUT_CHARS = 120

_ACTS = {
    Power.READ: Act.READ,
    Power.POST: Act.PUBLISH,
    Power.RECALL: Act.USE_OWN_MEMORY,
    Power.SEARCH: Act.SEARCH_DOCUMENTS,
    Power.REMEMBER: Act.USE_OWN_MEMORY,
}


def is_open(skill: Skill, library: Library) -> bool:
    """To strangers. One that the policy would stop halfway is not begun, and so not charged for."""
    stranger = Situation(STRANGER, "", 0, tainted=True, in_skill=True)
    acts = [_ACTS[power] for power in powers_of(skill, library) if power in _ACTS]
    acts += [OUTSIDE_ACTS[tool.trust] for tool in tools_within(skill, library)]
    return not (skill.private or _buys_at_a_loss(skill, library)) and all(
        rule(act, stranger) is not Ruling.REFUSE for act in acts
    )


def _buys_at_a_loss(skill: Skill, library: Library) -> bool:
    most_sats = most_bought_sats(skill, library)
    return most_sats is not None and skill.price_sats < max(1, most_sats)


def why_closed(skill: Skill, library: Library) -> str | None:
    """What keeps it from strangers, private or not. It follows the word "it"."""
    if is_open(replace(skill, private=False), library):
        return None
    if _buys_at_a_loss(skill, library):
        return "buys a service, and has no price that covers that"
    closed = (tool for tool in tools_within(skill, library) if tool.trust is not Trust.STRANGER)
    return f'uses {tool.name}, whose trust is "{tool.trust}"' if (tool := next(closed, None)) else "posts"


def is_on_offer(skill: Skill, library: Library) -> bool:
    return is_open(skill, library) and not why_broken(skill, library)


def help_text(library: Library, settings: Settings, *, for_owner: bool) -> str:
    lines, faulty = [], broken(library)
    for skill in library.to_call():
        missing = missing_tool(skill, library)
        if not (for_owner or (is_open(skill, library) and skill.name not in faulty and not missing)):
            continue
        if skill.name in faulty:
            terms = f" (broken: {faulty[skill.name]})"
        elif missing:
            terms = f" (waits for {missing.source})"
        elif not is_open(skill, library):
            terms = " (only for you)"
        elif skill.price_sats:
            terms = f" ({wording.sats(skill.price_sats, settings)})"
        else:
            terms = " (counts as a reply)" if is_paid(skill, library) else ""
        about = f" - {shortened(skill.description, ABOUT_CHARS)}" if skill.description else ""
        lines.append(usage(skill) + about + terms)
    return "\n\nMy skills:\n" + "\n".join(lines) if lines else ""


def hidden_commands(library: Library) -> list[str]:
    return [
        f"/{tool.command} runs the saved skill of that name, and not the command of {tool.source}. Rename one of them."
        for tool in library.tools.values()
        if tool.command in library and not tool.is_missing
    ]


def outputs_text(run: Run, skill: Skill) -> str:
    """A skill's only output needs no name."""
    if len(skill.outputs) == 1:
        return "".join(run.outputs.values()).strip()
    return "\n".join(f"{name}: {value}" for name, value in run.outputs.items())


def error_text(run: Run, skill: Skill, *, for_owner: bool) -> str:
    """A command's caller gave all that its tool saw, so the tool's own words can give nothing away."""
    if skill.tool and run.error_detail:
        return run.error_detail
    return f"{run.error} {run.error_detail if for_owner else ''}".strip()
