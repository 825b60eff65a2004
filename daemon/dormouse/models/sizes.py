"""How many tokens a prompt can have at most. A picture counts by what models charge for one, not by its bytes. Pure."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace

from dormouse.models.base import PICTURE_TOKENS, Message, Picture, ToolSpec

# Its tokens are cheap, and OpenAI counts 33 times as many for a picture, to charge what gpt-4o does.
_MINI, _MINI_PICTURE_TOKENS = "gpt-4o-mini", 50_000


def picture_tokens(model: str) -> int:
    return _MINI_PICTURE_TOKENS if _MINI in model.lower() else PICTURE_TOKENS


def pictures_in(messages: Sequence[Message]) -> list[Picture]:
    return [picture for message in messages for picture in message.pictures]


def without_pictures(messages: Sequence[Message]) -> list[Message]:
    return [replace(message, pictures=()) if message.pictures else message for message in messages]


def most_prompt_tokens(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> int:
    """No token of text is shorter than a byte."""
    texts = [{name: value for name, value in asdict(each).items() if name != "pictures"} for each in messages]
    size = len(json.dumps([*texts, *map(asdict, tools)], ensure_ascii=False).encode())
    return size + sum(picture.max_tokens for picture in pictures_in(messages))
