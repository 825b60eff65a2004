"""What a stranger posts, read within limits."""

from email.message import Message

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

BODY_SECONDS = 15
MAX_KEY_CHARS = 255


def idempotency_key(request: Request) -> str:
    if len(key := request.headers.get("idempotency-key", "").strip().strip('"')) > MAX_KEY_CHARS:
        raise HTTPException(400, f"An Idempotency-Key has at most {MAX_KEY_CHARS} characters.")
    return key


async def text_of(request: Request, max_bytes: int) -> str:
    too_large = HTTPException(413, f"The body is larger than {max_bytes // 1024} KiB.")
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise HTTPException(415, "Send the body uncompressed.")
    stated = request.headers.get("content-length", "")
    if stated.isdecimal() and float(stated) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        with anyio.fail_after(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The body did not arrive whole in time.") from None
    return body.decode(_charset_of(request.headers.get("content-type", ""), body), errors="replace")


def _charset_of(content_type: str, body: bytearray) -> str:
    """Only those that senders use: some of Python's codecs are slow, or are no charsets."""
    header = Message()
    header["content-type"] = content_type
    if body.startswith((b"\xff\xfe", b"\xfe\xff")):  # as PowerShell saves a file
        return "utf-16"
    return "cp1252" if header.get_content_charset() in ("iso-8859-1", "latin1", "windows-1252") else "utf-8"
