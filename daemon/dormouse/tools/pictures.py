"""Fetches a picture that anyone may have chosen. No error repeats its address, its key or what the server sent."""

from base64 import b64decode

from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.nostr.attachments import Attachment
from dormouse.nostr.file_cipher import open_file
from dormouse.nostr.invalid import InvalidEventError
from dormouse.tools.base import ToolError
from dormouse.tools.child import ChildFailedError, Limits, run_in_child
from dormouse.tools.pages import TooLargeError, fetch_page
from dormouse.tools.picture_fitting import TOO_MANY_PIXELS, fit_picture

MAX_FILE_BYTES = 16 * 2**20  # a phone's photo has 3 to 10 MB
LIMITS = Limits(cpu_seconds=10, seconds=20, memory_bytes=768 * 2**20, at_once=1)

_HEADERS = {"Accept": "image/jpeg, image/png, image/webp, */*;q=0.5"}


class DownloadError(ToolError):
    """Its words tell what the agent's network can reach, so they are not for strangers."""


async def fetch_picture(file: Attachment, http: HttpClients, policy: NetworkPolicy) -> tuple[str, bytes]:
    """Its media type and its bytes, fit for a model. Raises only ToolError."""
    try:
        _, page = await fetch_page(file.url, http, policy, _HEADERS, max_bytes=MAX_FILE_BYTES)
    except TooLargeError:
        raise ToolError(f"It is larger than {MAX_FILE_BYTES // 2**20} MiB. Please send a smaller one.") from None
    except ToolError as error:
        raise DownloadError(str(error)) from None
    plain = opened(file, page.body or b"")
    try:
        media_type, encoded = await run_in_child(fit_picture, None, plain, LIMITS)
    except ChildFailedError:
        raise ToolError(TOO_MANY_PIXELS) from None
    return media_type, b64decode(encoded)


def opened(file: Attachment, served: bytes) -> bytes:
    try:
        return open_file(file, served)
    except InvalidEventError as error:
        raise ToolError(str(error)) from None
