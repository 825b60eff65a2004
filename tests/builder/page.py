"""The builder's page, as a person with a mouse uses it."""

import math
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.support.console import Console
from tests.support.real.chromium import Visits, open_chromium, screenshot, settled


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


class Builder:
    def __init__(self, page):
        self.page = page
        self.canvas = page.locator(".canvas")
        self.blocks = page.locator(".block")
        self.links = page.locator(".wires g")
        self.name = page.get_by_label("Skill name")
        self.refusal = page.locator(".refusal")
        self.results = page.get_by_role("region", name="Results")
        self.dialog = page.get_by_role("dialog")
        self._last_click = (math.inf, math.inf)
        self.settle()

    def settle(self):
        """Until the daemon has every edit and has answered."""
        self.page.wait_for_selector('.builder[data-pending="false"]')

    def is_in(self, state, picture=None):
        self.settle()
        expect(self.page.get_by_role("list", name="State").locator("[aria-current]")).to_have_text(state)
        if picture:
            screenshot(self.page, f"builder-{picture}")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        """Also one that is greyed out, as a person can."""
        self.click(self.button(name))

    def click(self, target):
        """Twice on one spot is meant twice, so it waits in between."""
        target.scroll_into_view_if_needed()
        if math.dist(spot := middle(target), self._last_click) < 30:
            settled(self.page)
        self._last_click = spot
        target.click(force=True)
        self.settle()

    def fault(self, label):
        """The error beside that field."""
        return self.field(label).locator("+ .fault")

    def choose(self, item):
        self.press("More")
        self.press(item)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def block(self, block_id):
        return self.page.locator(f'[data-block="{block_id}"]')

    def port(self, end, side):
        return self.page.locator(f'[data-end="{end}"][data-side="{side}"]')

    def spot(self, x, y):
        """A point of the page, given from the canvas's corner."""
        box = self.canvas.bounding_box()
        return box["x"] + x, box["y"] + y

    def drag(self, start, end):
        mouse = self.page.mouse
        mouse.move(*start)
        mouse.down()
        mouse.move(*end, steps=2)
        mouse.up()
        self.settle()

    def place(self, title, x, y, name=None):
        (button := self.button(f"Add {title}")).scroll_into_view_if_needed()
        self.drag(middle(button), self.spot(x, y))
        if name:
            self.field("Name").fill(name)

    def link(self, source, target):
        self.settle()  # the daemon's answer may give a block other ports
        self.drag(middle(self.port(source, "outputs")), middle(self.port(target, "inputs")))

    def draw_calculator(self, operation):
        self.place("Input", 130, 200, "a")
        self.place("Input", 130, 380, "b")
        self.place("Output", 710, 290, "result")
        self.place("Calculator", 420, 290)
        self.field("Operation").select_option(operation)
        self.link("input.value", "calculator.a")
        self.link("input-2.value", "calculator.b")
        self.link("calculator.result", "output.value")

    def use_template(self, title):
        self.click(self.page.locator(".template", has_text=title))

    def run(self, button="Run", **inputs):
        for name, value in inputs.items():
            self.field(name).fill(value)
        self.press(button)

    def shows(self, **outputs):
        self.is_in("Completed")
        expect(self.results.get_by_role("heading")).to_have_text("Agent Outputs")
        expect(self.results.locator("dt")).to_have_text(list(outputs))
        expect(self.results.locator("dd")).to_have_text(list(outputs.values()))

    def failed_at(self, block_id, words):
        self.is_in("Error")
        expect(self.results.get_by_role("alert")).to_contain_text(words)
        expect(self.block(block_id)).to_have_attribute("data-progress", "failed")


@contextmanager
def console_and_browser():
    """What the `console` and `visit` fixtures give, with the agent pip, for scripts that run without pytest."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Console(Path(folder) / "home") as console,
        open_chromium() as browser,
        Visits(browser) as visit,
    ):
        console.spawn("pip")
        yield console, visit
