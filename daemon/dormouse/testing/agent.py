"""A real agent for a test, among parts that all live in memory."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, Self

import anyio

from dormouse.base.clock import HOUR
from dormouse.base.errors import UsageError
from dormouse.config.parsing import Changes, known_key
from dormouse.config.sellers import WebService, read_service
from dormouse.host.plugins import load_plugins
from dormouse.host.skill_files import read_skill
from dormouse.host.status import settings_of
from dormouse.host.templates import Template, find_template, read_template
from dormouse.lightning.lnurl_links import PayLink, parse_target
from dormouse.nostr.threads import parent_id
from dormouse.plugins.loading import Source
from dormouse.skills.file_format import parse_skill
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.testing.crashes import POST_KINDS, Step
from dormouse.testing.machine import NAME
from dormouse.testing.model import ScriptedModel
from dormouse.testing.person import Person, as_msat
from dormouse.testing.seller import Answer, Seller
from dormouse.testing.stage import Stage
from dormouse.testing.wallet import MemoryWallet
from dormouse.work.mind.goals import NewGoal
from dormouse.work.skills import shelf

START = datetime(2029, 1, 1, tzinfo=UTC)  # a Monday

# The wallet announces each payment, so to ask it every minute would only make a day slow.
_DEFAULTS = {"owner.alerts": None, "wallet.poll_seconds": HOUR}
# The test's own relay, wallet, model and owner take the places of whatever these name.
_REPLACED = (
    "nostr.",
    "mcp.",
    "owner.npub",
    "model.kind",
    "wallet.kind",
    "wallet.url",
    "wallet.network",
    "wallet.options",
)


@dataclass(frozen=True, slots=True)
class SentPayment:
    """A payment that left a test agent's wallet."""

    to: str
    """The Lightning address of the person who got it, however the agent paid them, or a seller's URL; else empty."""
    sats: int
    """The amount, rounded down."""


class TestAgent:
    """A real, running agent on an in-memory relay, with play money, a scripted model and virtual time.

        with TestAgent("bot.py") as agent:
            assert agent.stranger().dm("hi") == ["Hello!"]

    With pytest, the fixture `dormouse_agent` takes the same arguments, and closes the agent after the test.

    Each of `plugins` is what `--plugin` takes, or a module, or a decorated function. `settings` are by key, as in
    `{"pricing.reply_sats": 5}`, or are a file such as `agent.toml`. Those that name the relays, the wallet, the kind of
    model, the owner and MCP servers are left out, and `wallet.poll_seconds` is an hour unless it is given. `sats` is
    what the wallet holds at first. Virtual time begins at `start`, by default on Monday 1 January 2029 at 00:00 UTC.

    The agent works, and its time passes, only during a call to it or to one of its people. If a plug-in or the
    model's script raises meanwhile, that call raises the same exception when it ends.

    Virtual time stands still while a plug-in waits for a thread or a socket, for at most `patience_seconds` of real
    time at a stretch. After that it runs on, and a function that has still not returned meets its deadline.
    """

    __test__ = False  # for pytest, which takes any class of such a name for tests
    _other_folders: Sequence[Path] = ()  # where else a plug-in's file may be

    def __init__(
        self,
        *plugins: Source,
        settings: Mapping[str, Any] | str | Path | None = None,
        goals: Sequence[str] = (),
        sats: int = 100_000,
        start: datetime | None = None,
        patience_seconds: float = 5,
    ) -> None:
        __tracebackhide__ = True
        start = start or START
        if start.tzinfo is None:
            raise UsageError("Give start a time zone, as in datetime(2029, 1, 1, tzinfo=UTC).")
        if not patience_seconds > 0:
            raise UsageError("patience_seconds must be above 0.")
        is_file = isinstance(settings, str | Path)
        template = read_template(find_template(Path(str(settings)))) if is_file else Template({}, ())
        changes = {**_DEFAULTS, **_usable(settings if isinstance(settings, Mapping) else template.changes)}
        every_goal: list[str | NewGoal] = [*template.goals, *([goals] if isinstance(goals, str) else goals)]
        self._plugins: Sequence[Source] = plugins
        self._stage = stage = Stage(start.timestamp(), patience_seconds)
        self._world = world = stage.world
        self.npub: str = world.keys.npub
        """The agent's public key."""
        self.model: ScriptedModel = world.model
        """Tell it what to say, and read what it was asked."""
        self.pages: dict[str, str] = world.web.pages
        """The text of each web page that the agent can read, by its URL. There are none at first."""
        self.owner: Person = Person(stage, world.owner, "owner@people.example")
        """The person whom `owner.npub` names."""
        try:
            stage.call(lambda: world.spawn(changes, every_goal))
            if sats != 0:
                self._receive(sats)
            self._start(None)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<TestAgent {'running' if self.is_running else 'not running'}>"

    @property
    def is_running(self) -> bool:
        """False after `stop` or a crash, until `restart` or `revive`."""
        return self._stage.agent is not None

    @property
    def now(self) -> datetime:
        """The virtual time, in UTC."""
        return datetime.fromtimestamp(self._stage.call(self._world.clock), UTC)

    @property
    def posts(self) -> list[str]:
        """The agent's public notes, oldest first. Its answers to mentions are in each person's `replies`."""
        notes = self._world.network.events({"kinds": POST_KINDS, "authors": [self._world.keys.pubkey]})
        return [note.content for note in notes if parent_id(note) is None]

    @property
    def payments(self) -> list[SentPayment]:
        """Every payment that has left its wallet, oldest first."""
        wallet = self._world.wallet
        sent = [(wallet.issuer_of(each.payment_hash), -each.amount_msat) for each in wallet.payments]
        return [
            SentPayment(payee.name if payee and payee is not wallet else "", amount_msat // MSAT_PER_SAT)
            for payee, amount_msat in sent
            if amount_msat > 0
        ]

    @property
    def wallet_sats(self) -> int:
        """What its wallet holds."""
        return self._world.wallet.booked_msat // MSAT_PER_SAT

    @property
    def balance_sats(self) -> int:
        """What it can spend by its own books: the wallet, less what it owes for ticks and what it has reserved."""
        return int(self.status()["balance_sats"])

    def status(self) -> dict[str, Any]:
        """As `dormouse status --json` gives it."""
        self._stage.call(self._stage.look)
        self.skip(seconds=0.001)  # for the host to write its report
        return self._stage.call(self._world.status)

    def stranger(self, address: str | None = None) -> Person:
        """A new person. Name their Lightning `address` if the agent is to pay one that its code or settings name."""
        taken = self._world.web.addresses
        link = parse_target(address or f"stranger{len(taken)}@people.example")
        if not isinstance(link, PayLink) or "@" not in link.name:
            raise UsageError("Give a Lightning address, such as shop@pay.example.")
        if link.name in taken:
            raise UsageError(f"Someone has the address {link.name} already.")
        return Person(self._stage, self._world.person(), link.name)

    def seller(self, url: str, *, price_sats: int, answer: Answer) -> Seller:
        """A service for it to buy at that URL. `answer` is the result, or a function of the inputs that gives it."""
        if not isinstance(service := read_service(url), WebService):
            raise UsageError("Give a URL. A seller on Nostr cannot be played.")
        if service.url in self._world.web.sites:
            raise UsageError(f"{service.url} has a seller already.")
        wallet = MemoryWallet(self._world.clock, service.url)
        self._world.web.sites[service.url] = seller = Seller(wallet, as_msat(price_sats), answer)
        self._world.wallet.peers.append(wallet)
        return seller

    def fund(self, sats: int) -> None:
        """Puts sats into its wallet, from nobody in particular."""
        __tracebackhide__ = True
        self._receive(sats)
        self.wait()

    def configure(self, settings: Mapping[str, Any]) -> None:
        """Changes settings, as `dormouse config` does. None puts one back to its default."""
        __tracebackhide__ = True
        self._stage.call(partial(self._world.machine.registry.change_settings, NAME, _usable(settings)))
        self._stage.call(self._stage.look, then_wait=True)

    def add_skill(self, skill: str | Path | Mapping[str, Any]) -> None:
        """Adds the skill in a file, or one given as that file's JSON object. It replaces a skill of the same name."""
        __tracebackhide__ = True
        parsed = parse_skill(json.dumps(skill)) if isinstance(skill, Mapping) else read_skill(Path(skill))
        registry = self._world.machine.registry

        def save() -> None:
            settings, _ = settings_of(registry.home, registry.get(NAME))
            with registry.changing(NAME) as tx:
                shelf.save(tx, parsed, settings.schedule.timezone, registry.now(), replacing=parsed.name)
            self._stage.look()

        self._stage.call(save, then_wait=True)

    def skip(self, *, days: float = 0, hours: float = 0, minutes: float = 0, seconds: float = 0) -> None:
        """Lets that much virtual time pass. The agent does all that falls due meanwhile."""
        __tracebackhide__ = True
        span = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
        if span <= timedelta():
            raise UsageError("Say how far to skip ahead, as in skip(days=1).")
        self._stage.run(partial(anyio.sleep, span.total_seconds()))

    def wait(self) -> None:
        """Lets the agent finish the work that it can do now, as after messages that were sent with `wait=False`.

        That takes a few virtual seconds, and at most ten virtual minutes. Every method that waits does the same.
        """
        __tracebackhide__ = True
        self._stage.call(lambda: None, then_wait=True)

    def stop(self) -> None:
        """Stops the agent as Ctrl-C would. What people send meanwhile waits on the relay."""
        __tracebackhide__ = True
        self._stage.stop()

    def crash(self) -> None:
        """Kills the agent as `kill -9` would: from this instant it writes, sends and pays nothing.

        A plug-in's code can call this too, say from a mock, and then it does not return. Unlike a real kill, it lets
        `finally` blocks run, and another thread goes on until it next calls the agent.
        """
        self._stage.crash()

    @contextmanager
    def crash_after(self, step: Step | int, *, power_cut: bool = False) -> Iterator[None]:
        """Kills the agent within the block, when a step has had its effect but the agent has not yet noted that.

        `step` is "payment", "model" (it has answered), "dm" or "post" (a relay has it); AssertionError is raised if
        none came. A number counts steps of every kind, writes to the database too, so a test can try 1, 2, 3 and so
        on; if there are fewer, the crash comes at the end of the block. A `power_cut` also undoes unsynced writes.
        """
        __tracebackhide__ = True
        stage = self._stage
        if not self.is_running:
            raise UsageError("The agent is not running, so it cannot crash. Restart it first.")
        stage.steps.kill_after(step)
        stage.loses_power = power_cut
        try:
            yield
            if stage.steps.is_armed and isinstance(step, str):
                raise AssertionError(f'The agent did not crash, since it took no "{step}" step in the block.')
            if stage.steps.is_armed:
                self.crash()
        finally:
            stage.steps.disarm()
            stage.loses_power = False

    def restart(self, *, plugins: Sequence[Source] | None = None) -> None:
        """Starts the agent again on the same disk, after stopping it if it runs, and lets it catch up.

        It has the same plug-ins unless others are given. One that is a file is run afresh, and loses its variables.
        """
        __tracebackhide__ = True
        self.stop()
        self._start(plugins)

    def revive(self, *, plugins: Sequence[Source] | None = None) -> None:
        """As `restart`, but on a new machine, with only its key and what it has saved on the relay."""
        __tracebackhide__ = True
        self.stop()
        machine = self._stage.call(self._world.new_machine)
        self._stage.run(machine.revive)
        self._world.machine = machine
        self._start(plugins)

    def close(self) -> None:
        """Ends the agent and deletes its files. What it sent and paid can still be read."""
        self._stage.close()

    def _receive(self, sats: int) -> None:
        self._stage.call(partial(self._world.wallet.receive, as_msat(sats) // MSAT_PER_SAT))

    def _start(self, plugins: Sequence[Source] | None) -> None:
        __tracebackhide__ = True
        if plugins is not None:
            self._plugins = [plugins] if isinstance(plugins, str) else plugins
        self._world.plugins = load_plugins([_located(each, self._other_folders) for each in self._plugins])
        self._stage.start()


def _located(plugin: Source, folders: Sequence[Path]) -> Source:
    if isinstance(plugin, str | Path) and Path(plugin).suffix == ".py" and not Path(plugin).exists():
        return next((folder / plugin for folder in folders if (folder / plugin).is_file()), plugin)
    return plugin


def _usable(settings: Changes) -> Changes:
    changes = {known_key(key): value for key, value in settings.items()}
    return {key: value for key, value in changes.items() if not key.startswith(_REPLACED)}
