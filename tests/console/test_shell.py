"""What every page has, in real Chromium."""

import pytest
from playwright.sync_api import expect

from dormouse.web.console.login import keep_login
from tests.support.real.chromium import screenshot

pytestmark = pytest.mark.real


def test_logging_in_and_out(console, visit):
    console.spawn()
    agent = {"name": "pip", "level": 1}
    page = visit(console, logged_in=False)
    field = page.get_by_label("Link or token")

    field.fill("no such token ✗")
    field.press("Enter")
    expect(page.get_by_text("That token is wrong")).to_be_visible()
    screenshot(page, "login")

    field.fill(f" {console.link} ")
    field.press("Enter")
    expect(page.get_by_role("heading", **agent)).to_be_visible()

    new = keep_login(console.registry.home, console.url, new_token=True)
    expect(page.get_by_text("has been replaced")).to_be_visible()

    page.goto(new.link)
    expect(page.get_by_role("heading", **agent)).to_be_visible()
    assert "token" not in page.url

    page.get_by_role("button", name="Log out").click()
    expect(field).to_be_visible()
    assert page.evaluate("localStorage.token") is None
