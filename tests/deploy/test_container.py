"""The Dockerfile and the compose file. No engine builds the image here: see dockerfile.py."""

import json
import os
import shutil
import sys

import pytest

from dormouse.host.host import SHUTDOWN_SECONDS
from dormouse.nostr.keys import Keys
from dormouse.web.ports import Ports
from tests.deploy.aids import ROOT, open_folder, run, started, succeed, wait_for_words
from tests.deploy.dockerfile import Image
from tests.support.real.tools import bare_environment, tool

pytestmark = pytest.mark.real

RUN_OR_WAIT = ROOT / "deploy" / "run-or-wait.sh"


def composed(folder, *, with_example, choices=None):
    shutil.copytree(ROOT / "deploy", folder / "deploy", ignore=shutil.ignore_patterns("dormouse.env", ".env"))
    if with_example:
        shutil.copy(folder / "deploy/dormouse.env.example", folder / "deploy/dormouse.env")
        shutil.copy(folder / "deploy/.env.example", folder / "deploy/.env")
    if choices:
        (folder / "deploy/.env").write_text(choices)
    command = [tool("compose/bin/docker-compose"), "-f", folder / "deploy/compose.yaml", "config", "--format=json"]
    return json.loads(succeed(command, env=bare_environment(folder)))["services"]


def test_hadolint_finds_nothing():
    succeed([tool("hadolint/bin/hadolint"), "--failure-threshold=style", ROOT / "Dockerfile"])


def test_compose_needs_no_environment_file_keeps_the_home_and_waits_out_a_shutdown(tmp_path):
    services = composed(tmp_path, with_example=False)
    service = services.pop("dormouse")
    assert {name: other["scale"] for name, other in services.items()} == {"caddy": 0}
    assert int(service["stop_grace_period"].removesuffix("s")) > SHUTDOWN_SECONDS
    assert [(volume["type"], volume["target"]) for volume in service["volumes"]] == [("volume", "/data")]


def test_a_domain_puts_caddy_in_front_and_nothing_else_faces_the_world(tmp_path):
    choices = "DORMOUSE_DOMAIN=example.com\nCOMPOSE_PROFILES=lnbits,ollama\n"
    services = composed(tmp_path, with_example=True, choices=choices)
    ours, caddy = services["dormouse"]["environment"], services["caddy"]
    ports = Ports.parse(
        listen=ours["DORMOUSE_LISTEN"], public_url=ours["DORMOUSE_PUBLIC_URL"], metrics=ours["DORMOUSE_METRICS"]
    )

    assert (set(services), caddy["scale"]) == ({"dormouse", "caddy", "lnbits", "ollama"}, 1)
    assert ports.public_url == "https://example.com"
    assert caddy["environment"] == {
        "DORMOUSE_DOMAIN": "example.com",
        "DORMOUSE_UPSTREAM": f"dormouse:{ports.public[1]}",
    }
    assert os.path.isfile(caddy["volumes"][0]["source"])
    assert {name for name, each in services.items() for port in each.get("ports", ()) if "host_ip" not in port} == {
        "caddy"
    }
    assert all(any(volume["type"] == "volume" for volume in each["volumes"]) for each in services.values())
    assert f"lnbits=={services['lnbits']['image'].rpartition(':v')[2]}" in (ROOT / "requirements/lnbits.in").read_text()


@pytest.mark.timeout(600)
def test_the_dockerfile_gives_an_agent_that_the_environment_alone_makes_and_revives(start_relay, nostr_tools, tmp_path):
    relay, keys, log = start_relay("rust-nostr"), Keys.generate(), tmp_path / "log"
    service = composed(tmp_path, with_example=True)["dormouse"]
    variables = service["environment"] | {"DORMOUSE_NSEC": keys.nsec(), "DORMOUSE_NOSTR__RELAYS": relay.url}
    variables |= dict.fromkeys(("DORMOUSE_LISTEN", "DORMOUSE_METRICS"), "127.0.0.1:0")  # no container's network here
    with open_folder() as folder:
        image = Image(folder)
        container, health = image.process(**variables), image.exec_forms["HEALTHCHECK"]
        assert container["user"] != 0
        assert run(health, **container).returncode == 1

        for entry, first_words in (
            (image.exec_forms["ENTRYPOINT"] + image.exec_forms["CMD"], "spawned pip"),
            (service["entrypoint"], "Revived pip"),
        ):
            with started(entry, log, **container) as daemon:
                wait_for_words("Listening on", log, daemon)
                assert first_words in log.read_text()
                succeed(health, **container)
                person = nostr_tools(relay.url)
                person.send_dm(keys.pubkey, "/ping container")
                assert person.wait_for_dms()[0].text == "pong container"
            assert (daemon.returncode, "Stopped" in log.read_text()) == (0, True)
            assert (image.volume / "dormouse.db").exists()
            succeed(["find", image.volume, "-mindepth", "1", "-delete"])


def environment(folder, **variables):
    path = f"{os.path.dirname(sys.executable)}:{os.defpath}"
    return bare_environment(folder, PATH=path, DORMOUSE_HOME=str(folder / "home"), **variables)


def test_after_wrong_settings_the_container_waits_unhealthy_until_it_is_stopped(tmp_path):
    log, variables = tmp_path / "log", environment(tmp_path, DORMOUSE_NSEC="not a key")
    with started([RUN_OR_WAIT], log, env=variables) as container:
        wait_for_words("Mend the settings", log, container)
        assert run(["dormouse", "health"], env=variables).returncode == 1
        assert container.poll() is None
    assert container.returncode == 2


def test_any_other_failure_ends_the_container_so_that_it_is_restarted(tmp_path):
    assert run([RUN_OR_WAIT, "nobody"], env=environment(tmp_path)).returncode == 6
