"""Follows a page as its reader would, with the installed command, among stand-ins on loopback."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from dormouse.base.clock import system_clock
from dormouse.sandbox.relay import EmbeddedRelay, serve_relay
from dormouse.sandbox.visitor import Visitor
from tests.manual.pages import INTERRUPT, Pay, Run, Save, Script, Talk, shows, steps
from tests.model import services
from tests.support.command import PATIENCE_SECONDS, PROGRAM, Command, wait_until
from tests.support.ecash_node import ecash_node
from tests.support.real.server import free_port
from tests.support.real.tools import absent, bare_environment
from tests.support.routstr import announcement
from tests.support.scripted_http import scripted_server

ROOT = Path(__file__).parents[2]
_DAEMON = re.compile(r"\bdormouse run\b(?!.*--(once|help))")
_ONLY_LOOKS = re.compile(r"dormouse (status|list|ledger|history|health|doctor)\b")
_ADDRESS = re.compile(r"\b(?:wss?|https?|socks5h?)://[^\s/\"'`)]+|\b[\w.-]+@[\w-]+\.[\w.]+")
_INVOICE = re.compile(r"\bln(?:bc|tb)\w{100,}")
_TOKEN = re.compile(r"token is shown only this once:\s+(\w+)")
# Each command has a shell of its own, which takes up the folder and the variables that the one before it left.
_SHELL = """set -eo pipefail
[ ! -e ~/.shell ] || source ~/.shell
trap '{ export -p; printf "cd %q\\n" "$PWD"; } >~/.shell' EXIT
"""


class Reader(ExitStack):
    """`lnbits` and `mint` are functions that give those servers, so that only a page that names one starts it."""

    def __init__(self, folder, lnbits=None, mint=None, patience_seconds=PATIENCE_SECONDS):
        super().__init__()
        self._folder, self._lnbits, self._mint, self._patience_seconds = folder, lnbits, mint, patience_seconds
        self._running = {}  # each machine's daemon
        self._people = {}
        self._unread = defaultdict(list)
        self._invoice = None
        self._stand_ins = {}

    def __exit__(self, *_):
        """The servers are not told of a failure, since they would raise their own cancellation in its place."""
        super().__exit__(None, None, None)

    def follow(self, markdown):
        self._set_up(markdown)
        for step in steps(markdown):
            match step:
                case Run():
                    self._run(step)
                case Save(name, text):
                    path = self._machine("") / name
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(self._localized(text))
                case Script(text):
                    (self._machine("") / "example.py").write_text(self._localized(text))
                    self._run(Run("python example.py"))
                case Talk(lines):
                    self._talk(lines)
                case Pay():
                    payer = self._lnbits().new_wallet()
                    self._lnbits().credit(payer, 1_000_000)
                    self._lnbits().pay(payer, self._invoice)

    def _set_up(self, markdown):
        if "curl " in markdown and not shutil.which("curl", path=os.defpath):
            absent("curl is missing")
        self._portal = self.enter_context(start_blocking_portal())
        self._relay = EmbeddedRelay(system_clock)
        self._relay_url = self._serve(serve_relay(self._relay))
        model = self._serve(scripted_server(services.stand_in(services.SERVICES["ollama"])))
        public, console, metrics = (str(free_port()) for _ in range(3))
        self._stand_ins = {
            "make demo": "dormouse demo",  # the target would install into the checkout first
            "wss://nos.lol": self._relay_url,
            "wss://relay.primal.net": self._serve(serve_relay(EmbeddedRelay(system_clock))),
            "http://localhost:11434": model.url,
            "llama3.2": services.NAME,
            "https://example.com": f"http://127.0.0.1:{public}",
            "8080": public,
            "8090": console,
            "9464": metrics,
            "YOUR_NPUB": self._owner.npub,
        }
        if "https://lnbits.example.com" in markdown:
            self._stand_ins["https://lnbits.example.com"] = self._lnbits().url
            self._stand_ins["YOUR_LNBITS_KEY"] = self._lnbits().new_wallet().admin_key
            self._stand_ins["ANOTHER_LNBITS_KEY"] = self._lnbits().new_wallet().admin_key
        if "https://mint.example.com" in markdown:
            self._set_up_ecash()
        self._ours = {*self._stand_ins.values(), *(f"http://127.0.0.1:{port}" for port in (console, metrics))}

    def _set_up_ecash(self):
        mint_url = self._mint().url
        node = self._serve(ecash_node(mint_url))
        self._portal.call(self._relay.add, announcement([node.url], time.time(), mints=[mint_url]))
        self._stand_ins["https://mint.example.com"] = mint_url
        self._stand_ins["https://node.example.com"] = node.url.removesuffix("/v1")

    def _serve(self, server):
        return self.enter_context(self._portal.wrap_async_context_manager(server))

    @cached_property
    def _owner(self):
        return self._visitor("").keys

    def _visitor(self, agent_pubkey):
        return Visitor(self._relay, self._relay_url, agent_pubkey, system_clock)

    def _localized(self, text):
        text = _replaced(text, self._stand_ins | ({"INVOICE": self._invoice} if self._invoice else {}))
        outside = set(_ADDRESS.findall(text)) - self._ours
        assert not outside, f"{outside} has no stand-in, and tests reach only their own servers"
        return text

    def _as_written(self, printed):
        """Also notes the latest invoice, and a hook's token."""
        if token := _TOKEN.search(printed):
            self._stand_ins["YOUR_TOKEN"] = token[1]
        self._invoice = [self._invoice, *_INVOICE.findall(printed)][-1]
        written = {real: shown for shown, real in self._stand_ins.items() if "://" in real or real.isdigit()}
        return _replaced(printed.replace(str(self._folder / "you"), "/home/you"), written)

    def _machine(self, name):
        """Its user's home folder, which also stands for the checkout."""
        folder = self._folder / (name or "you")
        if not folder.exists():
            folder.mkdir(parents=True)
            (folder / ".venv").symlink_to(sys.prefix)
            for part in ("config", "examples"):
                if (ROOT / part).exists():
                    shutil.copytree(ROOT / part, folder / part)
        return folder

    def _run(self, step):
        command = self._localized(step.command)
        shown, interrupt, after = (step.output or "").partition(INTERRUPT)
        if not (interrupt or (_DAEMON.search(command) and step.code == 0)):
            self._run_to_the_end(step, command)
            return
        if _DAEMON.search(command) and (earlier := self._running.pop(step.machine, None)):
            earlier.interrupt()
        process = self._start(step.machine, f"exec env {command}")
        shown = "... Listening on" if step.output is None else shown

        def has_shown_it():
            has_ended = process.has_ended()
            is_shown = shows(f"{shown} ...", self._as_written(process.output()))
            assert is_shown or not has_ended, _mismatch(step.command, shown, self._as_written(process.output()))
            return is_shown

        self._wait(has_shown_it, lambda: _mismatch(step.command, shown, self._as_written(process.output())))
        if interrupt:
            process.interrupt()
            printed = self._as_written(process.output())
            assert shows(f"{shown} ... {after}", printed), _mismatch(step.command, step.output, printed)
        else:
            self._running[step.machine] = process

    def _run_to_the_end(self, step, command):
        failure = None

        def goes_as_shown():
            nonlocal failure
            process = self._start(step.machine, command)
            code, printed = process.wait(), self._as_written(process.output())
            failure = f"exit code {code}; {_mismatch(step.command, step.output, printed)}"
            return code == step.code and (step.output is None or shows(step.output, printed))

        if _ONLY_LOOKS.match(command) and step.machine in self._running:
            self._wait(goes_as_shown, lambda: failure)  # a person is slower than the daemon, and this is not
        else:
            assert goes_as_shown(), failure

    def _start(self, machine, command):
        folder = self._machine(machine)
        path = os.pathsep.join([str(PROGRAM.parent), os.defpath])
        environment = bare_environment(folder, PATH=path, TMPDIR=str(folder), PYTHONUNBUFFERED="1")
        process = _Process(_SHELL + command, folder, environment)
        self.callback(process.kill)
        return process

    def _talk(self, lines):
        agents = {row["name"]: row["pubkey"] for row in self._agents()}
        addressee = next(agents[speaker] for speaker, _ in lines if speaker in agents)
        person = None
        for speaker, text in lines:
            if speaker in agents:
                person = person or self._latest_person
                said = self._as_written(self._next_dm(person))
                assert shows(text, said), _mismatch(f"{speaker}>", text, said)
                continue
            if (speaker, addressee) not in self._people:
                self._people[speaker, addressee] = visitor = self._visitor(addressee)
                visitor.keys = self._owner if speaker == "you" else visitor.keys
            person = self._latest_person = self._people[speaker, addressee]
            self._portal.call(person.write, self._localized(text))

    def _agents(self):
        home = self._machine(next(reversed(self._running), "")) / ".local/share/dormouse"
        return Command(home).json("list")

    def _next_dm(self, person):
        def unread():
            self._unread[person] += self._portal.call(person.unread)
            return self._unread[person]

        return self._wait(unread, "the agent sent no DM").pop(0)

    def _wait(self, look, explain):
        return wait_until(look, explain, seconds=self._patience_seconds)


class _Process:
    def __init__(self, script, folder, environment):
        self._log = folder.with_name(f"{len(list(folder.parent.glob('*.log')))}.log")
        with self._log.open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._process = subprocess.Popen(
                ["bash", "-c", script], cwd=folder, env=environment, start_new_session=True, **streams
            )

    def output(self):
        return self._log.read_text(encoding="utf-8", errors="replace")

    def has_ended(self):
        return self._process.poll() is not None

    def wait(self):
        return self._process.wait(PATIENCE_SECONDS)

    def interrupt(self):
        self._signal(signal.SIGINT)
        self.wait()

    def kill(self):
        self._signal(signal.SIGKILL)
        self.wait()

    def _signal(self, number):
        if not self.has_ended():
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)


def _replaced(text, replacements):
    choices = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(rf"\b(?:{choices})\b", lambda found: replacements[found[0]], text)


def _mismatch(command, shown, printed):
    return f"for `{command}` the page shows:\n{shown}\nbut it printed:\n{printed}"
