"""From a file's bytes to its passages. The parsers are imported and run only in the child process."""

import codecs
import re
import unicodedata
from collections.abc import Callable
from itertools import islice
from pathlib import PurePath
from typing import Any

from dormouse.tools.base import ToolError
from dormouse.tools.page_text import HEAD_BYTES, without_controls
from dormouse.tools.passages import Piece, markdown_lines, split, split_by_heading

# Some 4,000 printed pages. One document is stored in one transaction, which the daemon waits for.
MAX_CHARS = 10_000_000
MAX_PASSAGES = 20_000
MAX_UNSPACED_CHARS = 1_000_000  # of Chinese and the like: each takes ten times as long to index

_TOO_LONG = (
    f"It has more than {MAX_CHARS:,} characters of text or {MAX_PASSAGES:,} passages. Split it into several files."
)
_PLAINER = {
    **{code: unicodedata.normalize("NFKC", chr(code)) for code in (0xA0, *range(0xFB00, 0xFB07))},  # ligatures
    **dict.fromkeys(map(ord, "\u00ad\ufeff\ufffe"), ""),  # PDFium puts the last where it has joined a split word
}
_UNSPACED = "[\u0e01-\u0e4e\u3041-\u9fff\uac00-\ud7a3]+"
_LETTERS_PER_FAULT = 10  # outside ASCII; text in another encoding has far more faults as UTF-8
# Within a word, and neither a curly quote nor a dash.
_ACCENT = re.compile(rb"(?<=[A-Za-z\x80-\xff])[\xa1-\xff]|[\xa1-\xff](?=[A-Za-z\x80-\xff])")
_FEW_ACCENTS = 2  # from so few, a guess takes £ for Ł
_WESTERN = "https://example.uk"  # never opened: with such a domain, a close guess goes to Windows-1252
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}m")
_LINE_END = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")

_Read = tuple[list[Piece], str]
"""The passages, and a warning about what is not in them."""


def is_known_kind(name: str) -> bool:
    return PurePath(name).suffix.lower() in _READERS


def read_files(files: list[tuple[str, int]], body: bytes) -> list[dict[str, Any]]:
    """For the child process. Takes each file's name and size, and their bytes end to end."""
    results: list[dict[str, Any]] = []
    start = 0
    for name, size in files:
        try:
            passages, warning = read_file(name, body[start : start + size])
            results.append({"passages": passages, "warning": warning})
        except ToolError as error:
            results.append({"problem": str(error)})
        start += size
    return results


def read_file(name: str, content: bytes) -> _Read:
    """Raises ToolError. Goes by the name, except that a download may be a PDF under any."""
    reader = _pdf if content.startswith(b"%PDF-") else _READERS.get(PurePath(name).suffix.lower(), _plain)
    passages, warning = reader(content) if content else ([], "")
    if not passages:
        raise ToolError("It is empty: it has no text.")
    if len(passages) > MAX_PASSAGES:
        raise ToolError(_TOO_LONG)
    if sum(len(run) for each in passages for run in re.findall(_UNSPACED, each.text)) > MAX_UNSPACED_CHARS:
        raise ToolError(
            f"It has more than {MAX_UNSPACED_CHARS:,} Chinese, Japanese, Korean or Thai characters. "
            "Split it into several files."
        )
    return passages, warning


def _clean(text: str) -> str:
    text = without_controls(_LINE_END.sub("\n", _COLOUR.sub("", text)))
    return unicodedata.normalize("NFC", text.translate(_PLAINER))


def _text_of(content: bytes) -> tuple[str, str]:
    text, warning = _decoded(content)
    if "\x00" in text[:HEAD_BYTES]:
        raise ToolError("It is not text, or its encoding cannot be told. Save it again as UTF-8.")
    return text, warning


def _decoded(content: bytes) -> tuple[str, str]:
    """UTF-8 comes before what a `<meta>` tag says, since a file may only quote one, or was saved again since."""
    from w3lib.encoding import html_to_unicode

    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return html_to_unicode(None, content)[1], ""
    text = content.decode("utf-8-sig", errors="replace")
    invalid = text.count("\ufffd") - content.count("\ufffd".encode())
    if invalid * _LETTERS_PER_FAULT <= len(text) - len(text.encode("ascii", errors="ignore")):
        return text, "Some of its bytes are not valid UTF-8, and were replaced." if invalid else ""
    is_slight = next(islice(_ACCENT.finditer(content), _FEW_ACCENTS, None), None) is None
    # Without the line end, a last letter such as é passes for UTF-8 that was cut off.
    encoding, text = html_to_unicode(None, content + b"\n", url=_WESTERN if is_slight else None)
    return text, f"It was read as {encoding}. If letters are wrong, save it again as UTF-8."


def _bounded(text: str) -> str:
    if len(text) > MAX_CHARS:
        raise ToolError(_TOO_LONG)
    return _clean(text)


def _plain(content: bytes) -> _Read:
    text, warning = _text_of(content)
    return list(split(_bounded(text))), warning


def _markdown(content: bytes) -> _Read:
    text, warning = _text_of(content)
    return list(split_by_heading(markdown_lines(_bounded(text)))), warning


def _html(content: bytes) -> _Read:
    from dormouse.tools.page_html import outline

    html, warning = _text_of(content)
    title, lines = outline(_clean(html), MAX_CHARS)
    if sum(len(line.text) + 1 for line in lines) > MAX_CHARS:
        raise ToolError(_TOO_LONG)
    # Again, for what was written as a character reference.
    return list(split_by_heading(((_clean(text), level) for text, level in lines), _clean(title))), warning


def _pdf(content: bytes) -> _Read:
    pages = _pdf_pages(content)
    passages = [piece for number, text in enumerate(pages, 1) for piece in split(text, f"page {number}")]
    if not passages:
        raise ToolError("It has no text, so it may be scanned. Run it through OCR, such as ocrmypdf.")
    blank = sum(not text.strip() for text in pages)
    return passages, f"No text on {blank} of its {len(pages)} pages, which may be scanned." if blank else ""


def _pdf_pages(content: bytes) -> list[str]:
    import pypdfium2 as pdfium

    pages: list[str] = []
    size = 0
    try:
        for page in pdfium.PdfDocument(content):
            pages.append(_clean(page.get_textpage().get_text_range()))
            page.close()
            if (size := size + len(pages[-1])) > MAX_CHARS:
                raise ToolError(_TOO_LONG)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise ToolError("It is encrypted. Save a copy without the password, and add that.") from None
        raise ToolError("It is broken, or not a PDF.") from None
    return pages


_READERS: dict[str, Callable[[bytes], _Read]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), _markdown),
    **dict.fromkeys((".txt", ".text", ".rst", ".adoc", ".org", ".csv", ".tsv"), _plain),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html),
    ".pdf": _pdf,
}
