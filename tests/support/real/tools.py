"""Where `make tools` puts the outside programs, and what a test does when one is absent."""

import os
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
TOOLS = HERE.parents[2] / ".tools"


def absent(reason):
    """Skip the test; in CI fail it, so that a broken set-up cannot pass for a green run."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def tool(path, installer="make tools"):
    """The file or folder at `path` under `.tools/`."""
    if not (TOOLS / path).exists():
        absent(f".tools/{path} is missing: run `{installer}`")
    return TOOLS / path


def system_program(name):
    """A program that comes from the system, such as systemd-analyze."""
    return shutil.which(name) or absent(f"{name} is not on PATH")


def bare_environment(folder, **variables):
    """An environment with none of the developer's proxies, keys or settings. It downloads no search model."""
    return {"PATH": os.defpath, "HOME": str(folder), "LANG": "C.UTF-8", "HF_HUB_OFFLINE": "1", **variables}


def node_script(name, folder):
    """The command and environment that run one of this folder's scripts on the locked npm packages."""
    command = [tool("node/bin/node"), HERE / name]
    return command, bare_environment(folder, NODE_PATH=str(tool("npm/node_modules")))
