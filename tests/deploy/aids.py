"""Aids for running installed copies of Dormouse as other users than root."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.real.tools import absent

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_PYTHON = "/usr/bin/python3"  # one under a home folder is out of other users' reach


@contextmanager
def open_folder():
    """A temporary folder that other users can enter, which pytest's own is not."""
    if os.geteuid() != 0:
        absent("only root can install for another user")
    fit = "import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))"
    if not shutil.which(SYSTEM_PYTHON) or run([SYSTEM_PYTHON, "-c", fit]).returncode:
        absent(f"{SYSTEM_PYTHON} is not 3.11 to 3.13 with venv (Debian: python3-venv)")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def run(command, **options):
    words = [str(word) for word in command]
    return subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=280, **options)


def succeed(command, **options):
    done = run(command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_user(uid, gid=None):
    return {"user": uid, "group": uid if gid is None else gid, "extra_groups": []}


@contextmanager
def started(command, log, **options):
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


def wait_for_words(words, log, process):
    deadline = time.monotonic() + 60
    while words not in log.read_text():
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)
