"""A plug-in's model, held to `model.timeout_seconds` and to answers that can be stored and priced."""

from collections.abc import Sequence
from dataclasses import replace

from dormouse.base.text import encodable
from dormouse.models.base import Completion, Message, Model, ModelError, ToolCall, ToolSpec, may_see
from dormouse.plugins.kinds.guard import Guard

MAX_ANSWER_CHARS = 1_000_000


class GuardedModel(Model):
    def __init__(self, model: Model, guard: Guard, timeout_seconds: float) -> None:
        self._model = model
        self._guard = guard
        self._timeout_seconds = timeout_seconds
        self.sees = may_see(model)

    async def complete(self, messages: Sequence[Message], tools: Sequence[ToolSpec], max_tokens: int) -> Completion:
        async def ask() -> Completion:
            given = await self._model.complete(messages, tools, max_tokens)
            answer: Completion = self._guard.typed(given, Completion, "complete")
            texts = [answer.text, answer.attached, *(call.arguments + call.attached for call in answer.tool_calls)]
            if sum(map(len, texts)) > MAX_ANSWER_CHARS:
                raise self._guard.wrong("complete", f"more than {MAX_ANSWER_CHARS:,} characters")
            if min(answer.prompt_tokens, answer.completion_tokens) < 0:
                raise self._guard.wrong("complete", "a negative count of tokens")
            calls = tuple(map(_storable, answer.tool_calls))
            return replace(answer, text=encodable(answer.text), attached=encodable(answer.attached), tool_calls=calls)

        # One message may be all that its code stumbles on, and that must hold up no other.
        return await self._guard.call(
            ask, self._timeout_seconds, ModelError, lambda words: ModelError(words, may_be_prompt=True)
        )

    async def check(self) -> None:
        await self._guard.call(self._model.check, self._timeout_seconds, ModelError, ModelError)


def _storable(call: ToolCall) -> ToolCall:
    return ToolCall(*map(encodable, (call.id, call.name, call.arguments, call.attached)))
