"""One agent: its parts, wired together, and started and stopped on the process lifecycle."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup

from dormouse.base.errors import RelayError, WalletError
from dormouse.base.scheduler import Scheduler, Tasks
from dormouse.base.waiting import Changes, Observable
from dormouse.books import node_credit, reservations
from dormouse.books.invoicing import Invoicer
from dormouse.books.payer import Payer
from dormouse.books.standing import Standing, StateLog
from dormouse.books.top_ups import top_up_if_needed
from dormouse.books.treasury import UNREAD, Treasury
from dormouse.channels import access, zaps
from dormouse.channels.courier import Courier
from dormouse.channels.heartbeat import Heartbeat, beat
from dormouse.channels.listener import Listener
from dormouse.channels.own_replies import OwnReplies
from dormouse.channels.replies import Replies
from dormouse.channels.timetable import Timetable
from dormouse.channels.webhook import Webhook
from dormouse.config.identity import Identity
from dormouse.jobs import cursors, inbox, orders
from dormouse.jobs.dispatcher import Dispatcher
from dormouse.jobs.executor import Executor
from dormouse.jobs.job import (
    PROGRAM_CHANNELS,
    Channel,
    Command,
    DueGoals,
    HandlerCall,
    Message,
    Notice,
    ProgramCall,
    SkillCall,
    Thanks,
    TooLong,
    WatchBatch,
)
from dormouse.jobs.orders import Orders
from dormouse.jobs.refusals import Refusals
from dormouse.jobs.seams import AnyWork, Delivery
from dormouse.jobs.waitlist import Need
from dormouse.managed import PAUSED_KEY, ManagedAgent, ProcessConfig
from dormouse.models.base import ModelError
from dormouse.relays.client import RelayClient
from dormouse.relays.directory import Directory
from dormouse.relays.lookups import Lookups
from dormouse.skills.graph import Library, Skill
from dormouse.state.announcer import Announcer
from dormouse.state.manager import StateManager
from dormouse.store import agents, program_calls, traces, watches
from dormouse.store.connection import HealthChanged, Tx
from dormouse.store.database import AgentStore
from dormouse.store.stored_memory import StoredMemory
from dormouse.wallets.base import as_ecash
from dormouse.wiring.adapters import Adapters
from dormouse.wiring.mind import Mind
from dormouse.wiring.resting import Activity, Resumed
from dormouse.work import documents
from dormouse.work.beats import Beats
from dormouse.work.canned import Canned
from dormouse.work.commands import Commands
from dormouse.work.handlers import records
from dormouse.work.mind import goals
from dormouse.work.payees import Payees
from dormouse.work.pleasantries import Pleasantries
from dormouse.work.pruning import DailyChores, prune
from dormouse.work.survival import Survival

if TYPE_CHECKING:
    from dormouse.channels.contextvm.server import McpServer
    from dormouse.channels.ecash.desk import EcashDesk
    from dormouse.channels.watching.watcher import Watcher
    from dormouse.work.handlers.calls import Runner
    from dormouse.work.node_refunds import Refunds
    from dormouse.work.selling.seller import Seller
    from dormouse.work.skills.trials import Trial
    from dormouse.work.tracing.recorder import Recorder

OUTBOX_SHARE = 0.3  # of the time left for shutting down; the snapshot gets the rest
ONCE_CONNECT_SECONDS = 20
ONCE_FLUSH_SECONDS = 60


class Agent(ManagedAgent):
    """Until it is started it does nothing by itself, and a command can use its parts."""

    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        relays: RelayClient,
        adapters: Adapters,
        scheduler: Scheduler,
        group: TaskGroup | None = None,
        *,
        heartbeat: bool = True,
        served_address: str | None = None,
        keeps_address: bool = False,
        resumed: Resumed | None = None,
    ) -> None:
        """Its tasks run in `group`, but a failure among them ends only this agent: see `failure`.

        `served_address` is its name at this daemon's domain. A process that only stands in for the daemon
        `keeps_address` in the profile. An agent that was put away is `resumed`, and skips most of a start.
        """
        super().__init__(StoredMemory(store))
        self.identity, self.store, self.relays = identity, store, relays
        self.own_address = None if identity.settings.play_money else served_address
        self.failure: Exception | None = None
        self.saved_at_shutdown = False
        self._group, self._has_heartbeat = group, heartbeat
        self._resumed = resumed
        self._adapters, self._plugins = adapters, adapters.plugins
        self._watcher: Watcher | None = None
        self._refunds: Refunds | None = None
        self._work = Tasks(scheduler, self._fail)
        self._sending = Tasks(scheduler, self._fail)  # outlasts the work, to send and save what came of it
        self._health = Changes()
        self._sole_writer = Observable(False)
        self._knows_replies = Observable(False)
        self._cleared = Observable(False)

        self._lookups = Lookups(relays, identity.settings.nostr.every_relay)
        directory = Directory(self._lookups)
        self._pleasantries = Pleasantries(identity, store, directory.profile_of)
        self._replies = Replies(identity, store, relays, directory)
        self._courier = Courier(identity, store, self._sending, relays, directory, self._sole_writer)
        self._wire_books(adapters)
        self._announcer = announcer = Announcer(
            identity, relays, served_address, keeps_address=keeps_address, ecash=as_ecash(self.wallet)
        )
        self._state = StateManager(
            identity, store, self._sending, relays, announcer, self._sole_writer, self._courier.wait_idle
        )
        self._tracer: Recorder | None = None
        if identity.settings.log.traces:
            from dormouse.work.tracing import recorder

            self._tracer = recorder.Recorder(identity, store, self._work)
        self.mind = Mind(
            identity,
            store,
            adapters,
            self._work,
            relays=relays,
            lookups=self._lookups,
            directory=directory,
            replies=self._replies,
            wallet=self.wallet,
            payer=self.payer,
            payees=self.payees,
            invoicer=self._invoicer,
            tracer=self._tracer,
            on_leaving_node=self._look_for_refunds,
        )
        self._works: dict[type, AnyWork] = {}
        self._wire_jobs()
        self.seller = self._wire_seller() if identity.settings.market.sell else None
        self._mcp_server = self._wire_mcp_server() if "nostr" in identity.settings.market.sell else None
        self._ecash = self._wire_ecash()
        self._wire_routines(adapters)
        if resumed:
            self._state.resume(resumed.saved_at, is_saved=resumed.is_saved)
            self._listener.invalid_events = resumed.invalid_events
            self.zap_signers.problem = resumed.zap_problem
            self._dispatcher.rates = resumed.rates or self._dispatcher.rates

    def _wire_books(self, adapters: Adapters) -> None:
        identity, store = self.identity, self.store
        self.wallet = (self._resumed and self._resumed.wallet) or adapters.wallet(identity, store)
        self.lnurl = adapters.lnurl(identity)
        self.treasury = Treasury(identity, store, self.wallet, self._work, self._take_payments)
        self._invoicer = Invoicer(identity, self.wallet)
        self.payer = Payer(
            identity,
            store,
            self._work,
            wallet=self.wallet,
            master=adapters.master_wallet(identity),
            wallet_problem=self.treasury.problem,
            save_first=self._save_first,
        )
        self.payees = Payees(identity, store.now, payer=self.payer, lookups=self._lookups, lnurl=self.lnurl)

    def _work_for(self, request: type) -> AnyWork:
        """Each is imported and made when its first job comes."""
        if request not in self._works:
            self._works[request] = self._wire_work(request)
        return self._works[request]

    def _wire_work(self, request: type) -> AnyWork:
        identity, store, mind = self.identity, self.store, self.mind
        if request is Command:
            return Commands(
                identity,
                store,
                self,
                invoicer=self._invoicer,
                approver=lambda: mind.faculties.approver,
                searcher=mind.searcher,
            )
        if request is DueGoals:
            return Beats(identity, store, lambda: mind.faculties.thinkers, mind.lessons)
        if request in (Thanks, TooLong, Notice):
            return Canned(identity.settings)
        from dormouse.work.handlers.calls import HandlerCalls
        from dormouse.work.skills.calls import SkillCalls
        from dormouse.work.ticks import Ticks

        able = mind.faculties
        thinking: dict[type, AnyWork] = {
            Message: Ticks(
                identity, store, able.thinkers, threads=able.threads, sight=able.sight, messenger=self._replies
            ),
            SkillCall: SkillCalls(identity, store, able.skill_runner, self.relays),
            HandlerCall: HandlerCalls(identity, store, able.threads, self._plugins.handlers, self._handler_runner),
        }
        return thinking[request]

    async def _wire_refunds(self) -> None:
        """Only for an agent that can take tokens, and has or had a Routstr node."""
        ecash = as_ecash(self.wallet)
        if ecash and (self.mind.nodes is not None or await self.store.read(node_credit.has_any)):
            from dormouse.work.node_refunds import Refunds

            self._refunds = Refunds(
                self.identity,
                self.store,
                self._work,
                wallet=ecash,
                chosen=[node.prepaid for node in self.mind.nodes.chosen] if self.mind.nodes else [],
                open_prepaid=self.mind.open_prepaid,
                may_act=self._may_act,
                save_first=partial(self._save_first, True),
            )

    def _look_for_refunds(self) -> None:
        if self._refunds:
            self._refunds.look_soon()

    def _handler_runner(self) -> "Runner":
        from dormouse.work.handlers.abilities import Abilities
        from dormouse.work.handlers.running import HandlerRunner

        abilities = Abilities(
            self.identity,
            self.store,
            meter=self.mind.faculties.meter,
            toolbox=self.mind.faculties.toolbox,
            messenger=self._replies,
            relays=self.relays,
            admit_to_think=self._executor.admit_to_think,
        )
        return HandlerRunner(self.identity, abilities)

    def _wire_jobs(self) -> None:
        identity, store, work, outages = self.identity, self.store, self._work, self.mind.outages
        self._timetable = Timetable(identity, store, work, self._replies, self._cleared)
        channels: dict[Channel, Delivery] = {
            Channel.DM: self._replies,
            Channel.MENTION: self._replies,
            Channel.ZAP: self._replies,
            Channel.CHAT: self._replies,
            Channel.HEARTBEAT: self._timetable,
            Channel.WATCH: self._timetable,
        }
        self._channels = channels
        billing = Orders(identity, store, invoicer=self._invoicer, outages=outages, channels=channels)
        refusals = Refusals(
            identity, store, work, invoicer=self._invoicer, orders=billing, channels=channels, tracer=self._tracer
        )
        self._executor = Executor(
            identity,
            store,
            self,
            treasury=self.treasury,
            outages=outages,
            refusals=refusals,
            work_for=self._work_for,
            screen=self._pleasantries.screen,
            tracer=self._tracer,
            channels=channels,
        )
        is_open = access.is_open_to_all(identity.settings)
        self._screen = None if is_open else access.Access(identity, store, self._lookups).screen
        self._dispatcher = Dispatcher(
            identity,
            store,
            work,
            self._executor,
            cleared=self._cleared,
            outbox_has_room=self._courier.has_room,
            screen=self._screen,
        )
        self.zap_signers = zaps.Signers(identity, store, work, self.lnurl, is_in_profile=not self.own_address)
        self._listener = Listener(identity, store, work, self.relays, self._dispatcher, self.zap_signers)

    def ensure_seller(self) -> "Seller":
        """What has been paid for is delivered even when `market.sell` has been cleared."""
        self.seller = self.seller or self._wire_seller()
        return self.seller

    def _wire_seller(self) -> "Seller":
        from dormouse.work.selling.checking import Checks
        from dormouse.work.selling.running import ProgramCalls
        from dormouse.work.selling.seller import Seller
        from dormouse.work.selling.till import Till

        identity, store, runner, treasury = self.identity, self.store, self.mind.faculties.skill_runner, self.treasury
        self._works[ProgramCall] = work = ProgramCalls(identity, store, runner, self.relays)
        self._channels.update(dict.fromkeys(PROGRAM_CHANNELS, work))
        checks = Checks(
            settings=identity.settings,
            store=store,
            outside=runner.outside,
            outages=self.mind.outages,
            treasury=treasury,
            cleared=self._cleared,
            screen=self._screen,
        )
        till = Till(
            identity, store, self._work.scheduler, wallet=self.wallet, invoicer=self._invoicer, treasury=treasury
        )
        return Seller(identity, store, work=work, checks=checks, till=till, save_first=partial(self._save_first, False))

    def _wire_mcp_server(self) -> "McpServer":
        from dormouse.channels.contextvm.server import McpServer

        assert self.seller
        return McpServer(
            self.identity,
            self.store,
            self._work,
            relays=self.relays,
            seller=self.seller,
            announcer=self._announcer,
            connected=self._sole_writer,
        )

    def _wire_ecash(self) -> "EcashDesk | None":
        if (wallet := as_ecash(self.wallet)) is None:
            return None
        from dormouse.channels.ecash.desk import EcashDesk

        return EcashDesk(
            self.identity,
            self.store,
            self._work,
            wallet=wallet,
            relays=self.relays,
            lookups=self._lookups,
            payer=self.payer,
            payees=self.payees,
            dispatcher=self._dispatcher,
            cleared=self._cleared,
        )

    def _wire_routines(self, adapters: Adapters) -> None:
        identity, store, work, settings = self.identity, self.store, self._work, self.identity.settings
        self._heartbeat = Heartbeat(settings, store, work, self._beat_can_wait)
        self._chores = DailyChores(settings, store, work, partial(self._dispatcher.open, Need.ALLOWANCE, Need.DAY))
        self._survival = Survival(
            identity,
            store,
            work,
            may_act=self._may_act,
            top_up=partial(top_up_if_needed, identity, store, self.wallet, self.payer),
            invoicer=self._invoicer,
            messenger=self._replies,
            lightning_address=self.own_address or settings.outside_address,
        )
        self._sweeper = None
        if settings.wallet.max_sats and settings.wallet.sweep_to and not settings.play_money:
            from dormouse.work.sweeping import Sweeper

            self._sweeper = Sweeper(identity, store, work, self.payees, self._may_act)
        self._webhook = None
        if url := settings.owner.webhook_url:
            self._webhook = Webhook(
                identity, store, work, partial(adapters.post_json, identity, url), self._sole_writer
            )
        store.subscribe(HealthChanged, lambda _: self._health.notify())
        for condition in (self._sole_writer, self._knows_replies, self.treasury.problem):
            condition.observe(self._follow_conditions)

    async def _wire_watches(self) -> None:
        """Before the inbox is loaded, and only for an agent that has a watch or a hook."""
        if self._watcher or not await self.store.read(watches.has_any):
            return
        from dormouse.channels.watching.watcher import Watcher
        from dormouse.work.watches.batches import Batches

        identity, store, save_first = self.identity, self.store, partial(self._save_first, False)
        self._works[WatchBatch] = Batches(
            identity, store, self.mind.faculties.thinkers, self.mind.faculties.skill_runner, save_first
        )
        self._watcher = Watcher(identity, store, self._work, self.relays, partial(self._adapters.read_feed, identity))

    @property
    def activity(self) -> Activity:
        return Activity((self._work, self._sending), self._state, self._dispatcher.rates)

    async def wait_for_jobs(self) -> None:
        """Until none runs or is next in line. Those that wait for something do not count."""
        await self._dispatcher.wait_idle()

    def trial(self, skill: Skill, library: Library, inputs: Mapping[str, str]) -> "Trial":
        """Raises UsageError if the inputs do not fit."""
        from dormouse.work.skills.trials import Trial

        runner = self.mind.faculties.skill_runner
        return Trial(self.identity, self.store, self._executor, runner, skill, library, inputs)

    async def refresh(self) -> None:
        """Takes up what a command has changed in the database."""
        paused = await self.memory.query(PAUSED_KEY)
        if paused is not None:
            await (self.pause() if paused else self.resume())
        await self._wire_watches()
        if self._ecash:
            await self._ecash.look_again()
        if self._mcp_server:
            await self._mcp_server.announce()
        await self._dispatcher.load()
        await self._courier.load()
        self.payer.look_again()
        if self._has_heartbeat:
            self._timetable.look_again()
            if self._watcher:
                self._watcher.look_again()
        self._look_for_refunds()
        self.treasury.hint()
        self.mind.searcher.look()
        self._state.save_soon()

    async def pause(self) -> None:
        if self.can_tick:
            self.identity.log.info("Paused: messages wait, and nothing is spent")
        await super().pause()

    async def resume(self) -> None:
        could_tick = self.can_tick
        await super().resume()
        if self.can_tick and not could_tick:
            self.identity.log.info("Resumed")
        self._dispatcher.open(Need.RESUME)

    def report(self) -> dict[str, Any]:
        """How its connections are doing, for `status`."""
        relays = []
        for mirror in self._state.mirrors:
            health = dict(vars(self.relays.health(mirror.url)))
            if health["state"] == "listening" and not self._listener.is_listening(mirror.url):
                health["state"] = "connected"
            relays.append(health | {"state_problem": mirror.problem})
        return {
            "relays": relays,
            "cleared": self._cleared.value,
            **self.treasury.report(),
            "model_problem": self.mind.outages.problem,
            "state_problem": self._state.problem,
            "zap_problem": self.zap_signers.problem,
            "top_up_problem": self._survival.top_up_problem,
            "sweep_problem": self._sweeper and self._sweeper.problem,
            "search_problem": self.mind.searcher.problem,
            "tool_problems": self.mind.mcp.problems if self.mind.mcp else [],
            "own_address": self.own_address,
            "invalid_events": self._listener.invalid_events,
        }

    async def run_once(self) -> None:
        """Catch up, beat once, and send what that gives. Raises if relays, wallet or model kept it from that."""
        urls, health = self.identity.settings.nostr.relays, self.relays.health
        with anyio.move_on_after(ONCE_CONNECT_SECONDS):
            await self._health.until(
                lambda: self._sole_writer.value or all(health(url).state == "down" for url in urls)
            )
        if self._sole_writer.value:
            await self._while_connected(self._do_one_round)
        if not self._sole_writer.value or not any(map(self._listener.is_listening, urls)):
            words = "; ".join(f"{url}: {health(url).words}" for url in urls)
            raise RelayError(f"No relay is answering ({words}). Check nostr.relays and the network.")
        if problem := self.treasury.problem.value:
            raise WalletError(problem)
        if self.mind.outages.problem:
            raise ModelError(self.mind.outages.problem)

    async def _while_connected(self, work: Callable[[], Awaitable[None]]) -> None:
        sole_writer = self._sole_writer

        async def work_then_stop() -> None:
            await work()
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(work_then_stop)
            while not tasks.cancel_scope.cancel_called:
                await sole_writer.until(lambda: not sole_writer.value)
                if not await sole_writer.wait_until(lambda: sole_writer.value, ONCE_CONNECT_SECONDS):
                    tasks.cancel_scope.cancel()

    async def _do_one_round(self) -> None:
        store, settings = self.store, self.identity.settings

        def caught_up() -> bool:
            connected = [mirror.url for mirror in self._state.mirrors if mirror.is_checked]
            return self._knows_replies.value and not any(map(self._listener.is_catching_up, connected))

        await self._health.until(caught_up)
        await store.write(prune, settings, store.now())
        await self.payer.ask_after_open()
        if self._ecash:
            await self._ecash.look_once()
        await self.treasury.refresh()
        await self._survival.look()
        if self._refunds:
            await self._refunds.look()
        await self.treasury.refresh()  # a top-up may have come
        if self._sweeper:
            await self._sweeper.look()
        await store.write(beat, settings, store.now(), regardless=True)
        await self._timetable.look()
        if self._watcher:
            await self._watcher.look_once()
        await self._dispatcher.wait_idle()
        with anyio.move_on_after(ONCE_FLUSH_SECONDS):
            await self._survival.look()
            await self._dispatcher.wait_idle()
            await self._courier.wait_idle()
            if self._webhook:
                await self._webhook.send()

    async def _do_startup(self, config: ProcessConfig) -> None:
        assert self._group is not None
        identity, store, model, work = self.identity, self.store, self.identity.settings.model, self._work

        def take_stock(tx: Tx) -> tuple[agents.AgentRow, dict[tuple[str, str], int], int, list[str]]:
            urls, takes_tokens = [node.url for node in model.nodes], as_ecash(self.wallet) is not None
            node_credit.follow_choice(tx, urls, store.now(), takes_tokens=takes_tokens)
            reservations.note_model(tx, identity.settings)
            documents.tell_of_lack(tx, identity, store.now())
            if not self._tracer:
                traces.erase_all(tx)
            row, warnings = agents.load(tx), records.note_start(tx, self._plugins, identity, store.now())
            return row, cursors.every(tx), inbox.missing_since(tx, row.horizon), warnings

        await self.mind.describe_tools()
        row, read_until, read_from, warnings = await store.write(take_stock)
        for warning in warnings:
            identity.log.warning("%s", warning)
        store.subscribe(Standing, StateLog(identity.log, identity.settings, row.state).note)
        await self._courier.load()
        await self._wire_refunds()
        if not self._mcp_server and await store.read(program_calls.has_unfinished):  # from before selling stopped
            self.ensure_seller()
            self._wire_mcp_server()  # the seller keeps it, to send their results
        await self._wire_watches()
        await self._dispatcher.load()
        self._sending.open(self._group)
        work.open(self._group)
        if self._ecash:
            await self._ecash.start()
        if self._mcp_server:
            await self._mcp_server.start()
        self._state.start()
        if self._tracer:
            self._tracer.start()
        own_replies = OwnReplies(
            identity, store, self.relays, self._sole_writer, self._knows_replies, row.recall_since, read_until
        )
        self._listener.start(read_from, read_until, own_replies)
        if resumed := self._resumed:
            self.treasury.resume(row.wallet_msat, resumed.treasury)
        else:
            self.treasury.start()
        self.mind.outages.log_problem()
        self.zap_signers.start()
        self.mind.searcher.look()
        self.payer.look_again()
        if self._has_heartbeat:
            self._heartbeat.start(row.next_beat_at, has_had_turn=resumed is not None)
            self._chores.start(must_prune=resumed.must_prune if resumed else None)
            self._timetable.look_again(since=resumed.left_at if resumed else None)
            if self._watcher:
                self._watcher.look_again()

    async def _do_shutdown(self, timeout_seconds: float) -> None:
        if not (self._sending.is_open or self.failure):
            return
        self._work.close()  # a tick that is still running keeps its reservation, and goes on at the next start
        try:
            if not self.failure:
                await self._flush(timeout_seconds)
        finally:
            self._sending.close()
        await self.wait_ended()
        self.identity.log.info("Stopped")

    def cut_off(self) -> None:
        """It finishes nothing, and sends nothing more."""
        self._work.close()
        self._sending.close()

    async def wait_ended(self) -> None:
        await self._work.wait_ended()
        await self._sending.wait_ended()

    async def _flush(self, timeout_seconds: float) -> None:
        with anyio.move_on_after(timeout_seconds * 0.9):
            if self._sole_writer.value:
                await self._courier.load()
                with anyio.move_on_after(timeout_seconds * OUTBOX_SHARE):
                    await self._courier.wait_idle()
                self.saved_at_shutdown = await self._state.flush()
        if not self.saved_at_shutdown:
            self.identity.log.warning(
                "No relay has the latest state. It is safe in this home, and goes out at the next start"
            )

    def _fail(self, error: Exception) -> None:
        self.failure = self.failure or error
        self.cut_off()
        self.store.emit(HealthChanged())

    def _may_act(self) -> bool:
        return self._cleared.value and not self.treasury.problem.value

    async def _beat_can_wait(self) -> bool:
        """Its job would keep the agent loaded until the wallet's first reading, which in a fleet may be an hour off."""
        problem, now = self.treasury.problem, self.store.now()
        if problem.value != UNREAD or any(goal.is_due(now) for goal in await self.store.read(goals.active)):
            return False
        return problem.value == UNREAD  # still

    def _follow_conditions(self) -> None:
        self._heartbeat.look_again()
        self._cleared.set(self._sole_writer.value and self._knows_replies.value)
        if not self.treasury.problem.value:
            self._dispatcher.open(Need.WALLET)
            self._survival.look_soon()
            self._look_for_refunds()
        self.store.emit(HealthChanged())

    def _take_payments(self, tx: Tx, references: list[str], now: int) -> None:
        identity = self.identity
        zaps.issue_receipts(tx, identity.keys, identity.settings.nostr.relays, now)
        zaps.confirm(tx, identity.settings, now)
        if self._ecash:
            self._ecash.take_payments(tx, now)
        if self.seller:
            self.seller.take_payments(tx, references, now)
        orders.take_paid(tx, references, identity.settings, now)

    async def _save_first(self, must_arrive: bool) -> str | None:
        """A command that pays has no part in the snapshots: it tells the daemon to save afterwards."""
        return await self._state.save_first(must_arrive=must_arrive) if self._group else None
