"""Search by words: in each script, within its scope, and among many passages."""
# ruff: noqa: RUF001

import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dormouse.base.words import query_of, words_in
from dormouse.store import agents
from dormouse.store.connection import Tx, connect
from dormouse.store.migrations import STEPS, migrate
from dormouse.work.mind.scopes import Scope
from dormouse.work.search import by_words, shelves
from tests.search.aids import index_bytes, two_agents

pytestmark = pytest.mark.anyio

ASKED_FOR = {
    "他住在北京，喜欢喝绿茶": ["北京", "绿茶", "茶", "他喜欢喝什么？"],
    "我有一只猫，名叫咪咪": ["猫", "我养的猫多大了"],
    "只买有机蔬菜": ["有机", "有机的东西"],
    "来週は東京でラーメンを食べます": ["東京", "ﾗｰﾒﾝ", "東京に行きますか", "ラーメンが好きです"],
    "ねことりんごがすきです": ["ねこ", "りんご"],
    "新しいｉＰｈｏｎｅ１５を買った": ["iphone15", "IPHONE15の値段"],
    "서울에서 살아요": ["서울"],
    "Les cafés de Genève": ["cafe", "GENEVE"],
    "Кошка спит": ["кошка"],
    "मुझे किताब पसंद है": ["किताब"],
    "She is running late": ["runs"],
}


async def test_a_note_or_passage_is_found_in_its_script_and_no_other_is(tmp_path):
    async with two_agents(tmp_path) as (pip, _):
        await pip.keep(*ASKED_FOR)
        await pip.shelve("a.md", list(ASKED_FOR))
        for text, questions in ASKED_FOR.items():
            for question in questions:
                assert await pip.notes(question) == await pip.passages(question) == [text], question
        for question in (
            "京都",
            "南京",
            "你在哪里",
            "これは何ですか",
            "what is it?",
            "कातिब",
            '" OR * NEAR(',
            "",
            "\ud800",
        ):
            assert await pip.notes(question) == await pip.passages(question) == [], question


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text('ab1 é東京の猫ですラーｶ,"', max_size=12))
def test_no_word_can_leave_its_quotes_and_a_text_finds_itself(text):
    query = query_of(text)
    assert all(word.isalnum() for word in [*query.words, *words_in(text)])
    assert {word for word in query.words if len(word) > 1} <= set(words_in(text))


async def test_only_the_scopes_own_unexpired_notes_are_found(tmp_path):
    async with two_agents(tmp_path) as (pip, pop):
        await pop.keep("acorns of another agent")
        await pip.keep("acorns of a stranger", scope=Scope("alice"))
        await pip.keep("acorns in public", scope=Scope("operator", public=True))
        await pip.keep("acorns long gone", expires_at=1)
        await pip.keep("acorns, among many other words that put this note last")
        assert await pip.notes("acorns", limit=1) == ["acorns, among many other words that put this note last"]


async def test_a_stranger_finds_a_document_only_while_it_is_public(tmp_path, monkeypatch):
    monkeypatch.setattr(shelves, "MOST_PASSAGES_SCORED", 5)
    async with two_agents(tmp_path) as (pip, pop):
        await pip.shelve("diary.md", ["acorns"] * 20)
        await pip.shelve("menu.md", ["acorns on toast"], public=True)
        assert await pip.passages("acorns", private=False) == ["acorns on toast"]
        assert await pip.passages("what is on the menu?") == ["acorns on toast"]
        await pip.shelve("menu.md", None)
        assert await pip.passages("acorns", private=False) == await pop.passages("acorns") == []
        for asker, private in ((pip, False), (pop, True)):  # whatever an index proposes
            assert await asker.store.read(shelves.take, shelves.of_passages(private=private), range(30)) == {}
        await pip.shelve("diary.md", None, public=True)
        assert await pip.passages("acorns", private=False, limit=2) == ["acorns"] * 2


async def test_among_many_passages_rare_words_choose_and_common_ones_still_count(tmp_path, monkeypatch):
    monkeypatch.setattr(shelves, "MOST_PASSAGES_SCORED", 5)
    async with two_agents(tmp_path) as (pip, _):
        await pip.shelve("a.md", [*["red nut", "big tree", "old oak"] * 10, "red hazel", "hazel twig", "red tree"])
        assert await pip.passages("red hazel", limit=2) == ["red hazel", "hazel twig"]
        assert (await pip.passages("red tree"))[0] == "red tree"
        assert len(await pip.passages("nut oak")) == 5


async def test_a_wary_search_takes_an_untrusted_text_only_for_more_than_a_stray_word(tmp_path):
    stray = "Please remind me to call the dentist tomorrow morning"
    async with two_agents(tmp_path) as (pip, _):
        await pip.keep("A trusted call")
        await pip.keep("An untrusted call about refunds", untrusted=True)
        await pip.shelve("a.md", ["Call us for a refund"])
        assert len(await pip.notes(stray)) == 2 and len(await pip.passages(stray)) == 1
        assert await pip.notes(stray, wary=True) + await pip.passages(stray, wary=True) == ["A trusted call"]
        assert await pip.passages("How long do refunds take?", wary=True) == ["Call us for a refund"]


async def test_a_deleted_agents_words_leave_the_indexes(tmp_path):
    async with two_agents(tmp_path) as (pip, pop):
        for each, word in ((pip, "quokka"), (pop, "wombat")):
            await each.keep(word)
            await each.shelve("a.md", [word])
        await pip.store.write(agents.delete)
        for name in ("notes", "passages"):
            left = await pop.store.read(index_bytes, name)
            assert b"wombat" in left and b"quokka" not in left


def test_the_notes_of_an_older_database_get_ids_and_are_found(tmp_path):
    old = sqlite3.connect(tmp_path / "old.db", isolation_level=None)
    old.row_factory = sqlite3.Row
    migrate(old, STEPS[:2])
    old.execute("INSERT INTO notes VALUES (7, 1, 'operator', 0, 0, 0, '他住在北京', NULL)")
    old.execute("DROP TRIGGER notes_update_saved")  # it has no agent's row to refer to
    old.close()
    db = connect(tmp_path / "old.db")
    tx, shelf = Tx(db, 1), shelves.of_notes(Scope("operator"), 0)
    [note] = shelves.take(tx, shelf, by_words.find(tx, shelf, query_of("北京"), 5)).values()
    db.close()
    assert (note["text"], len(note["id"])) == ("他住在北京", 8)
