"""Sales, grants and refunds in a running agent, through crashes and revivals."""

import gzip
import json

import anyio
import pytest

from dormouse.base.clock import DAY, HOUR
from dormouse.base.errors import DormouseError
from dormouse.books import ledger
from dormouse.books.ledger import Entry, EntryKind
from dormouse.books.payments import FAILED, OPEN, SETTLED
from dormouse.books.periods import Period
from dormouse.books.purchases import PaymentRefusedError
from dormouse.cashu.tokens import encode
from dormouse.config.secrets import Secrets
from dormouse.host import revival
from dormouse.host.backup import read_backup
from dormouse.lightning import memos
from dormouse.nostr import kinds
from dormouse.nostr.events import parse_event
from dormouse.state import contents
from dormouse.wallets.base import MINT_FEES_MEMO, Payment
from dormouse.wallets.cashu import audit
from dormouse.work.payees import read_target
from tests.agent.aids import RICH, invoice_in, restart, skip_ahead
from tests.books.aids import credit_of, grant, refund, report
from tests.contextvm.aids import Peer
from tests.money import aids
from tests.money.aids import SHOP, assert_books_agree, bill, customer, entries, live, move_to_new_machine
from tests.nutzaps.aids import live_on_mint, locked, nutzap
from tests.selling.aids import SIX_BY_THREE, TWO, Program
from tests.skills.graphs import divide, install
from tests.state.aids import state_refused
from tests.store import fixtures
from tests.support.fakes import Fault
from tests.support.world import NAME, in_world

pytestmark = pytest.mark.slow


async def say(person, text):
    person.dm(text)
    await anyio.sleep(2)
    return person.texts()[-1]


async def open_shop(world, settings=None):
    world.wallet.settle(await world.wallet.create_invoice(RICH * 1000, "Funds for pip"))
    await live(world, settings, funds=0)


async def with_address(world, sats=100):
    await open_shop(world)
    alice = await customer(world, sats)
    alice.publish(kinds.PROFILE, json.dumps({"lud16": SHOP}))
    return alice, world.web.lightning_address(SHOP)


def sent_sats(world):
    return [each.invoice.amount_msat // 1000 for each in world.wallet.sent]


@in_world
async def test_bought_credit_is_revenue_once_delivered_and_a_zap_at_once(world):
    world.machine.public_url = aids.PUBLIC_URL
    await open_shop(world)
    install(world, divide(price_sats=21))
    alice = await customer(world, 100)
    assert (report(world).revenue_msat, report(world).prepaid_msat) == (0, 100_000)
    world.wallet.settle(await aids.own_invoice(world, aids.zap_request(alice, 5), 5))
    await anyio.sleep(2)
    assert (report(world).revenue_msat, credit_of(world, alice)) == (5000, (105, 100))
    await say(alice, "/divide 1 0")  # it fails, and each kind goes back
    assert (report(world).revenue_msat, credit_of(world, alice)) == (5000, (105, 100))
    assert await say(alice, "/divide 6 3") == "2"
    found = report(world)
    assert [(each.item, each.count, each.msat, each.courtesy_msat) for each in found.sold] == [
        ("divide", 1, 16_000, 5000)
    ]
    assert (found.by_channel()["dm"], found.by_channel()["zaps"], found.prepaid_msat) == (16_000, 5000, 84_000)
    assert (world.status()["prepaid_sats"], found.agrees) == (84, True)


@in_world
async def test_a_grant_runs_what_waits_for_it_and_is_neither_revenue_nor_refunded(world):
    await open_shop(world, {"limits.sender_ticks_per_day": 0, "pricing.reply_sats": 150})
    install(world, divide(price_sats=21))
    alice, bob = world.person(), world.person()
    assert invoice_in(await say(alice, "/divide 6 3")) and invoice_in(await say(bob, "hello"))
    grant(world, alice, 50)
    grant(world, bob, 150)
    await anyio.sleep(10)
    assert (alice.texts()[-1], bob.texts()[-1], report(world).revenue_msat) == ("2", "re: hello", 0)
    with pytest.raises(PaymentRefusedError, match="never refunded"):
        await refund(world, alice, to=read_target(bill(world, 5)))
    assert (credit_of(world, alice), sent_sats(world)) == ((29, 0), [])


@in_world
async def test_two_refunds_at_once_pay_the_bought_credit_once(world):
    alice, hers = await with_address(world)
    grant(world, alice, 50)
    world.wallet.fee_msat, world.wallet.latency, outcomes = 1500, 0.1, []
    with pytest.raises(PaymentRefusedError, match="more than their unspent bought credit"):
        await refund(world, alice, to=read_target(bill(world, 101)))

    async def order():
        try:
            outcomes.append((await refund(world, alice)).state)
        except DormouseError:
            outcomes.append("refused")

    async with anyio.create_task_group() as group:
        group.start_soon(order)
        group.start_soon(order)
    assert (sorted(outcomes), sent_sats(world), credit_of(world, alice)) == (["refused", SETTLED], [100], (50, 0))
    assert [(each.who, each.why) for each in entries(world, "outflow")] == [(alice.pubkey, "refund")]
    assert hers.issuer_of(world.wallet.sent[0].invoice.payment_hash)
    found = report(world)
    assert (found.profit_msat, found.lines["refunds"], found.prepaid_msat, found.agrees) == (-1500, -100_000, 0, True)


@pytest.mark.parametrize("fails", [True, False])
@in_world
async def test_a_refund_in_doubt_holds_the_credit_through_a_crash_and_a_revival(world, fails):
    alice, _ = await with_address(world)
    world.wallet.faults = [Fault(pending_for=120, fails=fails)]
    assert ((await refund(world, alice, 70)).state, credit_of(world, alice)) == (OPEN, (30, 30))
    await restart(world)
    await anyio.sleep(30)
    await move_to_new_machine(world)
    with pytest.raises(PaymentRefusedError, match="Only 30 sats"):
        await refund(world, alice, 70)
    await anyio.sleep(300)
    assert (credit_of(world, alice), sent_sats(world)) == (((100, 100), []) if fails else ((30, 30), [70]))
    assert report(world).prepaid_msat == (100_000 if fails else 30_000)
    assert_books_agree(world)


@in_world
async def test_a_refund_that_settles_after_it_failed_is_taken_again(world):
    alice, _ = await with_address(world)
    install(world, divide(price_sats=21))
    world.wallet.faults = [Fault(failed_for=30)]
    assert (await refund(world, alice)).state == FAILED
    assert await say(alice, "/divide 6 3") == "2"
    await anyio.sleep(60)
    found = report(world)
    assert (credit_of(world, alice), found.revenue_msat, found.prepaid_msat, found.agrees) == ((-21, 0), 0, 0, True)


@pytest.mark.parametrize("memo", ["", MINT_FEES_MEMO])
@in_world
async def test_a_refund_that_no_snapshot_had_is_not_repeated_unasked(world, monkeypatch, memo):
    alice, _ = await with_address(world)
    await anyio.sleep(120)
    world.machine.look_seconds = HOUR  # so the daemon does not hear of the command
    await restart(world)
    await anyio.sleep(30)
    world.wallet.pushes = False
    await refund(world, alice, to=read_target(bill(world, 70, memo=memo)))
    await move_to_new_machine(world)
    world.wallet.pushes = True
    monkeypatch.setattr(contents, "LEDGER_ROWS", 1)
    bob = await customer(world, 5)
    await anyio.sleep(120)
    await move_to_new_machine(world)  # and now the ledger has no row of it
    for sats in (70, 31, None):
        with pytest.raises(PaymentRefusedError, match=r"70 sats left.*--already-paid"):
            await refund(world, alice, sats)
    assert (await refund(world, bob, to=read_target(bill(world, 5)))).state == SETTLED
    assert (await refund(world, alice, 30, force=True)).state == SETTLED
    assert sent_sats(world) == [70, 5, 30]


@in_world
async def test_totals_outlive_the_rows_that_a_snapshot_leaves_out(world, monkeypatch):
    monkeypatch.setattr(contents, "LEDGER_ROWS", 5)
    alice, _ = await with_address(world)
    install(world, divide(price_sats=21))
    await say(alice, "/divide 6 3")
    await say(alice, "hello")
    day = int(world.clock()) // DAY
    skip_ahead(world, 40 * DAY)
    with world.machine.registry.changing(NAME) as tx:
        for _ in range(10):
            ledger.append(tx, Entry(int(world.clock()), EntryKind.THINKING, owed_msat=1))
    await anyio.sleep(600)
    periods = Period(day, day), Period(day + 1, day + 50)
    before = [report(world, each) for each in periods]
    await move_to_new_machine(world)
    first, second = after = [report(world, each) for each in periods]
    assert [(each.sold, each.lines, each.prepaid_msat) for each in after] == [
        (each.sold, each.lines, each.prepaid_msat) for each in before
    ]
    assert (first.profit_msat, first.is_complete, first.agrees, second.agrees) == (-79_000, True, None, True)
    assert "The ledger lacks rows" in first.notes[0]
    assert credit_of(world, alice) == (79, 79)


@pytest.mark.parametrize(("bought", "skill"), [(100, "(unknown)"), (1, "divide")])
@in_world
async def test_a_sale_after_the_last_snapshot_is_revenue_once(world, bought, skill):
    """With too little credit, the snapshot has the order."""
    alice, _ = await with_address(world, bought)
    install(world, divide(price_sats=21))
    invoice = bought < 21 and invoice_in(await say(alice, "/divide 6 3"))
    await anyio.sleep(1200)
    with state_refused(world.relay):
        world.wallet.settle(invoice) if invoice else alice.dm("/divide 6 3")
        await anyio.sleep(20)
        assert alice.texts()[-1] == "2"
        await world.machine.crash()
    await move_to_new_machine(world)
    found, left = report(world), max(0, bought - 21)
    assert [(each.channel, each.item, each.msat) for each in found.sold] == [("dm", skill, 21_000)]
    assert (credit_of(world, alice), found.prepaid_msat) == ((left, left), left * 1000)


@in_world
async def test_each_channel_has_its_sales_and_a_deposit_is_none(world):
    await open_shop(world, {"market.sell": ["http", "nostr"]})
    install(world, divide(price_sats=21))
    world.wallet.receive(5000)
    program, peer, alice = Program(world), Peer(world), await customer(world, 100)
    await say(alice, "/DIVIDE 6 3")
    paid = await program.pay_for("divide", SIX_BY_THREE)
    for _ in range(2):
        assert (await program.post("divide", SIX_BY_THREE, paid)).json() == TWO
    await program.buy("divide", {"a": 1, "b": 0})  # it fails, so its price is not earned
    await peer.buy(key="once")
    await peer.call(key="once")
    found = report(world)
    assert found.by_channel() == {
        "dm": 21_000,
        "http": 21_000,
        "mcp": 21_000,
        "mention": 0,
        "zaps": 0,
        "other_income": 0,
    }
    assert [(each.item, each.count) for each in found.by_skill()] == [("divide", 3)]
    assert (found.profit_msat, found.prepaid_msat, found.agrees) == (63_000, 100_000, True)
    assert found.lines["unattributed"] == 5_000_000


@in_world
async def test_a_zap_whose_comment_becomes_the_memo_buys_no_credit(world):
    await open_shop(world)
    alice = world.person()
    memo, request = memos.credit(alice.pubkey, NAME, world.keys.pubkey), aids.zap_request(alice, 5)
    world.wallet.payments.append(Payment("ab" * 32, 5000, 0, int(world.clock()), memo, request.to_json()))
    world.wallet.receive(1)
    await anyio.sleep(5)
    assert (len(entries(world, "income")), credit_of(world, alice)) == (3, (0, 0))


@in_world
async def test_a_token_is_bought_credit_and_a_nutzap_a_courtesy(world, monkeypatch):
    monkeypatch.setattr(audit, "GAP", 1)
    mint, alice = await live_on_mint(world, funds=1024), world.person()
    alice.dm(encode(mint.issue(64)))
    nutzap(alice, locked(world, 8))
    await anyio.sleep(5)
    found = report(world)
    assert (credit_of(world, alice), found.revenue_msat, found.lines["funds"]) == ((72, 64), 8000, 1_024_000)
    mallory = world.person()
    mallory.dm(encode(locked(world, 32)))  # a nutzap's proofs are public, so this may be anyone's
    await anyio.sleep(5)
    assert (credit_of(world, mallory), report(world).revenue_msat) == ((32, 0), 40_000)


@pytest.mark.parametrize("name", ["database-3.db.gz", "snapshot-3.json", "backup-1.json"])
@in_world
async def test_credit_in_an_earlier_format_is_classed(world, name):
    alice, path = fixtures.set_the_scene(world), fixtures.CURRENT["database"].with_name(name)
    skip_ahead(world, HOUR)
    if name.startswith("database"):
        world.spawn(fixtures.SETTINGS)
        world.machine.home.database.write_bytes(gzip.decompress(path.read_bytes()))
    elif name.startswith("snapshot"):
        for event in json.loads(path.read_text()):
            world.relay.add(parse_event(event))
        await world.machine.revive()
    else:
        saved = read_backup(path).open(world.keys)
        revival.install(world.machine.registry, world.keys, saved, revival.Overrides(None, {}, Secrets()))
    found = report(world)
    assert (credit_of(world, alice), found.prepaid_msat, found.agrees) == ((400, 400), 400_000, True)
    assert found.lines["thinking"] < 0
