"""The manifests against Kubernetes's own schemas, and their pod's command for real. No cluster runs here."""

import json

import httpx
import pytest
import yaml

from tests.deploy.aids import ROOT, run
from tests.operation.aids import metrics_url
from tests.support.command import Command
from tests.support.real.tools import tool

MANIFESTS = ROOT / "deploy/kubernetes.yaml"
SERVICE, STATEFUL_SET = yaml.safe_load_all(MANIFESTS.read_text())
POD = STATEFUL_SET["spec"]["template"]
[CONTAINER] = POD["spec"]["containers"]
VARIABLES = {variable["name"]: variable["value"] for variable in CONTAINER["env"]}
MOUNTS = {mount["name"]: mount["mountPath"] for mount in CONTAINER["volumeMounts"]}


def test_its_parts_agree_where_a_schema_cannot_tell():
    [claim] = STATEFUL_SET["spec"]["volumeClaimTemplates"]
    [port] = CONTAINER["ports"]
    assert set(MOUNTS) == {claim["metadata"]["name"], *(volume["name"] for volume in POD["spec"]["volumes"])}
    assert VARIABLES["DORMOUSE_HOME"].startswith(f"{MOUNTS[claim['metadata']['name']]}/")
    assert VARIABLES["CREDENTIALS_DIRECTORY"] == MOUNTS["secrets"]
    assert VARIABLES["DORMOUSE_METRICS"] == f"0.0.0.0:{port['containerPort']}"
    assert POD["spec"]["terminationGracePeriodSeconds"] > int(VARIABLES["DORMOUSE_SHUTDOWN_SECONDS"])
    assert POD["metadata"]["labels"] == SERVICE["spec"]["selector"] == STATEFUL_SET["spec"]["selector"]["matchLabels"]
    assert f"USER {POD['spec']['securityContext']['runAsUser']}:" in (ROOT / "Dockerfile").read_text()


@pytest.mark.real
@pytest.mark.parametrize(("probe", "is_valid"), [("livenessProbe", True), ("livelinessProbe", False)])
def test_the_schemas_pass_it_and_would_catch_a_slip(probe, is_valid, tmp_path):
    (tmp_path / "pod.yaml").write_text(MANIFESTS.read_text().replace("livenessProbe", probe))
    done = run([tool("kubernetes/bin/kubernetes-validate"), "--strict", tmp_path / "pod.yaml"])
    assert (done.returncode == 0, done.stdout.count("passed for resource")) == (is_valid, 1 + is_valid), done.stdout


@pytest.mark.real
def test_the_pod_answers_its_probes_takes_the_secret_and_logs_json(start_relay, tmp_path):
    (tmp_path / "DORMOUSE_MODEL_KEY").write_text("shared-key")
    here = {"CREDENTIALS_DIRECTORY": tmp_path, "DORMOUSE_METRICS": "127.0.0.1:0"}
    variables = {name: value for name, value in (VARIABLES | here).items() if name != "DORMOUSE_HOME"}
    assert CONTAINER["args"][0] == "run"
    with Command(tmp_path / "home", **variables) as pod:
        daemon = pod.start(*CONTAINER["args"][1:])
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert CONTAINER[probe]["httpGet"]["port"] == CONTAINER["ports"][0]["name"]
            httpx.get(
                metrics_url(daemon) + CONTAINER[probe]["httpGet"]["path"], trust_env=False, timeout=60
            ).raise_for_status()
        pod.run("spawn", "pip", "--relay", start_relay("rust-nostr").url, "--play-money")
        assert daemon.listening().stop() == 0

    records = [json.loads(line) for line in daemon.log().splitlines()]
    assert {"level": "info", "agent": "pip", "message": "Stopped"}.items() <= records[-1].items()
    assert "shared-key" in (pod.home / "agents/pip/secrets.json").read_text()
