"""Pictures on the wire, and what servers say to them. The refusals are in the words of the servers named."""

from base64 import b64encode
from types import SimpleNamespace

import pytest

from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.models import ollama, openai
from dormouse.models.base import CannotSeeError, Message, ModelError, Picture, PromptRefusedError, ToolSpec, may_see
from dormouse.models.builtin import BuiltinModel
from dormouse.models.openai_wire import Dialect, write_request
from dormouse.models.routstr_prices import read_prices
from dormouse.models.sizes import most_prompt_tokens
from dormouse.plugins.kinds.guarded_model import GuardedModel
from tests.support.scripted_http import Answer, scripted_server

pytestmark = pytest.mark.anyio

PICTURE = Picture("image/png", bytes(range(256)) * 400)
WORDS = [Message("user", "What is this?")]
SHOWN = [Message("user", "What is this?", pictures=(PICTURE,))]
HELLO = Answer({"choices": [{"message": {"content": "hello"}}]})


@pytest.fixture(scope="module")
async def connect():
    async with HttpClients() as http:
        yield lambda url, key=None: openai.OpenAIModel(url, "small", key, http, NetworkPolicy(), 60)


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(openai, "FIRST_RETRY_SECONDS", 0.001)


def refuses(status, message):
    return Answer({"error": {"message": message}}, status)


async def error_of(connect, answer, prompt=SHOWN):
    async with scripted_server(answer) as server:
        with pytest.raises(ModelError) as raised:
            await connect(server.url).complete(prompt, [], 50)
    return raised.value


async def test_a_picture_goes_as_a_data_url_also_to_a_model_without_tools(connect):
    async with scripted_server(refuses(400, "small does not support tools"), HELLO) as server:
        model = connect(server.url)
        await model.complete(SHOWN, [ToolSpec("post", "Post", {"type": "object"})], 50)
    url = f"data:image/png;base64,{b64encode(PICTURE.data).decode()}"
    parts = [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": url}}]
    assert [each.body["messages"] for each in server.requests] == [[{"role": "user", "content": parts}]] * 2
    assert model.supports_tools, "what a picture's server lacks says nothing of other prompts"
    assert may_see(model) and not may_see(BuiltinModel())


@pytest.mark.parametrize(
    ("status", "words"),
    [
        pytest.param(400, "Invalid content type. image_url is only supported by certain models.", id="OpenAI"),
        pytest.param(404, "No endpoints found that support image input", id="OpenRouter"),
        pytest.param(400, "this model does not support image input (ref: b8bd630e)", id="Ollama"),
        pytest.param(500, "this model is missing data required for image input", id="earlier Ollama"),
        pytest.param(400, "messages[1]: unknown variant `image_url`, expected `text`", id="DeepSeek"),
        pytest.param(400, "Model does not support images. Please use a model that does.", id="LM Studio"),
        pytest.param(400, "small is not a multimodal model", id="vLLM"),
    ],
)
async def test_a_model_that_cannot_see(connect, status, words):
    assert type(await error_of(connect, refuses(status, words))) is CannotSeeError


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "You uploaded an unsupported image."),
        (400, "This model does not support images smaller than 28 pixels"),
        (400, "This model does not support image/png"),
        (403, "The image was blocked"),
        (404, "Nothing serves that"),
        (500, "failed to process inputs: png: invalid format"),
    ],
)
async def test_one_bad_picture_is_neither_blindness_nor_an_outage(connect, status, words):
    error = await error_of(connect, refuses(status, words))
    assert (type(error), error.may_be_prompt) == (PromptRefusedError, status == 500)


@pytest.mark.parametrize("status", [401, 402, 429, 503])
async def test_an_outage_is_not_blamed_on_the_picture(connect, status):
    assert not isinstance(await error_of(connect, refuses(status, "no")), PromptRefusedError)


async def test_a_strangers_words_echoed_back_blind_nobody(connect):
    words = "This model does not support images."
    prompt = [Message("user", words, pictures=(PICTURE,))]
    assert type(await error_of(connect, refuses(400, f"Bad request: {words}"), prompt)) is PromptRefusedError


def test_a_picture_is_priced_by_its_tokens_and_not_by_its_bytes():
    assert most_prompt_tokens(SHOWN, []) == most_prompt_tokens(WORDS, []) + PICTURE.max_tokens
    price = read_prices([{"id": "m", "sats_pricing": {"prompt": 0.001, "completion": 0, "image": 2}}])["m"]
    extra_msat = price.max_cost_msat(SHOWN, [], 50) - price.max_cost_msat(WORDS, [], 50)
    assert extra_msat == pytest.approx((PICTURE.max_tokens + 2000) * 1.1, abs=1)
    assert ollama.least_tokens(write_request("m", SHOWN, [], 50, Dialect())) < 50


def test_a_plug_ins_model_sees_only_if_it_says_so():
    assert not may_see(GuardedModel(SimpleNamespace(), None, 1))
    assert may_see(GuardedModel(SimpleNamespace(sees=True), None, 1))


@pytest.mark.real
async def test_llama_cpp_says_that_it_cannot_see(connect, llama):
    model = connect(llama.url, llama.key)
    with pytest.raises(CannotSeeError):
        await model.complete(SHOWN, [], 3)
    assert (await model.complete(WORDS, [], 3)).text
