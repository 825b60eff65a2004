"""What anyone can read. A token in it may be meant for any of them, so it is neither taken nor shown to the model."""

from dormouse.base.ecash_text import take_tokens

NOT_TAKEN = "[ecash, not taken]"


def without_tokens(text: str) -> str:
    return take_tokens(text, NOT_TAKEN)[0]
