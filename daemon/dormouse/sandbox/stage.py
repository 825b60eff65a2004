"""The demo's world: the real host in a throwaway home, the embedded relay, play money, visitors and a second agent.

Each act returns once the agent has dealt with it, so what is read afterwards is the agent's own doing.
"""

import os
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

import anyio

from dormouse.base.clock import DAY, HOUR, Clock
from dormouse.base.errors import DormouseError
from dormouse.base.network import NetworkPolicy
from dormouse.base.waiting import owned_tasks
from dormouse.books import ledger
from dormouse.books.periods import Period
from dormouse.books.report import Report, report_of
from dormouse.config.parsing import Changes
from dormouse.config.secrets import Secrets
from dormouse.host import revival
from dormouse.host.home import Home
from dormouse.host.host import Host
from dormouse.host.identity import load_identity
from dormouse.host.play_wallet import PlayWallet, play_wallet, sign_invoice
from dormouse.host.registry import Registry
from dormouse.host.services import Services
from dormouse.host.status import status_of
from dormouse.lightning import memos
from dormouse.lightning.zaps import make_receipt
from dormouse.models.base import ModelError
from dormouse.nostr.keys import Keys
from dormouse.sandbox.relay import EmbeddedRelay
from dormouse.sandbox.visitor import Visitor
from dormouse.skills.graph import Skill
from dormouse.store import agents, history
from dormouse.store.agents import MSAT_PER_SAT, AgentRow
from dormouse.wallets.base import PayState
from dormouse.work.skills import shelf

NAME = "pip"
NEIGHBOUR = "fern"
LOOK_SECONDS = 0.03
PATIENCE_SECONDS = 180  # a slow model's whole time-out, and a margin

OpenServices = Callable[[Home], AbstractAsyncContextManager[Services]]
Status = dict[str, Any]


class Stage:
    host: Host

    def __init__(
        self,
        folder: Path,
        relay: EmbeddedRelay,
        relay_url: str,
        open_services: OpenServices,
        supplied: Secrets,
        clock: Clock,
    ) -> None:
        """`supplied` is handed to the host, and so never written to the home."""
        self._keys = Keys.generate()
        self._relay = relay
        self._relay_url = relay_url
        self._open_services = open_services
        self._supplied = supplied
        self._clock = clock
        self._registry = Registry(folder / "first", clock)
        self._spare_home = folder / "second"
        self.visitor = Visitor(relay, relay_url, self._keys.pubkey, clock)
        self.buyer = Visitor(relay, relay_url, self._keys.pubkey, clock)  # an owner pays no price

    @property
    def npub(self) -> str:
        return self._keys.npub

    def status(self, name: str = NAME) -> Status:
        with self._registry.reading(name) as tx:
            return status_of(tx, self._registry.home, None)

    async def spawn(self, settings: Changes) -> None:
        """Raises ModelError if the model cannot be used."""
        agent = self._spawn(NAME, self._keys, self.visitor, settings)
        async with self._open_services(self._registry.home) as services:
            identity = load_identity(services.home, agent, self._supplied)
            await services.model_of(identity).check()

    async def add_neighbour(self, settings: Changes, amount_sats: int) -> Visitor:
        """A second agent, under the running daemon. Returns its owner."""
        keys = Keys.generate()
        owner = Visitor(self._relay, self._relay_url, keys.pubkey, self._clock)
        self._spawn(NEIGHBOUR, keys, owner, settings)
        self.host.look_now()
        await self._until(lambda: self._is_listening(NEIGHBOUR))
        await self.fund(amount_sats, NEIGHBOUR)
        return owner

    def _spawn(self, name: str, keys: Keys, owner: Visitor, settings: Changes) -> AgentRow:
        fixed = {"nostr.relays": [self._relay_url], "wallet.kind": "play", "owner.npub": owner.keys.npub}
        return self._registry.spawn(name, {**settings, **fixed}, Secrets(nsec=keys.nsec()))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """The daemon runs within the block. Leaving it is a SIGTERM: the state is flushed to the relay."""
        stopped = anyio.Event()

        async def run() -> None:
            await self.host.run()
            stopped.set()

        async with self._open_services(self._registry.home) as services, owned_tasks() as tasks:
            self.host = Host(services, supplied=self._supplied)
            tasks.start_soon(run)
            await self._until(self._is_listening)
            yield
            self.host.stop()
            await stopped.wait()

    def _wallet(self, name: str = NAME) -> PlayWallet:
        """The running agent's own, so that it hears of a payment at once."""
        supervisor = self.host.supervisor_of(name)
        if supervisor is None or supervisor.agent is None:
            raise DormouseError("The demo's agent is not running.")
        return play_wallet(supervisor.agent.wallet)

    async def fund(self, amount_sats: int, name: str = NAME) -> None:
        wallet = self._wallet(name)
        await wallet.receive(await wallet.create_invoice(amount_sats * MSAT_PER_SAT, memos.FUNDS))
        await self._until_booked(name)

    async def withdraw(self, amount_sats: int) -> None:
        invoice = sign_invoice(os.urandom(32), amount_sats * MSAT_PER_SAT, "Withdrawal", int(self._clock()), HOUR, None)
        if (outcome := await self._wallet().pay(invoice)).state is not PayState.SETTLED:
            raise DormouseError(f"The play wallet did not pay: {outcome.words}")
        await self._until_booked()

    async def say(self, text: str, speaker: Visitor | None = None, to: str = NAME) -> None:
        speaker = speaker or self.visitor
        before = self._handled(speaker, to)
        speaker.write(text)
        await self._until(lambda: self._handled(speaker, to) > before and self._is_idle(to))

    def report(self, name: str) -> Report:
        """Of its whole life."""
        with self._registry.reading(name) as tx:
            return report_of(tx, Period(0, self._registry.now() // DAY))

    def offer(self, skill: Skill, name: str = NAME) -> None:
        with self._registry.changing(name) as tx:
            shelf.save(tx, skill, "UTC", self._registry.now())

    async def pay_for_buyer(self, offer: str) -> None:
        """As `dormouse fund AGENT INVOICE` does."""
        before = self._handled(self.buyer)
        await self._wallet().pay_as_buyer(offer)
        await self._until(lambda: self._handled(self.buyer) > before and self._is_idle())

    async def zap(self, amount_sats: int) -> None:
        """Plays the agent's zap server too, which signs receipts with the agent's key."""
        amount_msat = amount_sats * MSAT_PER_SAT
        request = self.visitor.zap_request(amount_msat).to_json()
        invoice = await self._wallet().create_invoice(amount_msat, "Zap", hashed_description=request)
        await self._wallet().receive(invoice)
        self._relay.add(make_receipt(self._keys, request, invoice.bolt11, int(self._clock())))
        # Not the thanks, which a small zap does not get.
        await self._until(lambda: self._is_credited(invoice.payment_hash) and self._is_idle())

    async def catch_up(self) -> None:
        await self._until(self._is_idle)

    def lose_disk(self) -> None:
        shutil.rmtree(self._registry.home.path)
        self._registry = Registry(self._spare_home, self._clock)

    async def revive(self) -> None:
        """From the key and the relay's address alone, as `dormouse revive` does."""
        async with self._open_services(self._registry.home) as services:
            found = await revival.fetch(services, self._keys, [self._relay_url], NetworkPolicy(), lambda _: None)
        revival.install(self._registry, self._keys, found, revival.Overrides(None, {}, Secrets()))

    def _handled(self, speaker: Visitor, name: str = NAME) -> int:
        """How many of their messages the agent has answered or put aside."""
        with self._registry.reading(name) as tx:
            entries = history.recent(tx, 1_000_000)
        return sum(each.sender == speaker.keys.pubkey for each in entries)

    def _is_credited(self, payment_hash: str) -> bool:
        with self._registry.reading(NAME) as tx:
            income = ledger.payment(tx, ledger.EntryKind.INCOME, payment_hash)
        return income is not None and income.who == self.visitor.keys.pubkey

    def _is_idle(self, name: str = NAME) -> bool:
        with self._registry.reading(name) as tx:
            agent, status = agents.load(tx), status_of(tx, self._registry.home, None)
        will_think = status["waiting"] and agent.state.is_awake and not status["paused"]
        return not (will_think or agent.reserved_msat or status["outbox"])

    def _reports(self) -> list[dict[str, Any]]:
        return [supervisor.report() for supervisor in self.host.supervisors.values()]

    def _is_listening(self, name: str = NAME) -> bool:
        report = supervisor.report() if (supervisor := self.host.supervisor_of(name)) else {}
        return any(relay["state"] == "listening" for relay in report.get("relays", ()))

    async def _until_booked(self, name: str = NAME) -> None:
        balance_msat = await self._wallet(name).balance_msat()
        await self._until(lambda: self._registry.get(name).wallet_msat == balance_msat)

    async def _until(self, condition: Callable[[], bool]) -> None:
        with anyio.move_on_after(PATIENCE_SECONDS):
            while not condition():
                self._raise_any_problem()
                await anyio.sleep(LOOK_SECONDS)
            self._raise_any_problem()
            return
        raise DormouseError(f"The agent did nothing for {PATIENCE_SECONDS} seconds, so the demo has stopped.")

    def _raise_any_problem(self) -> None:
        for report in self._reports():
            if problem := report.get("model_problem"):
                raise ModelError(problem)
            if problem := report.get("failure"):
                raise DormouseError(problem)
        for message in self.status()["parked"]:
            raise DormouseError(f"The agent could not answer: {message['error']}")
