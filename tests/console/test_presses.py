"""A second click or key press acts on nothing, whatever has taken the first one's place."""

import pytest
from playwright.sync_api import expect

from tests.console.aids import SUPERVISED, ask_to_pay, look, obedient_model, spawn_on_fake_wallet
from tests.console.test_dashboard import button, panel
from tests.support.command import wait_until
from tests.support.fakes import FakeWallet
from tests.support.real.chromium import in_both_browsers

pytestmark = pytest.mark.real

STOP_THE_CLOCK = """() => {
  const [start, due] = [setTimeout, []];
  window.setTimeout = (run, ms) => (ms === 600 ? -due.push(run) : start(run, ms));
  window.letTimePass = () => due.splice(0).forEach((run) => run());
}"""


def hasty(page):
    """However slow the machine, each press follows the last at once, until `look_again`."""
    page.evaluate(STOP_THE_CLOCK)
    return page


def look_again(page):
    """A refresh can take a busy button away before its action has ended, so time may have to pass again."""
    expect(page.locator("[aria-busy]")).to_have_count(0)
    wait_until(lambda: page.evaluate("letTimePass(), !document.documentElement.hasAttribute('data-held')"), seconds=30)


def middle(control):
    control.hover()
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@in_both_browsers
def test_pause_fund_and_add_act_once(console, visit):
    console.spawn()
    page = hasty(visit(console))

    spot = middle(button(page, "Pause"))
    page.mouse.click(*spot)
    expect(button(page, "Resume")).not_to_have_attribute("aria-busy", "true")
    page.mouse.click(spot[0] + 2, spot[1])
    look_again(page)
    assert console.status()["paused"]
    page.mouse.click(*spot)
    expect(button(page, "Pause")).to_be_visible()

    button(page, "Fund").press("Enter")
    page.keyboard.press("Enter")  # the focus is now in the dialog's form
    look_again(page)
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.type("5000\n")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.keyboard.press("Enter")  # and now back on Fund
    look_again(page)
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert console.status()["wallet_sats"] == 5000

    page.get_by_label("New goal").fill("Count the nuts")
    button(page, "Add").dblclick()
    look_again(page)
    assert len(look(console)["goals"]) == 1


@pytest.mark.parametrize("verb", ["Approve", "Deny"])
def test_the_approval_that_moves_up_is_not_decided(console, visit, verb):
    console.model = obedient_model()
    spawn_on_fake_wallet(console, SUPERVISED, funds=70_000)
    shop = FakeWallet(console.clock, "shop")
    for _ in range(2):
        ask_to_pay(console, shop.issue(21_000))
    page = visit(console)
    waiting = panel(page, "Waiting approvals").get_by_role("listitem")
    expect(button(waiting.first, verb)).to_be_enabled()

    spot = middle(button(waiting.first, verb))
    hasty(page).mouse.click(*spot)
    expect(waiting).to_have_count(1)
    page.mouse.click(*spot)
    look_again(page)

    assert console.status()["approvals"] == 1


@in_both_browsers
def test_lines_sent_while_one_is_in_flight_stay_apart_and_in_order(console, visit):
    console.spawn()
    page = visit(console)
    page.evaluate("""() => {
      const [send, gate] = [fetch, new Promise((open) => { window.letThrough = open; })];
      window.fetch = async (request) => (request.method === "POST" && (await gate), send(request));
    }""")

    page.get_by_role("textbox", name="Message").focus()
    page.keyboard.type("one\n\ntwo\nthree\nfo")
    page.evaluate("letThrough()")

    expect(page.locator(".by-operator")).to_have_text(["You: one", "You: two", "You: three"])
    expect(page.get_by_role("textbox", name="Message")).to_have_value("fo")
