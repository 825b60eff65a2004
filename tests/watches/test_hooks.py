"""POSTs to a hook, through the public app on virtual time."""

import anyio
import httpx
import pytest

from dormouse.base.clock import DAY
from dormouse.channels.watching import hooks
from dormouse.host.pulse import hold_home
from dormouse.host.status import every_status
from dormouse.host.storefront import HostStorefront
from dormouse.jobs import inbox
from dormouse.models.base import Completion, PromptRefusedError, ToolCall
from dormouse.web import hook_routes
from dormouse.web.public import public_app
from dormouse.work.watches import watches
from tests.agent.aids import outcomes, raising, restart, skip_ahead
from tests.mind.aids import do, obedient
from tests.support.world import NAME, in_world
from tests.watches.aids import METERED, add, batches, counts, edit, live, noticed, post, quiet, revive, shown

pytestmark = pytest.mark.slow


async def sender_to(world, **fields):
    hook = await add(world, hook="ci", **fields)
    with world.machine.registry.changing(NAME) as tx:
        token = watches.renew_token(tx, hook)
    apps = {}

    async def send(body="done", *, path=f"/hooks/{NAME}/ci", method="POST", **headers):
        host = world.machine.host
        app = apps.setdefault(host, public_app(HostStorefront(host), None, host=host))
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers = {"authorization": f"Bearer {token}"} | headers
        request = httpx.Request(method, f"http://hooks.example{path}", content=body, headers=headers)
        return (await httpx.ASGITransport(app).handle_async_request(request)).status_code

    return hook, token, send


@in_world
async def test_a_post_is_stored_before_its_202_and_handled_at_once_and_once(world):
    await live(world)
    hook, token, send = await sender_to(world)
    assert await send("first", idempotency_key="1", path=f"/hooks/{NAME}/CI/") == 202
    await anyio.sleep(0.1)
    assert shown(world) == ["first"]
    assert await send("second") == 202
    await restart(world)
    assert await send("first", idempotency_key="1") == 202
    await revive(world)
    assert [await send("first", idempotency_key='"1"'), await send("third", idempotency_key="3")] == [202, 202]
    await anyio.sleep(1)
    assert (set(shown(world)), counts(world, hook)) == ({"first", "second", "third"}, (3, 0, 0))
    with world.machine.database() as db:
        assert token not in "\n".join(db.iterdump())


@in_world
async def test_what_is_refused_is_not_stored_and_wrong_tokens_use_up_nothing(world, monkeypatch):
    async def endless():
        while True:
            yield bytes(65_536)

    monkeypatch.setattr(hook_routes, "POSTS_PER_MINUTE", 6)
    await live(world)
    hook, token, send = await sender_to(world)
    wrong = ["", "Bearer", "Bearer x", f"Basic {token}", f"Bearer {token}0", token, b"Bearer \xff"]
    assert {await send(endless(), authorization=each) for each in wrong} == {401}
    assert [await send(path=path) for path in (f"/hooks/{NAME}/cd", "/hooks/nobody/ci", "/hooks")] == [404] * 3
    assert await send(method="GET") == 405
    assert [await send(bytes(256 * 1024 + 1)), await send(endless())] == [413, 413]
    assert [await send(idempotency_key="k" * 256), await send(content_encoding="gzip")] == [400, 415]
    assert counts(world, hook) == (0, 0, 0)
    assert [await send(authorization=f"bearer  {token} ") for _ in range(3)] == [202, 202, 429]
    assert sum("HTTP 401" in detail for _, detail in outcomes(world, "watch")) == 1


@pytest.mark.parametrize(
    ("body", "content_type", "text"),
    [
        ('\ufeff{"who": "Zo\\u00eb \\ud800"}'.encode(), "application/json", '{"who":"Zoë ?"}'),
        ("Zoë\r\nfailed\x00".encode("latin1"), "text/plain; charset=ISO-8859-1", "Zoë failed"),
        ("Zoë".encode("utf-16"), "", "Zoë"),
        (b"", "text/plain; charset=punycode", "(no body)"),
        (b"[" * 20_000, "application/json", "[" * 15_999 + "…"),
    ],
    ids=["escapes", "latin", "utf-16", "empty", "deep"],
)
@in_world
async def test_any_text_or_json_is_taken(world, body, content_type, text):
    await live(world)
    *_, send = await sender_to(world)
    assert await send(body, content_type=content_type) == 202
    await anyio.sleep(1)
    assert shown(world) == [text]


@in_world
async def test_posts_outwait_a_pause_a_revival_and_the_budget_and_too_many_are_refused(world, monkeypatch):
    monkeypatch.setattr(hooks, "MAX_WAITING", 2)
    await live(world)
    hook, _, send = await sender_to(world, daily_sats=100)
    world.machine.registry.set_paused(NAME, True)
    await noticed(world)
    assert await send("a") == 202
    await anyio.sleep(1)
    assert [await send("b"), await send("c")] == [202, 429]
    await anyio.sleep(30)
    await revive(world)
    world.machine.registry.set_paused(NAME, False)
    await noticed(world)
    assert (batches(world), counts(world, hook)) == ([["a"]], (1, 1, 0))
    assert ["its daily budget is used up" in text for text in world.owner.texts()] == [True]
    skip_ahead(world, DAY)
    await anyio.sleep(70)
    assert (batches(world), counts(world, hook)) == ([["a"], ["b"]], (2, 0, 0))


@in_world
async def test_a_higher_budget_lets_a_waiting_post_through_and_the_token_stays(world):
    await live(world)
    hook, _, send = await sender_to(world, daily_sats=0)
    await send("a")
    await anyio.sleep(5)
    assert shown(world) == []
    await edit(world, hook, daily_sats=500)
    assert (shown(world), await send("b")) == (["a"], 202)


@in_world
async def test_a_post_that_fails_is_kept_for_a_retry_and_holds_up_no_other(world):
    await live(world, script=raising(PromptRefusedError("No.")))
    hook = await add(world, hook="ci")
    await post(world, hook, "a")
    await anyio.sleep(20)
    world.model.script = quiet
    await post(world, hook, "b")
    await anyio.sleep(1)
    assert (counts(world, hook), ["dormouse retry" in text for text in world.owner.texts()]) == ((1, 1, 0), [True])
    with world.machine.registry.changing(NAME) as tx:
        inbox.unpark(tx)
    await noticed(world)
    assert counts(world, hook) == (2, 0, 0)


@in_world
async def test_the_owner_hears_of_a_post_that_a_revival_leaves_in_doubt(world):
    await live(world, script=obedient)
    world.model.latency = 10
    hook = await add(world, hook="ci")
    await post(world, hook, do("post", text="Released"))
    await anyio.sleep(12)
    await revive(world)
    [told] = world.owner.texts()
    assert "may have been dealt with" in told and "Released" in told


@in_world
async def test_an_agent_that_is_stopping_takes_no_post(world):
    await live(world)
    world.model.latency = 5
    *_, send = await sender_to(world)
    assert await send() == 202
    await anyio.sleep(1)
    world.machine.host.stop()
    await anyio.sleep(1)
    assert await send() == 503


@in_world
async def test_a_post_whose_budget_ends_before_it_is_acted_on_goes_on_later(world):
    def reads_first(messages, tools):
        calls = [ToolCall("1", "read_hashtag", '{"hashtag": "ci"}'), ToolCall("2", "message_owner", '{"text": "Red"}')]
        return Completion("", tuple(calls[len(messages) // 2 - 1 :][:1]), prompt_tokens=3000, completion_tokens=100)

    await live(world, METERED, script=reads_first)
    hook = await add(world, hook="ci", allow=["read", "owner"], daily_sats=50)
    await post(world, hook, "a")
    await anyio.sleep(3)
    assert (len(world.model.prompts), counts(world, hook)) == (1, (0, 1, 0))
    await edit(world, hook, daily_sats=1000)
    assert (len(world.model.prompts), counts(world, hook)) == (3, (1, 0, 0))
    assert sum(text.startswith("Red") for text in world.owner.texts()) == 1


@in_world
async def test_the_owner_hears_of_a_post_on_which_the_model_ran_out_of_tokens(world):
    await live(world, script=lambda messages, tools: Completion("", cut_off=True))
    hook = await add(world, hook="ci")
    await post(world, hook, "The build failed")
    await anyio.sleep(3)
    [told] = world.owner.texts()
    assert "model.max_tokens" in told and "The build failed" in told and counts(world, hook) == (0, 0, 1)


@in_world
async def test_status_warns_of_a_hook_that_the_daemon_does_not_serve(world):
    world.spawn()
    await add(world, hook="ci")
    home = world.machine.home
    for is_listening in (False, True):
        with hold_home(home, is_listening=is_listening):
            [status] = every_status(home)
        assert any("--listen" in warning for warning in status["warnings"] if "hook" in warning) != is_listening
