"""The Buy block in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.builder.page import Builder


@pytest.mark.real
def test_its_input_names_become_ports_and_its_target_is_checked(console, visit):
    console.spawn("pip", funds=1000)
    builder = Builder(visit(console, "/builder"))
    builder.place("Input", 60, 100, "text")
    builder.place("Output", 620, 100, "out")
    builder.place("Buy a Service", 330, 100)
    for label, text in {"Service": "nonsense", "Most to pay": "10", "Input names": "text"}.items():
        builder.field(label).fill(text)
    expect(builder.page.locator("body")).to_contain_text("has a wrong target")
    builder.field("Service").fill("https://shop.example/answer")
    builder.link("input.value", "buy.text")
    builder.link("buy.result", "output.value")
    builder.is_in("Connected")
