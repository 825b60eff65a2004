import pytest
from hypothesis import given
from pynostr.event import Event as TheirEvent

from dormouse.nostr.events import (
    MAX_EVENT_CHARS,
    Event,
    InvalidEventError,
    clean_text,
    make_rumor,
    parse_event,
    sign_event,
)
from tests.support.forgery import ALICE, BOB, NOW, OFF_CURVE, changes, forge, quick, read_lines, texts


def test_real_events_verify_and_survive_storage(vectors):
    lines = read_lines(vectors / "real_events_nostrdb.jsonl")
    assert len(lines) == 202
    for fields in lines:
        event = parse_event(fields)
        assert event.to_dict() == fields
        assert Event.from_stored(event.to_json()) == event


@quick
@given(texts, texts)
def test_whatever_is_signed_verifies_here_and_in_pynostr(content, value):
    event = sign_event(ALICE, 1, content, [["t", value]], NOW)
    assert (event.content, event.tag("t")) == (clean_text(content), clean_text(value))
    assert parse_event(event.to_dict()) == event
    assert TheirEvent.from_dict(event.to_dict()).verify()


def test_cleaning_keeps_all_that_prints():
    assert clean_text("a\x00\x08\x0b\x1b\x7f\ud800\t\r\n\u2028é🐭") == "a\t\r\n\u2028é🐭"


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"id": "0" * 64}, "the id"),
        ({"id": None}, "the id"),
        ({"sig": "0" * 128}, "signature"),
        ({"sig": ""}, "sig must"),
        ({"pubkey": BOB.pubkey}, "signature"),
        ({"pubkey": OFF_CURVE}, "signature"),
        ({"pubkey": ALICE.pubkey.upper()}, "pubkey"),
        ({"pubkey": ALICE.pubkey + "\n"}, "pubkey"),
        *[({"kind": kind}, "kind") for kind in (True, "1", 1.0, -1, 65_536)],
        *[({"created_at": time}, "created_at") for time in (True, "1", 1.5, -1, 2**63)],
        *[({"tags": tags}, "tag") for tags in (None, {}, ["p"], [["p", 1]], [[["p"]]])],
        ({"content": None}, "content"),
        ({"content": "\ud800"}, "surrogate"),
        ({"tags": [["t", "\udfff"]]}, "surrogate"),
        ({"content": "x" * (MAX_EVENT_CHARS + 1)}, "content"),
        ({"tags": [["t", "x" * MAX_EVENT_CHARS]]}, "too large"),
    ],
)
def test_a_signature_does_not_excuse_a_bad_field(changed, cause):
    with pytest.raises(InvalidEventError, match=cause):
        parse_event(forge(ALICE, **changed))


@pytest.mark.parametrize("name", forge(ALICE))
def test_every_field_is_required(name):
    fields = forge(ALICE)
    del fields[name]
    with pytest.raises(InvalidEventError):
        parse_event(fields)


@quick
@given(changes)
def test_a_forged_event_is_refused_or_sound(changed):
    fields = forge(ALICE, **changed)
    try:
        event = parse_event(fields)
    except InvalidEventError:
        assert changed
    else:
        assert changed.keys() <= {"content", "tags"}
        assert Event.from_stored(event.to_json().encode().decode()).to_dict() == fields


def test_tags_without_a_value_are_passed_over():
    event = parse_event(forge(ALICE, tags=[[], ["t"], ["t", "a"], ["t", "b", "c"]]))
    assert (event.tag("t"), event.tag_values("t"), event.tag("p")) == ("a", ["a", "b"], None)


@pytest.mark.parametrize(
    ("expiration", "expired"),
    [(str(NOW), True), (str(NOW + 1), False), ("soon", False), ("²", False), ("9" * 5000, False)],
    ids=range(5),
)
def test_expiration(expiration, expired):
    assert sign_event(ALICE, 1, "", [["expiration", expiration]], NOW).has_expired(NOW) is expired


def test_a_rumor_has_no_signature_and_does_not_print_its_text():
    rumor = make_rumor(ALICE.pubkey, 14, "private", [["subject", "private"]], NOW)
    assert "sig" not in rumor.to_dict()
    assert "private" not in repr(rumor)
    assert Event.from_stored(rumor.to_json()) == rumor
