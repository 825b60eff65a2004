"""Tells from a server's refusal what went wrong.

Servers agree on few status codes, so their words are searched too. Those words may quote the prompt
or the key, and never leave this module.
"""

import re
from collections.abc import Collection, Sequence
from enum import Enum

from dormouse.base.endpoint import Reply
from dormouse.models.base import Message

MAX_SEARCHED_CHARS = 4000  # the reason comes first; the rest is an echo of the request


class Fault(Enum):
    """Each value completes a sentence that begins with the server's name."""

    KEY = "refused the key. Check it, and that it may use this model."
    QUOTA = "says that the account's quota, credit or spending limit is used up. Add to it at the provider."
    ACCOUNT = (
        "does not serve this account: it is disabled or unverified, lacks billing or a consent, or is in a region "
        "that is not served. See its page at the provider."
    )
    RATE = "limits the rate of requests. Try again later."
    BUSY = "is failing or overloaded. Try again later, or see its log."
    UNKNOWN_MODEL = "does not have this model. Check model.name."
    ADDRESS = "did not answer as a chat completions API does. Check model.url, which usually ends in /v1."
    REDIRECT = "redirects elsewhere. Set model.url to the final address, perhaps https."
    TOO_MANY_TOKENS = "allows fewer tokens in an answer. Lower model.max_tokens or model.reasoning_tokens."
    LIMIT_FIELD = "accepts neither max_tokens nor max_completion_tokens. Try another server."
    OUT_OF_TOKENS = "ran out of tokens before it had an answer. Raise model.max_tokens."
    OPTION = "refused a field of the request. Check model.options against what this model takes."
    EFFORT = "offers this model's tools only through another API. Choose another in model.name."
    SCHEMA = 'refused the schema of a tool. Set MCP tools to "off" until `dormouse doctor` passes.'
    REASONING_FIELD = "wants reasoning back that it did not give. Turn its reasoning off in model.options."
    EARLIER_CALLS = "refused the earlier steps of this conversation."
    NO_TOOLS = "cannot use tools with this model. Choose another in model.name."
    NO_SIGHT = "takes no pictures with this model."
    PICTURE = "refused a prompt with a picture."
    OVERFLOW = "found the prompt too long. Shorten it, or give the model a larger context."
    PROMPT = "refused this prompt. Its reason may quote the prompt, so see the server's own log."


_OVERFLOW = re.compile(
    "context[ _](length|size|window|limit)|(prompt|input) is too long|maximum (prompt|model) length"
    "|input token count.{0,30}exceeds|input tokens exceed"
)
_TOO_MANY_TOKENS = re.compile(
    "max_(completion_)?tokens.{0,20}(too large|must be (at most|less))|max_tokens: [0-9]+ > [0-9]+"
    "|invalid max_tokens value"
)
_OUT_OF_TOKENS = re.compile("max_tokens or model output limit was reached")
_LIMIT_FIELD = re.compile("max_completion_tokens|unsupported.{0,20}max_tokens")
_EFFORT = re.compile("tools with reasoning_effort are not supported")
_REASONING_FIELD = re.compile(
    "reasoning_content.{0,60}(must be passed back|is missing)|missing .?reasoning_content|missing a thinking field"
)
_EARLIER_CALLS = re.compile(
    "thought[ _]signature|invalid .?signature.? in .?thinking|expected .?thinking.? or|must be passed back"
    "|toolconfig field must be defined|tool_use.{0,60}must define .?tools|tool call id.{0,60}must be"
    r"|messages\b.{0,200}(is unsupported|not permitted)|(not permitted|extra_forbidden).{0,200}\bmessages\b"
)
_SCHEMA = re.compile(
    r"invalid schema for function|input_schema|function_declarations|tools[.\[][0-9]+\]?\.(function|custom)\."
    r"|schema conversion failed|cannot unmarshal.{0,100}tools\.function"
)
_TOOL_NUMBER = re.compile(r"function_declarations\[([0-9]{1,4})|tools[.\[]([0-9]{1,4})\]?\.(?:function|custom)\.")
_NO_TOOLS = re.compile(
    "(not|n't) support.{0,20}(tool|function)|support tool use|tools param requires|enable-auto-tool-choice"
    "|(tool|function).{0,30}(not supported|unsupported|not enabled)"
    r"|(unsupported|unknown|unrecognized).{0,40}\btools\b"
)
# Of pictures as such. What a server says of one picture's format, size or contents must not match.
_NO_SIGHT = re.compile(
    "(not|n't) support (image|vision|multi-?modal)(s|_url)?( (input|content|request|message)s?)?(?![a-z_/]| [a-z0-9])"
    "|no endpoints found that support image|image_url is only supported by|unknown variant .?image_url"
    "|(image inputs?|image content|vision)( modality)? (is|are) not (supported|enabled)"
    "|missing data required for image input|not a (multi-?modal|vision) model|only 'text' content type is supported"
    "|content.? must be a string"
)
_QUOTA = re.compile(
    "insufficient[ _](quota|credit|balance|funds)|exceeded your current quota|credit balance is too low"
    "|billing[_ ](hard[_ ]limit|not[_ ]active|error)|reached your specified.{0,30}usage limits|spend(ing)? (cap|limit)"
    "|key limit exceeded|budget has been exceeded"
)
_ACCOUNT = re.compile(
    "(organization|account|project|workspace) (has been|is|was) (disabled|deactivated|suspended|archived|restricted)"
    "|account_deactivated|access_terminated|organization must be verified|failed_precondition|enable billing"
    "|location is not supported|unsupported_country|not available in your (region|country)"
    "|matching your data policy|model_terms_required|accept our updated"
)
_KEY = re.compile(
    "(invalid|incorrect)[ _](x-)?api[ _-]key|api key (not valid|expired|was reported as leaked)|pass a valid api key"
    "|missing (or invalid )?authorization header"
)
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|model_decommissioned|(invalid|unknown|not a valid) model|not_found_error.{0,30}model:"
    r"|\bmodels?\b.{0,100}(not found|not exist|is required|no longer available)|no endpoints found for"
    "|supported api model names|does not support chat|not a chat model|only supported in v1/responses"
)
_OPTION = re.compile(
    "does not support thinking|invalid reasoning value|reasoning is mandatory"
    "|thinking (level|budget)|budget.{0,20}invalid"
)
_BAD_TURN = re.compile(
    "moderation|flagged|content[ _](filter|policy)|failed to parse|error parsing tool call|jinja exception"
)
_OWN_FIELDS = ("model", "messages", "tools", "max_tokens", "max_completion_tokens")


def find_fault(reply: Reply, prompt: Sequence[Message] = (), fields: Collection[str] = ()) -> Fault | None:
    """None when the reply reports no error. `fields` are those of the request."""
    status, words = _status_and_words(reply)
    if status < 300:
        return None
    said = [text.lower() for each in prompt for text in (each.content, *(call.arguments for call in each.tool_calls))]

    def says(pattern: re.Pattern[str]) -> bool:
        # A stranger's text, echoed back, must not pass for an outage that holds up everyone.
        return any(not any(found[0] in text for text in said) for found in pattern.finditer(words))

    options = "|".join(re.escape(name.lower()) for name in fields if name not in _OWN_FIELDS)
    # With its quotes, if it has any, since a prompt may well hold a word such as temperature.
    names_an_option = bool(options) and (says(re.compile(rf"['\"`]?\b(?:{options})\b['\"`:]?")) or says(_OPTION))
    rules = (
        (Fault.REDIRECT, status < 400),
        (Fault.KEY, status == 401 or says(_KEY)),
        (Fault.QUOTA, status == 402 or says(_QUOTA)),
        (Fault.ACCOUNT, says(_ACCOUNT)),
        (Fault.RATE, status == 429),
        (Fault.NO_SIGHT, any(each.pictures for each in prompt) and says(_NO_SIGHT)),
        (Fault.OVERFLOW, status == 413 or _OVERFLOW.search(words)),
        (Fault.OUT_OF_TOKENS, says(_OUT_OF_TOKENS)),
        (Fault.TOO_MANY_TOKENS, says(_TOO_MANY_TOKENS)),
        (Fault.LIMIT_FIELD, says(_LIMIT_FIELD)),
        (Fault.EFFORT, says(_EFFORT)),
        (Fault.REASONING_FIELD, says(_REASONING_FIELD)),
        (Fault.EARLIER_CALLS, says(_EARLIER_CALLS)),
        (Fault.SCHEMA, says(_SCHEMA)),
        (Fault.NO_TOOLS, says(_NO_TOOLS) and not _EFFORT.search(words)),
        (Fault.UNKNOWN_MODEL, says(_UNKNOWN_MODEL)),
        (Fault.PROMPT, _BAD_TURN.search(words)),
        (Fault.OPTION, status in (400, 422) and names_an_option),
        (Fault.KEY, status == 403),
        (Fault.ADDRESS, status in (404, 405)),
        (Fault.BUSY, status in (408, 409) or status >= 500),
    )
    return next((fault for fault, applies in rules if applies), Fault.PROMPT)


def may_be_picture(fault: Fault, reply: Reply) -> bool:
    """Whether the same prompt might be answered without its pictures. Servers refuse those in any words and status."""
    if fault in (Fault.QUOTA, Fault.ACCOUNT, Fault.RATE, Fault.BUSY, Fault.OVERFLOW, Fault.NO_SIGHT):
        return False
    return reply.status != 401


def tools_at_fault(reply: Reply, offered: Sequence[str]) -> set[str]:
    """Those that a refusal of schemas names, or counts to."""
    words = _status_and_words(reply)[1]
    numbers = {int(found[1] or found[2]) for found in _TOOL_NUMBER.finditer(words)}
    named = {name for name in offered if f"function '{name.lower()}'" in words}
    return named or {name for number, name in enumerate(offered) if number in numbers}


def hides_its_list(reply: Reply) -> bool:
    """Whether a refusal to list models says nothing of the key. Anthropic wants other headers, and OpenAI a scope."""
    words = _status_and_words(reply)[1]
    return re.search("x-api-key|anthropic-version|invalid bearer token|missing scopes", words) is not None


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
    fields = ("code", "type", "status", "param", "message", "detail", "metadata")
    parts = [error.get(field) for field in fields] if isinstance(error, dict) else [error]
    return status, " ".join(str(part) for part in parts if part)[:MAX_SEARCHED_CHARS].lower()
