"""Skills as tools of the model. They run within its tick, on that tick's reservation and under its policy."""

import json
from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import Any

from dormouse.config.identity import Identity
from dormouse.config.tools import Trust
from dormouse.jobs.rights import STRANGER, Act
from dormouse.skills.arguments import complete_inputs
from dormouse.skills.block_type import Power
from dormouse.skills.breakage import broken
from dormouse.skills.graph import Library, Skill
from dormouse.skills.nesting import missing_tool, powers_of, tools_within
from dormouse.skills.runs import Run
from dormouse.work.mind.actions import Result
from dormouse.work.mind.toolkit import Tick, Tool
from dormouse.work.skills import offering
from dormouse.work.skills.running import SkillRunner
from dormouse.work.skills.skill_runs import log_errors

MAX_TOOLS = 40  # each is in every prompt, and is paid for there


def tools_of(identity: Identity, clock: Callable[[], int], runner: SkillRunner, library: Library) -> list[Tool]:
    faulty = broken(library)
    return [
        _tool(identity, clock, runner, skill, library)
        for skill in list(library.values())[:MAX_TOOLS]
        if skill.name not in faulty and not missing_tool(skill, library)
    ]


def _tool(identity: Identity, clock: Callable[[], int], runner: SkillRunner, skill: Skill, library: Library) -> Tool:
    async def call(tick: Tick, values: Mapping[str, Any]) -> Result:
        given = {name: v if isinstance(v, str) else json.dumps(v) for name, v in values.items() if v is not None}
        run = Run(tick.job.id, skill.name, complete_inputs(skill, given), clock())
        # A tick never makes the same call twice, so its arguments name it.
        prefix = f"{skill.name}/{sha256(json.dumps(run.inputs).encode()).hexdigest()[:16]}/"
        untrusted = await runner.run(tick, run, skill, library, prefix=prefix)
        if run.error:
            log_errors(identity.log, run)
            with_detail = bool(run.error_detail) and tick.situation.rights is not STRANGER
            text = offering.error_text(run, skill, for_owner=with_detail)
            return Result(text, untrusted or with_detail, outcome="failed", reason=run.error)
        return Result(offering.outputs_text(run, skill) or "Done.", untrusted)

    def schema() -> Mapping[str, Any]:
        properties = {
            name: {"type": "string"} | ({"description": about} if (about := block.config.get("about")) else {})
            for name, block in skill.inputs.items()
        }
        return {"type": "object", "properties": properties, "required": skill.required_inputs}

    # Through the model, a stranger would have a priced skill for nothing, and a page could have their words sent to it.
    reads = Power.READ in powers_of(skill, library)
    outside = tools_within(skill, library)
    is_priced = skill.price_sats or any(tool.price_sats for tool in outside)
    if offering.is_open(skill, library) and not is_priced and not reads:
        act = Act.OUTSIDE_FOR_ANYONE
    else:
        act = Act.OUTSIDE_FOR_OWNER if any(tool.trust is Trust.OWNER for tool in outside) else Act.OUTSIDE_FOR_HEARTBEAT
    return Tool(skill.name, skill.description or f"Run your skill {skill.name}.", act, schema, call)
