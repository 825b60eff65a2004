"""The tabs of an agent's page, and its traces, in Chromium."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from dormouse.host.storefront import HostStorefront
from dormouse.nostr.keys import Keys
from dormouse.store import history
from dormouse.web.public import public_app
from dormouse.web.server import serve_http
from dormouse.work.mind import notes
from dormouse.work.mind.scopes import Scope
from tests.console.aids import obedient_model
from tests.console.test_dashboard import MARKUP, button, panel, sticks_out
from tests.support.real.chromium import DESKTOP, screenshot

pytestmark = pytest.mark.real


def go_to(page, view):
    page.get_by_role("navigation", name="Views").get_by_role("link", name=view).click()


def press(page, name, *, confirming=None):
    page.keyboard.press("F9")  # any other key ends the wait after the last press
    if confirming is not None:
        page.once("dialog", lambda question: question.accept() if confirming else question.dismiss())
    button(page, name).dblclick()


def poll(page):
    """Now, rather than in three seconds."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def fits(page, name):
    """At the least width too, and with others' markup as text."""
    screenshot(page, name)
    page.set_viewport_size({"width": 320, "height": 700})
    assert not sticks_out(page)
    screenshot(page, f"{name}-320")
    page.set_viewport_size(DESKTOP)
    assert page.locator(":is(#main, dialog) :is(img, b)").count() == 0


def test_a_watch_and_a_hook_are_added_and_the_hook_s_command_works_as_pasted(console, visit):
    console.model = obedient_model()
    console.spawn(funds=70_000)
    page = visit(console, "/?view=watches")
    watches, hooks, dialog = panel(page, "Watches"), panel(page, "Hooks"), page.get_by_role("dialog")
    expect(watches).to_contain_text("No watches")
    fits(page, "watches-empty")

    press(page, "Add a watch")
    page.get_by_label("Source").select_option("Authors")
    page.get_by_role("textbox", name="Authors").fill("nuts")
    page.get_by_label("Instruction", exact=True).fill(MARKUP)
    page.get_by_label("Repost").uncheck()
    page.get_by_label("Seconds apart").fill("120")
    press(page, "Add the watch")
    expect(dialog.get_by_role("alert")).to_contain_text("npub")
    fits(page, "watch-form")
    page.keyboard.press("Escape")
    press(page, "Add a watch")
    page.get_by_label("Source").select_option("Hashtags")
    press(page, "Add the watch")
    expect(watches.get_by_role("listitem")).to_contain_text(
        [f"#nuts watch 1{MARKUP}at most every 2 minutes · allowed: reply, react, post, owner0 handled"]
    )

    press(page, "Edit watch 1")
    page.get_by_label("Sats a day").fill("300")
    press(page, "Save")
    expect(watches).to_contain_text(re.compile("watch 1.*bold.*2 minutes · allowed: reply, react, post, owner.*of 300"))

    press(page, "Add a hook")
    page.get_by_label("Name").fill("ci")
    page.get_by_label("Instruction", exact=True).fill("Tell me if a build has failed")
    press(page, "Add the hook")
    expect(dialog).to_contain_text(re.compile("only this once.*--listen"))
    fits(page, "token")
    token, command = dialog.locator(".copyable code").all_inner_texts()
    press(page, "Done")
    expect(page.get_by_text(token)).to_have_count(0)

    listener = serve_http(public_app(HostStorefront(console.host), None, host=console.host), "127.0.0.1", 0)
    with console.portal.wrap_async_context_manager(listener) as port:
        pasted = command.replace("//127.0.0.1:8080/", f"//127.0.0.1:{port}/")
        assert pasted != command
        subprocess.run(["sh", "-c", f"{pasted} --fail --silent --noproxy '*'"], check=True, timeout=30)
    expect(hooks).to_contain_text(re.compile("1 handled.*100 of 5,000 play sats today"))
    fits(page, "watches")

    go_to(page, "Overview")
    expect(panel(page, "Ticks")).to_contain_text("Hook ci")
    page.go_back()
    press(page, "Remove watch 1", confirming=False)
    press(page, "Remove hook ci", confirming=True)
    expect(hooks.get_by_role("listitem")).to_have_count(0)
    expect(watches.get_by_role("listitem")).to_have_count(1)


def test_documents_notes_and_reminders_are_kept_and_fetched_only_in_sight(console, visit):
    console.spawn(settings={"schedule.timezone": "Asia/Tokyo", "mind.search_model": "off"})
    visitor = Scope(Keys.generate().pubkey)

    def remember(*texts):
        with console.registry.changing("pip") as tx:
            for text in texts:
                notes.add(tx, visitor, notes.Note(text, console.registry.now(), untrusted=True), keep=99)

    page, asked = visit(console, dark=True), []
    page.on("request", lambda sent: asked.append(sent.url))
    go_to(page, "Documents")
    held = panel(page, "Documents").get_by_role("listitem")
    expect(panel(page, "Documents")).to_contain_text("No documents")
    fits(page, "documents-empty")
    files = {"<b>50% & more?.md": f"# Prices\n\nHazelnuts cost 3 sats. {MARKUP}", "broken.pdf": "%PDF-", "a.png": "x"}
    chosen = [{"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in files.items()]
    page.get_by_label("Files", exact=True).set_input_files(chosen)
    page.get_by_role("checkbox", name="Public").check()
    press(page, "Upload")
    expect(panel(page, "Add files")).to_contain_text(
        re.compile("1 added, 2 skipped.*a.png was not.*broken.pdf was not")
    )
    expect(held).to_contain_text(["<b>50% & more?.mdpublic1 passage"])
    expect(page.get_by_role("checkbox", name="Public")).not_to_be_checked()
    page.get_by_label("Words", exact=True).fill("hazelnuts")
    page.keyboard.press("Enter")
    expect(panel(page, "Search")).to_contain_text(MARKUP)
    with console.registry.changing("pip") as tx:
        tx.execute("DELETE FROM passages")
    poll(page)
    expect(panel(page, "Documents")).to_contain_text("missingpublicAdd it again")
    fits(page, "documents")
    press(page, "Remove <b>50% & more?.md", confirming=True)
    expect(held).to_have_count(0)
    assert not [url for url in asked if re.search("/api/.*/(notes|watches|reminders)", url)]

    remember(*(f"Tree {number} bears well" for number in range(25)), MARKUP + "w" * 200)
    go_to(page, "Memory")
    kept = panel(page, "Memory").get_by_role("listitem")
    expect(kept.first).to_contain_text(re.compile("bold.*untrusted.*from npub1"))
    asked.clear()
    fits(page, "memory")
    page.get_by_label("New note").fill("Ada drives a Volvo")
    button(page, "Next").click()
    expect(kept).to_contain_text(["Tree 0 bears"])
    kept.get_by_role("button", name="Correct").press("Enter")
    page.get_by_label("Text").fill("It is a beech")
    remember("One more")
    poll(page)
    expect(page.get_by_text("26 to 27 of 27")).to_be_attached()
    screenshot(page, "correction")
    press(page, "Save")
    expect(kept).to_contain_text(["Tree 1 bears"])
    press(page, "Add the note")
    expect(kept).to_contain_text([re.compile("Volvo.*the owner's conversation"), "It is a beech"])
    page.get_by_label("Search the notes").fill("beech")
    expect(kept).to_have_count(1)
    press(page, kept.get_by_role("button", name="Delete").get_attribute("aria-label"), confirming=True)
    expect(panel(page, "Memory")).to_contain_text("No note matches")
    assert asked and not [url for url in asked if "/documents" in url]

    go_to(page, "Reminders")
    page.get_by_label("Text").fill(MARKUP)
    when = page.get_by_label("When", exact=True)
    when.fill("whenever")
    when.press("Enter")
    expect(when).to_have_attribute("aria-invalid", "true")
    when.fill("mon-fri at 9")
    press(page, "Set the reminder")
    expect(panel(page, "Reminders").get_by_role("listitem")).to_contain_text([re.compile("bold.*next .*09:00")])
    fits(page, "reminders")
    press(page, "Cancel reminder 1", confirming=True)
    expect(panel(page, "Reminders").get_by_role("listitem")).to_have_count(0)


def test_a_tick_gives_its_reasons_and_opens_its_trace_or_says_how_to_get_one(console, visit):
    console.model = obedient_model()
    console.spawn("ash")
    console.spawn(settings={"log.traces": True}, funds=70_000)
    with console.registry.changing("ash") as tx:
        for times in (40, 2):
            refusal = {"detail": "it wrote too often", "job_id": f"job {times}", "times": times}
            history.add(tx, history.HistoryEntry(console.registry.now(), "dm", "", "refused", **refusal))
    page = visit(console)
    ticks = panel(page, "Ticks")
    ticks.get_by_text("DM × 42").click()  # noqa: RUF001
    expect(ticks.get_by_text("dormouse config ash log.traces=true").first).to_be_visible()

    page.get_by_role("link", name="pip").click()
    console.api.post("/agents/pip/chat", json={"text": f"pay {json.dumps({'to': MARKUP, 'sats': 5})}"})
    expect(ticks.locator(".reason")).to_contain_text("pay: ")
    screenshot(page, "reasons")
    ticks.locator(".reason").click()
    press(page, "Open the trace")
    trace = page.get_by_role("dialog")
    expect(trace.get_by_role("heading", level=3)).to_contain_text(["Prompt to", "Model's answer", "Tool pay", "End"])
    expect(trace).to_contain_text(re.compile(f"cost [0-9]+ play sats.*calls pay.*{re.escape(MARKUP)}", re.DOTALL))
    fits(page, "trace")
    trace.get_by_text("System prompt").click()
    expect(trace.get_by_text("You are pip")).to_be_visible()

    console.api.post("/agents/pip/chat", json={"text": "/forget"})
    expect(trace).to_contain_text("That job has no trace")
    expect(trace).not_to_contain_text("bold")
