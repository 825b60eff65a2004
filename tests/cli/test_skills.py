import json
import subprocess
import sys

import pytest

from dormouse.skills.file_format import dump_skill
from tests.skills.graphs import ask, block, divide, skill, through
from tests.test_docs import examples

pytestmark = pytest.mark.slow


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "divide.json"
    path.write_text(dump_skill(divide()))
    return path


def test_a_skill_is_added_run_listed_exported_and_removed(dormouse, file):
    dormouse.spawn()
    dormouse.run("skill", "add", "pip", file)
    assert "--replace" in dormouse.run("skill", "add", "pip", file, code=5).err
    dormouse.run("skill", "add", "pip", file, "--replace")

    done = dormouse.json("skill", "run", "pip", "Divide", "a=0.3", "b=0.1")
    assert (done["state"], done["outputs"], done["error"]) == ("completed", {"result": "3"}, None)
    exported = dormouse.run("skill", "export", "pip", "divide").out
    assert json.loads(exported) == json.loads(file.read_text())
    dormouse.run("skill", "add", "pip", "-", "--name", "copy", input=exported)
    dormouse.run("skill", "remove", "pip", "divide")
    assert [row["name"] for row in dormouse.json("skill", "list", "pip")] == ["copy"]
    for command in ("run", "export", "remove"):
        dormouse.run("skill", command, "pip", "divide", code=6)


def test_a_removal_names_what_it_breaks_and_the_list_and_status_go_on_saying_so(dormouse, file):
    dormouse.spawn()
    dormouse.run("skill", "add", "pip", file)
    halve = through("halve", "run_skill", "a", "result", {"skill": "divide", "b": "2"})
    dormouse.run("skill", "add", "pip", "-", input=dump_skill(halve))
    file.write_text(file.read_text().replace('"name": "b"', '"name": "by"'))
    assert "now use its new names: halve" in dormouse.run("skill", "add", "pip", file, "--replace").out
    assert dormouse.run("skill", "run", "pip", "halve", "9").out == "4.5\n"

    assert '- halve: Run a Skill "x" runs "divide"' in dormouse.run("skill", "remove", "pip", "divide").err

    [row] = dormouse.json("skill", "list", "pip")
    assert (row["public"], "no skill has that name" in row["broken"]) == (False, True)
    assert "broken" in dormouse.run("skill", "list", "pip").out
    assert any("halve is broken" in warning for warning in dormouse.json("status", "pip")["warnings"])


def test_the_list_tells_of_a_price_below_cost_the_next_run_and_who_may_call(dormouse):
    dormouse.spawn()
    assert "below cost" in dormouse.run("skill", "add", "pip", "-", input=dump_skill(ask(price_sats=99))).out
    assert (
        "below cost" not in dormouse.run("skill", "add", "pip", "-", input=dump_skill(ask("fair", price_sats=100))).out
    )
    note = skill("note", [block("x", "remember", text="tea")], "", schedule="hourly")
    dormouse.run("skill", "add", "pip", "-", input=dump_skill(note))
    assert "note: It runs every hour, next " in dormouse.run("skill", "list", "pip").out

    dormouse.run("config", "pip", "access.who=follows")
    assert {row["audience"] for row in dormouse.json("skill", "list", "pip")} == {"follows"}


def test_a_template_keeps_the_terms_of_the_skill_that_it_replaces_and_a_file_says_what_it_drops(dormouse):
    dormouse.spawn()
    dormouse.run("skill", "add", "pip", "-", input=dump_skill(ask(price_sats=500, private=True)))

    row = dormouse.json("skill", "add", "pip", "--template", "ask", "--replace")

    assert (row["price_sats"], row["private"]) == (500, True)
    replaced = dormouse.run("skill", "add", "pip", "-", "--replace", input=dump_skill(ask()))
    assert "is not private and has no price" in replaced.err


def test_a_run_that_fails_exits_1_and_says_why(dormouse, file):
    dormouse.spawn()
    dormouse.run("skill", "add", "pip", file)

    for words, error in (
        (["a=6"], "missing"),
        (["a=six", "b=1"], "not a number"),
        (["a=6", "b=0"], "division by zero"),
    ):
        failed = dormouse.json("skill", "run", "pip", "divide", *words, code=1)
        assert (failed["state"], failed["outputs"], error in failed["error"]) == ("error", {}, True)


def test_a_bad_file_exits_2_and_replaces_nothing(dormouse, file):
    dormouse.spawn()
    dormouse.run("skill", "add", "pip", file)
    file.write_text(file.read_text().replace("c.b", "c.x"))

    assert "missing a link to b" in dormouse.run("skill", "add", "pip", file, "--replace", code=2).err
    assert "Cannot read" in dormouse.run("skill", "add", "pip", file.parent, code=2).err
    assert dormouse.run("skill", "run", "pip", "divide", "-6", "-.3e1").out == "2\n"
    assert "No such option: --jsno" in dormouse.run("skill", "run", "pip", "divide", "6", "--jsno", code=2).err


def test_a_paid_block_passes_the_gate_and_the_ledger_with_no_daemon(dormouse):
    dormouse.spawn()
    dormouse.run("skill", "add", "pip", "--template", "Question and answer")

    assert "asleep" in dormouse.json("skill", "run", "pip", "ask", "hello", code=1)["error"]
    dormouse.run("fund", "pip", 100_000)
    assert dormouse.run("skill", "run", "pip", "ask", "my", "name", "is", "Ada").out.startswith("Nice to meet you, Ada")
    assert dormouse.json("status", "pip")["owed_sats"] == 100


def test_an_output_cannot_steer_the_terminal(dormouse):
    dormouse.spawn()
    dormouse.run("skill", "add", "pip", "-", input=dump_skill(through("echo", "either", "first", "value")))

    out = dormouse.run("skill", "run", "pip", "echo", "a\x1b[2Jb").out

    assert ("\x1b" in out, "[2Jb" in out) == (False, True)


@pytest.mark.real
def test_help_does_not_import_skills():
    code = "import sys, dormouse.cli.main; print([name for name in sys.modules if name.startswith('dormouse.skills')])"

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_a_plug_ins_function_is_tried_and_built_on_before_any_daemon_has_run(dormouse, tmp_path):
    [example] = examples("functions.md", "python")
    (plugin := tmp_path / "bot.py").write_text(example)
    herd = dump_skill(through("herd", "weigh", "count", "result", {"animal": "dormouse"}))
    dormouse.spawn()

    assert dormouse.run("skill", "run", "pip", "weigh", "dormouse", "3", "--plugin", plugin).out == "51 g\n"
    assert "I only know dormice." in dormouse.run("skill", "run", "pip", "weigh", "cat", "--plugin", plugin, code=1).err
    assert 'unknown type "weigh"' in dormouse.run("skill", "add", "pip", "-", input=herd, code=2).err
    added = dormouse.run("skill", "add", "pip", "-", "--plugin", plugin, input=herd).out
    assert "/weigh costs 5 play sats, and through this skill strangers get its work for nothing" in added
    assert dormouse.run("skill", "run", "pip", "herd", "2", DORMOUSE_PLUGINS=str(plugin)).out == "34 g\n"
    assert "the plug-in bot is not loaded" in dormouse.run("skill", "run", "pip", "herd", "2", code=1).err

    rows = dormouse.json("skill", "list", "pip")
    assert [(row["name"], row["command_of"], row["waits_for"], row["public"]) for row in rows] == [
        ("herd", None, "the plug-in bot", False),
        ("weigh", "the plug-in bot", "the plug-in bot", False),
    ]
    assert dormouse.run("skill", "export", "pip", "herd").out == herd
    assert "has no file" in dormouse.run("skill", "export", "pip", "weigh", code=2).err
    assert "is a command of" in dormouse.run("skill", "add", "pip", "-", "--name", "weigh", input=herd, code=2).err
