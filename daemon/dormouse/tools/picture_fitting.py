"""Makes of a file a picture that every model takes, at a known cost. It runs in the bounded child process."""

from base64 import b64encode
from io import BytesIO
from typing import TYPE_CHECKING

from dormouse.tools.base import ToolError

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SIDE = 1568  # providers shrink what is larger, and local models spend tokens on it
MAX_PIXELS = 1_500_000
MAX_KEPT_BYTES = 2**20
MAX_DECODED_PIXELS = 64_000_000
JPEG_QUALITY = 85

NO_PICTURE = "It is damaged, or not a picture in JPEG, PNG, WebP, GIF, AVIF or BMP."
TOO_MANY_PIXELS = "It is too large to unpack. Please send a smaller one."

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "BMP")
_KEPT = {"JPEG": "image/jpeg", "PNG": "image/png"}  # llama.cpp reads no WebP, and Gemini no GIF


def fit_picture(_: None, data: bytes) -> tuple[str, str]:
    """Its media type, and its bytes in base64. What the file is, only its bytes say."""
    from PIL import Image

    Image.init()
    try:
        picture = Image.open(BytesIO(data), formats=[name for name in _FORMATS if name in Image.OPEN])
        scale = min(1, MAX_SIDE / max(picture.size), (MAX_PIXELS / (picture.width * picture.height)) ** 0.5)
        # A camera's notes say where the photo was taken, and which way is up.
        has_notes = "exif" in picture.info or "xmp" in picture.info
        if picture.format in _KEPT and scale == 1 and len(data) <= MAX_KEPT_BYTES and not has_notes:
            return _KEPT[picture.format], b64encode(data).decode()
        return "image/jpeg", b64encode(_as_jpeg(picture, scale)).decode()
    except (Image.DecompressionBombError, MemoryError):
        raise ToolError(TOO_MANY_PIXELS) from None
    except (OSError, SyntaxError, ValueError):
        raise ToolError(NO_PICTURE) from None


def _as_jpeg(picture: "Image", scale: float) -> bytes:
    from PIL import Image, ImageOps

    size = max(1, int(picture.width * scale)), max(1, int(picture.height * scale))
    picture.draft(None, size)  # a JPEG can be read at a fraction of its size
    if picture.width * picture.height > MAX_DECODED_PIXELS:
        raise ToolError(TOO_MANY_PIXELS)
    if picture.mode not in ("RGB", "RGBA"):
        picture = picture.convert("RGBA")
    upright = ImageOps.exif_transpose(picture.resize(size, Image.Resampling.LANCZOS, reducing_gap=2)).convert("RGBA")
    paper, written = Image.new("RGB", upright.size, "white"), BytesIO()
    paper.paste(upright, mask=upright)
    paper.save(written, "JPEG", quality=JPEG_QUALITY)
    return written.getvalue()
