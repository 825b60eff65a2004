"""`wallet.kind` and `model.kind`: one that is built in, or `plugin:NAME`.

Settings are read where no plug-in is loaded. The prefix tells a plug-in's kind from a slip in a built-in one even
there, and keeps every bare name free for Dormouse itself.
"""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, WithJsonSchema

PREFIX = "plugin:"
NAME = re.compile("[a-z][a-z0-9_-]{0,29}")  # shorter than any key, since messages repeat it
NAME_RULE = "up to 30 small letters, digits, - and _, beginning with a letter"

_WALLETS = ("lnbits", "cashu", "nwc", "play")
_MODELS = ("openai", "routstr", "builtin")
_TYPED_PREFIX = re.compile(r"^plug-?in\s*:\s*")


def plugin_kind(kind: str | None) -> str | None:
    """The NAME of `plugin:NAME`."""
    return kind.removeprefix(PREFIX) if kind and kind.startswith(PREFIX) else None


def _cleaned(value: object, built_in: Sequence[str]) -> str:
    kind = _TYPED_PREFIX.sub(PREFIX, value.strip().lower()) if isinstance(value, str) else ""
    name = plugin_kind(kind)
    if name is None and kind not in built_in:
        *others, last = map(repr, built_in)
        raise ValueError(f"choose {', '.join(others)} or {last}, or write {PREFIX}NAME for a kind that a plug-in adds")
    if name is not None and not NAME.fullmatch(name):
        raise ValueError(f"after {PREFIX} comes the name of the kind: {NAME_RULE}")
    return kind


WalletKind = Annotated[
    str,
    BeforeValidator(lambda value: _cleaned(value, _WALLETS)),
    WithJsonSchema({"enum": [*_WALLETS, f"{PREFIX}NAME"]}),
]
ModelKind = Annotated[
    str, BeforeValidator(lambda value: _cleaned(value, _MODELS)), WithJsonSchema({"enum": [*_MODELS, f"{PREFIX}NAME"]})
]
