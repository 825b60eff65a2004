"""From a file's bytes to passages."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dormouse.tools import document_text
from dormouse.tools.base import ToolError
from dormouse.tools.document_text import read_file
from dormouse.tools.passages import MAX_PASSAGE_CHARS, markdown_lines, split, split_by_heading
from tests.documents.aids import pdf

MENU = "# Café\n\nA “crème brûlée” is 5 €, and it is naïve to ask for less.\n"
GUIDE = """---
title: Care
---
Read this first.

Dormice
=======
## [Food](https://a.example) ##
Hazelnuts.
```sh
# not a heading
```
### Winter
None.
## C#
A language.
"""


def passages(name, content):
    return read_file(name, content.encode() if isinstance(content, str) else content)[0]


def test_markdown_is_split_at_its_headings():
    assert passages("a.md", GUIDE) == [
        ("", "title: Care\nRead this first."),
        ("Dormice > Food", "Dormice\n## [Food](https://a.example) ##\nHazelnuts.\n```sh\n# not a heading\n```"),
        ("Dormice > Food > Winter", "### Winter\nNone."),
        ("Dormice > C#", "## C#\nA language."),
    ]


def test_html_gives_its_main_text_and_its_links_to_the_web():
    html = """<title>Care</title><nav>Menu</nav><script>code()</script><p>First.<h2>Food &amp; drink</h2>
    <pre># not a heading</pre><p><a href="nuts.html">Nuts</a> and <a href="https://a.example/">water</a>"""
    assert passages("A.HTML", html) == [
        ("Care", "First."),
        ("Food & drink", "## Food & drink\n# not a heading\nNuts and water <https://a.example/>"),
    ]


def test_a_pdf_keeps_its_page_numbers_and_tells_of_pages_without_text():
    found, warning = read_file("download", pdf("Hazel", None, "Bramble"))
    assert found == [("page 1", "Hazel"), ("page 3", "Bramble")]
    assert "1 of its 3 pages" in warning


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_it_reads_the_same_however_it_was_saved(encoding, line_end):
    found, warning = read_file("a.md", MENU.replace("\n", line_end).encode(encoding))
    assert found == [("Café", MENU.strip())]
    assert ("read as cp1252" in warning) == (encoding == "cp1252")


def test_ligatures_and_invisible_characters_do_not_hide_words():
    assert passages("a.txt", "\x1b[32m\ufb01ne\u00a0ha\u00adzel cafe\u0301\x1b") == [("", "fine hazel café")]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.pdf", pdf(None, None), "scanned"),
        ("a.pdf", pdf("Hazel", locked=True), "encrypted"),
        ("a.pdf", pdf("Hazel")[:60], "broken"),
        ("a.pdf", b"<html>Please log in</html>", "not a PDF"),
        ("a.pdf", b"", "empty"),
        ("a.md", b"\xef\xbb\xbf \r\n", "empty"),
        ("a.html", b"<script>draw()</script>", "empty"),
        ("a.txt", b"PK\x03\x04\x00\x00", "not text"),
        ("a.txt", b"word " * 201, "Split it"),
        ("a.txt", ("眠" * 101).encode(), "Chinese"),
        ("a.html", b"<p>word" * 201, "Split it"),
        ("a.pdf", pdf("a", "word " * 9, *["more words " * 5] * 30), "Split it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(name, content, words, monkeypatch):
    monkeypatch.setattr(document_text, "MAX_CHARS", 1000)
    monkeypatch.setattr(document_text, "MAX_UNSPACED_CHARS", 100)
    with pytest.raises(ToolError, match=words):
        read_file(name, content)


def test_long_text_is_cut_between_sentences():
    for sentence in ("A dormouse sleeps for half of the year. ", "ヤマネは半年も眠ります。"):
        pieces = [piece.text for piece in split(sentence * 300)]
        assert len(pieces) > 3 and all(piece.endswith(sentence.strip()) for piece in pieces)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["word ", "Stop. ", "\n", "\n\n", "\n# ", "\n```\n", "x" * 700, "語" * 90])))
def test_no_text_is_lost_or_repeated_and_no_passage_is_too_long(parts):
    text = "".join(parts)
    pieces = [piece.text for piece in split_by_heading(markdown_lines(text))]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(0 < len(piece) <= MAX_PASSAGE_CHARS for piece in pieces)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *(
            ("cp1252", text)
            for text in (
                "It\u2019s £5. It\u2019s £6. Don\u2019t pay £7.",
                "£2 £3 ¥4 café ½ ° ©",
                "naïve",
                "Café",
                "§ 5 µg",
            )
        ),
        ("cp1250", "Łódź leży w środkowej Polsce, a jej mieszkańcy żyją głównie z przemysłu włókienniczego."),
        ("cp1254", "Ağustos ay\u0131nda çal\u0131şanlar\u0131m\u0131z için bir toplant\u0131 yap\u0131lacak."),
        ("cp1251", "Жёлудь стоит 5 рублей"),
        ("gbk", "我们的办公室在北京"),
        ("shift_jis", "東京でラーメンを食べました"),
    ],
)
def test_an_old_encoding_is_guessed_and_named(encoding, text):
    found, warning = read_file("a.txt", text.encode(encoding))
    assert found == [("", text)] and "It was read as" in warning


@pytest.mark.parametrize("name", ["a.md", "a.html"])
def test_utf8_is_read_as_such_whatever_a_tag_in_it_says(name):
    [(_, text)], warning = read_file(name, '<meta charset="iso-8859-1">Crème'.encode())
    assert text.endswith("Crème") and not warning


def test_one_stray_byte_does_not_garble_the_rest():
    [(_, text)], warning = read_file("a.txt", MENU.encode() * 3 + b"\x92 End.")
    assert text.count("crème brûlée") == 3 and "not valid" in warning
