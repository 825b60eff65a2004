"""What holds for every service, given only its URL, name and key. `doctor` is held to the same."""

import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.base.scheduler import open_tasks
from dormouse.config.mcp import McpServer
from dormouse.config.settings import ModelSection, Settings
from dormouse.host.doctor.mcp import check_mcp
from dormouse.host.doctor.model import check_model, try_tool_call
from dormouse.models.base import ContextOverflowError, Message, ModelError, PromptRefusedError, ToolCall, ToolSpec
from dormouse.models.openai import OpenAIModel
from dormouse.models.schemas import plain_schema
from dormouse.tools.base import OutsideTool, Trust
from dormouse.tools.mcp_client import McpTools
from dormouse.work.mind.built_in_tools import TOOLS
from dormouse.work.mind.toolbox import Toolbox
from tests.model.services import ANSWER, KEY, NAME, SERVICES, openai_error, stand_in, turns
from tests.support.mcp_server import stdio_command
from tests.support.scripted_http import Answer, scripted_server

pytestmark = pytest.mark.anyio

ODD_SCHEMA = {
    "anyOf": [
        {"properties": {"id": {"type": ["string", "null"], "pattern": r"\d+"}}, "required": ["id"]},
        {"properties": {"near": {"$ref": "#/$defs/place"}, "tags": {"type": "array"}}, "required": ["near"]},
    ],
    "$defs": {"place": {"type": "object", "properties": {"in": {"$ref": "#/$defs/place"}}}},
}
BUILT_IN = [make(None) for group in TOOLS.values() for make in group]
TOOLS = [ToolSpec("shop_find", "Find", plain_schema(ODD_SCHEMA)), *(tool.spec for tool in BUILT_IN)]
HELLO = [Message("user", "hello")]

every_service = pytest.mark.parametrize("habits", SERVICES.values(), ids=SERVICES)


@pytest.fixture(scope="module")
async def serving():
    async with HttpClients() as http:

        @asynccontextmanager
        async def serve(answer, name=NAME, key=KEY, options=None):
            async with scripted_server(answer) as server:
                yield OpenAIModel(f"{server.url}/v1", name, key, http, NetworkPolicy(), 30, options), server

        yield serve


async def diagnosis(model, name=NAME, tools=()):
    settings = Settings.model_construct(model=ModelSection(url="http://127.0.0.1/v1", name=name))
    identity, toolbox = SimpleNamespace(name="pip", settings=settings), Toolbox(lambda: BUILT_IN, lambda: tools, None)
    mind = SimpleNamespace(model=model, frugal_model=model, faculties=SimpleNamespace(toolbox=toolbox), nodes=None)
    finding = await check_model(SimpleNamespace(identity=identity, mind=mind))
    return f"{finding.result}: {finding.detail} {finding.fix}"


@every_service
async def test_a_tool_call_goes_through_on_the_defaults_and_what_was_attached_goes_back(serving, habits):
    async with serving(stand_in(habits)) as (model, server):
        await model.check()
        first, second = await try_tool_call(model, TOOLS, ModelSection())
    assert (first.tool_calls[0].name, second.text) == ("recall", ANSWER)
    assert second.completion_tokens == habits.reasoning_tokens + 10
    last = server.requests[-1].body
    sent_back = turns(last)[-1]
    assert habits.on_message.items() <= sent_back.items()
    assert habits.on_call.items() <= sent_back["tool_calls"][0].items()
    assert (len(last["tools"]), model.listed_instead) == (len(TOOLS), [])


@every_service
async def test_it_goes_on_from_another_models_call_and_from_an_empty_result(serving, habits):
    earlier = [*HELLO, Message("assistant", "", (ToolCall("a", "recall", "{}"),)), Message("tool", "", (), "a")]
    async with serving(stand_in(habits)) as (model, _):
        assert (await model.complete(earlier, TOOLS, 1000)).tool_calls
        assert (await model.complete(earlier, (), 1000)).text == ANSWER


@every_service
async def test_a_prompt_that_does_not_fit_is_never_answered_in_part(serving, habits):
    async with serving(stand_in(habits)) as (model, _):
        for _ in range(2):  # before it knows the server, and after
            with pytest.raises(ContextOverflowError):
                await model.complete([Message("user", "nut " * 20_000)], TOOLS, 1000)
        assert (await model.complete(HELLO, (), 1000)).text == ANSWER


@pytest.mark.parametrize(
    ("refusal", "words"),
    [pytest.param(*fault, id=name) for name, habits in SERVICES.items() for fault in habits.account_faults],
)
async def test_an_accounts_fault_is_an_outage_that_says_why(serving, refusal, words):
    async with serving(refusal) as (model, _):
        with pytest.raises(ModelError, match=words) as caught:
            await model.complete(HELLO, TOOLS, 50)
    assert not isinstance(caught.value, PromptRefusedError)


async def test_a_refused_option_is_an_outage_that_names_the_setting(serving):
    async with serving(stand_in(SERVICES["openai"]), options={"temperature": 0.2}) as (model, _):
        with pytest.raises(ModelError, match=r"model\.options") as caught:
            await model.complete([Message("user", "What is the temperature?")], TOOLS, 50)
    assert not isinstance(caught.value, PromptRefusedError)


@every_service
async def test_doctor_passes_it_and_names_a_wrong_key_or_name(serving, habits):
    async with serving(stand_in(habits)) as (model, _):
        assert (await diagnosis(model)).startswith("ok: small at")
    async with serving(stand_in(habits), name="smal") as (model, _):
        found = await diagnosis(model, "smal")
        assert found.startswith("failed") and "does not have this model" in found
    if habits.wrong_key:
        async with serving(stand_in(habits), key="sk-bad") as (model, _):
            found = await diagnosis(model)
            assert found.startswith("failed") and "refused the key" in found


def _refusing(applies, message):
    return stand_in(replace(SERVICES["anthropic"], rules=((applies, openai_error(400, message)),)))


@pytest.mark.parametrize(
    ("answer", "result", "words"),
    [
        (_refusing(lambda body: len(turns(body)) > 1, "No."), "failed", "refused this prompt"),
        (_refusing(lambda body: "tools" in body, "small does not support tools"), "warning", "cannot use tools"),
        (
            _refusing(lambda body: "shop_find" in str(body), "Invalid schema for function 'shop_find'"),
            "warning",
            "shop_f",
        ),
        (Answer({"choices": [{"message": {"content": "Hi"}}]}), "warning", "called no tool"),
        (stand_in(replace(SERVICES["gemini"], reasoning_tokens=9000)), "warning", "model.reasoning_tokens"),
        (stand_in(replace(SERVICES["ollama"], context_tokens=4096)), "warning", "OLLAMA_CONTEXT_LENGTH"),
    ],
)
async def test_doctor_finds_what_only_a_real_call_shows(serving, answer, result, words):
    async with serving(answer) as (model, _):
        found = await diagnosis(model, tools=[OutsideTool("shop_find", "Find", ODD_SCHEMA, Trust.OWNER, None)])
    assert found.startswith(result) and words in found, found


@pytest.mark.real
@pytest.mark.parametrize(
    ("server", "result"),
    [
        ({"command": stdio_command()}, "ok"),
        ({"command": stdio_command(), "tools": {"misspelt": "off"}}, "warning"),
        ({"command": [sys.executable, "-c", "pass"]}, "failed"),
    ],
)
async def test_doctor_starts_each_mcp_server(server, result):
    async with HttpClients() as http, open_tasks() as tasks:
        servers = McpTools([McpServer(name="shop", **server)], http, NetworkPolicy())
        servers.start(tasks)
        finding = await check_mcp(servers)
    assert finding.result == result and (result == "ok" or "server shop" in finding.detail)
