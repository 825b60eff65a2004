"""What the command line says of itself, and what the manual says of its JSON, is so."""

import re
from pathlib import Path

import pytest
import typer.main

from dormouse.cli import guiding
from dormouse.cli.main import app

MANUAL = (Path(__file__).parents[2] / "docs/reference/commands.md").read_text()


def test_help_lists_each_command_once_and_on_one_line(dormouse):
    listing = dormouse.run("--help", COLUMNS="80").out.partition("Starting:")[2]
    rows = [line.split()[0] for line in listing.splitlines() if line.startswith(" ")]
    assert sorted(rows) == sorted(typer.main.get_command(app).commands)
    assert "..." not in listing


def test_another_programs_word_leads_to_a_real_command(dormouse):
    assert "`dormouse spawn NAME`" in dormouse.run("Create", "pip", code=2).err
    commands = set(typer.main.get_command(app).commands)
    assert not commands.intersection(" ".join(guiding._DIRECTIONS).split())
    assert commands.issuperset(re.findall("`dormouse ([a-z]+)", " ".join(guiding._DIRECTIONS.values())))


def test_the_fields_of_a_status(dormouse):
    table = re.search(r"(?m)^\| Fields \|.*\n((?:\|.*\n)+)", MANUAL)[1]
    cells = " ".join(re.findall(r"(?m)^\|(.*?)\|", table))
    assert set(re.findall("`(.*?)`", cells)) == set(dormouse.spawn())


@pytest.mark.parametrize(
    ("words", "cause"),
    [("status", "AGENT"), ("lsit", "lsit"), ("list --sate x", "--sate"), ("history pip --limit many", "--limit")],
)
def test_a_command_line_that_cannot_be_parsed_gives_json_too(dormouse, words, cause):
    failure = dormouse.json(*words.split(), code=2)
    assert (cause in failure["error"], failure["exit_code"]) == (True, 2)
