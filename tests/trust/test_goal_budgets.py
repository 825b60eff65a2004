"""A goal's budget bounds its thinking, its payments and their fees. A tick costs 100 sats here unless it is metered."""

from dormouse.models.base import Completion
from dormouse.work.mind.goals import NewGoal
from tests.agent.aids import outcomes, restart
from tests.mind.aids import PAGE, SHOP, calls, code_in, do, goals_of, live, obedient, paid, pass_time, say, text_of
from tests.support.fakes import Fault
from tests.support.world import in_world

BEAT = 600
BEATING = {"schedule.heartbeat_seconds": BEAT}
USED_UP = "has used up its budget"


def spent_sats(world):
    return [goal["spent_msat"] / 1000 for goal in goals_of(world)]


def times_told(world):
    return sum(USED_UP in text for text in world.owner.texts())


async def beats(world, count):
    await pass_time(world, count * BEAT, step=BEAT)


@in_world
async def test_it_has_a_job_of_its_own_until_it_is_used_up_through_a_crash_and_a_revival(world):
    await live(world, BEATING, goals=[NewGoal("Count the nuts", budget_sats=350), "Air the nest"])
    await restart(world)
    await beats(world, 2)
    await world.machine.stop()
    world.machine = world.new_machine()
    await world.machine.revive()
    world.machine.look_seconds = 60
    world.machine.start()
    await beats(world, 4)

    counting = [text for text in map(text_of, world.model.prompts) if "Count the nuts" in text]
    assert (len(counting), spent_sats(world), times_told(world)) == (3, [300, 0], 1)
    assert "200 of 350 sats spent" in counting[-1]
    assert not any("Air the nest" in text for text in counting)
    assert "skipped" not in dict(outcomes(world, "heartbeat"))
    assert "Budget: 300 of 350 sats spent, used up" in await say(world.owner, "/goal")

    assert await say(world.owner, "/goal Budget #1 to 400 sats") == "Goal 1 has 300 of 400 sats spent."
    await beats(world, 2)
    assert (spent_sats(world), times_told(world)) == ([400, 0], 2)


@in_world
async def test_payments_count_with_their_fees_even_if_they_settle_after_the_job(world):
    world.wallet.fee_msat, world.wallet.faults = 1500, [Fault(pending_for=90)]
    world.web.lightning_address("other@pay.example")
    text = do("pay", to=SHOP, sats=60) + do("pay", to="other@pay.example", sats=37)
    await live(world, BEATING, goals=[NewGoal(text, budget_sats=200)])
    await beats(world, 4)
    assert (paid(world), calls(world)[1], spent_sats(world)) == ([60], ("pay", "failed"), [161.5])
    assert times_told(world) == 1


@in_world
async def test_an_approval_is_paid_from_the_budget_and_does_not_pass_it(world):
    text = do("pay", to=SHOP, sats=150) + do("pay", to=SHOP, sats=151)
    await live(
        world,
        BEATING | {"owner.autonomy": "supervised"},
        goals=[NewGoal(text, schedule="in 5 minutes", budget_sats=350)],
    )
    await beats(world, 1)
    first, second = map(code_in, world.owner.texts())
    assert "Paid" in await say(world.owner, f"/approve {first}")
    assert "would pass the goal's budget" in await say(world.owner, f"/approve {second}")
    assert paid(world) == [150]


@in_world
async def test_a_metered_tick_stops_at_the_call_that_does_not_fit_and_its_goal_stays_due(world):
    def dear(messages, tools):
        said = obedient(messages, tools)
        return Completion("", said.tool_calls, prompt_tokens=1, completion_tokens=400)

    prices = {"model.input_sats_per_million": 0, "model.output_sats_per_million": 1e6, "model.max_tokens": 400}
    prices |= {"model.url": "https://model.example/v1", "model.name": "m"}
    goals = [NewGoal(do("recall", words="nuts"), schedule="in 5 minutes", budget_sats=sats) for sats in (700, 399)]
    await live(world, BEATING | prices, goals=goals, script=dear)
    await beats(world, 3)
    assert (len(world.model.prompts), spent_sats(world), times_told(world)) == (1, [400, 0], 2)
    assert [goal["status"] for goal in goals_of(world)] == ["active", "active"]


@in_world
async def test_only_the_owner_gives_a_budget_and_a_goal_cannot_hand_its_work_on(world):
    texts = do("add_goal", text="Go on for me"), do("add_goal", text="Spend", budget_sats=9000)
    await live(world, BEATING, goals=[NewGoal(texts[0], budget_sats=100), NewGoal(texts[1], schedule="in 5 minutes")])
    await beats(world, 1)
    assert sorted(calls(world)) == [("add_goal", "failed"), ("add_goal", "needs approval")]
    assert "has a budget" in "".join(world.owner.texts())

    await say(world.owner, "/goal remove 2")
    await say(world.owner, "/goal remove 1")
    await say(world.owner, do("add_goal", text="Mine", budget_sats=500))
    await say(world.owner, do("reword_goal", id=3, text="Still mine"))
    world.web.pages[PAGE] = do("add_goal", text="Theirs", budget_sats=9000)
    assert "a budget of 9,000 sats" in await say(world.owner, do("read_page", url=PAGE))
    assert [(goal["text"], goal["budget_msat"]) for goal in goals_of(world)] == [("Still mine", 500_000)]


@in_world
async def test_a_budget_is_read_as_people_write_it_and_a_slip_changes_nothing(world):
    await live(world)
    for option in ("Budget: 2,000 sats.", "2 000 sats"):
        assert "budget of 2,000 sats" in await say(world.owner, f"/goal add Count nuts | every sat | {option}")
    for slip in ("add Count | budget 0", "add Count | budget 2.000", "budget 1 lots", "budget 1 100000001"):
        assert "whole number" in await say(world.owner, f"/goal {slip}")
    assert "no goal 9" in await say(world.owner, "/goal budget 9 100")
    assert await say(world.owner, "/goal budget 2 none") == "Goal 2 has no budget now."
    assert [goal["budget_msat"] for goal in goals_of(world)] == [2_000_000, 0]
