"""The token that a buyer carries."""

from hypothesis import given
from hypothesis import strategies as st

from dormouse.lightning import macaroons
from dormouse.nostr.keys import Keys
from dormouse.work.selling import tickets

KEYS = Keys(bytes([1]) * 32)
TICKET = tickets.Ticket("00" * 32, tickets.stand_in(KEYS, "x"), tickets.digest("split", {}), 21_000, 1, "lnbc" * 100)


def test_a_ticket_holds_only_for_the_agent_that_sealed_it():
    token = tickets.seal(KEYS, TICKET)
    assert tickets.unseal(KEYS, token) == TICKET
    assert tickets.unseal(Keys.generate(), token) is None
    assert {tickets.unseal(KEYS, token[:end]) for end in range(len(token) - 4)} == {None}


def test_it_reads_a_macaroon_of_pymacaroons():
    assert macaroons.verify(b"key", "AgEEaGVyZQICaWQAAgNhPTEAAAYgd5RMi5eAbTyhturn03f9zhUcsdxyTXnMjFymnlapJCI") == [
        b"id",
        b"a=1",
    ]


@given(st.text())
def test_other_text_is_no_ticket(text):
    assert tickets.unseal(KEYS, text) is None
