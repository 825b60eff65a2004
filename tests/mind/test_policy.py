"""The rules on trust, over every situation there is."""

import itertools
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dormouse.jobs.rights import HEARTBEAT, OWNER, STRANGER, Act
from dormouse.work.mind.addresses import was_shown
from dormouse.work.mind.built_in_tools import TOOLS
from dormouse.work.mind.policy import Ruling, Situation, may_compose_addresses, rule
from dormouse.work.mind.toolbox import Toolbox

SMALL = 100_000
LEVELS = ("supervised", "bounded", "autonomous")
AMOUNTS = (0, 1, SMALL, SMALL + 1, 10**15)
FREEDOM = [Ruling.REFUSE, Ruling.ASK, Ruling.ALLOW].index
SITUATIONS = [
    Situation(rights, level, SMALL, *doubts)
    for rights, level, *doubts in itertools.product((STRANGER, HEARTBEAT, OWNER), LEVELS, *[(False, True)] * 3)
]
CASES = list(itertools.product(Act, SITUATIONS, AMOUNTS))


def test_a_stranger_gets_memory_an_invoice_and_what_the_operator_opened_and_cannot_even_ask_for_more():
    rulings = {(act, rule(act, at, msat)) for act, at, msat in CASES if at.rights is STRANGER}
    assert {(act, ruling) for act, ruling in rulings if ruling is not Ruling.REFUSE} == {
        (act, Ruling.ALLOW)
        for act in (Act.USE_OWN_MEMORY, Act.MAKE_INVOICE, Act.SEARCH_DOCUMENTS, Act.OUTSIDE_FOR_ANYONE)
    }


def test_after_untrusted_text_nothing_is_paid_and_no_goal_is_written_unasked():
    rulings = {rule(act, at, msat) for act, at, msat in CASES if at.tainted and act in (Act.PAY, Act.WRITE_GOAL)}
    assert rulings == {Ruling.ASK, Ruling.REFUSE}


def test_untrusted_text_cannot_carry_the_owners_words_out():
    for at in SITUATIONS:
        if at.tainted and at.rights is OWNER:
            assert (rule(Act.PUBLISH, at), rule(Act.TRACK_GOAL, at)) == (Ruling.ASK, Ruling.REFUSE)
            assert not may_compose_addresses(at)


def test_no_payment_that_an_earlier_life_may_have_made_goes_unasked():
    assert Ruling.ALLOW not in {rule(act, at, msat) for act, at, msat in CASES if at.may_be_repeat and act is Act.PAY}


def test_doubt_a_larger_sum_or_a_stricter_level_never_frees_an_action():
    for act, at, msat in CASES:
        stricter = LEVELS[max(0, LEVELS.index(at.autonomy) - 1)]
        others = [replace(at, **{doubt: True}) for doubt in ("tainted", "may_be_repeat", "has_browsed")]
        others.append(replace(at, autonomy=stricter))
        rulings = [rule(act, at, msat + 1), *(rule(act, other, msat) for other in others)]
        assert max(map(FREEDOM, rulings)) <= FREEDOM(rule(act, at, msat))


def test_a_tick_is_offered_exactly_the_tools_that_it_may_use():
    tools = [make(None) for group in TOOLS.values() for make in group]

    def offered(rights):
        return set(Toolbox(lambda: tools, list, None).offered(Situation(rights, "bounded", SMALL)))

    assert offered(STRANGER) == {"remember", "recall", "forget_note", "make_invoice", "search_documents"}
    reminding = {"set_reminder", "move_reminder", "cancel_reminder", "list_reminders"}
    assert offered(OWNER) - offered(HEARTBEAT) == reminding
    assert offered(OWNER) > offered(HEARTBEAT) > {"post", "pay", "zap", "add_goal", "read_page"}


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("Read example.com/a.", "https://example.com/a"),
        ("(see https://example.com/a/)", "example.com/a"),
        ("a link <https://example.com/a_(b)>, and", "https://example.com/a_(b)"),
        ('{"url":"https://example.com/?q=1"}', "https://example.com/?q=1"),
        ("[this](HTTP://example.com)", "https://example.com/"),
    ],
)
def test_an_address_is_known_however_the_sentence_holds_it(text, url):
    assert was_shown(url, ["", text])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 20), st.integers(0, 20), st.text("ab/.?", max_size=3))
def test_no_other_cut_or_extension_of_a_shown_address_passes(start, cut, extra):
    shown = "abcdefgh.example/abcdefgh"
    url = shown[start : len(shown) - cut] + extra
    assert was_shown(f"https://{url}", [f"see https://{shown} now"]) == (url.removesuffix("/") == shown)


def test_a_skills_block_may_read_for_a_stranger_and_gains_nothing_else():
    changed = {
        (act, at.rights)
        for act, at, msat in CASES
        if rule(act, replace(at, in_skill=True), msat) != rule(act, at, msat)
    }
    assert changed == {(Act.READ, STRANGER)}
