"""Ollama answers a prompt that is too long for its context after dropping the start of it, and does not say so.

Its chat completions API can neither enlarge the context nor forbid the cut, so the prompt is measured here. Pure.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

SMALLEST_CONTEXT_TOKENS = 2048  # no release has had a smaller default
ADVICE = "Start Ollama with a larger one, as with OLLAMA_CONTEXT_LENGTH=16384."

# Tokenizers split a text about here before they look anything up, so each piece is a token or more.
_PIECE = re.compile(r"[A-Za-z]{1,12}|[0-9]{1,3}|[\u2e80-\U0010ffff]{1,2}|[^\x00-\x7f]{1,5}|[!-/:-@\[-`{-~]{1,4}")


def is_ollama(completion: object) -> bool:
    return isinstance(completion, dict) and completion.get("system_fingerprint") == "fp_ollama"


def context_in(running: object, name: str) -> int | None:
    """From the answer to /api/ps, which lists a model only while it is loaded."""
    match running:
        case {"models": [*models]}:
            for model in models:
                match model:
                    case {"name": str(loaded), "context_length": int(tokens)} if tokens > 0:
                        if loaded.lower() in (name.lower(), f"{name.lower()}:latest"):
                            return tokens
    return None


def least_tokens(request: Mapping[str, Any], *, with_tools: bool = True) -> int:
    """A low estimate of the prompt."""
    texts = [json.dumps(request.get("tools", []), ensure_ascii=False)] if with_tools else []
    for message in request["messages"]:
        parts = message["content"] if isinstance(message["content"], list) else [message["content"]]
        texts += [str(part) for part in parts if not (isinstance(part, dict) and "image_url" in part)]
        texts += [call["function"]["arguments"] for call in message.get("tool_calls", ())]
    return sum(len(_PIECE.findall(text)) for text in texts)


def fits(prompt_tokens: int, context_tokens: int) -> bool:
    """An eighth is left for the answer, and for what the estimate misses."""
    return prompt_tokens <= context_tokens * 7 // 8
