"""`list` reads a fleet's figures in bulk, and must still say what `status` says."""

import pytest

from dormouse.host.file_marks import FileMarks
from dormouse.host.pulse import hold_home
from tests.moving.aids import fleet, query


def test_the_brief_list_agrees_with_each_status(dormouse):
    registry = fleet(dormouse.home, ["ada", "edited", "metered", "paused"])
    registry.change_settings("metered", {"model.input_sats_per_million": 1, "model.output_sats_per_million": 1})
    registry.set_paused("paused", True)
    with registry.home.settings_file("edited").open("a") as file:
        file.write("\n[runway]\ncost_per_tick_sats = 1\n")
    with hold_home(registry.home) as lock:
        query(dormouse.home, "UPDATE agents SET wallet_msat = 90000000, average_tick_msat = 7000")
        for name, run_id in (("ada", lock.run_id), ("paused", "an earlier run")):
            report = f'{{"run_id": "{run_id}", "running": true}}'
            query(dormouse.home, f"UPDATE agents SET report = '{report}' WHERE name = '{name}'")
        brief, whole = dormouse.json("list", "--brief"), dormouse.json("list")
    assert all(line.items() < status.items() for line, status in zip(brief, whole, strict=True))
    assert [line["running"] for line in brief] == [True, False, False, False]
    assert [line["daily_burn_sats"] for line in brief] == [9600, 96, 672, 9600]


@pytest.mark.parametrize("environment", [{}, {"DORMOUSE_RUNWAY__LOW_BALANCE_DAYS": "3", "DORMOUSE_MODEL__NAME": "m"}])
def test_the_whole_list_is_each_agents_status(dormouse, environment, monkeypatch):
    edits = {
        "away": "",
        "edited": "[runway]\ncost_per_tick_sats = 1",
        "incomplete": "[model]\nkind = 'openai'",
        "misspelt": "[runwya]\ncost_per_tick_sats = 1",
        "not-toml": "[",
    }
    home = fleet(dormouse.home, edits).home
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    for number, (name, edit) in enumerate(edits.items(), 1):
        files = FileMarks(home).of(name)
        query(home.path, f"INSERT INTO away VALUES ({number}, 0, {files}, '', '', '', '', 0, 0, 0, 0, 0, 0, x'')")
        if edit:
            with home.settings_file(name).open("a") as file:
                file.write(f"\n{edit}\n")
    whole = dormouse.json("list", **environment)
    assert whole == [dormouse.json("status", name, **environment) for name in edits]
    assert [each["daily_burn_sats"] for each in dormouse.json("list", "--brief", **environment)][:2] == [9600, 96]
