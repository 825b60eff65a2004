"""The installed `dormouse` command, and the daemons that it starts.

with Command(tmp_path / "home", DORMOUSE_LNBITS_KEY=key) as dormouse:
    pubkey = dormouse.json("spawn", "pip", "--relay", relay.url, "--lnbits", lnbits.url)["pubkey"]
    daemon = dormouse.start()
    dormouse.wait_for_status("pip", state="active")
    assert daemon.stop() == 0

Calls block. `in_background` gives blocking tests the async servers of this folder.
"""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from tests.support.real.tools import bare_environment

PROGRAM = Path(sys.executable).with_name("dormouse")
PATIENCE_SECONDS = 120  # reached only by a failure, so it can allow for a very busy machine
LOG_TAIL_CHARS = 4000


def wait_until(look, explain="", *, seconds=PATIENCE_SECONDS, every=0.05):
    """The first true value of `look()`. `explain` is text, or a function that gives some, for the failure."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"not within {seconds} s: {explain() if callable(explain) else explain}"
        time.sleep(every)
    return found


@contextmanager
def in_background(async_context_manager):
    """Enters it on an event loop in another thread."""
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(async_context_manager) as value:
        yield value


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str


class Command:
    """Runs on one home, in a bare environment plus `variables`. Leaving the block kills its daemons.

    `run`, `json` and `start` take more variables as capital keywords; None removes one.
    """

    def __init__(self, home, **variables):
        self.home = Path(home)
        self.home.parent.mkdir(parents=True, exist_ok=True)
        self.environment = bare_environment(self.home.parent, DORMOUSE_HOME=str(self.home), **variables)
        self.daemons = []

    def run(self, *words, code=0, input="", **variables):
        """Fails the test unless it exits with `code`. None accepts any."""
        result = self._execute([str(word) for word in words], input, self._environment(variables))
        assert code in (None, result.code), f"dormouse {words[:2]} exited with {result.code}:\n{result.err}"
        return result

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).out)

    def start(self, *words, **variables):
        """`dormouse run`, in the background. It returns at once."""
        log_file = self.home.with_name(f"{self.home.name}-daemon-{len(self.daemons)}.log")
        with log_file.open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen([PROGRAM, "run", *map(str, words)], env=self._environment(variables), **streams)
        self.daemons.append(Daemon(process, log_file))
        return self.daemons[-1]

    def wait_for_status(self, agent, **expected):
        """The agent's status, once it has these values."""
        status = {}

        def look():
            status.update(self.json("status", agent))
            return all(status[key] == value for key, value in expected.items())

        def explain():
            return f"{expected} in {status}\n{self.daemons[-1].tail() if self.daemons else ''}"

        wait_until(look, explain, every=0.3)  # each look is a process, which takes time from the daemon
        return status

    def _environment(self, variables):
        return {name: str(value) for name, value in (self.environment | variables).items() if value is not None}

    def _execute(self, words, input, environment):
        done = subprocess.run(
            [PROGRAM, *words],
            input=input,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE_SECONDS,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for daemon in self.daemons:
            daemon.kill()


class Daemon:
    def __init__(self, process, log_file):
        self.process = process
        self.log_file = log_file

    def log(self):
        return self.log_file.read_text(encoding="utf-8", errors="replace")

    def tail(self):
        return self.log()[-LOG_TAIL_CHARS:]

    def wait_for_log(self, text, count=1):
        """Returns the daemon, so that it can follow `start`."""

        def look():
            ended = self.process.poll() is not None
            found = self.log().count(text) >= count
            assert found or not ended, f"the daemon ended without {text!r}:\n{self.tail()}"
            return found

        wait_until(look, lambda: f"{text!r} in:\n{self.tail()}", every=0.01)
        return self

    def listening(self, relays=1):
        return self.wait_for_log("Listening on", relays)

    def terminate(self):
        self.process.send_signal(signal.SIGTERM)

    def wait(self):
        """The exit code."""
        return self.process.wait(PATIENCE_SECONDS)

    def stop(self):
        self.terminate()
        return self.wait()

    def kill(self):
        self.process.kill()
        return self.wait()

    def peak_memory_mib(self):
        """Linux only."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) / 1024
