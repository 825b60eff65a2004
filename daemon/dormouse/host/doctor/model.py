"""Checks of the model."""

import difflib
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from dormouse.agent import Agent
from dormouse.base.errors import DormouseError
from dormouse.config.settings import ModelSection
from dormouse.host.doctor.findings import Check, Finding, Result, start_or_move, without_plugin
from dormouse.jobs.rights import OWNER
from dormouse.models import ollama
from dormouse.models.base import Completion, ContextOverflowError, Message, Model, ModelError, ToolSpec
from dormouse.models.openai import OpenAIModel
from dormouse.models.written_calls import calls_in
from dormouse.plugins.kinds.missing import MissingModel
from dormouse.work.mind.nodes import Nodes
from dormouse.work.mind.policy import Situation

_LONGEST_NAME_CHARS = 200
_PAGE_TOKENS = 2000  # one tool's result
_CHECK = Check("model")
_ASKING = (
    Message("system", "You are an agent with tools."),
    Message("user", "Hello"),
    Message("assistant", "Hello."),  # a remembered turn, which some servers refuse for lack of its reasoning
    Message("user", "What is my favourite tea? Use the recall tool."),
)


class Trial(NamedTuple):
    first: Completion
    second: Completion | None  # None if the first made no call


async def try_tool_call(model: Model, tools: Sequence[ToolSpec], settings: ModelSection) -> Trial:
    """Two steps, as a tick takes them. No tool is run: whatever is called gets the same made-up result."""
    max_tokens = settings.max_tokens

    async def step(messages: Sequence[Message]) -> Completion:
        nonlocal max_tokens
        completion = await model.complete(messages, tools, max_tokens)
        if completion.cut_off and completion.reasons and max_tokens < settings.max_tokens + settings.reasoning_tokens:
            max_tokens += settings.reasoning_tokens
            return await step(messages)
        return completion

    first = await step(_ASKING)
    written = () if first.tool_calls or first.lacks_tools else calls_in(first.text, tools)
    if not (calls := first.tool_calls or written):
        return Trial(first, None)
    asked = Message("assistant", "" if written else first.text, calls, attached=first.attached)
    results = [Message("tool", "- Their favourite tea is rooibos.", tool_call_id=call.id) for call in calls]
    return Trial(first, await step([*_ASKING, asked, *results]))


async def check_model(agent: Agent) -> Finding:
    name, settings = agent.identity.name, agent.identity.settings
    if settings.model.chosen_kind == "builtin":
        return _CHECK.warning(
            "The built-in stand-in answers by rules; it is no language model.",
            f"Connect one: `dormouse config {name} model.url=http://localhost:11434/v1 model.name=NAME`.",
        )
    if isinstance(agent.mind.model, MissingModel):
        return _CHECK.failed(agent.mind.model.lack, without_plugin(name, "model"))
    if agent.mind.nodes and len(agent.mind.nodes.chosen) > 1:
        return await _check_nodes(agent, agent.mind.nodes)
    findings = [await _check_one(agent, agent.mind.model, "model.name", settings.model.label)]
    if agent.mind.frugal_model is not agent.mind.model and findings[0].result is not Result.FAILED:
        frugal = settings.low_balance.model or ""
        findings.append(await _check_one(agent, agent.mind.frugal_model, "low_balance.model", frugal))
    return min(findings, key=lambda each: (Result.FAILED, Result.WARNING, Result.OK).index(each.result))


async def _check_nodes(agent: Agent, nodes: Nodes) -> Finding:
    problems = {}
    for node in nodes.chosen:
        try:
            for model in dict(node.models.values()).values():
                await model.check()
        except DormouseError as error:
            problems[node.prepaid.url] = str(error)
    if not problems:
        return _CHECK.ok(f"All {len(nodes.chosen)} nodes answer. No prompt was sent, since that would use credit.")
    fix = (
        f"`dormouse models` lists others, for `dormouse config {agent.identity.name} model.url=URL` or model.fallbacks."
    )
    return (_CHECK.failed if len(problems) == len(nodes.chosen) else _CHECK.warning)(" ".join(problems.values()), fix)


async def _check_one(agent: Agent, model: Model, key: str, wanted: str) -> Finding:
    name, settings = agent.identity.name, agent.identity.settings.model
    if settings.plugin_kind:
        return await _check_plugin_model(agent, model, key, wanted)
    if not isinstance(model, OpenAIModel):
        try:
            await model.check()
        except DormouseError as error:
            return _CHECK.failed(str(error), _usual_fix(agent))
        return _CHECK.ok(f"{settings.url} answers. No prompt was sent, since that would use credit.")
    with suppress(ModelError):  # a good key may lack the right to list models, so the trial decides
        await model.check()
    nearest = difflib.get_close_matches(wanted, model.listed_instead, n=1, cutoff=0)
    rename = "".join(
        f"Install the model there, or name one that it lists: "
        f"`dormouse config {name} {shlex.quote(f'{key}={each[:_LONGEST_NAME_CHARS]}')}`."
        for each in nearest
    )
    try:
        trial = await try_tool_call(model, _owners_tools(agent), settings)
    except ContextOverflowError as error:
        return _CHECK.failed(str(error), 'The tools alone fill its context. Enlarge that, or set MCP tools to "off".')
    except DormouseError as error:
        return _CHECK.failed(str(error), rename or _usual_fix(agent))
    if trouble := _trouble_in(trial, f"`dormouse config {name} {key}=NAME`"):
        return _CHECK.warning(f"{wanted} {trouble[0]}", trouble[1])
    if model.refused_tools:
        refused = ", ".join(sorted(model.refused_tools))
        return _CHECK.warning(f"{wanted} refuses the schemas of these tools: {refused}.", 'Set them to "off".')
    needed = trial.first.prompt_tokens + agent.identity.settings.mind.memory_tokens + _PAGE_TOKENS + settings.max_tokens
    needed += settings.reasoning_tokens if trial.first.reasons else 0
    if (size := await model.silent_context_tokens()) and size < needed:
        detail = f"Ollama gives {wanted} a context of {size:,} tokens, and a tick can need {needed:,}."
        return _CHECK.warning(f"{detail} One that does not fit goes without memory.", ollama.ADVICE)
    if rename:
        return _CHECK.warning(f"{settings.url} does not list {wanted}, so another model may have answered.", rename)
    return _CHECK.ok(f"{wanted} at {settings.url} called a tool and went on from its result.")


async def _check_plugin_model(agent: Agent, model: Model, key: str, wanted: str) -> Finding:
    name = agent.identity.name
    try:
        await model.check()
        trial = await try_tool_call(model, _owners_tools(agent), agent.identity.settings.model)
    except DormouseError as error:
        fix = f"Check its server, model.url and model.options. To set its key: `dormouse secret {name} model-key`."
        return _CHECK.failed(str(error), fix)
    if trouble := _trouble_in(trial, f"`dormouse config {name} {key}=NAME`, or another model.kind"):
        return _CHECK.warning(f"{wanted} {trouble[0]}", trouble[1])
    return _CHECK.ok(f"{wanted} called a tool and went on from its result.")


def _owners_tools(agent: Agent) -> list[ToolSpec]:
    owners = Situation(OWNER, agent.identity.settings.owner.autonomy, small_msat=0)
    return [tool.spec for tool in agent.mind.faculties.toolbox.offered(owners).values()]


def _trouble_in(trial: Trial, choose: str) -> tuple[str, str] | None:
    """What the model did wrong, and the fix."""
    last = trial.second or trial.first
    if last.lacks_tools:
        return "cannot use tools, so it can talk but not work on goals.", f"Choose one that can: {choose}."
    if last.cut_off and not (last.text or last.tool_calls):
        return "ran out of tokens before it answered.", "Raise model.reasoning_tokens, or lower its effort."
    if trial.second is None:
        return "answers, but called no tool when asked to.", f"For goals and tools, choose an abler one: {choose}."
    if not (last.text or last.tool_calls):
        return "called a tool, and said nothing after its result.", f"Choose an abler one: {choose}."
    return None


def _usual_fix(agent: Agent) -> str:
    key = (
        ""
        if agent.identity.settings.model.is_prepaid
        else f" To set its key: `dormouse secret {agent.identity.name} model-key`."
    )
    return start_or_move(agent.identity.name, "model") + key
