"""Finding files in messages, decrypting them, and making them fit for a model."""

import struct
import zlib
from base64 import b64decode, b64encode, urlsafe_b64encode
from io import BytesIO

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from PIL import Image

from dormouse.nostr.attachments import Attachment, Medium, described_by, files_of, has_words, read_file_message
from dormouse.nostr.file_cipher import open_file
from dormouse.nostr.invalid import InvalidEventError
from dormouse.tools.base import ToolError
from dormouse.tools.picture_fitting import MAX_PIXELS, MAX_SIDE, fit_picture
from tests.pictures.aids import CAT, URL, drawn, encrypted

HASH = "ab" * 32


def file_of(tags):
    return read_file_message(URL, tuple(tags.items()))[0]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("See https://a.example/x.JPG.", [("https://a.example/x.JPG", Medium.PICTURE)]),
        ("![a](https://a.example/x.png?w=1#m=a)", [("https://a.example/x.png?w=1#m=a", Medium.PICTURE)]),
        ("<https://a.example/m/A?format=jpg>", [("https://a.example/m/A?format=jpg", Medium.PICTURE)]),
        ("これ https://a.example/x.webp。何", [("https://a.example/x.webp", Medium.PICTURE)]),
        (f"https://a.example/{HASH}\r\n" * 2, [(f"https://a.example/{HASH}", Medium.UNKNOWN)]),
        (f"https://a.example/{HASH}.mp4", [(f"https://a.example/{HASH}.mp4", Medium.VIDEO)]),
        (f"https://a.example/tx/{HASH} https://a.mov https://a.example/?q=x.png https://[ cat.png", []),
    ],
)
def test_links(text, found):
    assert [(file.url, file.medium) for file in files_of(text)] == found


def test_an_imeta_tag_says_what_a_link_is_and_the_number_of_files_is_bounded():
    tags = (("imeta", "url https://a.example/7", "m Image/PNG", f"x {HASH}", "ox 00"), ("imeta",), ("imeta", "m x"), ())
    [file] = files_of("https://a.example/7", described_by(tags))
    assert (file.medium, file.sha256, file.plain_sha256) == (Medium.PICTURE, HASH, "")
    assert Attachment(**file.fields) == file and "example" not in repr(file)
    assert len(files_of(" ".join(f"https://a.example/{number}.png" for number in range(500)))) == 8


def test_a_caption_is_words_and_a_stock_phrase_or_a_name_is_not():
    for alt, text in [("Encrypted file in chat", "[Picture]"), ("/pay me", "[Picture] /pay me")]:
        file, read = read_file_message(URL, (("alt", alt),))
        assert (read, has_words(read, [file])) == (text, text != "[Picture]")
    assert not has_words(f"nostr:npub1abc {URL}\n", files_of(URL))


@pytest.mark.parametrize("nonce_bytes", [12, 16])
@pytest.mark.parametrize(
    "write", [bytes.hex, lambda raw: b64encode(raw).decode(), lambda raw: urlsafe_b64encode(raw).decode().rstrip("=")]
)
def test_each_way_to_write_a_key(nonce_bytes, write):
    served, tags = encrypted(CAT, nonce_bytes=nonce_bytes, write=write)
    assert open_file(file_of(tags), served) == CAT


def test_a_nonce_that_is_its_own_letters():
    served = AESGCM(bytes.fromhex(HASH)).encrypt(b"0f" * 16, CAT, None)
    assert open_file(file_of({"decryption-key": HASH, "decryption-nonce": "0f" * 16}), served) == CAT


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x": HASH}, "hash"),
        ({"ox": HASH}, "hash"),
        ({"decryption-key": HASH}, "does not decrypt"),
        ({"decryption-key": "é", "decryption-nonce": ""}, "does not decrypt"),
        ({"encryption-algorithm": "xchacha20-poly1305"}, "another cipher"),
    ],
)
def test_a_file_that_is_not_what_its_message_says(change, words):
    served, tags = encrypted(CAT)
    with pytest.raises(InvalidEventError, match=words):
        open_file(file_of(tags | change), served)


def fitted(data):
    media_type, encoded = fit_picture(None, data)
    picture = Image.open(BytesIO(b64decode(encoded)))
    assert picture.get_format_mimetype() == media_type
    return picture


def test_a_small_picture_goes_as_it_is_and_other_formats_as_jpeg():
    assert fit_picture(None, CAT) == ("image/png", b64encode(CAT).decode())
    for form in ("WEBP", "GIF", "AVIF", "BMP"):
        picture = fitted(drawn(form=form))
        assert (picture.format, picture.size) == ("JPEG", (40, 30)) and picture.getpixel((5, 5))[0] > 240


def test_a_photo_is_shrunk_turned_upright_and_loses_its_place():
    exif = Image.Exif()
    exif[0x0112], exif[0x8825] = 6, {1: "N"}
    for size in ((3200, 2400), (40, 30)):
        picture = fitted(drawn(size=size, form="JPEG", exif=exif))
        assert picture.width < picture.height <= MAX_SIDE and picture.width * picture.height <= MAX_PIXELS
        assert not picture.getexif()


def test_what_is_transparent_becomes_white():
    picture = fitted(drawn((0, 0, 0, 0), (4000, 1), mode="RGBA"))
    assert (picture.size, picture.getpixel((0, 0))) == ((MAX_SIDE, 1), (255, 255, 255))


@pytest.mark.parametrize("data", [b"", b"<html>", b"%PDF-1.7", CAT[:20], drawn(form="TIFF"), drawn(form="WEBP")[:40]])
def test_what_is_no_picture(data):
    with pytest.raises(ToolError, match="not a picture"):
        fit_picture(None, data)


@pytest.mark.parametrize("side", [9000, 60_000])
def test_a_small_file_of_too_many_pixels(side):
    header = b"IHDR" + struct.pack(">II", side, side) + CAT[24:29]
    with pytest.raises(ToolError, match="too large"):
        fit_picture(None, CAT[:12] + header + struct.pack(">I", zlib.crc32(header)) + CAT[33:])
