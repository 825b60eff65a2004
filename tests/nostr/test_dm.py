import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dormouse.nostr import nip44
from dormouse.nostr.dm import MAX_BACKDATING_SECONDS, open_dm, unwrap, write_dm
from dormouse.nostr.events import InvalidEventError, parse_event, sign_event
from dormouse.nostr.keys import REMEMBERED_PEERS, Keys
from dormouse.nostr.kinds import CHAT, GIFT_WRAP, LEGACY_DM, SEAL
from tests.support.forgery import ALICE, BAD_JSON, BOB, MALLORY, NOW, OFF_CURVE, changes, forge, quick

TO_BOB = ["p", BOB.pubkey]


def wrapped(seal_json, tags=()):
    return sign_event(MALLORY, GIFT_WRAP, nip44.encrypt(MALLORY, BOB.pubkey, seal_json), [TO_BOB, *tags], NOW)


def sealed(rumor_json, **changed):
    content = nip44.encrypt(MALLORY, BOB.pubkey, rumor_json)
    return json.dumps(forge(MALLORY, **{"kind": SEAL, "content": content, **changed}))


def rumor(**changed):
    return json.dumps(forge(MALLORY, **{"kind": CHAT, "tags": [TO_BOB], **changed}))


@pytest.mark.parametrize("copy", ["to_receiver", "to_sender"])
def test_nip17_vectors(vectors, copy):
    cases = json.loads((vectors / "nip17.json").read_text())
    case = cases[copy]
    message = open_dm(Keys.parse(case["unwrap_with_secret_hex"]), parse_event(case["wrap"]))
    assert (message.id, message.text) == (case["rumor"]["id"], case["rumor"]["content"])
    assert (message.kind, message.created_at) == (CHAT, case["rumor"]["created_at"])
    assert message.sender == Keys.parse(cases["sender_nsec"]).pubkey
    assert message.recipients == (Keys.parse(cases["receiver_nsec"]).pubkey,)


def test_nip59_vector_unwraps_but_is_no_chat(vectors):
    case = json.loads((vectors / "nip59.json").read_text())
    keys, event = Keys.parse(case["unwrap_with_secret_hex"]), parse_event(case["wrap"])
    assert [layer.to_dict() for layer in unwrap(keys, event)] == [case["seal"], case["rumor"]]
    assert open_dm(keys, event) is None


@pytest.mark.parametrize("kind", [CHAT, LEGACY_DM])
def test_both_ends_read_a_message_and_nobody_else(kind):
    sent, copy = write_dm(ALICE, BOB.pubkey, "psst\ud800 🐭", kind=kind, created_at=NOW, tags=[["e", "a" * 64]])
    message = open_dm(BOB, parse_event(sent.to_dict()))
    assert (message.sender, message.text, message.kind) == (ALICE.pubkey, "psst 🐭", kind)
    assert message.tags == (("p", BOB.pubkey), ("e", "a" * 64))
    assert (copy is None) == (kind == LEGACY_DM)
    assert open_dm(ALICE, copy or sent) == message
    assert "psst" not in repr(message)
    with pytest.raises(InvalidEventError):
        open_dm(MALLORY, sent)


def test_wraps_give_away_neither_sender_nor_time():
    wraps = [write_dm(ALICE, BOB.pubkey, "hi", kind=CHAT, created_at=NOW)[0] for _ in range(5)]
    assert len({event.pubkey for event in wraps}) == 5
    assert not any(ALICE.pubkey in event.to_json() for event in wraps)
    for layer in (wraps, [unwrap(BOB, event)[0] for event in wraps]):
        ages = {NOW - event.created_at for event in layer}
        assert len(ages) > 1
        assert all(0 <= age <= MAX_BACKDATING_SECONDS for age in ages)


def test_wrap_keys_do_not_push_out_lasting_peers():
    reader = Keys.generate()
    secret = reader.shared_secret(BOB.pubkey)
    for _ in range(REMEMBERED_PEERS):
        with pytest.raises(InvalidEventError):
            open_dm(reader, sign_event(Keys.generate(), GIFT_WRAP, "A" * 132, [], NOW))
    assert reader.shared_secret(BOB.pubkey) is secret


@pytest.mark.parametrize(
    ("seal_json", "cause"),
    [
        (sealed(rumor(pubkey=ALICE.pubkey)), "not the seal's signer"),
        (sealed(rumor(pubkey=ALICE.pubkey), pubkey=ALICE.pubkey), "signature"),
        (sealed(rumor(), pubkey=OFF_CURVE), "signature"),
        (sealed(rumor(), kind=1), "no seal"),
        (sealed(rumor(tags=[["p", ALICE.pubkey]])), "does not name us"),
        (sealed(rumor(tags=[])), "does not name us"),
        (sealed(rumor(id="0" * 64)), "the id"),
        (sealed(rumor(content="\ud800")), "surrogate"),
        (sealed(rumor(created_at=10**30)), "created_at"),
    ],
    ids=range(9),
)
def test_a_forged_message_is_refused(seal_json, cause):
    with pytest.raises(InvalidEventError, match=cause):
        open_dm(BOB, wrapped(seal_json))


@pytest.mark.parametrize("fault", BAD_JSON)
def test_bad_json_is_refused_in_either_layer(fault):
    for seal_json in (BAD_JSON[fault], sealed(BAD_JSON[fault])):
        with pytest.raises(InvalidEventError, match="JSON"):
            open_dm(BOB, wrapped(seal_json))


@quick
@given(changes, st.booleans())
def test_a_tampered_wrap_is_refused_or_truly_from_its_signer(changed, in_seal):
    seal_json = sealed(rumor(), **changed) if in_seal else sealed(rumor(**changed))
    try:
        message = open_dm(BOB, wrapped(seal_json), now=NOW)
    except InvalidEventError:
        assert changed
    else:
        assert (message.sender, message.recipients) == (MALLORY.pubkey, (BOB.pubkey,))
        assert message.text.encode().decode() == message.text


def test_a_rumor_without_an_id_gets_its_true_one():
    fields = json.loads(rumor())
    true_id = fields.pop("id")
    assert open_dm(BOB, wrapped(sealed(json.dumps(fields)))).id == true_id


def test_expiry_counts_on_any_layer():
    expiry = ["expiration", str(NOW)]
    for event in (
        wrapped(sealed(rumor()), tags=[expiry]),
        wrapped(sealed(rumor(), tags=[expiry])),
        wrapped(sealed(rumor(tags=[TO_BOB, expiry]))),
        write_dm(ALICE, BOB.pubkey, "hello", kind=LEGACY_DM, created_at=NOW, tags=[expiry])[0],
    ):
        assert open_dm(BOB, event, now=NOW - 1).text == "hello"
        assert open_dm(BOB, event, now=NOW) is None


@pytest.mark.parametrize(
    ("signer", "kind", "tags"),
    [
        (BOB, LEGACY_DM, []),
        (BOB, LEGACY_DM, [["p", OFF_CURVE]]),
        (ALICE, LEGACY_DM, []),
        (ALICE, CHAT, [TO_BOB]),
    ],
)
def test_an_unaddressed_or_unwrapped_message_is_refused(signer, kind, tags):
    with pytest.raises(InvalidEventError):
        open_dm(BOB, sign_event(signer, kind, signer.nip04_encrypt(BOB.pubkey, "hi"), tags, NOW))
