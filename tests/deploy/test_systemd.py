"""The unit under systemd's own checkers, and the install script under a prefix. No systemd runs it here."""

import json
import os
import re
import socket
import sys
from pathlib import Path

import pytest

from dormouse.base.errors import UsageError
from dormouse.cli.asking import PASSWORD_VARIABLE
from dormouse.config.secrets import NAMES, variable_of
from dormouse.host.host import SHUTDOWN_SECONDS
from dormouse.nostr.keys import Keys
from tests.deploy.aids import ROOT, SYSTEM_PYTHON, as_user, open_folder, run, started, succeed, wait_for_words
from tests.support.real.tools import bare_environment, system_program

UNIT = ROOT / "systemd" / "dormouse.service"
TEMPLATE = UNIT.with_name("dormouse@.service")
INSTALL = ROOT / "systemd" / "install.sh"
STRANGER = 54321


def values(key, unit=UNIT):
    return [line.removeprefix(f"{key}=") for line in unit.read_text().splitlines() if line.startswith(f"{key}=")]


def test_the_unit_waits_out_a_shutdown_and_does_not_retry_wrong_settings():
    assert int(*values("TimeoutStopSec")) > SHUTDOWN_SECONDS
    assert values("RestartPreventExitStatus") == [str(UsageError.exit_code)]
    assert values("MemoryDenyWriteExecute") == []


def test_the_unit_leaves_the_process_metrics_their_files():
    assert values("ProcSubset") == []


def test_every_secret_is_a_credential_that_may_be_missing():
    loaded, defaults = ({value.split(":")[0] for value in values(key)} for key in ("LoadCredential", "SetCredential"))
    assert loaded == defaults >= {PASSWORD_VARIABLE, *map(variable_of, NAMES)}


def test_the_template_is_the_unit_with_a_home_and_settings_of_its_own():
    unit, template = (each.read_text().partition("[Service]")[2] for each in (UNIT, TEMPLATE))
    assert template.replace("-%i", "").replace("%i/", "") == unit
    assert not re.findall(r"(?:/etc/dormouse|/var/lib/dormouse|StateDirectory=dormouse)(?![-/]%i)", template)


@pytest.mark.real
@pytest.mark.parametrize(("source", "name"), [(UNIT, UNIT.name), (TEMPLATE, "dormouse@b.service")])
def test_systemd_finds_no_fault_and_an_exposure_of_two_at_most(source, name, tmp_path):
    analyze = system_program("systemd-analyze")
    unit = tmp_path / name
    unit.write_text(source.read_text().replace("/opt/dormouse/current", sys.prefix))
    succeed([analyze, "verify", "--recursive-errors=no", unit])
    succeed([analyze, "security", "--offline=true", "--threshold=20", unit])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--prefx"], "Unknown option"), (["--prefix"], "needs a value"), (["--prefix", "a b"], "only letters")],
)
def test_the_script_names_a_wrong_option(arguments, words, tmp_path):
    done = run([INSTALL, *arguments], cwd=tmp_path)
    assert (done.returncode, words in done.stderr, os.listdir(tmp_path)) == (2, True, [])


def as_the_unit(prefix, folder, **variables):
    """What systemd would start, with each credential that has no file set to the unit's default."""
    unit = prefix / "etc/systemd/system/dormouse.service"
    [account] = [line.split(":") for line in (prefix / "etc/passwd").read_text().splitlines()]
    assert [account[0]] == values("User", unit)
    folder.mkdir()
    for name, default in (value.split(":") for value in values("SetCredential", unit)):
        (folder / name).write_text(default.replace("\\n", "\n"))
    for name, path in (value.split(":") for value in values("LoadCredential", unit)):
        if os.path.exists(path):
            (folder / name).write_text(Path(path).read_text())
    variables |= dict(value.split("=") for value in values("Environment", unit))
    environment = bare_environment(account[5], CREDENTIALS_DIRECTORY=str(folder), **variables)
    return values("ExecStart", unit)[0].split(), {"env": environment, "cwd": "/", **as_user(*map(int, account[2:4]))}


@pytest.mark.real
@pytest.mark.timeout(600)
def test_an_installed_service_runs_the_operators_agents_and_outlives_an_upgrade(start_relay, nostr_tools, tmp_path):
    """One test, because an installation is slow and tests run in several processes."""
    system_program("systemd-sysusers")
    relay = start_relay("rust-nostr")
    with open_folder() as prefix, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        quick = os.environ | {"PIP_COMPILE": "false"}
        install = [INSTALL, "--prefix", prefix, "--python", SYSTEM_PYTHON]
        succeed(install, env=quick)
        wrapper, home, log = prefix / "usr/local/bin/dormouse", prefix / "var/lib/dormouse", tmp_path / "log"
        operator = {"env": bare_environment(tmp_path), "cwd": tmp_path}
        unit = prefix / "etc/systemd/system/dormouse.service"
        succeed([system_program("systemd-analyze"), "verify", "--recursive-errors=no", unit])
        assert values("Environment", unit.with_name(TEMPLATE.name)) == [f"DORMOUSE_HOME={home}-%i"]
        assert (unit.parent / "multi-user.target.wants" / unit.name).is_symlink()

        manager.bind(str(prefix / "notify"))
        manager.settimeout(60)
        (prefix / "notify").chmod(0o666)
        command, service = as_the_unit(prefix, prefix / "no-credentials", NOTIFY_SOCKET=str(prefix / "notify"))
        with started(command, log, **service) as daemon:
            assert [manager.recv(100), manager.recv(100)] == [b"READY=1", b"WATCHDOG=1"]
            keys = Keys.generate()
            spawn = [wrapper, "spawn", "pip", "--relay", relay.url, "--play-money"]
            succeed(spawn, env=bare_environment(tmp_path, DORMOUSE_NSEC=keys.nsec()), cwd=tmp_path)
            wait_for_words("Listening on", log, daemon)
            person = nostr_tools(relay.url)
            person.send_dm(keys.pubkey, "/ping service")
            assert person.wait_for_dms()[0].text == "pong service"
            succeed([wrapper, "health"], **operator)
            succeed([wrapper, "health"], **service | {"env": bare_environment(home)})
        assert daemon.returncode == 0
        assert {path.stat().st_uid for path in (home, *home.rglob("*"))} == {service["user"]} != {0}

        refused = run([wrapper, "list", "--home", home], **operator)
        assert refused.returncode == 2
        assert "sudo -u" in refused.stderr and f"DORMOUSE_HOME={home}" in refused.stderr
        assert json.loads(succeed([wrapper, "list", "--json", "--home", tmp_path / "own"], **operator)) == []
        check_that_others_go_through_sudo(prefix, wrapper, home)

        broken = run(install, env=os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)})
        assert broken.returncode != 0
        assert [agent["npub"] for agent in json.loads(succeed([wrapper, "list", "--json"], **operator))] == [keys.npub]
        before = (prefix / "opt/dormouse/current").resolve()
        succeed(install, env=quick)
        [release] = (prefix / "opt/dormouse").glob("release-*")
        assert release != before

        succeed([wrapper, "delete", "pip", "--yes"], **operator)
        (prefix / "etc/dormouse/DORMOUSE_NSEC").write_text(f"{keys.nsec()}\n")
        command, service = as_the_unit(prefix, prefix / "credentials", DORMOUSE_NOSTR__RELAYS=relay.url)
        with started(command, log, **service) as daemon:
            wait_for_words("Revived pip", log, daemon)


def check_that_others_go_through_sudo(prefix, wrapper, home):
    """A stand-in for sudo prints what it was asked, since the real one would need rules on this machine."""
    (prefix / "bin").mkdir()
    (prefix / "bin/sudo").write_text('#!/bin/sh\nprintf "%s\\n" "$DORMOUSE_HOME" "$@"\n')
    (prefix / "bin/sudo").chmod(0o755)
    environment = {"PATH": f"{prefix}/bin:{os.defpath}", "DORMOUSE_MODEL_KEY": "hush"}
    asked = succeed([wrapper, "goal", "add", "pip", "two words"], env=environment, cwd="/", **as_user(STRANGER))
    assert asked.splitlines() == [
        str(home),
        f"--user=#{home.stat().st_uid}",
        "--preserve-env=DORMOUSE_HOME,DORMOUSE_MODEL_KEY",
        "--",
        f"{prefix}/opt/dormouse/current/bin/dormouse",
        *("goal", "add", "pip", "two words"),
    ]
