"""The calls for watches, hooks, documents, notes, reminders and traces, against a running daemon."""

import re

import pytest

from dormouse.nostr.keys import Keys
from dormouse.web.console.dashboard import documents
from dormouse.work.mind import notes
from dormouse.work.mind.scopes import Scope
from tests.console.aids import hand_over, look, obedient_model

pytestmark = pytest.mark.slow

BYTES = {"Content-Type": "application/octet-stream"}
NOTES, DOCUMENTS = "/agents/pip/notes", "/agents/pip/documents"


def upload(console, name, content, **terms):
    return console.api.post(DOCUMENTS, params={"name": name, **terms}, content=content, headers=BYTES)


def refusal(answer):
    return answer.status_code, answer.json().get("field")


def test_watches_and_hooks_are_added_once_and_a_token_is_given_once(console):
    console.spawn()
    api, wanted = console.api, {"hashtags": ["#Nostr, nuts"], "do": "Greet", "allow": ["reply"], "daily_sats": 300}
    assert api.post("/agents/pip/watches", json=wanted).json()["sources"] == ["#nostr", "#nuts"]
    assert api.post("/agents/pip/watches", json=wanted).status_code == 409
    for wrong in ({"allow": ["pay"]}, {"feed": "file:///etc/hosts", "hashtags": []}, {"hook": "ci"}, {"every": 0}):
        assert api.post("/agents/pip/watches", json=wanted | wrong).status_code == 400, wrong
    assert refusal(api.post("/agents/pip/hooks", json={"name": "a b; c", "do": "Tell me"})) == (400, "name")

    first = api.post("/agents/pip/hooks", json={"name": "CI", "do": "Tell me"}).json()
    second = api.post("/agents/pip/hooks/ci/token").json()
    assert first["token"] != second["token"] and second["token"] in second["curl"]
    assert api.put("/agents/pip/hooks/ci", json={"allow": ["none"]}).json()["do"] == "Tell me"
    shown = api.get("/agents/pip/watches")
    assert first["token"] not in shown.text and second["token"] not in shown.text
    [watch], [hook] = shown.json()["watches"], shown.json()["hooks"]
    assert hook["allow"] == []
    assert (watch["allow"], watch["daily_sats"], hook["path"]) == (["reply"], 300, "/hooks/pip/ci")

    assert api.delete(f"/agents/pip/watches/{hook['id']}").status_code == 404
    for path in ("/agents/pip/watches/1", "/agents/pip/hooks/ci"):
        assert [api.delete(path).status_code for _ in range(2)] == [200, 404]


def test_an_upload_is_private_and_no_name_is_taken_for_a_path(console, tmp_path, monkeypatch):
    console.spawn()
    on_disk = tmp_path / "papers" / "diary.md"
    on_disk.parent.mkdir()
    on_disk.write_text("The acorns are under the oak.")

    def sources(words, **options):
        found = console.api.get("/agents/pip/passages", params={"words": words, **options}).json()
        return [each["source"] for each in found]

    added = upload(console, str(on_disk), b"The hazelnuts are in the shed.").json()
    assert (added["source"], added["path"], added["public"], added["trusted"]) == ("diary.md", None, False, False)
    assert (sources("hazelnuts"), sources("hazelnuts", public=True)) == (["diary.md"], [])
    assert "acorns" not in console.api.get("/agents/pip/passages", params={"words": "acorns"}).text
    assert upload(console, "diary.md", b"The hazelnuts are in the shed.", public=True).json()["remarks"]
    assert sources("hazelnuts", public=True) == ["diary.md"]

    assert "photo.png was not added" in upload(console, "photo.png", b"x").json()["error"]
    assert console.api.post(DOCUMENTS, params={"name": "a.md"}, json={"path": str(on_disk)}).status_code == 415
    monkeypatch.setattr(documents, "MAX_UPLOAD_BYTES", 10)
    assert upload(console, "long.md", b"Eleven long").status_code == 413

    with console.registry.changing("pip") as tx:
        tx.execute("UPDATE documents SET path = :path", path=str(on_disk))
    for source, status in ((str(on_disk.parent), 404), (str(on_disk), 404), ("diary.md", 200), ("diary.md", 404)):
        assert console.api.delete(DOCUMENTS, params={"source": source}).status_code == status
    assert sources("hazelnuts") == []


def test_notes_are_paged_searched_corrected_and_deleted(console):
    console.spawn(settings={"mind.search_model": "off"})
    visitor = Keys.generate()
    with console.registry.changing("pip") as tx:
        for number in range(30):
            note = notes.Note(f"Tree {number} bears Hazelnuts", console.registry.now(), untrusted=True)
            notes.add(tx, Scope(visitor.pubkey), note, keep=50)
    mine = console.api.post(NOTES, json={"text": " Ada drives a Volvo\r\n"}).json()

    def listed(**query):
        answer = console.api.get(NOTES, params=query).json()
        return answer["total"], [each["text"] for each in answer["notes"]]

    assert listed(limit=2) == (31, ["Ada drives a Volvo", "Tree 29 bears Hazelnuts"])
    assert listed(offset=30) == (31, ["Tree 0 bears Hazelnuts"])
    assert listed(words=" HAZEL ")[0] == 30
    for query in ({"own": True}, {"words": mine["id"]}, {"words": "what does Ada drive?"}):
        assert listed(**query) == (1, ["Ada drives a Volvo"]), query

    [theirs] = console.api.get(NOTES, params={"offset": 30}).json()["notes"]
    assert (theirs["whose"], theirs["untrusted"], mine["whose"]) == (visitor.npub, True, "owner")
    path = f"{NOTES}/{theirs['id']}"
    assert refusal(console.api.put(path, json={"text": " "})) == (400, "text")
    corrected = console.api.put(path, json={"text": "It is a beech"}).json()
    assert (corrected["id"], corrected["whose"], corrected["untrusted"]) == (theirs["id"], visitor.npub, False)
    assert [console.api.delete(path).status_code for _ in range(2)] == [200, 404]
    assert listed(words="beech") == (0, [])


def test_times_are_the_owner_s_and_an_agent_that_left_takes_no_change(console):
    console.spawn(settings={"schedule.timezone": "Asia/Tokyo"})
    api, wanted = console.api, {"text": "Stretch", "schedule": "tomorrow at 9"}
    goal = api.post("/agents/pip/goals", json=wanted | {"private": True}).json()
    reminder = api.post("/agents/pip/reminders", json=wanted).json()
    for each in (goal, reminder):
        assert "09:00" in each["when"] and each["due_at"] % 86_400 == 0
    assert goal["private"] and look(console)["goals"] == [goal]
    for field, wrong in (("text", " "), ("schedule", "whenever")):
        assert refusal(api.post("/agents/pip/reminders", json=wanted | {field: wrong})) == (400, field)

    hand_over(console)
    answers = [
        api.delete("/agents/pip/reminders/1"),
        api.post("/agents/pip/watches", json={"hashtags": ["nuts"], "do": "Greet"}),
        api.post("/agents/pip/hooks", json={"name": "ci", "do": "Tell me"}),
        api.post(NOTES, json={"text": "Too late"}),
        upload(console, "late.md", b"Too late"),
        api.delete(DOCUMENTS, params={"source": "late.md"}),
    ]
    assert {answer.status_code for answer in answers} == {409}
    assert api.get("/agents/pip/reminders").json()["reminders"] == [reminder]
    assert api.get(NOTES, params={"words": "late"}).json()["total"] == 0


def test_a_tick_offers_its_trace_until_it_is_forgotten(console):
    console.model = obedient_model()
    console.spawn(settings={"log.traces": True}, funds=70_000)
    console.api.post("/agents/pip/chat", json={"text": "my secret recipe"})
    agent = look(console, lambda agent: any(each["steps"] for each in agent["history"]))
    [tick] = [each for each in agent["history"] if each["steps"]]
    assert agent["traces"] and tick["has_trace"] and "recipe" not in str(agent["history"])
    path = f"/agents/pip/traces/{tick['trace_id']}"
    assert re.search('"prompt".*my secret recipe', console.api.get(path).text)

    console.api.post("/agents/pip/chat", json={"text": "/forget"})
    look(console, lambda agent: tick | {"has_trace": False} in agent["history"])
    assert console.api.get(path).status_code == 404
