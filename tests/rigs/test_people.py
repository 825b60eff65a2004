"""People played by nostr-tools reach each other through the outside relays."""

import json
import time
from unittest.mock import ANY

import pytest

from tests.support.real.people import NostrToolsError

pytestmark = pytest.mark.real


@pytest.mark.parametrize(
    ("kind", "auth"),
    [("rust-nostr", True), ("rust-nostr", "dm"), ("nostr-relay", True), ("nostr-relay-core", True)],
)
def test_both_kinds_of_dm_arrive_through_a_relay_with_auth(kind, auth, start_relay, nostr_tools):
    url = start_relay(kind, auth=auth).url
    sender, reader = nostr_tools(url), nostr_tools(url)

    sent = [sender.send_dm(reader.pubkey, "grüß dich 🐭", kind=dm_kind) for dm_kind in (4, 14)]

    received = sorted(reader.wait_for_dms(2), key=lambda message: message.kind)
    assert received == sent
    assert [message.event["kind"] for message in received] == [4, 1059]
    assert {(message.sender, message.text) for message in received} == {(sender.pubkey, "grüß dich 🐭")}


def test_mentions_arrive_with_their_threads(start_relay, nostr_tools):
    url = start_relay("rust-nostr").url
    asker, expert = nostr_tools(url), nostr_tools(url)

    note = asker.mention(expert.pubkey, "a note")
    comment = asker.mention(expert.pubkey, "a comment", kind=1111)
    expert.mention(asker.pubkey, "an answer", tags=[["e", note.id, url, "root"]])

    assert sorted(expert.wait_for_replies(2), key=lambda message: message.kind) == [note, comment]
    [answer] = asker.wait_for_replies()
    assert (answer.text, answer.root_id, answer.parent_id) == ("an answer", note.id, note.id)


def test_relay_lists_name_the_relays_asked_for(start_relay, nostr_tools):
    url = start_relay("rust-nostr").url
    person = nostr_tools(url)

    person.publish_relay_lists(dm=[f"{url}/inbox"])

    lists = {event["kind"]: event["tags"] for event in person.wait_for_events({"authors": [person.pubkey]}, 2)}
    assert lists == {10002: [["r", url]], 10050: [["relay", f"{url}/inbox"]]}


def test_a_zap_receipt_holds_the_invoice_and_the_persons_request(start_relay, nostr_tools, lnbits):
    url = start_relay("rust-nostr").url
    fan, artist = nostr_tools(url), nostr_tools(url)
    bolt11 = lnbits.invoice(lnbits.new_wallet(), 21)

    fan.zap(artist.pubkey, bolt11, "encore")

    [receipt] = artist.query({"kinds": [9735], "#p": [artist.pubkey]})
    tags = dict(receipt["tags"])
    request = json.loads(tags["description"])
    assert receipt["pubkey"] != fan.pubkey
    assert (tags["bolt11"], request["pubkey"], request["content"]) == (bolt11, fan.pubkey, "encore")
    assert ["amount", "21000"] in request["tags"]


def test_a_dm_that_is_missing_or_unreadable_fails_the_test(start_relay, nostr_tools):
    url = start_relay("rust-nostr").url
    sender, reader = nostr_tools(url), nostr_tools(url)
    with pytest.raises(TimeoutError):
        reader.wait_for_dms(seconds=0)

    sender.publish(1059, "not encrypted", [["p", reader.pubkey]])

    with pytest.raises(NostrToolsError):
        reader.dms()


def test_an_event_that_the_relay_already_has_counts_as_sent(start_relay, nostr_tools):
    person, now = nostr_tools(start_relay("nostr-relay").url), int(time.time())
    assert person.publish(1, "again", created_at=now) == person.publish(1, "again", created_at=now) | {"sig": ANY}
