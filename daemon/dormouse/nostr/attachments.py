"""The files that a message points to: a NIP-17 file message's own, those of `imeta` tags (NIP-92), and links. Pure."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum

from dormouse.base.ecash_text import without_tokens
from dormouse.nostr.events import Tags, clean_text

MAX_FILES = 8  # of one message; more than are ever looked at
MAX_URL_CHARS = 2000  # signed addresses take some 1,500
MAX_FIELD_CHARS = 128


class Medium(StrEnum):
    """What a file claims to be. Only its bytes can make it a picture."""

    PICTURE = "Picture"
    SOUND = "Voice note or sound"
    VIDEO = "Video"
    OTHER = "Document or other file"
    UNKNOWN = "File"

    @property
    def may_be_picture(self) -> bool:
        return self in (Medium.PICTURE, Medium.UNKNOWN)


_EXTENSIONS = {
    **dict.fromkeys(("jpg", "jpeg", "png", "gif", "webp", "avif", "heic", "bmp"), Medium.PICTURE),
    **dict.fromkeys(("mp3", "m4a", "aac", "ogg", "oga", "opus", "wav", "flac"), Medium.SOUND),
    **dict.fromkeys(("mp4", "m4v", "mov", "webm", "mkv", "avi"), Medium.VIDEO),
    "pdf": Medium.OTHER,
}
_MEDIA = {"image": Medium.PICTURE, "audio": Medium.SOUND, "video": Medium.VIDEO}
_VAGUE_TYPES = ("", "application/octet-stream", "*/*")
_STOCK_CAPTION = "Encrypted file in chat"  # Amethyst's, when its user wrote none

_LINK = re.compile(r"""https?://[^\s<>"`\]。、，！？]+""", re.IGNORECASE)  # noqa: RUF001
_PUNCTUATION = ".,;:!?')*_"
_PARTS = re.compile(r"https?://[^/?#]+([^?#]*)([^#]*)")
_BLOB = re.compile(r"/[0-9a-f]{64}(\.bin)?")  # Blossom's address for a file of any type
_FORMAT = re.compile(r"[?&]format=(\w+)")
_NAMED = re.compile(r"(?:nostr:|@)?n(?:pub|profile)1\w+", re.IGNORECASE)


@dataclass(frozen=True, slots=True, repr=False)  # whoever has the address and the key can read the file
class Attachment:
    url: str
    media_type: str = ""
    cipher: str = ""
    key: str = ""
    nonce: str = ""
    sha256: str = ""  # of the file as it is served
    plain_sha256: str = ""

    @property
    def medium(self) -> Medium:
        if self.media_type in _VAGUE_TYPES:
            return _medium_of(self.url) or Medium.UNKNOWN
        return _MEDIA.get(self.media_type.partition("/")[0], Medium.OTHER)

    @property
    def fields(self) -> dict[str, str]:
        """As JSON, from which `Attachment(**fields)` makes it again."""
        return {name: value for name, value in asdict(self).items() if value or name == "url"}


def read_file_message(content: str, tags: Tags) -> tuple[Attachment, str]:
    """The file, and the text that stands for the message: what sort of file it is, and any caption."""
    fields = {tag[0]: tag[1] for tag in reversed(tags) if len(tag) > 1}
    link = _LINK.search(content)
    file = _described(link[0] if link else fields.get("url", ""), fields)
    beside, alt = content.replace(link[0], "") if link else "", fields.get("alt", "")
    caption = beside.strip() or ("" if alt == _STOCK_CAPTION else alt)
    return file, clean_text(f"{label_of([file])} {caption}").strip()


def label_of(files: Iterable[Attachment]) -> str:
    return " ".join(f"[{file.medium}]" for file in files)


def described_by(tags: Tags) -> list[Attachment]:
    """Those of the `imeta` tags."""
    files = []
    for _, *entries in [tag for tag in tags if tag and tag[0] == "imeta"][:MAX_FILES]:
        fields = {name: value for name, _, value in (entry.partition(" ") for entry in reversed(entries))}
        if "url" in fields:
            files.append(_described(fields["url"], fields))
    return files


def files_of(text: str, described: Iterable[Attachment] = ()) -> list[Attachment]:
    """Each once. A link counts if its form says that it is a file, so no page is fetched on a guess."""
    files = {file.url: file for file in described}
    for link in _LINK.findall(text):
        if len(url := link.rstrip(_PUNCTUATION)) <= MAX_URL_CHARS and _medium_of(url):
            files.setdefault(url, Attachment(url))
    return [*files.values()][:MAX_FILES]


def has_words(text: str, files: Iterable[Attachment]) -> bool:
    """Whether it says anything besides pointing to these files and naming people."""
    for file in files:
        text = text.replace(label_of([file]), "").replace(file.url, "")
    return bool(_NAMED.sub("", text).strip(" \t\r\n<>"))


def _described(url: str, fields: Mapping[str, str]) -> Attachment:
    def field(name: str) -> str:
        return clean_text(fields.get(name, "")[:MAX_FIELD_CHARS]).strip()

    key = field("decryption-key")
    return Attachment(
        without_tokens(clean_text(url[:MAX_URL_CHARS])).strip(),
        (field("file-type") or field("m")).lower(),
        field("encryption-algorithm").lower(),
        key,
        field("decryption-nonce"),
        field("x").lower(),
        field("ox").lower() if key else "",  # a host may shrink an open file, and `ox` is from before that
    )


def _medium_of(url: str) -> Medium | None:
    if (parts := _PARTS.match(url.lower())) is None:
        return None
    path, query = parts.groups()
    asked = _FORMAT.search(query)
    named = _EXTENSIONS.get(path.rpartition(".")[2]) or _EXTENSIONS.get(asked[1] if asked else "")
    return named or (Medium.UNKNOWN if _BLOB.fullmatch(path) else None)
