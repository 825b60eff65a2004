import pytest

from dormouse.nostr.events import compact_json, parse_event, sign_event
from dormouse.nostr.relay_lists import MAX_URL_CHARS
from dormouse.nostr.threads import (
    MAX_INHERITED_BYTES,
    MAX_PEOPLE,
    MAX_REPLY_TAG_BYTES,
    parent_id,
    reply_to,
    root_id,
)
from tests.support.forgery import ALICE, BOB, NOW, read_lines

HINT = "wss://relay.example"
A, B, C = (letter * 64 for letter in "abc")
CROWD = [["p", f"{number:064x}"] for number in range(200)]


def event(kind, tags=(), keys=ALICE):
    return sign_event(keys, kind, "hello", tags, NOW)


def test_notes_are_answered_with_marked_tags():
    root = event(1)
    kind, tags = reply_to(root, HINT)
    assert (kind, tags) == (1, [["e", root.id, HINT, "root", ALICE.pubkey], ["p", ALICE.pubkey]])
    reply = event(kind, tags, BOB)
    assert reply_to(reply, HINT)[1] == [
        ["e", root.id, "", "root", ALICE.pubkey],
        ["e", reply.id, HINT, "reply", BOB.pubkey],
        ["p", BOB.pubkey],
        ["p", ALICE.pubkey],
    ]


@pytest.mark.parametrize(
    ("tags", "root", "parent"),
    [
        ([["e", A], ["e", B], ["e", C, HINT]], A, C),
        ([["e", B, "", "reply"], ["e", A, "", "root"], ["e", C]], A, B),
        ([["e", A, "", "root"], ["e", C, "", "mention"]], A, A),
        ([["e", B, "", "reply"]], B, B),
        ([["e", C, "", "mention"], ["q", A], ["e"], ["e", "junk"], []], None, None),
    ],
)
def test_every_style_of_reference_is_read(tags, root, parent):
    assert (root_id(event(1, tags)), parent_id(event(1, tags))) == (root, parent)


def test_other_kinds_get_comments_that_keep_their_root():
    article = event(30023, [["d", "naps"]])
    address = f"30023:{ALICE.pubkey}:naps"
    kind, tags = reply_to(article)
    assert kind == 1111
    assert tags == [
        *(["A", address, ""], ["E", article.id, "", ALICE.pubkey], ["K", "30023"], ["P", ALICE.pubkey]),
        *(["a", address, ""], ["e", article.id, "", ALICE.pubkey], ["k", "30023"], ["p", ALICE.pubkey]),
    ]
    comment = event(kind, tags, BOB)
    assert reply_to(comment, HINT)[1] == [
        *(["A", address], ["E", article.id, "", ALICE.pubkey], ["K", "30023"], ["P", ALICE.pubkey]),
        *(["e", comment.id, HINT, BOB.pubkey], ["k", "1111"], ["p", BOB.pubkey]),
    ]


def test_a_comment_with_no_usable_root_becomes_the_root():
    comment = event(1111, [["E", "junk"], ["K", "20"]])
    reply = event(*reply_to(comment))
    assert (root_id(reply), parent_id(reply), reply.tag("K")) == (comment.id, comment.id, "1111")


def test_a_crowd_is_not_inherited():
    people = event(*reply_to(event(1, [["p", "junk"], *CROWD]))).tag_values("p")
    assert people == [ALICE.pubkey, *(tag[1] for tag in CROWD[: MAX_PEOPLE - 1])]


@pytest.mark.parametrize("kind", [1, 1111, 10002, 30023])
@pytest.mark.parametrize("length", [MAX_INHERITED_BYTES - 73, MAX_INHERITED_BYTES - 2, 5000])
def test_no_parent_can_bloat_a_reply(kind, length):
    long = "x" * length
    tags = [[name, long, long] for name in "AIKd"] + [["E", A, long, B], ["P", B], ["e", A, long, "root", B]]
    reply_tags = reply_to(event(kind, tags * 2 + CROWD), "w" * MAX_URL_CHARS)[1]
    assert len(compact_json(reply_tags)) <= MAX_REPLY_TAG_BYTES


def test_replies_to_real_events_stay_in_their_threads(vectors):
    for parent in map(parse_event, read_lines(vectors / "real_events_nostrdb.jsonl")):
        reply = event(*reply_to(parent))
        assert (parent_id(reply), root_id(reply)) == (parent.id, root_id(parent) or parent.id)
