"""The setting that names the model for search by meaning."""

import re
from functools import cache
from importlib.util import find_spec
from typing import Annotated

from pydantic import AfterValidator

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
OFF = "off"

_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*", re.ASCII)


def _model(text: str) -> str:
    if text.lower() in (OFF, "none", "false", "no"):
        return OFF
    if text.startswith("/") and text.isprintable():
        return text.rstrip("/") or "/"
    if _HUB_NAME.fullmatch(name := text.removeprefix("https://huggingface.co/").rstrip("/")):
        return name
    raise ValueError(f'give "{OFF}", a name on Hugging Face such as {DEFAULT_MODEL}, or a folder\'s absolute path')


SearchModelName = Annotated[str, AfterValidator(_model)]


@cache
def has_search_extra() -> bool:
    """It imports nothing."""
    return all(map(find_spec, ("onnxruntime", "tokenizers", "numpy")))
