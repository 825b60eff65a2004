import pytest

from dormouse.nostr.events import sign_event
from dormouse.nostr.filters import matches
from tests.support.forgery import ALICE, BOB, NOW

EVENT = sign_event(ALICE, 1, "", [["p", BOB.pubkey, "hint"], ["t", "a"], ["t", "b"], ["e"]], NOW)


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, True),
        ({"limit": 0, "since": None}, True),
        ({"ids": [EVENT.id], "authors": [BOB.pubkey, ALICE.pubkey], "kinds": [1]}, True),
        ({"since": NOW, "until": NOW}, True),
        ({"#p": [BOB.pubkey], "#t": ["b", "c"]}, True),
        ({"ids": [EVENT.id[:8]]}, False),
        ({"authors": [BOB.pubkey]}, False),
        ({"kinds": []}, False),
        ({"since": NOW + 1}, False),
        ({"until": 0}, False),
        ({"#p": ["hint"]}, False),
        ({"#P": [BOB.pubkey]}, False),
        ({"#e": [""]}, False),
        ({"kinds": [1], "#t": ["c"]}, False),
    ],
)
def test_matching(conditions, expected):
    assert matches(conditions, EVENT) is expected
