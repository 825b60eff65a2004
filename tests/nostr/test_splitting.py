import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dormouse.nostr.dm import write_dm
from dormouse.nostr.events import MAX_TIMESTAMP, clean_text, sign_event
from dormouse.nostr.kinds import CHAT, COMMENT, LEGACY_DM, NOTE
from dormouse.nostr.relay_lists import MAX_URL_CHARS
from dormouse.nostr.splitting import MIN_ROOM_BYTES, split_text, text_room
from dormouse.nostr.threads import MAX_REPLY_TAG_BYTES
from tests.support.forgery import ALICE, BOB, quick, texts


@pytest.mark.parametrize(
    ("text", "max_bytes", "parts"),
    [
        (" \n", 10, []),
        ("just right\n", 10, ["just right"]),
        ("One two three.\n\nFour. Five six", 26, ["One two three.", "Four. Five six"]),
        ("One two three. Four five six", 24, ["One two three.", "Four five six"]),
        ("Hi. One two three four", 17, ["Hi. One two three", "four"]),
        ("Pay lnbc1234567890", 14, ["Pay", "lnbc1234567890"]),
        ("if x is y:\n    go()", 16, ["if x is y:", "    go()"]),
        ("眠い。寝る。", 14, ["眠い。", "寝る。"]),
        ('🐭🐭"""', 5, ["🐭", "🐭", '""', '"']),
    ],
)
def test_cuts_fall_at_the_best_break(text, max_bytes, parts):
    assert split_text(text, max_bytes) == parts


@quick
@given(st.lists(texts, max_size=8).map("".join), st.integers(4, 40))
def test_parts_fit_and_lose_no_word(text, max_bytes):
    parts = split_text(text, max_bytes)
    assert all(part.strip() for part in parts)
    assert all(len(json.dumps(part, ensure_ascii=False).encode()) - 2 <= max_bytes for part in parts)
    assert "".join("".join(parts).split()) == "".join(clean_text(text).split())


def test_a_megabyte_without_a_break_is_cut_evenly():
    assert split_text("x" * 1_000_000, 1000) == ["x" * 1000] * 1000


@pytest.mark.parametrize("kind", [CHAT, LEGACY_DM, NOTE, COMMENT])
@pytest.mark.parametrize(("max_bytes", "max_chars"), [(65_536, None), (65_536, 4096), (8192, None), (131_072, None)])
@pytest.mark.parametrize("letter", ["x", '"', "🐭"])
def test_a_full_reply_fits_the_relay_and_uses_most_of_it(kind, max_bytes, max_chars, letter):
    room = text_room(kind, max_bytes, max_chars)
    text = split_text(letter * room, room)[0]
    if kind in (NOTE, COMMENT):
        event = sign_event(ALICE, kind, text, [["x" * (MAX_REPLY_TAG_BYTES - 6)]], MAX_TIMESTAMP)
    else:
        tags = [["e", "a" * 64, "w" * MAX_URL_CHARS, "reply"]]
        event, _ = write_dm(ALICE, BOB.pubkey, text, kind=kind, created_at=MAX_TIMESTAMP, tags=tags)
    size = len(f'["EVENT",{event.to_json()}]'.encode())
    assert size <= max_bytes
    assert len(event.content) <= (max_chars or max_bytes)
    if letter == "x":
        assert size > (max_chars or max_bytes) / 2


@pytest.mark.parametrize("kind", [CHAT, LEGACY_DM, NOTE])
def test_absurd_limits_still_leave_some_room(kind):
    assert text_room(kind, 1, 0) == MIN_ROOM_BYTES
