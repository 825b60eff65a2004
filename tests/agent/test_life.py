import anyio

from tests.support.world import in_world


@in_world
async def test_a_message_sent_while_asleep_is_answered_once_across_waking_and_revival(world):
    await world.live()
    alice = world.person()
    alice.dm("hello")
    await anyio.sleep(5)
    assert (world.status()["state"], alice.texts()) == ("spawning", [])

    world.wallet.receive(70_000)
    await anyio.sleep(5)
    assert (world.status()["state"], alice.texts()) == ("active", ["re: hello"])

    await anyio.sleep(300)
    await world.machine.crash()
    elsewhere = world.new_machine()
    await elsewhere.revive()
    alice.dm("again")
    elsewhere.start()
    await anyio.sleep(5)
    assert alice.texts() == ["re: hello", "re: again"]
    assert elsewhere.status()["owed_sats"] == 200
