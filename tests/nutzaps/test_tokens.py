"""Tokens in DMs, the operator's chat and public text."""

import json
import logging
import subprocess
import sys

import anyio
import pytest

import dormouse
from dormouse.cashu.tokens import encode
from dormouse.channels import intake
from dormouse.channels.ecash import written
from dormouse.channels.watching import feeds
from dormouse.host import chatting
from dormouse.jobs.job import Channel, Job, Message, TooLong
from dormouse.jobs.refusals import NOTICES_PER_MINUTE
from dormouse.nostr import kinds
from dormouse.plugins.loading import load
from dormouse.skills.graph import Library
from dormouse.tools.feeds import Entry, Feed, Version
from dormouse.work.requests import MAX_MESSAGE_CHARS
from tests.agent.aids import LEGACY, RICH, agent_of, crowd, restart
from tests.money.aids import credit_sats, entries, live, move_to_new_machine, own_invoice, zap_request
from tests.nutzaps.aids import held_sats, live_on_mint, locked, nutzap
from tests.support.fake_mint import FakeMint
from tests.support.world import NAME, in_world
from tests.watches import aids as watching

PAID_ONLY = {"limits.sender_ticks_per_day": 0}


def receipt(sats, credit):
    return f"Thank you! Your token brought {sats} sats. Your credit is {credit} sats."


def assert_nowhere(world, text, *more):
    with world.machine.database() as db:
        everything = "".join([*db.iterdump(), *(each.content for prompt in world.model.prompts for each in prompt)])
    assert text[-60:-20] not in "".join([everything, *more])


def say(world, text):
    with world.machine.registry.changing(NAME) as tx:
        return chatting.say(tx, text, world.machine.registry.now())


def chat(world):
    return [line["text"] for line in world.machine.rows("chat")]


@in_world
async def test_the_rest_of_the_message_is_answered_with_the_credit_in_place(world, caplog):
    caplog.set_level(logging.DEBUG)
    mint = await live_on_mint(world, PAID_ONLY | {"log.traces": True}, fee_ppk=100)
    alice, text = world.person(), encode(mint.issue(512))
    alice.dm(f"Here: cashu:{text} what is a dormouse?")
    await anyio.sleep(5)
    assert alice.texts() == [receipt(511, 511), f"re: Here: {written.FOR_THE_WALLET} what is a dormouse?"]
    assert 0 < credit_sats(world, alice) < 511
    assert_nowhere(world, text, caplog.text)


@in_world
async def test_commands_handlers_and_long_messages_get_no_token(world):
    @dormouse.on_message
    async def repeat(message):
        return f"<{message.text}>"

    world.plugins = load([repeat])
    mint = await live_on_mint(world)
    texts = [encode(mint.issue(64), version) for version in (3, 4, 4, 4)]
    alone, command, handled, wordy = people = [world.person() for _ in texts]
    alone.dm(f"`{texts[0]}`", kind=LEGACY)
    command.dm(f"{texts[1]} /status")
    handled.dm(f"hello {texts[2]}")
    wordy.dm(f"{'a' * MAX_MESSAGE_CHARS}! {texts[3]}")
    await anyio.sleep(8)
    assert [person.texts()[0] for person in people] == [receipt(64, 64)] * 4
    assert [message.kind for message in alone.messages()] == [LEGACY]
    assert "Your credit: 64 sats" in command.texts()[1] and "too long" in wordy.texts()[1]
    assert handled.texts()[1:] == ["<hello>"]
    for text in texts:
        assert_nowhere(world, text)


@in_world
async def test_a_message_with_too_many_tokens_has_the_first_ones_taken(world):
    mint = await live_on_mint(world, funds=0)
    (alice := world.person()).dm(" ".join(encode(mint.issue(2)) for _ in range(written.MAX_TOKENS + 2)))
    await anyio.sleep(30)
    assert credit_sats(world, alice) == 2 * written.MAX_TOKENS
    assert sum("came after 5 others" in text for text in alice.texts()) == 1


@in_world
async def test_a_token_outwaits_the_mint_a_crash_and_a_lost_disk(world):
    mint = await live_on_mint(world, funds=0)
    mint.down = True
    alice, text = world.person(), encode(mint.issue(64))
    alice.dm(f"/status {text}")
    await anyio.sleep(5)
    await restart(world)
    assert alice.texts() == []
    await anyio.sleep(60)
    assert len(alice.texts()) == 2 and "waiting for the mint" in alice.texts()[0]
    await move_to_new_machine(world)
    mint.down = False
    await anyio.sleep(300)
    await move_to_new_machine(world)
    assert (alice.texts()[2:], credit_sats(world, alice), held_sats(world)) == ([receipt(64, 64)], 64, 64)
    assert_nowhere(world, text)


@in_world
async def test_the_operators_token_is_funds(world):
    mint = await live_on_mint(world, funds=0)
    said = say(world, text := encode(mint.issue(64)))
    await anyio.sleep(8)
    assert chat(world) == [written.FOR_THE_WALLET, "Thank you! Your token brought 64 sats."]
    assert [(each.why, each.wallet_msat) for each in entries(world, "income")] == [("funds", 64_000)]
    assert said.job_id not in [job["id"] for job in world.machine.rows("inbox")]
    assert_nowhere(world, text)


@in_world
async def test_a_token_in_public_is_neither_taken_nor_shown_to_the_model(world):
    mint = await live_on_mint(world)
    token, alice = mint.issue(64), world.person()
    alice.mention(f"for you {encode(token)}")
    nutzap(alice, locked(world, 32), f"nutzap {encode(token)}")
    mint.pay(await own_invoice(world, zap_request(alice, 32, f"zap {encode(token)}"), 32))
    await anyio.sleep(15)
    assert len(world.model.asked) == 3 and all(written.NOT_TAKEN in text for text in world.model.asked)
    assert mint.spend(token.proofs) == 64


@in_world
async def test_another_wallet_says_that_it_cannot_take_tokens(world):
    await live(world, {"log.traces": True}, funds=RICH)
    alice, text = world.person(), encode(FakeMint(world.clock).issue(64))
    alice.dm(f"take {text} please")
    say(world, text)
    await anyio.sleep(8)
    await move_to_new_machine(world)
    refusal, answer = alice.texts()
    assert "my wallet cannot take" in refusal and answer == f"re: take {written.NOT_TAKEN} please"
    assert_nowhere(world, text)


@in_world
async def test_bad_tokens_get_no_more_than_the_rate_for_notices(world):
    await live(world, funds=RICH)
    (loud := world.person()).dm("cashuBo2Fteroken", tags=[["n", "first"]])
    for number in range(7):
        loud.dm(f"cashuBo2Fteroken{number}")
    await anyio.sleep(2)
    people = crowd(world, NOTICES_PER_MINUTE, "cashuBo2Fteroken")
    await anyio.sleep(120)
    assert (len(loud.texts()), sum(len(person.texts()) for person in people)) == (5, NOTICES_PER_MINUTE - 5)
    assert world.model.prompts == []


@in_world
async def test_refused_tokens_and_refused_messages_share_one_rate_for_notices(world):
    await live(world, PAID_ONLY, funds=RICH)
    people = crowd(world, 20, "hello cashuBo2Fteroken")
    await anyio.sleep(50)
    assert sum(len(person.texts()) for person in people) == NOTICES_PER_MINUTE
    await anyio.sleep(70)
    assert all(any("did not take" not in text for text in person.texts()) for person in people)


@in_world
async def test_no_hook_watch_thread_or_file_brings_a_token_in(world):
    await watching.live(world, {"log.traces": True})
    alice, text = world.person(), encode(FakeMint(world.clock).issue(64))
    hook, feed = await watching.add(world, hook="ci"), await watching.add(world, feed=watching.FEED)
    await watching.add(world, hashtags=["nuts"])
    await watching.post(world, hook, json.dumps({"paid": text, text: 1}))
    store, link = agent_of(world).store, f"https://wallet.example/?token={text}"
    for entries_now in ([], [Entry("1", None, text, link, text)]):
        await store.write(feeds.take, feed.id, Feed(Version(), entries_now), store.now())
    above = watching.note(alice, f"free {text}")
    alice.mention("what is that?", tags=[["e", above.id, "", "root"]])
    alice.dm(link, kind=kinds.FILE_MESSAGE)
    alice.dm("see", tags=[["imeta", f"url {link}"]])
    await anyio.sleep(0.001)
    assert_nowhere(world, text)
    await anyio.sleep(130)
    assert len(watching.shown(world)) == 3
    assert_nowhere(world, text)


def test_marks_make_no_message_longer_than_the_limit():
    job = Job("1", Channel.DM, "alice", 0, Message(""))
    for text in ("hi " + "cashuBo2F" * 1000, f"hi cashuBo2F{' ' * MAX_MESSAGE_CHARS}cashuBo2F"):
        assert written.part(text, True).read_as(job, Library(), is_stranger=True).request == TooLong()


def test_long_messages_are_searched_in_short_transactions_and_endless_ones_not_at_all():
    jobs = [Job(str(number), Channel.DM, "alice", 0, Message("a" * 40_000)) for number in range(5)]
    assert list(intake.in_batches(jobs)) == [jobs[:2], jobs[2:4], jobs[4:]]
    endless = written.part("cashuBo2Ft " * written.MAX_SEARCHED_CHARS, True)
    assert (endless.tokens, endless.read_as(jobs[0], Library(), is_stranger=True).request) == ((), TooLong())


@pytest.mark.slow
def test_another_wallet_imports_nothing_of_cashu_for_a_token():
    code = (
        "import sys, dormouse.host.app, dormouse.host.chatting; from dormouse.channels.ecash.written import part; "
        "assert part('cashuBo2Fteroken', False).tokens; print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in modules if "cashu." in name or "cbor" in name or "nutzapping" in name] == []
