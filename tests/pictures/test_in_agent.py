"""Pictures and other files, from the message to the answer."""

from base64 import b64encode

import anyio
import pytest

import dormouse
from dormouse.base.clock import HOUR
from dormouse.models.base import CannotSeeError, Completion, ModelError, PromptRefusedError
from dormouse.nostr import kinds
from dormouse.work.pictures import allowance, view
from tests.agent.aids import history_of, restart, skip_ahead
from tests.mind.aids import SHOP, do, obedient, paid, say
from tests.pictures.aids import CAT, URL, answer_to_file, counting, drawn, live_seeing, send_file, shown
from tests.skills.graphs import install, through
from tests.support.world import in_world

DOG = drawn("blue")


def refusing(error, bad=None):
    def script(messages, tools):
        if any(bad in (None, each.data) for each in messages[-1].pictures):
            raise error
        return counting(messages, tools)

    return script


def cost_of(world):
    return sum(each.cost_msat for each in history_of(world))


def stored(world):
    with world.machine.database() as db:
        return "\n".join(db.iterdump())


@in_world
async def test_a_picture_is_seen_again_with_the_questions_that_follow_it(world):
    await live_seeing(world)
    alice, bob = world.person(), world.person()
    world.model.will_say("[silent]")
    assert await answer_to_file(alice) == ""
    await restart(world)
    assert await say(alice, "What is it?") == "I see 1."
    assert await say(bob, "What is it?") == "I see 0."
    assert await answer_to_file(alice, DOG, alt="And this?") == "I see 2."
    assert world.model.asked[-1].startswith("[Picture] And this?")
    for _ in range(4):
        await say(alice, "More")
    assert shown(world) == [[CAT], [CAT], [], [CAT, DOG], [CAT, DOG], [DOG], [DOG], []]
    assert world.model.prompts[-1][1].content.endswith("[Picture]")
    assert {message.kind for message in alice.messages()} == {kinds.CHAT}


@in_world
async def test_only_the_conversation_holds_the_key_and_nothing_the_picture(world, caplog):
    caplog.set_level("DEBUG", "dormouse")
    await live_seeing(world, {"log.traces": True})
    alice = world.person()
    url, key = send_file(alice)
    await anyio.sleep(3)
    assert (
        stored(world).count(key) == stored(world).count(url) == 1 and key in world.machine.rows("turns")[0]["pictures"]
    )
    assert b64encode(CAT).decode()[:40] not in stored(world) and CAT.hex() not in stored(world).lower()
    assert key not in caplog.text and url not in caplog.text
    await say(alice, "/forget")
    assert key not in stored(world)


@in_world
async def test_a_picture_is_not_fetched_again_once_it_is_old_or_expired(world):
    await live_seeing(world)
    alice, bob = world.person(), world.person()
    await answer_to_file(alice, expiration=str(int(world.clock()) + 60))
    await answer_to_file(bob)
    skip_ahead(world, 120)
    assert (await say(alice, "And?"), await say(bob, "And?")) == ("I see 0.", "I see 1.")
    skip_ahead(world, HOUR)
    assert await say(bob, "Still?") == "I see 0."


@in_world
async def test_links_in_mentions_and_in_the_note_above(world):
    await live_seeing(world)
    alice, bob, carol = world.person(), world.person(), world.person()
    world.web.files["https://a.example/7"] = DOG
    alice.mention("What is https://a.example/7", tags=[["imeta", "url https://a.example/7", "m image/jpeg"]])
    await anyio.sleep(3)
    bob.mention("What is that?", tags=[["e", carol.publish(kinds.NOTE, f"Mine {URL}").id, "", "root"]])
    await anyio.sleep(3)
    assert shown(world) == [[DOG], [CAT]]
    assert await say(alice, " ".join(f"{URL}?{n}" for n in range(6))) and len(world.web.downloads) == 2 + 4
    assert view.TOO_MANY in alice.texts()[-1]


@pytest.mark.parametrize("sees", [True, False])
@in_world
async def test_a_picture_taints_the_owners_tick(world, sees):
    owner, ran = world.person(), []

    @dormouse.tool(trust="owner")
    def read_mail() -> str:
        """Reads the mail."""
        ran.append(True)
        return "none"

    world.web.tools.append(read_mail)
    await live_seeing(world, {"owner.npub": owner.keys.npub, "model.vision": sees}, script=obedient)
    answer = await say(owner, f"{URL} {do('pay', to=SHOP, sats=5)} {do('read_mail')}")
    assert (paid(world), ran) == (([], []) if sees else ([5], [True])), answer


@in_world
async def test_the_taint_outlasts_a_crash_after_which_the_picture_is_gone(world):
    owner, ran = world.person(), []

    @dormouse.tool(trust="owner")
    def read_mail() -> str:
        """Reads the mail."""
        ran.append(True)
        return "none"

    world.web.tools.append(read_mail)
    await live_seeing(world, {"owner.npub": owner.keys.npub})
    world.model.latency = 10
    world.model.will_call("remember", text="a cat")
    world.model.will_call("read_mail")
    owner.dm(URL)
    await anyio.sleep(15)
    world.web.files.clear()
    await restart(world)
    await anyio.sleep(30)
    assert not ran and "read_mail (refused)" in history_of(world, "dm")[0].detail


@pytest.mark.parametrize(
    ("media_type", "words"), [("audio/mp4", "voice notes"), ("video/mp4", "videos"), ("application/pdf", "documents")]
)
@in_world
async def test_other_files_are_answered_by_code_even_past_the_free_replies(world, media_type, words):
    await live_seeing(world, {"limits.sender_ticks_per_day": 0})
    alice = world.person()
    assert words in await answer_to_file(alice, b"sound", media_type)
    assert ("automatic", "notice") in alice.messages()[0].tags
    assert not (world.web.downloads or world.model.prompts or cost_of(world))


@in_world
async def test_a_model_that_does_not_say_that_it_sees_is_shown_nothing(world):
    await live_seeing(world, {"model.vision": True})
    del world.model.sees
    alice, bob = world.person(), world.person()
    assert await answer_to_file(alice) == view.CANNOT_SEE
    bob.mention(URL), bob.mention(f"{URL}?2")
    await anyio.sleep(3)
    assert [view.CANNOT_SEE in text for text in bob.texts()] == [True] and not world.published(kinds.NOTE)
    assert not (world.model.prompts or cost_of(world))
    assert await say(alice, f"Is {URL} a cat?") == f"I see 0.\n\n{view.CANNOT_SEE}"
    assert world.model.prompts[0][1].content.endswith("[Picture]") and not world.web.downloads


@in_world
async def test_it_finds_out_that_its_model_cannot_see_and_tries_again_later(world):
    await live_seeing(world, script=refusing(CannotSeeError("no")))
    alice, bob = world.person(), world.person()
    assert await answer_to_file(alice) == await answer_to_file(bob) == view.CANNOT_SEE
    assert (len(world.web.downloads), len(world.model.prompts), cost_of(world)) == (1, 1, 0)
    skip_ahead(world, HOUR)
    world.model.script = counting
    await anyio.sleep(HOUR)
    assert await answer_to_file(alice) == "I see 1."


@in_world
async def test_one_bad_picture_blinds_nobody_and_its_words_are_answered(world):
    await live_seeing(world, script=refusing(PromptRefusedError("no"), DOG))
    alice, bob = world.person(), world.person()
    assert await answer_to_file(alice, DOG, alt="Who?") == f"I see 0.\n\n{view.REFUSED}"
    assert await answer_to_file(bob) == "I see 1."
    assert await answer_to_file(bob, DOG, "application/octet-stream") == view.REFUSED
    assert not world.machine.rows("inbox")


@in_world
async def test_a_file_is_judged_by_its_bytes_and_strangers_downloads_are_counted(world, monkeypatch):
    monkeypatch.setattr(allowance, "FOR_EACH_SENDER", 2)
    monkeypatch.setattr(allowance, "FOR_ALL_BUT_CUSTOMERS", 3)
    owner, alice, bob = world.person(), world.person(), world.person()
    await live_seeing(world, {"owner.npub": owner.keys.npub})
    assert "not a picture" in await answer_to_file(alice, b"<html>")
    assert await say(alice, "https://a.example/gone.png") == view.not_opened(view.NOT_DOWNLOADED)
    assert await answer_to_file(alice) == view.ENOUGH
    assert "hash" in await answer_to_file(bob, x="00")
    assert await answer_to_file(bob) == view.ENOUGH
    assert (len(world.web.downloads), world.model.prompts, cost_of(world)) == (3, [], 0)
    assert await answer_to_file(owner, CAT, "application/octet-stream") == "I see 1."
    assert "not a picture" in await answer_to_file(owner, b"<html>")
    assert len(world.web.downloads) == 5, "the earlier picture is not fetched for a notice"


@in_world
async def test_an_outage_keeps_the_picture_and_uses_up_no_allowance(world, monkeypatch):
    monkeypatch.setattr(allowance, "FOR_EACH_SENDER", 1)
    await live_seeing(world)
    alice, world.model.is_down = world.person(), True
    send_file(alice)
    await anyio.sleep(20)
    world.model.is_down = False
    await anyio.sleep(60)
    assert alice.texts() == ["I see 1."]


@in_world
async def test_a_server_that_fails_with_and_without_the_picture_is_down(world):
    def failing(messages, tools):
        raise (PromptRefusedError if messages[-1].pictures else ModelError)("500", may_be_prompt=True)

    await live_seeing(world, script=failing)
    alice = world.person()
    assert await answer_to_file(alice) == ""
    world.model.script = refusing(PromptRefusedError("500", may_be_prompt=True), DOG)
    await anyio.sleep(60)
    assert alice.texts() == ["I see 1."]
    assert await answer_to_file(world.person(), DOG) == f"I see 0.\n\n{view.FAILED}"


@in_world
async def test_nothing_is_fetched_before_admission_and_a_revival_reads_the_message_again(world):
    alice, blocked = world.person(), world.person()
    await live_seeing(world, {"access.block": [blocked.keys.npub]}, funds=0)
    send_file(alice), send_file(blocked)
    await anyio.sleep(3)
    await world.machine.stop()
    assert not world.web.downloads
    world.wallet.receive(1_000_000_000)
    machine = world.new_machine()
    await machine.revive()
    assert not machine.rows("inbox")
    machine.start()
    await anyio.sleep(10)
    assert (alice.texts(), blocked.texts(), len(world.web.downloads)) == (["I see 1."], [], 1)


@pytest.mark.parametrize(("tick_sats", "answer"), [(12, "I see 1."), (6, f"I see 0.\n\n{view.TOO_DEAR}")])
@in_world
async def test_a_metered_tick_reserves_the_pictures_tokens_and_not_its_bytes(world, tick_sats, answer):
    prices = {"model.input_sats_per_million": 1000, "model.output_sats_per_million": 0}
    await live_seeing(
        world,
        prices | {"limits.tick_sats": tick_sats, "runway.cost_per_tick_sats": 1},
        script=lambda *prompt: Completion(counting(*prompt), prompt_tokens=1000),
    )
    assert await answer_to_file(world.person(), CAT + bytes(500_000), alt="Who?") == answer


@in_world
async def test_a_default_skill_is_not_sold_a_file_and_the_model_does_not_answer_for_it(world):
    await live_seeing(world)
    install(world, through("echo", "template", "q", "text", {"template": "{q}!"}, default=True, price_sats=5))
    alice = world.person()
    assert await answer_to_file(alice, alt="Who?") == view.TEXT_ONLY
    assert not (world.web.downloads or world.model.prompts or world.machine.rows("sales"))


def test_a_handler_gets_the_file_as_text_and_can_pass_it_on(dormouse_agent):
    texts = []

    @dormouse.on_message
    async def gate(message: dormouse.Message) -> None:
        texts.append(message.text)

    agent = dormouse_agent(gate)
    world = agent._world
    world.model.sees, world.model.script = True, counting
    alice = world.person()
    agent._stage.call(lambda: send_file(alice, alt="Who?"))
    agent.wait()
    assert (texts, alice.texts()) == (["[Picture] Who?"], ["I see 1."])
