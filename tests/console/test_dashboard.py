"""The dashboard in real browsers. Each `visit` also fails on a script's error, a CSP breach or an outside request."""

import json
import re
from datetime import UTC, datetime

import pytest
import segno
from playwright.sync_api import expect

from dormouse.base.clock import DAY
from dormouse.books import ledger
from dormouse.store import agents, history
from dormouse.store.connection import transaction
from dormouse.work.mind import goals
from tests.console.aids import SUPERVISED, ask_to_pay, obedient_model, spawn_on_fake_wallet, stranger
from tests.support.fakes import FakeWallet
from tests.support.real.chromium import in_both_browsers, screenshot, settled

pytestmark = pytest.mark.real

MARKUP = "<img src=/x onerror=alert(1)><b>bold</b>"


def panel(page, name):
    return page.get_by_role("region", name=name)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def sticks_out(page):
    """What scrolls sideways and should not."""
    return page.evaluate("""[...document.querySelectorAll("html, main, .stage, .card, .scroll, dialog, form")]
        .filter((each) => each.scrollWidth > each.clientWidth)
        .map((each) => each.className || each.tagName)""")


@in_both_browsers
def test_an_agent_s_life_is_followed_live(console, visit):
    page = visit(console)
    expect(page.get_by_role("heading", name="No agents yet")).to_be_visible()
    screenshot(page, "empty")

    console.spawn()
    heading, figures, chart = page.locator(".heading"), page.locator(".figures"), panel(page, "Money")
    expect(heading).to_contain_text(re.compile("pip.*Spawning.*Play money"))
    expect(panel(page, "Relays")).to_contain_text(f"{console.relay_url}listening")
    expect(chart).to_contain_text("It wakes with 1,000 more play sats")

    button(page, "Fund").click()
    expect(page.get_by_role("dialog")).to_contain_text("This is play money")
    page.keyboard.type("lots\n")
    expect(page.get_by_role("dialog")).to_contain_text("Give a whole number")
    screenshot(page, "fund-play")
    page.get_by_label("Amount in play sats").fill("96,000")
    page.keyboard.press("Enter")
    expect(figures).to_contain_text(re.compile("96,000 play sats.*Runway10 days"))
    expect(figures).to_contain_text(re.compile("Spent0 play satslast 24 hours"))
    expect(page.get_by_role("link", name="pip")).to_contain_text(re.compile("Active.*sleeps in 9.9 days"))
    day = datetime.fromtimestamp(console.api.get("/agents/pip/chart").json()["planned"]["asleep_at"], UTC)
    assert abs(day.timestamp() - console.clock() - 95_000 / 9600 * DAY) < 600
    expect(chart).to_contain_text(f"Falls asleep {day:%b} {day.day}")

    visitor = stranger(console)
    console.portal.call(visitor.write, "hello")
    tick = panel(page, "Ticks").locator("details", has_text=f"DM from {visitor.keys.npub[:9]}")
    expect(tick).to_contain_text(re.compile("answered.*1 step.*100 play sats"))
    expect(panel(page, "Ledger").get_by_role("listitem")).to_contain_text(["-100", "+96,000"])
    tick.locator("summary").click()

    button(chart, "Month").click()
    expect(button(chart, "Month")).to_have_attribute("aria-pressed", "true")
    chart.locator(".plot").press("End")
    expect(chart).to_contain_text("balance 95,900, earned 0, spent 100")
    expect(chart.locator(".bar.spent")).to_have_count(1)

    button(page, "Pause").click()
    expect(heading).to_contain_text("Paused")
    assert console.status()["paused"]
    page.get_by_role("textbox", name="Message").fill("Call me Ada")
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_contain_text(re.compile("You: Call me Ada.*paused", re.DOTALL))
    button(page, "Resume").click()
    expect(page.get_by_role("log")).to_contain_text("Nice to meet you, Ada")
    expect(tick.get_by_text("In the log")).to_be_visible()  # the updates have left it open
    screenshot(page, "life")


@in_both_browsers
def test_approvals_and_goals_by_keyboard_and_others_markup_as_text(console, visit):
    console.model = obedient_model()
    spawn_on_fake_wallet(console, SUPERVISED, funds=70_000)
    shop = FakeWallet(console.clock, "shop")
    unwanted, wanted = shop.issue(22_000, MARKUP), shop.issue(21_000)
    for invoice in (unwanted, wanted):
        ask_to_pay(console, invoice)
    with console.registry.changing("pip") as tx:
        now, tools = console.registry.now(), json.dumps([{"name": MARKUP, "outcome": MARKUP}])
        goals.save(tx, goals.Goal(9, MARKUP, now, status="done", progress=MARKUP + "w" * 300))
        history.add(tx, history.HistoryEntry(now, "outbox", MARKUP, "undelivered", MARKUP, tools=tools))
        ledger.append(tx, ledger.Entry(now, "outflow", "hash", who=MARKUP, why=MARKUP))
    console.api.post("/agents/pip/chat", json={"text": MARKUP})

    page = visit(console, phone=True, dark=True)
    for name in ("Waiting approvals", "Goals", "Ticks", "Ledger"):
        expect(panel(page, name)).to_contain_text(MARKUP)
    expect(page.get_by_role("log")).to_contain_text(f"re: {MARKUP}")
    expect(page.locator("#main img, #main b")).to_have_count(0)
    expect(page.get_by_text("Play money")).to_have_count(0)
    assert not sticks_out(page)
    screenshot(page, "approvals-phone")

    waiting = panel(page, "Waiting approvals")
    button(waiting.get_by_role("listitem").filter(has_text=MARKUP), "Deny").press("Enter")
    expect(waiting.get_by_role("listitem")).to_have_count(1)
    button(waiting, "Deny").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(page.locator("#toasts")).to_contain_text("Paid 21 sats")
    expect(waiting).to_be_hidden()
    assert console.wallet.attempts == [wanted]

    asked = panel(page, "Ticks").locator("details", has_text="needs approval").first
    asked.locator("summary").press("Enter")
    expect(asked.get_by_role("list", name="Tool calls")).to_have_text(re.compile("pay needs approval.*supervised"))

    page.get_by_label("New goal").fill("Count the nuts")
    page.get_by_role("checkbox", name="Private").check()
    page.get_by_label("When it is due").fill("daily at 08:00")
    page.get_by_label("Budget").fill("2.000")
    page.keyboard.press("Enter")
    expect(panel(page, "Goals")).to_contain_text("A budget is a whole number")
    page.get_by_label("Budget").fill("2,000")
    page.keyboard.press("Enter")
    expect(panel(page, "Goals").get_by_role("listitem")).to_contain_text(["Count the nuts", MARKUP])
    expect(panel(page, "Goals")).to_contain_text("0 of 2,000 sats spent")
    expect(panel(page, "Goals")).to_contain_text(re.compile("private .*, next .*08:00.*Not worked on yet"))
    with console.registry.changing("pip") as tx:
        goals.mark_worked(tx, [1], console.registry.now(), console.registry.now())
    expect(panel(page, "Goals")).to_contain_text("Last worked on ")
    page.once("dialog", lambda question: question.accept())
    settled(page)
    button(page, "Remove goal 9").press("Enter")
    expect(panel(page, "Goals").get_by_role("listitem")).to_have_count(1)


@in_both_browsers
def test_the_qr_code_is_the_invoice_and_goes_when_it_is_paid(console, visit):
    spawn_on_fake_wallet(console)
    page = visit(console, dark=True)
    button(page, "Fund").click()
    page.keyboard.press("Enter")
    code = page.get_by_role("img", name="QR code")
    expect(code).to_be_visible()
    screenshot(page, "invoice")

    [bolt11] = console.wallet.invoices
    wanted = [list(row) for row in segno.make(f"lightning:{bolt11}".upper(), error="L").matrix]
    drawn = code.locator("path").evaluate(
        "(path, range) => range.map((y) => range.map((x) => +path.isPointInStroke({ x: x + 0.5, y: y + 0.5 })))",
        list(range(len(wanted))),
    )
    assert drawn == wanted
    expect(page.get_by_role("link", name="Open in a wallet")).to_have_attribute("href", f"lightning:{bolt11}")

    console.portal.call(console.wallet.settle, bolt11)
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator(".heading")).to_contain_text("Active")


def test_among_a_thousand_agents_one_is_found_by_name_state_or_time_until_sleep(console, visit):
    console.spawn()
    console.stop()
    pip = console.registry.get("pip")
    console.pubkeys = {pip.pubkey}
    with transaction(console.registry.home.database) as db:
        for number in range(999):
            tx = agents.create(db, f"m{number:03}", f"{number:064x}", pip.settings, now=pip.born_at, horizon=0)
            state = "hibernating" if number == 777 else "active"
            agents.update(tx, state=state, wallet_msat=10**9 - number * 10**6)
        for number in range(120):
            history.add(tx, history.HistoryEntry(pip.born_at, "dm", "", "refused", f"number {number}"))
    console.start()

    page = visit(console)
    lines = page.get_by_role("navigation", name="Agents").locator("a")
    expect(lines).to_have_count(100)
    screenshot(page, "thousand")
    button(page, "Show more").click()
    expect(lines).to_have_count(200)
    lines.last.scroll_into_view_if_needed()
    page.get_by_label("Sort by").select_option("Sleep")
    expect(lines.first).to_be_in_viewport()
    expect(lines.nth(1)).to_contain_text("m998")
    lines.nth(1).click()
    expect(page.locator("details")).to_have_count(50)
    button(panel(page, "Ticks"), "Show older").click()
    expect(page.locator("details")).to_have_count(120)

    page.get_by_label("Find agents").fill(" HIBERN")
    expect(lines).to_have_text([re.compile("m777")])
    lines.press("Enter")
    expect(page.locator(".heading")).to_contain_text(re.compile("m777.*Not running"))
    expect(lines).to_be_focused()
    page.go_back()
    expect(page.locator("h1")).to_have_text("m998")
    console.registry.delete("m998")
    expect(page.get_by_text("There is no agent 'm998'")).to_be_visible()
