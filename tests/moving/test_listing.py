"""`list` reads a fleet's figures in bulk, and must still say what `status` says."""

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
