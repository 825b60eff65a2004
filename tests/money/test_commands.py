"""fund, pay, settle, release and ledger, through the command in this process. test_real.py has them on LNbits."""

import csv
import time
from contextlib import contextmanager

import pytest

from dormouse.books import credit, ledger, purchases
from dormouse.books.ledger import Entry, EntryKind
from dormouse.books.payments import Purpose
from dormouse.books.purchases import Purchase
from dormouse.host.home import Home
from dormouse.host.registry import Registry
from dormouse.host.status import settings_of
from dormouse.store import agents
from tests.cli.conftest import InProcess
from tests.support.command import in_background
from tests.support.fakes import FakeWallet
from tests.support.scripted_http import Answer, scripted_server

pytestmark = pytest.mark.slow

PAYEE = FakeWallet(time.time, "payee")


@pytest.fixture
def dormouse(tmp_path):
    command = InProcess(tmp_path / "home")
    command.spawn("pip", "--set=limits.tick_sats=100")
    command.run("fund", "pip", "5,000")
    return command


@contextmanager
def books(dormouse):
    with Registry(Home.open(dormouse.home)).changing("pip") as tx:
        yield tx


def owe(dormouse, msat):
    with books(dormouse) as tx:
        ledger.append(tx, Entry(int(time.time()), EntryKind.THINKING, owed_msat=msat, why="dm"))


def figures(dormouse):
    status = dormouse.json("status", "pip")
    return status["wallet_sats"], status["owed_sats"], status["balance_sats"]


@pytest.fixture
def shop():
    """A Lightning address on loopback, and its server."""

    def answer(request):
        if "amount=" in request.target:
            return Answer({"pr": PAYEE.issue(int(request.target.partition("amount=")[2].split("&")[0])).bolt11})
        limits = {"minSendable": 1000, "maxSendable": 10**9, "commentAllowed": 50}
        return Answer({"tag": "payRequest", "callback": f"{server.url}/pay", **limits})

    with in_background(scripted_server(answer)) as server:
        server.address = f"shop@{server.url.removeprefix('http://')}"
        yield server


def test_pay_is_outside_the_limits_and_pays_an_invoice_once(dormouse):
    invoice = PAYEE.issue(1_500_000)
    paid = dormouse.json("pay", "pip", f" LIGHTNING:{invoice.bolt11.upper()}\n")
    assert (paid["state"], paid["payment_hash"], paid["amount_msat"]) == ("settled", invoice.payment_hash, 1_500_000)
    assert "paid already" in dormouse.json("pay", "pip", invoice.bolt11, code=1)["error"]
    assert "more than the wallet holds" in dormouse.run("pay", "pip", PAYEE.issue(3_501_000).bolt11, code=1).err
    assert figures(dormouse) == (3500, 0, 3500)


@pytest.mark.parametrize("command", [("pay", "pip"), ("settle", "pip", "--to")])
def test_pay_and_settle_warn_before_they_take_what_customers_prepaid(dormouse, command):
    owe(dormouse, 5_000_000)
    with books(dormouse) as tx:
        credit.adjust(tx, "ab" * 32, 3_000_000, bought_msat=2_000_000)
    assert "prepaid 2,000, and hold 1,000 as a courtesy" in " ".join(dormouse.run("status", "pip").out.split())
    assert "Customers" not in dormouse.run(*command, PAYEE.issue(2_000_000).bolt11).err
    warned = dormouse.run(*command, PAYEE.issue(1_000_000).bolt11).err
    assert "Customers hold 3,000 play sats of credit, and this leaves the agent 2,000 play sats" in warned


def test_a_payment_that_is_refused_brings_no_warning_about_credit(dormouse):
    owe(dormouse, 100_000)
    with books(dormouse) as tx:
        credit.grant(tx, "ab" * 32, 5_000_000)
    said = dormouse.run("settle", "pip", "--to", PAYEE.issue(1_000_000).bolt11, code=1).err
    assert said == "Error: 1,000 play sats is more than is owed (100).\n"


def test_delete_says_what_customers_have_prepaid(dormouse):
    with books(dormouse) as tx:
        credit.adjust(tx, "ab" * 32, 3_500_000, bought_msat=3_000_000)
    assert "Customers have prepaid 3,000 play sats" in dormouse.run("delete", "pip", code=2).err


def test_pay_reaches_a_loopback_address_only_when_allowed(dormouse, shop):
    assert "network.allow_private" in dormouse.run("pay", "pip", shop.address, 21, code=1).err
    assert shop.requests == []
    dormouse.run("config", "pip", "network.allow_private=true")
    said = dormouse.run("pay", "pip", shop.address, "21", "--comment", "for tea").out
    assert f"Paid 21 play sats to {shop.address}" in said
    assert shop.requests[-1].target == "/pay?amount=21000&comment=for%20tea"


def test_wrong_usage_says_how_to_mend_it_and_moves_nothing(dormouse):
    for words, advice in [
        (("pay", "pip", "tea"), "Give an invoice"),
        (("pay", "pip", "shop@pay.example"), "how many sats"),
        (("pay", "pip", "shop@pay.example", "1.5"), "whole number"),
        (("fund", "pip", "0"), "whole number"),
        (("settle", "pip"), "Choose one"),
        (("settle", "pip", "--to", "shop@pay.example"), "Nothing is owed"),
        (("ledger", "pip", "--csv", "--json"), "Choose one"),
    ]:
        assert advice in dormouse.run(*words, code=2).err
    assert figures(dormouse) == (5000, 0, 5000)


def test_settling_moves_money_and_leaves_the_balance_and_writing_off_does_the_reverse(dormouse, shop):
    dormouse.run("config", "pip", "network.allow_private=true")
    owe(dormouse, 300_000)
    assert "more than is owed" in dormouse.run("settle", "pip", "--to", PAYEE.issue(301_000).bolt11, code=1).err
    assert "Still owed: 200 play sats" in dormouse.run("settle", "pip", "--to", PAYEE.issue(100_000).bolt11).out
    owe(dormouse, 500)
    assert dormouse.json("settle", "pip", "--to", shop.address)["amount_msat"] == 201_000
    assert figures(dormouse) == (4699, 0, 4699)
    assert dormouse.json("settle", "pip", "--write-off") == {"written_off_sats": 0}

    owe(dormouse, 6_000_500)
    assert dormouse.json("settle", "pip", "--to", shop.address)["amount_msat"] == 4_652_000  # less the fee reserve
    assert figures(dormouse) == (47, 1348, 0)
    assert dormouse.json("settle", "pip", "--write-off") == {"written_off_sats": 1348}
    assert (figures(dormouse), dormouse.json("status", "pip")["state"]) == ((47, 0, 47), "hibernating")


def test_release_frees_a_payment_that_the_wallet_keeps_silent_on(dormouse):
    invoice = PAYEE.issue(500_000)
    with books(dormouse) as tx:
        settings, _ = settings_of(Home.open(dormouse.home), agents.load(tx))
        purchases.begin(
            tx, Purchase("stuck", Purpose.OPERATOR, payee="them"), invoice, settings, int(time.time()) - 100
        )
    card = dormouse.run("status", "pip").out
    assert ("- 505 reserved" in card, f"dormouse release pip {invoice.payment_hash[:12]}" in card) == (True, True)
    for wrong in ("", invoice.payment_hash[:3], "f" * 12):
        dormouse.run("release", "pip", wrong, code=6)
    assert dormouse.json("release", "pip", invoice.payment_hash[:12].upper()) == {"released": invoice.payment_hash}
    assert figures(dormouse) == (5000, 0, 5000)


def test_the_ledger_shows_every_sat_keeps_a_payees_name_as_text_and_reports_a_difference(dormouse):
    name = '=cmd|"x",\n\x1b[31m@evil.example'
    with books(dormouse) as tx:
        ledger.append(tx, Entry(1_800_000_000, EntryKind.OUTFLOW, "ab", -22_500, 1500, who=name, why="payment"))
    shown = dormouse.run("ledger", "pip").out
    assert shown.splitlines()[1].split()[2:] == ["income", "+5,000", "funds"]
    assert ("-22.5  -1.5" in shown, "\x1b" in shown, "agrees with the wallet" in shown) == (True, False, True)

    with books(dormouse) as tx:
        agents.update(tx, drift_msat=22_500)
    exported = dormouse.run("ledger", "pip", "--csv")
    _, paid = csv.DictReader(exported.out.splitlines())
    assert (paid["time"], paid["wallet_msat"], paid["fee_msat"]) == ("2027-01-15T08:00:00+00:00", "-22500", "1500")
    assert paid["who"].startswith("'=cmd")
    assert "22.5 play sats more than the ledger accounts for" in exported.err
    assert [entry["wallet_msat"] for entry in dormouse.json("ledger", "pip")] == [5_000_000, -22_500]
