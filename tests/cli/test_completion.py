"""What the shell is offered."""

import subprocess

import pytest

from tests.support.command import PROGRAM, Command
from tests.support.real.tools import system_program


def offers(dormouse, line):
    words = f"dormouse {line}"
    variables = {"_DORMOUSE_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": words.count(" ")}
    return dormouse.run(**variables).out.split()


def test_commands_options_agents_settings_and_choices(dormouse, elsewhere):
    dormouse.spawn("pip")
    elsewhere.spawn("ada")
    expected = {
        "doc": ["doctor", "docs"],
        "run --met": ["--metrics"],
        "status ": ["pip"],
        "goal list p": ["pip"],
        f"status --home {elsewhere.home} ": ["ada"],
        f"--home {elsewhere.home} doctor ": ["ada"],
        "config pip limits.dai": ["limits.daily_sats"],
        "list --state h": ["hibernating"],
        "run --log-format ": ["text", "json"],
    }
    assert {line: offers(dormouse, line) for line in expected} == expected


def test_a_tab_makes_no_home(dormouse):
    assert (offers(dormouse, "status "), dormouse.home.exists()) == ([], False)


@pytest.mark.real
def test_bash_completes_with_the_script_that_the_command_prints(tmp_path):
    dormouse = Command(tmp_path / "home", PATH=f"{PROGRAM.parent}:/usr/bin:/bin")
    dormouse.run("spawn", "pip", "--relay", "wss://relay.example", "--play-money")
    script = """
        dormouse --show-completion > completion.sh; source ./completion.sh
        COMP_WORDS=(dormouse status p) COMP_CWORD=2; _dormouse_completion dormouse; echo "${COMPREPLY[@]}"
        COMP_WORDS=(dormouse secret pip n) COMP_CWORD=3; _dormouse_completion dormouse; echo "${COMPREPLY[@]}"
    """
    bash = [system_program("bash"), "-c", script]
    assert subprocess.check_output(bash, env=dormouse.environment, cwd=tmp_path, text=True) == "pip\nnwc-uri\n"
