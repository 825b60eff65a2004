"""The first release, for a column beside today's. It runs on today's libraries, so that only our own code differs."""

import compileall
import io
import json
import os
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path

from benchmarks.rig import Subject
from dormouse.nostr.keys import Keys
from tests.support.real.lnbits import Lnbits

COMMIT = "6325d40"
ROOT = Path(__file__).resolve().parent.parent

# Its own code makes its homes, since it cannot open today's.
_MAKE_HOME = """
import json, pathlib, sys, types
from benchmarks.homes import make_home
path, count, relay_url, lnbits_url, admin_keys = json.load(sys.stdin)
wallets = (types.SimpleNamespace(admin_key=key) for key in admin_keys)
lnbits = lnbits_url and types.SimpleNamespace(url=lnbits_url, new_wallet=wallets.__next__)
print(*(keys.nsec() for keys in make_home(pathlib.Path(path), count, relay_url, lnbits)))
"""


@cache
def source() -> Path:
    folder = ROOT / ".tools" / COMMIT
    if not (folder / ".ready").exists():
        archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True, check=False)
        if archive.returncode:
            sys.exit(f"This clone lacks the commit {COMMIT}. Run `git fetch --unshallow`, or pass --no-release.")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        compileall.compile_dir(folder / "daemon", quiet=1)
        (folder / ".ready").touch()
    return folder


def make_home(path: Path, count: int, relay_url: str, lnbits: Lnbits | None = None) -> list[Keys]:
    admin_keys = [lnbits.new_wallet().admin_key for _ in range(count)] if lnbits else []
    made = subprocess.run(
        [sys.executable, "-c", _MAKE_HOME],
        input=json.dumps([str(path), count, relay_url, lnbits and lnbits.url, admin_keys]),
        cwd=source(),
        env=os.environ | {"PYTHONPATH": str(source() / "daemon")},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return list(map(Keys.parse, made.stdout.split()))


def daemon(folder: Path, listeners: int = 1) -> Subject:
    """Its home is `home` in that folder."""
    command = [sys.executable, "-m", "dormouse", "run"]
    return Subject(folder, command, listeners, PYTHONPATH=str(source() / "daemon"))
