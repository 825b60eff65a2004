"""A mint's address, in the one spelling by which addresses are compared."""

from urllib.parse import urlsplit

from dormouse.base.text import is_url
from dormouse.cashu.errors import InvalidCashuError

MAX_URL_CHARS = 500

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def normal_mint_url(text: str) -> str:
    """With a scheme, the host in small letters, and no default port or trailing slash. The path keeps its case."""
    url = text.lstrip("\ufeff").strip()
    if "://" not in url:
        url = f"https://{url}"
    if len(url) > MAX_URL_CHARS or not is_url(url) or "\\" in url:
        raise InvalidCashuError("A mint's address must look like https://mint.example.com.")
    parts = urlsplit(url)
    if parts.query or parts.fragment or "@" in parts.netloc:
        raise InvalidCashuError("A mint's address must have no '?', '#' or password, as in https://mint.example.com.")
    host = parts.netloc.lower().removesuffix(_DEFAULT_PORTS[parts.scheme])
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
