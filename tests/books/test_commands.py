"""report, credit and ledger's dates, through the command in this process, and the dashboard's view of them."""

import csv
import time
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from dormouse.books import credit, ledger, sales
from dormouse.books.ledger import Entry, EntryKind
from dormouse.host.home import Home
from dormouse.host.registry import Registry
from dormouse.nostr.keys import Keys
from tests.cli.conftest import InProcess
from tests.console.test_dashboard import button, panel
from tests.console.test_views import fits
from tests.support.fakes import FakeWallet

pytestmark = pytest.mark.slow

ALICE = Keys.generate()
MARCH = int(datetime(2024, 3, 1, tzinfo=UTC).timestamp())


def trade(registry):
    """Alice buys 100 sats of credit in February's last second, and uses 21 in March's first."""
    with registry.changing("pip") as tx:
        ledger.append(tx, Entry(MARCH - 1, EntryKind.INCOME, "paid", 100_000, who=ALICE.pubkey, why="credit"))
        credit.buy(tx, ALICE.pubkey, 100_000, MARCH - 1)
        sales.sell(tx, "job", ALICE.pubkey, 21_000)
        sales.close(tx, "job", 0, 0, MARCH, delivered=sales.Delivered("mcp", "=<b>weigh</b>"))
        ledger.append(tx, Entry(MARCH, EntryKind.THINKING, "job", owed_msat=4_321))


@pytest.fixture
def dormouse(tmp_path):
    command = InProcess(tmp_path / "home")
    command.spawn("pip")
    command.run("fund", "pip", "5000")
    trade(Registry(Home.open(command.home)))
    return command


def test_a_report_in_each_form(dormouse):
    def figures(*span):
        shown = dormouse.json("report", "pip", *span)
        balance = [line["msat"] for line in shown["lines"] if line["section"] == "balance"]
        assert sum(balance[:-1]) == balance[-1] == shown["ledger_closing_msat"]
        return [shown[f"{name}_sats"] for name in ("revenue", "costs", "profit", "customer_credit")]

    assert figures("--month", "2024-02") == figures("--to", "2024-02-29") == [0, 0, 0, 100]
    assert figures("--month", " 2024/3 ") == figures("--from", "2024-03-01") == [21, 4.321, 16.679, 79]
    assert figures() == [0, 0, 0, 79]
    shown = " ".join(dormouse.run("report", "pip", "--month=2024-03").out.split())
    assert "Sales over MCP 21.000" in shown and "Profit 16.679" in shown and "agrees with the ledger" in shown
    rows = list(csv.DictReader(dormouse.run("report", "pip", "--month=2024-03", "--csv").out.splitlines()))
    assert [(row["name"], row["msat"]) for row in rows if row["section"] in ("profit", "skill")] == [
        ("profit", "16679"),
        ("'=<b>weigh</b>", "21000"),
    ]
    assert [row["ref"] for row in dormouse.json("ledger", "pip", "--month=2024-03")] == ["job"]
    assert "2024-02-29 23:59:59  income" in dormouse.run("ledger", "pip", "--from=2024-02", "--to=2024-02").out
    for span, advice in [
        (["--month=2024-13"], "Write it as 2026-03"),
        (["--month=2024-03-01"], "not a month"),
        (["--from=2023-02-29"], "not a date"),
        (["--from="], "not a date"),
        (["--from=2024-03-02", "--to=2024-03-01"], "Swap them"),
        (["--month=2024-03", "--to=2024-03-01"], "not both"),
    ]:
        assert advice in dormouse.run("report", "pip", *span, code=2).err


def test_credit_is_listed_granted_and_refunded(dormouse):
    def held():
        return [(each["npub"], each["sats"], each["bought_sats"]) for each in dormouse.json("credit", "list", "pip")]

    dormouse.run("credit", "grant", "pip", f" nostr:{ALICE.npub.upper()}\n", "1,000")
    assert held() == [(ALICE.npub, 1079, 79)]
    invoice = FakeWallet(time.time, "alice").issue(50_000).bolt11
    assert dormouse.json("credit", "refund", "pip", ALICE.npub, "--to", invoice)["state"] == "settled"
    assert "Only 29" in dormouse.run("credit", "refund", "pip", ALICE.npub, "30", "--already-paid", code=1).err
    dormouse.run("credit", "refund", "pip", ALICE.npub, "--already-paid")
    assert (held(), dormouse.json("status", "pip")["customer_credit_sats"]) == ([(ALICE.npub, 1000, 0)], 1000)
    shown = dormouse.json("report", "pip")
    assert (shown["profit_sats"], shown["customer_credit_sats"], shown["agrees_with_ledger"]) == (0, 0, True)


@pytest.mark.real
def test_the_dashboard_shows_a_chosen_month_and_gives_its_csv(console, visit):
    console.spawn(funds=70_000)
    trade(console.registry)
    page = visit(console, "/?view=books")
    expect(panel(page, "Customers' credit today").get_by_role("row").last).to_contain_text("79")
    page.get_by_role("combobox", name="Month").select_option("2024-03")
    expect(page.get_by_role("region", name="Profit", exact=True).get_by_role("row").last).to_contain_text("16.679")
    expect(panel(page, "Sales by skill")).to_contain_text("=<b>weigh</b>")
    fits(page, "books")
    with page.expect_download() as download:
        button(page, "Download CSV").click()
    assert download.value.suggested_filename == "pip-2024-03.csv"
    assert "2024-03-01,2024-03-31,profit,profit,16.679,16679" in download.value.path().read_text()
    page.get_by_role("searchbox").fill(Keys.generate().npub)
    expect(panel(page, "Customers' credit today")).to_contain_text("No customer with that npub")
