"""A model behind any OpenAI-compatible server: OpenAI, OpenRouter, Ollama, llama.cpp and the like."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import anyio
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from dormouse.base.clock import HOUR
from dormouse.base.endpoint import Endpoint, NoReplyError, Reply, clean_base_url, clean_key, retry_after_seconds
from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.base.retry import retry_seconds
from dormouse.base.waiting import loop_time
from dormouse.models import ollama
from dormouse.models.base import (
    CannotSeeError,
    Completion,
    ContextOverflowError,
    Message,
    ModelError,
    PromptRefusedError,
    ToolSpec,
    UnknownCostError,
)
from dormouse.models.lessons import Habits, Lessons
from dormouse.models.markup import without_answer_tags, without_control_words
from dormouse.models.openai_faults import Fault, find_fault, hides_its_list, may_be_picture, tools_at_fault
from dormouse.models.openai_wire import Dialect, listed_instead, read_completion, write_request
from dormouse.models.reasoning import has_reasoning_marks, separate
from dormouse.models.sizes import pictures_in
from dormouse.models.written_calls import split_at_call, without_unfinished_call

log = logging.getLogger(__name__)

OVERLOADED = (503, 529)
MAX_ATTEMPTS = 3  # enough for a hiccup; an outage is for the caller to wait out
FIRST_RETRY_SECONDS = 0.75
MAX_RETRY_SECONDS = 10  # a longer wait goes to the caller, which need not hold a tick open for it
MAX_RETRY_AFTER_SECONDS = HOUR  # one wrong header must not silence an agent for days
MAX_REPLY_BYTES = 8 * 2**20  # 100,000 tokens of reasoning are under 1 MiB, as is a gateway's list of models
CHECK_SECONDS = 10  # someone is waiting at a terminal


class _PassingError(ModelError):
    """The same request may succeed in a moment."""


_ERROR_OF: dict[Fault, type[ModelError]] = {
    Fault.RATE: _PassingError,
    Fault.BUSY: _PassingError,
    Fault.OVERFLOW: ContextOverflowError,
    Fault.EARLIER_CALLS: PromptRefusedError,
    Fault.PROMPT: PromptRefusedError,
    Fault.PICTURE: PromptRefusedError,
    Fault.NO_SIGHT: CannotSeeError,
}


def _retry_delay(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, ModelError) and error.retry_after is not None:
        return error.retry_after
    return retry_seconds(state.attempt_number, first=FIRST_RETRY_SECONDS, longest=MAX_RETRY_SECONDS)


def _adapt(dialect: Dialect, fault: Fault, request: Mapping[str, Any], reply: Reply) -> Dialect:
    """What to try next. It is the same if nothing would help."""
    match fault:
        case Fault.LIMIT_FIELD:
            return replace(dialect, limit_field="max_completion_tokens")
        case Fault.NO_TOOLS if "tools" in request:
            return replace(dialect, has_tools=False)
        case Fault.EFFORT:
            return replace(dialect, reasons_with_tools=False)
        case Fault.REASONING_FIELD if not dialect.wants_reasoning_field:
            return replace(dialect, wants_reasoning_field=True)
        case Fault.REASONING_FIELD | Fault.EARLIER_CALLS | Fault.NO_TOOLS:
            return replace(dialect, takes_earlier_calls=False)
        case Fault.SCHEMA:
            offered = [tool["function"]["name"] for tool in request.get("tools", ())]
            return replace(dialect, refused_tools=dialect.refused_tools | tools_at_fault(reply, offered))
    return dialect


class ChatModel(ABC):
    """The conversation, apart from how a request is sent and paid for. `timeout_seconds` includes retries."""

    sees = True  # the API has room for pictures, and a server that takes none says so

    def __init__(
        self, url: str, name: str, timeout_seconds: float, max_attempts: int, options: Mapping[str, Any] | None = None
    ) -> None:
        self._url = url
        self._max_attempts = max_attempts
        self._name = name.strip()
        self._timeout_seconds = timeout_seconds
        self._options = options or {}
        self.lessons = Lessons()

    @property
    def _habits(self) -> Habits:
        return self.lessons.habits.setdefault((self._url, self._name), Habits(Dialect()))

    @property
    def supports_tools(self) -> bool:
        """True until the server refuses them. From then on it is offered none."""
        return self._habits.dialect.has_tools

    @property
    def refused_tools(self) -> frozenset[str]:
        """Those whose schemas the server has refused. They are offered no more."""
        return self._habits.dialect.refused_tools

    async def complete(self, messages: Sequence[Message], tools: Sequence[ToolSpec], max_tokens: int) -> Completion:
        deadline = loop_time() + self._timeout_seconds

        def give_up(state: RetryCallState) -> bool:
            longest_wait = min(MAX_RETRY_SECONDS, deadline - loop_time())
            return state.attempt_number >= self._max_attempts or state.upcoming_sleep > longest_wait

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(_PassingError),
            stop=give_up,
            wait=_retry_delay,
            sleep=anyio.sleep,
            reraise=True,
        )
        try:
            completion: Completion = await retrying(self._attempt, messages, tools, max_tokens, deadline)
        except ModelError as error:
            # A server that chokes on a picture is not down, unless it fails without the picture too.
            if error.may_be_prompt and pictures_in(messages) and not isinstance(error, UnknownCostError):
                raise PromptRefusedError(str(error), may_be_prompt=True) from None
            raise
        completion = self._with_answer_alone(completion, messages)
        return replace(completion, lacks_tools=bool(tools) and not self.supports_tools)

    @abstractmethod
    async def _post(self, request: Mapping[str, Any], seconds: float) -> Reply:
        """Send one request for a completion."""

    def _read(self, reply: Reply) -> Completion | None:
        return read_completion(reply.body)

    async def _attempt(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], max_tokens: int, deadline: float
    ) -> Completion:
        dialect, has_pictures = self._habits.dialect, bool(pictures_in(messages))
        while True:  # ends, because a dialect only ever changes one way
            request = write_request(self._name, messages, tools, max_tokens, dialect, self._options)
            try:
                reply = await self._post(request, deadline - loop_time())
            except NoReplyError as error:
                raise self._no_reply(error) from None
            fault = find_fault(reply, messages, request)
            if fault is None or fault is Fault.OUT_OF_TOKENS:
                break
            if (adapted := _adapt(dialect, fault, request, reply)) == dialect:
                raise self._refusal(Fault.PICTURE if has_pictures and may_be_picture(fault, reply) else fault, reply)
            dialect = adapted
        completion = Completion("", completion_tokens=max_tokens, cut_off=True) if fault else self._read(reply)
        if completion is None:
            raise self._refusal(Fault.ADDRESS if reply.body is None else Fault.BUSY, reply)
        if not has_pictures:  # a gateway may send those to a server that lacks tools
            self._learn(dialect)  # only now, so that a misread refusal changes nothing for later calls
        return completion

    def _learn(self, dialect: Dialect) -> None:
        known, name = self._habits.dialect, self._name
        if known.has_tools and not dialect.has_tools:
            log.warning("The model %r has no tool support, so it can only talk.", name)
        if known.reasons_with_tools and not dialect.reasons_with_tools:
            log.info("The model %r takes tools only with reasoning_effort none, so that is sent with them.", name)
        for tool in sorted(dialect.refused_tools - known.refused_tools):
            log.warning("The model %r refuses the schema of the tool %s, so it is not offered.", name, tool)
        self._habits.dialect = replace(dialect, takes_earlier_calls=True)  # that was about one conversation

    def _with_answer_alone(self, completion: Completion, messages: Sequence[Message]) -> Completion:
        cut_off, prompt = completion.cut_off, "\n".join(message.content for message in messages)
        answer, has_reasoning, began_inside = separate(completion.text, cut_off=cut_off)
        self._habits.server_shows_reasoning |= completion.reasons
        # A template that opens the reasoning does so every time, so one whole answer without it settles the matter.
        if answer and not cut_off and not has_reasoning_marks(completion.text):
            self._habits.template_opens_reasoning = False
        elif began_inside and self._habits.template_opens_reasoning is None and not has_reasoning_marks(prompt):
            self._habits.template_opens_reasoning = True
        if cut_off and self._habits.template_opens_reasoning and not (has_reasoning or completion.reasons):
            answer = ""
        words, call = (without_unfinished_call(answer), "") if cut_off else split_at_call(answer)
        text = "\n".join(filter(None, [without_answer_tags(without_control_words(words), prompt), call]))
        reasons = self._habits.server_shows_reasoning or has_reasoning or (cut_off and not text)
        return replace(completion, text=text, reasons=reasons)

    def _refusal(self, fault: Fault, reply: Reply) -> ModelError:
        wait = retry_after_seconds(reply.headers)
        return _ERROR_OF.get(fault, ModelError)(
            f"The model server at {self._url} (status {reply.status}) {fault.value}",
            retry_after=None if wait is None else min(wait, MAX_RETRY_AFTER_SECONDS),
            may_be_prompt=fault is Fault.BUSY and wait is None and reply.status not in OVERLOADED,
        )

    def _no_reply(self, error: NoReplyError) -> ModelError:
        kind = _PassingError if error.worth_retrying else ModelError
        return kind(
            f"The model server at {self._url} {error}. Check model.url, and that it runs.", may_be_prompt=error.sent
        )


class OpenAIModel(ChatModel):
    def __init__(
        self,
        url: str,
        name: str,
        key: str | None,
        http: HttpClients,
        policy: NetworkPolicy,
        timeout_seconds: float,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        base = clean_base_url(url, "model", "http://127.0.0.1:11434/v1").removesuffix("/chat/completions")
        headers = {"Authorization": f"Bearer {clean_key(key, 'model')}"} if key and key.strip() else {}
        self._api = Endpoint(base, headers, http, policy, MAX_REPLY_BYTES)
        self._root = Endpoint(base.removesuffix("/v1"), headers, http, policy, MAX_REPLY_BYTES)
        self._is_ollama = False
        self._has_warned_of_context = False
        self.listed_instead: list[str] = []
        """After `check`: the server's models, if it lists some and this one is not among them."""
        super().__init__(base, name, timeout_seconds, MAX_ATTEMPTS, options)

    async def check(self) -> None:
        """Asks for no completion. A name that is not listed is no error, since some servers accept any."""
        seconds = min(CHECK_SECONDS, self._timeout_seconds)
        try:
            listing = await self._api.request("/models", seconds)
            if (fault := find_fault(listing)) and hides_its_list(listing):
                return
            if fault or listing.body is None:
                raise self._refusal(Fault.ADDRESS if fault in (None, Fault.PROMPT) else fault, listing)
            # llama.cpp and OpenRouter list their models to anyone, but both want the key on this path.
            guarded = await self._api.request("/key", seconds)
        except NoReplyError as error:
            raise self._no_reply(error) from None
        if guarded.status == 401:
            raise self._refusal(Fault.KEY, guarded)
        self.listed_instead = listed_instead(self._name, listing.body)

    async def silent_context_tokens(self) -> int | None:
        """The size of a context past which the server drops text without a word. Known once it has answered."""
        if not self._is_ollama:
            return None
        try:
            running = await self._root.request("/api/ps", min(CHECK_SECONDS, self._timeout_seconds))
        except NoReplyError:
            return None
        return ollama.context_in(running.body, self._name)

    async def _post(self, request: Mapping[str, Any], seconds: float) -> Reply:
        is_measured = await self._refuse_if_cut(request)
        reply = await self._api.request("/chat/completions", seconds, request)
        self._is_ollama |= ollama.is_ollama(reply.body)
        if self._is_ollama and not is_measured and (completion := read_completion(reply.body)):
            await self._refuse_if_cut(request, completion.prompt_tokens)
        return reply

    async def _refuse_if_cut(self, request: Mapping[str, Any], tokens_read: int = 0) -> bool:
        """Returns whether it could tell. The context is asked for each time, since a restart can change it."""
        if not self._is_ollama:
            return False
        if ollama.fits(tokens := ollama.least_tokens(request), ollama.SMALLEST_CONTEXT_TOKENS):
            return True
        if context := await self.silent_context_tokens():
            is_cut = not ollama.fits(tokens, context) or tokens_read >= context
        else:  # some templates leave the tools out
            is_cut = 0 < tokens_read < ollama.least_tokens(request, with_tools=False)
        if is_cut:
            problem = f"Ollama at {self._url} would drop part of a prompt to fit its context. {ollama.ADVICE}"
            if not self._has_warned_of_context:
                log.warning("%s", problem)
            self._has_warned_of_context = True
            raise ContextOverflowError(problem)
        return context is not None
