"""The one error of this package."""

from dormouse.base.errors import UsageError


class InvalidCashuError(UsageError, ValueError):
    """Malformed or forged data. The message never quotes it, since ecash is money to whoever reads it."""
