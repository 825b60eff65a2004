"""What a call to a Routstr node can cost at most, from the prices that the node lists.

Before a call the node holds back the price of a full context, less the part that the prompt and `max_tokens`
leave unused. Afterwards it charges the tokens that were counted, even if they come to more than it held.
"""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dormouse.models.base import Message, ToolSpec
from dormouse.models.openai_wire import Dialect, write_request
from dormouse.models.sizes import pictures_in, without_pictures

TEMPLATE_TOKENS = 600  # what providers add to a prompt, mostly their instructions for using tools
PRICE_MARGIN = 1.1  # prices are in dollars at heart, and the node follows the exchange rate between our looks
ROUNDING_MSAT = 3  # the node rounds each part of a price by itself
MAX_FIGURE = 10**12  # no price or context is near this, and products of two stay finite
TYPICAL_READ_TOKENS = 3000  # the instructions, the tools, some memory and a message
TYPICAL_WRITTEN_TOKENS = 300

_DATE_SUFFIX = re.compile(r"-[0-9]{8}$")


@dataclass(frozen=True, slots=True)
class Price:
    prompt_token_msat: float
    completion_token_msat: float
    call_msat: float
    """The fee for a request, and whatever the node holds back however small the call."""
    picture_msat: float = 0
    """The fee for each picture, on top of its tokens."""

    def max_cost_msat(self, messages: Sequence[Message], tools: Sequence[ToolSpec], max_tokens: int) -> int:
        # A token is at least a byte. English needs a quarter of that, but strangers choose the text.
        request = write_request("", without_pictures(messages), tools, max_tokens, Dialect())
        prompt_tokens = len(json.dumps(request, ensure_ascii=False).encode(errors="replace")) + TEMPLATE_TOKENS
        msat = self.call_msat + prompt_tokens * self.prompt_token_msat + max_tokens * self.completion_token_msat
        msat += sum(self.picture_msat + each.max_tokens * self.prompt_token_msat for each in pictures_in(messages))
        return math.ceil(msat * PRICE_MARGIN) + ROUNDING_MSAT


def read_prices(models: Sequence[object]) -> dict[str, Price]:
    """By every name that a model goes by, in lower case. Models without a usable price are left out."""
    by_id: dict[str, Price] = {}
    by_alias: dict[str, Price] = {}
    for model in models:
        if isinstance(model, dict) and isinstance(model.get("id"), str) and (price := _read_price(model)):
            by_id[model["id"].lower()] = price
            aliases = model["alias_ids"] if isinstance(model.get("alias_ids"), list) else []
            for name in (model["id"], model.get("canonical_slug"), *aliases):
                if isinstance(name, str):
                    by_alias.setdefault(_without_maker(name), price)
    return by_alias | by_id


def find_price(prices: Mapping[str, Price], model: str) -> Price | None:
    """As loosely as the node takes names: with or without the maker in front and a date behind."""
    name = model.strip().lower()
    spellings = (name, _without_maker(name), _DATE_SUFFIX.sub("", _without_maker(name)))
    return next((prices[spelling] for spelling in spellings if spelling in prices), None)


def typical_tick_msat(model: Mapping[str, Any]) -> int | None:
    """What a listed model would be charged, which is less than the node holds back. None if it has no usable price."""
    if _read_price(model) is None:
        return None
    sats = model["sats_pricing"]
    tokens: float = TYPICAL_READ_TOKENS * sats["prompt"] + TYPICAL_WRITTEN_TOKENS * sats["completion"]
    return math.ceil(round(1000 * (tokens + _figure(sats, "request")), 6))


def _without_maker(name: str) -> str:
    return name.lower().split("/", 1)[-1]


def _read_price(model: Mapping[str, Any]) -> Price | None:
    sats = model.get("sats_pricing")
    if not (isinstance(sats, dict) and _is_figure(sats.get("prompt")) and _is_figure(sats.get("completion"))):
        return None
    discountable = _prompt_room(model) * sats["prompt"] + _figure(sats, "max_completion_cost")
    always_held = max(0, _figure(sats, "max_cost") - discountable)
    return Price(
        prompt_token_msat=1000 * max(sats["prompt"], _figure(sats, "input_cache_write")),
        completion_token_msat=1000 * max(sats["completion"], _figure(sats, "internal_reasoning")),
        call_msat=1000 * (_figure(sats, "request") + always_held),
        picture_msat=1000 * _figure(sats, "image"),
    )


def _prompt_room(model: Mapping[str, Any]) -> float:
    """The tokens of prompt that the node gives a discount for not using."""
    context, answer = (_figure(model.get("top_provider"), name) for name in ("context_length", "max_completion_tokens"))
    return max(0, context - answer) if context or answer else _figure(model, "context_length")


def _is_figure(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value <= MAX_FIGURE


def _figure(fields: object, name: str) -> float:
    return float(fields[name]) if isinstance(fields, dict) and _is_figure(fields.get(name)) else 0
