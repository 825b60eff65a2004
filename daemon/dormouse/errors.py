"""Failures that a person can mend. Each message says what went wrong and what to do, and holds no secret."""


class DormouseError(Exception):
    """Shown as a sentence, never as a traceback; `exit_code` ends the command."""

    exit_code = 1


class UsageError(DormouseError):
    """A wrong argument, key, address or setting."""

    exit_code = 2


class WalletError(DormouseError):
    """The wallet could not be reached, or refused."""

    exit_code = 3


class RelayError(DormouseError):
    """A relay could not be reached, refused, or did not answer in time."""

    exit_code = 4


class AlreadyExistsError(DormouseError):
    exit_code = 5


class NotFoundError(DormouseError):
    exit_code = 6


class StorageError(DormouseError):
    """The database cannot be read or written: a full disk, damage, or a newer format."""
