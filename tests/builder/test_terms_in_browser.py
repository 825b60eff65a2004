"""A skill's price, privacy, schedule and the skills that run it, as the builder shows and guards them."""

import pytest
from playwright.sync_api import expect

from dormouse.work.skills import skills
from tests.builder.aids import ASK, DIVIDE, HALVE, add_skill
from tests.builder.page import Builder
from tests.support.real.chromium import in_both_browsers, screenshot

pytestmark = [pytest.mark.real, pytest.mark.usefixtures("model")]

PRICE = "Price in play sats"


@in_both_browsers
def test_the_terms_outlast_a_template_and_only_saved_ones_are_shown_in_force(console, visit):
    add_skill(console, DIVIDE | {"private": True, "price_sats": 21})
    builder = Builder(visit(console, "/builder?skill=divide"))
    page, offer = builder.page, builder.page.get_by_role("region", name="This skill")
    builder.press("Edit")
    builder.choose("Clear the workspace")
    builder.use_template("Question and answer")
    expect(builder.field("Private")).to_be_checked()
    expect(builder.field(PRICE)).to_have_value("21")

    builder.field("Private").uncheck()
    expect(offer).to_contain_text("below cost: the model takes about 100 play sats")
    builder.press("Skills")
    expect(builder.dialog.locator(".badge")).to_have_text(["Private", "Unsaved edits"])
    builder.press("Close this dialog")

    builder.field(PRICE).fill("")
    builder.field(PRICE).press_sequentially("10.000")
    builder.choose("Clear the workspace")
    builder.use_template("Question and answer")
    expect(builder.field(PRICE)).to_have_value("10.000")
    builder.press("Save")
    expect(builder.fault(PRICE)).to_contain_text("no point")
    builder.is_in("Connected", "price")
    builder.field(PRICE).fill(" 10,000 sats")
    builder.field("Schedule").fill("sometimes")
    builder.press("Save")
    expect(builder.fault("Schedule")).to_contain_text("Write a schedule like")
    builder.field("Schedule").fill("")
    expect(page.locator(".fault")).to_have_count(0)
    builder.press("Save")
    expect(offer).to_contain_text("10,000 play sats")
    expect(offer).to_contain_text("Anyone can run it")

    console.registry.change_settings("pip", {"access.who": "owner"})
    expect(offer).to_contain_text("Only the owner can run it")


def test_what_a_save_or_a_delete_would_break_is_named_first_and_shown_after(console, visit):
    add_skill(console, DIVIDE)
    add_skill(console, HALVE | {"price_sats": 5})
    builder = Builder(visit(console, "/builder?skill=divide"))
    builder.run(a="6", b="3")
    builder.shows(result="2")
    builder.choose("Delete")
    builder.press("Keep it")
    builder.press("Edit")
    builder.name.fill("split")
    builder.block("a").locator(".head").click()
    builder.field("Name").fill("top")
    builder.press("Save")
    expect(builder.page.get_by_text("use the new name: halve")).to_be_visible()

    builder.press("Edit")
    builder.choose("Clear the workspace")
    builder.use_template("Question and answer")
    builder.press("Save")
    expect(builder.dialog).to_contain_text('halve: Run a Skill "inner" has no input "top"')
    builder.press("Keep it")
    builder.choose("Delete")
    expect(builder.dialog).to_contain_text('halve: Run a Skill "inner" runs "split"')
    screenshot(builder.page, "builder-would-break")
    builder.click(builder.dialog.get_by_role("button", name="Delete"))

    expect(builder.page.locator(".entry .badge")).to_have_text(["Broken", "Saved"])
    builder.click(builder.page.locator(".entry"))
    expect(builder.page.get_by_role("region", name="This skill")).to_contain_text("not on offer")
    builder.is_in("Saved", "broken")


def test_a_schedule_and_a_draft_to_delete_on_a_screen_of_320_pixels(console, visit):
    blocks = [
        each | {"config": {"default": "Any news?"}} if each["type"] == "input" else each for each in ASK["blocks"]
    ]
    add_skill(console, ASK | {"name": "the-morning-news-" + "x" * 30, "blocks": blocks, "schedule": "every 6 hours"})
    builder = Builder(visit(console, "/builder", phone=True, viewport={"width": 320, "height": 568}))
    page = builder.page

    def fits(picture):
        screenshot(page, f"builder-narrow-{picture}")
        assert (
            page.evaluate(
                """[...document.querySelectorAll("html, main, .bar, .states, .panel, .welcome, .tools, dialog")]
            .filter((each) => each.scrollWidth > each.clientWidth || each.getBoundingClientRect().right > 320)
            .map((each) => each.className || each.tagName)"""
            )
            == []
        )

    expect(page.locator(".entry")).to_be_visible()
    fits("initial")
    builder.use_template("Calculator")
    builder.name.fill("help")
    builder.press("Save")
    fits("fault")
    builder.press("Skills")
    fits("library")
    builder.press("Close this dialog")
    builder.choose("Delete")
    builder.click(builder.dialog.get_by_role("button", name="Delete"))
    expect(page.locator(".entry")).to_have_count(1)

    builder.click(page.locator(".entry"))
    timetable = page.locator(".timetable")
    expect(timetable).to_contain_text("Runs every 6 hours, next ")
    with console.registry.changing("pip") as tx:
        [name] = skills.library(tx)
        skills.set_due(tx, name, console.registry.now())
    expect(timetable).to_contain_text("re: Any news?")
    timetable.scroll_into_view_if_needed()
    fits("schedule")
