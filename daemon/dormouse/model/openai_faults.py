"""Tells from a server's refusal what went wrong.

Servers agree on few status codes, so their words are searched too. Those words may quote the prompt
or the key, and never leave this module.
"""

import re
from collections.abc import Sequence
from enum import Enum

from dormouse.endpoint import Reply
from dormouse.model.base import Message

MAX_SEARCHED_CHARS = 4000  # the reason comes first; the rest is an echo of the request


class Fault(Enum):
    """Each value completes a sentence that begins with the server's name."""

    KEY = "refused the key. Check it, and that it may use this model."
    QUOTA = "says that the account's quota or credit is used up. Add some at the provider."
    RATE = "limits the rate of requests. Try again later."
    BUSY = "is failing or overloaded. Try again later, or see its log."
    UNKNOWN_MODEL = "does not have this model. Check model.name."
    ADDRESS = "did not answer as a chat completions API does. Check model.url, which usually ends in /v1."
    REDIRECT = "redirects elsewhere. Set model.url to the final address, perhaps https."
    TOO_MANY_TOKENS = "allows fewer tokens in an answer. Lower model.max_tokens."
    LIMIT_FIELD = "accepts neither max_tokens nor max_completion_tokens. Try another server."
    NO_TOOLS = "cannot use tools with this model. Choose another in model.name."
    OVERFLOW = "found the prompt too long. Shorten it, or give the model a larger context."
    PROMPT = "refused this prompt. Its reason may quote the prompt, so see the server's own log."


_OVERFLOW = re.compile(
    "context[ _](length|size|window)|(prompt|input) is too long|maximum (prompt|model) length"
    "|input token count.{0,30}exceeds"
)
_TOO_MANY_TOKENS = re.compile("max_(completion_)?tokens.{0,20}(too large|must be (at most|less))")
_LIMIT_FIELD = re.compile("max_completion_tokens|unsupported.{0,20}max_tokens")
_NO_TOOLS = re.compile(
    "(not|n't) support.{0,20}(tool|function)|support tool use|tools param requires|enable-auto-tool-choice"
    "|(tool|function).{0,30}(not supported|unsupported|not enabled)"
    r"|(unsupported|unknown|unrecognized).{0,40}\btools\b"
)
_QUOTA = re.compile(
    "insufficient[ _](quota|credit|balance|funds)|exceeded your current quota|credit balance is too low"
    "|billing_hard_limit"
)
_KEY = re.compile("(invalid|incorrect)[ _]api[ _]key|api key not valid")
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|not a valid) model|\bmodel\b.{0,100}(not found|not exist|is required)"
)
_BAD_TURN = re.compile("moderation|flagged|content[ _](filter|policy)|failed to parse|jinja exception")


def find_fault(reply: Reply, prompt: Sequence[Message] = ()) -> Fault | None:
    """None when the reply reports no error."""
    status, words = _status_and_words(reply)
    if status < 300:
        return None

    def blames_account(pattern: re.Pattern[str]) -> bool:
        # A stranger's text, echoed back, must not pass for an outage that holds up everyone.
        found = pattern.search(words)
        return found is not None and not any(found[0] in each.content.lower() for each in prompt)

    rules = (
        (Fault.REDIRECT, status < 400),
        (Fault.KEY, status == 401 or blames_account(_KEY)),
        (Fault.QUOTA, status == 402 or blames_account(_QUOTA)),
        (Fault.RATE, status == 429),
        (Fault.OVERFLOW, status == 413 or _OVERFLOW.search(words)),
        (Fault.TOO_MANY_TOKENS, blames_account(_TOO_MANY_TOKENS)),
        (Fault.LIMIT_FIELD, blames_account(_LIMIT_FIELD)),
        (Fault.NO_TOOLS, blames_account(_NO_TOOLS)),
        (Fault.UNKNOWN_MODEL, blames_account(_UNKNOWN_MODEL)),
        (Fault.PROMPT, _BAD_TURN.search(words)),
        (Fault.KEY, status == 403),
        (Fault.ADDRESS, status in (404, 405)),
        (Fault.BUSY, status in (408, 409) or status >= 500),
    )
    return next((fault for fault, applies in rules if applies), Fault.PROMPT)


def _status_and_words(reply: Reply) -> tuple[int, str]:
    """A gateway that has already sent 200 puts the true status in the body."""
    status = reply.status
    match reply.body:
        case {"choices": [{"error": dict(error)}, *_]} | {"error": error} | [{"error": error}, *_] if error:
            if status < 300:
                code = error.get("code") if isinstance(error, dict) else None
                status = code if isinstance(code, int) and 400 <= code < 600 else 502
        case error:
            pass
    fields = ("code", "type", "param", "message", "detail", "metadata")
    parts = [error.get(field) for field in fields] if isinstance(error, dict) else [error]
    return status, " ".join(str(part) for part in parts if part)[:MAX_SEARCHED_CHARS].lower()
