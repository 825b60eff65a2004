"""Search by meaning, on a model that knows three topics: when it is loaded, and what becomes of the vectors."""

import anyio
import pytest

from dormouse.work.mind import notes
from dormouse.work.mind.scopes import Scope
from dormouse.work.search import by_meaning, vector_rows
from dormouse.work.search.model import RETRY_SECONDS
from tests.agent.aids import restart
from tests.mind.aids import do, live, say
from tests.search.aids import MINE, Shelves, Topics, give_model, two_agents
from tests.support.world import in_world


async def is_reminded(world, person, text):
    await say(person, text)
    return "Volvo" in world.model.prompts[-1][0].content


@in_world
async def test_the_model_is_loaded_for_the_first_note_whose_vector_is_made_again_and_forgotten(world):
    model, alice = give_model(world, Topics()), world.person()
    await live(world)
    await say(alice, do("remember", text="Drives a blue Volvo"))
    assert model.loads == 0
    assert await is_reminded(world, alice, "car") and not await is_reminded(world, alice, "tea")
    assert not await is_reminded(world, world.person(), "car")

    await world.machine.stop()
    world.machine = world.new_machine()
    await world.machine.revive()
    assert world.machine.rows("note_vectors") == []
    world.machine.start()
    await anyio.sleep(10)
    assert len(world.machine.rows("note_vectors")) == 1
    await restart(world)
    assert await is_reminded(world, alice, "car") and model.embedded.count("Drives a blue Volvo") == 2
    await say(alice, "/forget")
    assert world.machine.rows("note_vectors") == []


@in_world
async def test_without_the_model_it_goes_by_words_says_so_and_tries_again(world):
    model = give_model(world, Topics())
    model.is_away = True
    await live(world, look_seconds=3)
    await say(world.owner, "/memory add Drives a blue Volvo")
    assert await is_reminded(world, world.owner, "blue") and not await is_reminded(world, world.owner, "car")
    assert "Search goes by words alone for now: the hub is away." in world.status()["warnings"] and model.loads == 1
    model.is_away = False
    await anyio.sleep(RETRY_SECONDS + 60)
    assert await is_reminded(world, world.owner, "car") and "words alone" not in str(world.status())


@in_world
async def test_a_slow_download_holds_up_only_the_first_answer_and_only_briefly(world):
    give_model(world, Topics())._load = lambda policy: anyio.sleep_forever()
    await live(world, look_seconds=3)
    await say(world.owner, "/memory add Drives a blue Volvo")
    world.owner.dm("blue")
    await anyio.sleep(12)
    assert world.owner.texts()[-1] == await say(world.owner, "blue?") == "ok"
    assert "is being fetched" in str(world.status()["warnings"])


@pytest.mark.anyio
async def test_passages_are_found_by_meaning_as_they_come_go_and_are_hidden(tmp_path, monkeypatch):
    monkeypatch.setattr(by_meaning, "SHORTLIST", 3)
    monkeypatch.setattr(by_meaning, "READ_AT_ONCE", 4)
    model = Topics()
    async with two_agents(tmp_path, model) as (pip, pop):
        await pip.shelve("private.md", ["a Tesla"] * 9)
        await pip.shelve("public.md", [*["some tea"] * 9, "a Volvo and a dog"], public=True)
        await pop.shelve("others.md", ["another's Volvo"], public=True)
        assert await pop.passages("car") == ["another's Volvo"] and model.loads == 1
        assert await pip.passages("car") == ["a Tesla"] * 3
        assert await pip.passages("car", private=False) == ["a Volvo and a dog"]
        await pip.shelve("public.md", None)
        assert await pip.passages("car", private=False) == []
        await pip.shelve("private.md", ["a cat"])
        assert await pip.passages("car") == ["a Volvo and a dog"]
        assert await pip.passages("pet") == ["a cat", "a Volvo and a dog"]
        assert await pip.passages("nothing of the kind") == []


@pytest.mark.anyio
async def test_another_model_makes_its_own_vectors(tmp_path):
    async with two_agents(tmp_path, Topics()) as (pip, _):
        await pip.keep("a Volvo")
        await pip.shelve("a.md", ["a Volvo"])
        assert await pip.notes("car") == await pip.passages("car") == ["a Volvo"]
        later = Shelves(pip.store, Topics("other", ("pet", "lorry volvo")))
        assert await later.notes("lorry") == await later.passages("lorry") == ["a Volvo"]
        assert await pip.notes("car") == await pip.passages("car") == ["a Volvo"]


@pytest.mark.anyio
async def test_a_vector_that_comes_late_is_not_given_to_the_note_that_took_its_number(tmp_path):
    async with two_agents(tmp_path) as (pip, _):
        await pip.keep("a secret")
        await pip.store.write(vector_rows.begin, "model")
        read = await pip.store.read(vector_rows.lacking, 9)
        [note] = await pip.searcher.notes("secret", MINE)
        await pip.store.write(notes.erase, MINE.person, note.id)
        await pip.keep("something else", scope=Scope("alice"))
        await pip.store.write(vector_rows.keep, "model", read, [b"\1"])
        assert await pip.store.read(vector_rows.lacking, 9) == [(True, read[0].key, "something else")]
