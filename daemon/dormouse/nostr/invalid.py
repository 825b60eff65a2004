"""The one error for a peer's bad input, below every module that raises it."""


class InvalidEventError(ValueError):
    """Something from a peer does not parse, verify or decrypt. The message never quotes it."""
