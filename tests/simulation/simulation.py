"""What actions and checks share during one run."""

import random
from collections import Counter
from contextlib import contextmanager

import anyio

from dormouse.base.waiting import Changes
from dormouse.config.parsing import apply
from dormouse.config.settings import Sections
from dormouse.nostr import kinds
from tests.simulation import internals, plugin, prices
from tests.simulation.bank import LIGHTNING_ADDRESS, Bank
from tests.simulation.cast import Correspondent
from tests.simulation.duties import Duties
from tests.simulation.lives import Lives
from tests.simulation.model import RENT, ScriptedModel
from tests.simulation.owner import Owner
from tests.simulation.provider import Provider
from tests.simulation.skills import SKILLS, Buyers
from tests.simulation.troubles import Troubles


class Simulation:
    def __init__(self, world, seed, pricing, report):
        self.pricing = pricing
        self.world = world
        self.rng = random.Random(f"actions {seed}")
        self.note, self.count, self.require, self.excuse = report.note, report.count, report.require, report.excuse
        self.clock = world.machine.clock  # the daemon's, on whichever machine it runs
        self.model = world.model = ScriptedModel(self)
        self.lives = Lives(self)
        self.provider = Provider(self)
        world.web.node = self.provider if pricing == prices.PREPAID else None
        self.bank = Bank(self, seed)
        self.approver = Owner(self, seed)
        self.buyers = Buyers(self, seed)
        self.duties = Duties(self)
        self.non_payer = Correspondent(world, "eve", [])  # is owed nothing, so is not among `people`
        self.late_payer = Correspondent(world, "fay", [])  # orders once, and pays only in the calm
        self.scope = anyio.CancelScope()  # of the scenario
        self.troubles = Troubles()
        self.checks = []
        self.relays = []  # the agent's own
        self.people = []  # the owner first
        self.messages = []
        self.answers = None  # by message, once the run has ended
        self.settings = None
        self.arrivals = {}  # (relay, event id) -> when the relay first stored it
        self.days_begun_early = set()  # the daemon's clock showed this day, and was then set back
        self.clock_jumps = []  # when, and what the daemon's clock showed then
        self.has_plugin = False
        self.market = None  # the mint and its customers, in a life on ecash
        self.name = self.trade = self.other = None  # in the market: its name, the Market, and the other agent
        self.work = None  # the actions that faults of the machine interrupt, if not the usual ones
        self.is_calm = False
        self._faulty = set()
        self._refuses_state = False
        self._calmed = Changes()
        world.network.relays.clear()

    @property
    def owner(self):
        return self.people[0]

    def tell(self, hook, *arguments):
        for check in self.checks:
            getattr(check, hook)(*arguments)

    def run_the_plugin(self):
        """Before `spawn`."""
        self.has_plugin = True
        self.count("runs with a plug-in")
        internals.name_plugin(self.world, plugin.handler_for(self))

    def spawn(self, settings, goals=(), rent_hours=None):
        settings = prices.SETTINGS[self.pricing] | settings
        self.settings = Sections(**apply({}, settings))
        for relay in self.world.network.relays.values():
            self._watch_arrivals(relay)
        own = {"nostr.relays": [relay.url for relay in self.relays], "owner.npub": self.owner.keys.npub}
        self.world.spawn(own | settings | {"profile.lud16": LIGHTNING_ADDRESS}, goals)
        if rent_hours:
            internals.add_goal(self.world.machine, RENT, f"every {rent_hours} hours")
        for definition in SKILLS:
            internals.add_skill(self.world.machine, definition)
        self.world.tasks.start_soon(self.lives.run)

    def for_a_while(self, part, fault, seconds, words):
        """Keeps the context manager `fault` entered for that long, or until the calm. A part has one at a time."""

        async def last():
            with self.troubles.faulty(part), fault:
                await self._calmed.wait_until(lambda: self.is_calm, seconds)
            self._faulty.remove(part)
            self.note(f"over: {words}")

        if part not in self._faulty:
            self._faulty.add(part)
            self.note(f"for {seconds:.0f} s: {words}")
            self.world.tasks.start_soon(last)

    @contextmanager
    def state_refused(self):
        self._refuses_state = True
        yield
        self._refuses_state = False

    @property
    def is_faultless(self):
        return not self._faulty

    def calm_down(self):
        self.note("the calm begins")
        self.is_calm = True
        self.lives.crash = None
        self.model.chokes = False
        self.buyers.pay_late()
        self._calmed.notify()

    def head_on(self, relay):
        """The position of the snapshot that this relay holds, or None."""
        return internals.head_on(relay, self.world.keys)

    def _watch_arrivals(self, relay):
        add = relay.add

        def watched(event):
            if self._refuses_state and event.kind == kinds.AGENT_STATE:
                return False, "error: not now"
            accepted, words = add(event)
            if accepted and not words:
                self.arrivals[relay, event.id] = anyio.current_time()
                self.note(f"{relay.url} stores {event.id[:8]}, kind {event.kind}")
                self.approver.notice(relay, event)
                self.buyers.notice(relay, event)
                if event.pubkey == self.world.keys.pubkey or self.lives.has_written(event):
                    self.lives.step("an event")
            return accepted, words

        relay.add = watched


class Report:
    """What a run did and found. Two runs of one seed give equal reports."""

    def __init__(self):
        self.trace = []
        self.counts = Counter()
        self.excuses = Counter()
        self.failures = []  # (rule, words)

    def note(self, words):
        self.trace.append((anyio.current_time(), words))

    def count(self, what, amount=1):
        self.counts[what] += amount

    def require(self, holds, rule, words):
        if not holds:
            self.note(f"FAILED {rule}: {words}")
            self.failures.append((rule, str(words)))
        return bool(holds)

    def excuse(self, excuse, rule, words):
        """The rule is broken. That fails the run, unless `excuses.py` has found an excuse."""
        if excuse:
            self.note(f"excused, {excuse}: {words}")
            self.excuses[excuse] += 1
        return self.require(excuse, rule, words)
