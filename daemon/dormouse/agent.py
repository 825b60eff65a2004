"""One agent: its parts, wired together, and started and stopped on the process lifecycle."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import anyio
from anyio.abc import TaskGroup

from dormouse.base.errors import RelayError, WalletError
from dormouse.base.scheduler import Routine, Scheduler, Tasks
from dormouse.base.waiting import Changes, Observable
from dormouse.books import node_credit, reservations
from dormouse.books.invoicing import Invoicer
from dormouse.books.payer import Payer
from dormouse.books.prepaid import Prepaid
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
    Channel,
    Command,
    DueGoals,
    HandlerCall,
    Message,
    Notice,
    SkillCall,
    Thanks,
    TooLong,
    WatchBatch,
)
from dormouse.jobs.orders import Orders
from dormouse.jobs.outages import Outages
from dormouse.jobs.refusals import Refusals
from dormouse.jobs.seams import AnyWork, Delivery
from dormouse.jobs.waitlist import Need
from dormouse.managed import PAUSED_KEY, ManagedAgent, ProcessConfig
from dormouse.models.base import Model, ModelError
from dormouse.nostr.attachments import Attachment
from dormouse.plugins.base import Plugins
from dormouse.plugins.kinds.missing import MissingModel
from dormouse.relays.client import RelayClient
from dormouse.relays.directory import Directory
from dormouse.relays.lookups import Lookups
from dormouse.skills.graph import Library, Skill
from dormouse.state.announcer import Announcer
from dormouse.state.manager import StateManager
from dormouse.store import agents, traces, watches
from dormouse.store.connection import HealthChanged, Tx
from dormouse.store.database import AgentStore
from dormouse.store.stored_memory import StoredMemory
from dormouse.wallets.base import Wallet, as_ecash
from dormouse.wallets.lnurl import LnurlClient
from dormouse.work import documents
from dormouse.work.beats import Beats
from dormouse.work.canned import Canned
from dormouse.work.commands import Commands
from dormouse.work.handlers import records
from dormouse.work.handlers.calls import HandlerCalls, Runner
from dormouse.work.mind.acting_tools import ActingTools
from dormouse.work.mind.actions import Performer
from dormouse.work.mind.approving import Approver
from dormouse.work.mind.built_in_tools import bound_to
from dormouse.work.mind.document_tools import DocumentTools
from dormouse.work.mind.goal_tools import GoalTools
from dormouse.work.mind.memory import Memory
from dormouse.work.mind.memory_tools import MemoryTools
from dormouse.work.mind.meter import Meter
from dormouse.work.mind.nodes import Nodes, at_node, open_node
from dormouse.work.mind.publishing.publisher import Publisher
from dormouse.work.mind.reading_tools import ReadingTools
from dormouse.work.mind.reminder_tools import ReminderTools
from dormouse.work.mind.threads import Threads
from dormouse.work.mind.toolbox import Toolbox
from dormouse.work.mind.toolkit import Tool
from dormouse.work.mind.writing_tools import WritingTools
from dormouse.work.payees import Payees
from dormouse.work.pictures.sight import Sight
from dormouse.work.pruning import DailyChores, prune
from dormouse.work.search.indexer import Indexer
from dormouse.work.search.model import SearchModel
from dormouse.work.search.searcher import Searcher
from dormouse.work.skills.as_tools import tools_of
from dormouse.work.skills.calls import SkillCalls
from dormouse.work.skills.outside import OutsideTools
from dormouse.work.skills.running import SkillRunner
from dormouse.work.skills.trials import Trial
from dormouse.work.survival import Survival
from dormouse.work.thinkers import Thinkers
from dormouse.work.ticks import Ticks

if TYPE_CHECKING:
    from dormouse.channels.ecash.desk import EcashDesk
    from dormouse.channels.watching.watcher import Watcher
    from dormouse.models.routstr import RoutstrNode
    from dormouse.tools.feeds import Feed, Version
    from dormouse.tools.mcp_client import McpTools
    from dormouse.work.refunds import Refunds
    from dormouse.work.tracing.recorder import Recorder

OUTBOX_SHARE = 0.3  # of the time left for shutting down; the snapshot gets the rest
ONCE_CONNECT_SECONDS = 20
ONCE_FLUSH_SECONDS = 60


class Adapters(Protocol):
    """Makes what an agent reaches the outside by. Making opens nothing, and raises UsageError for a missing secret."""

    @property
    def plugins(self) -> Plugins: ...

    def wallet(self, identity: Identity, store: AgentStore) -> Wallet: ...

    def master_wallet(self, identity: Identity) -> Wallet | None: ...

    def model(self, identity: Identity, name: str | None, prepaid_key: Callable[[], str | None]) -> Model: ...

    def provider(self, identity: Identity) -> "RoutstrNode | None": ...

    def lnurl(self, identity: Identity) -> LnurlClient: ...

    def mcp(self, identity: Identity) -> "McpTools | None": ...

    def search_model(self, identity: Identity) -> SearchModel | None: ...

    async def read_page(self, identity: Identity, url: str, max_chars: int) -> str: ...

    async def read_feed(self, identity: Identity, url: str, known: "Version") -> "Feed": ...

    async def fetch_picture(self, identity: Identity, file: Attachment) -> tuple[str, bytes]:
        """Its media type and its bytes. Raises ToolError."""

    async def post_json(self, identity: Identity, url: str, body: Mapping[str, Any]) -> bool:
        """Whether the server took it."""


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
    ) -> None:
        """Its tasks run in `group`, but a failure among them ends only this agent: see `failure`.

        `served_address` is its name at this daemon's domain. A process that only stands in for the daemon
        `keeps_address` in the profile.
        """
        super().__init__(StoredMemory(store))
        self.identity, self.store, self.relays = identity, store, relays
        self.own_address = None if identity.settings.play_money else served_address
        self.failure: Exception | None = None
        self.saved_at_shutdown = False
        self._group, self._has_heartbeat, self._is_beating = group, heartbeat, False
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
        self._directory = directory = Directory(self._lookups)
        self._replies = Replies(identity, store, relays, directory)
        self._courier = Courier(identity, store, self._sending, relays, directory, self._sole_writer)
        self._wire_books(adapters)
        announcer = Announcer(
            identity, relays, served_address, keeps_address=keeps_address, ecash=as_ecash(self.wallet)
        )
        self._state = StateManager(
            identity, store, self._sending, relays, announcer, self._sole_writer, self._courier.wait_idle
        )
        model, policy = adapters.search_model(identity), identity.settings.network.policy
        self.searcher = Searcher(store, Indexer(store, model, policy, self._work, identity.log) if model else None)
        self._tracer: Recorder | None = None
        if identity.settings.log.traces:
            from dormouse.work.tracing import recorder

            self._tracer = recorder.Recorder(identity, store, self._work)
        self._works = self._wire_work(adapters)
        self._wire_jobs(self._works)
        self._ecash = self._wire_ecash()
        self._wire_routines(adapters)

    def _wire_books(self, adapters: Adapters) -> None:
        identity, store = self.identity, self.store
        self.wallet, self.lnurl = adapters.wallet(identity, store), adapters.lnurl(identity)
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

    def _wire_work(self, adapters: Adapters) -> dict[type, AnyWork]:
        identity, store, settings, replies = self.identity, self.store, self.identity.settings, self._replies
        self.nodes = self._open_nodes()
        if self.nodes:
            self.model, self.frugal_model = (self.nodes.chosen[0].models[frugal][1] for frugal in (False, True))
        else:
            open_model = partial(adapters.model, identity, prepaid_key=lambda: None)
            self.model = open_model(settings.model.name)
            self.frugal_model = open_model(settings.low_balance.model) if settings.low_balance.model else self.model
        self.mcp = mcp = adapters.mcp(identity)
        self._outages = Outages(identity, store)
        if isinstance(self.model, MissingModel):  # no call is needed to find that out
            self._outages.problem = self.model.lack
        meter = Meter(
            identity,
            store,
            model=self.model,
            frugal_model=self.frugal_model,
            nodes=self.nodes,
            outages=self._outages,
            tracer=self._tracer,
        )
        publisher = Publisher(identity, store, self.relays, self._lookups, replies)
        self.approver = Approver(identity, store, replies, Performer(settings, store.now, publisher, self.payees))
        outside = OutsideTools(lambda: adapters.plugins, mcp)
        self._describe_tools = partial(outside.store_descriptions, store, identity.log)
        if mcp:
            mcp.observe(Routine(self._describe_tools, self._work).wake)
        self.toolbox = toolbox = Toolbox(partial(self._built_in_tools, adapters), outside.every, self.approver)
        self._skill_runner = SkillRunner(settings, store, meter, toolbox, outside, self.searcher)
        threads = Threads(identity, store.now, self.relays, self._lookups)
        self._thinkers = thinkers = Thinkers(
            identity,
            store,
            meter=meter,
            toolbox=toolbox,
            memory=Memory(identity, store, self.searcher, self._directory.profile_of),
            messenger=replies,
            skill_tools=partial(tools_of, identity, store.now, self._skill_runner),
            tools_ready=outside.wait_for_servers if mcp else None,
        )
        models, fetch = {False: self.model, True: self.frugal_model}, partial(adapters.fetch_picture, identity)
        sight = Sight(identity, store, models, model_name=meter.model_name, fetch=fetch)
        canned = Canned(settings)
        return {
            Message: Ticks(identity, store, thinkers, threads=threads, sight=sight, messenger=replies),
            DueGoals: Beats(identity, store, thinkers),
            Command: Commands(
                identity, store, self, invoicer=self._invoicer, approver=self.approver, searcher=self.searcher
            ),
            SkillCall: SkillCalls(identity, store, self._skill_runner, self.relays),
            HandlerCall: HandlerCalls(
                identity, store, threads, self._plugins.handlers, partial(self._handler_runner, meter)
            ),
            Thanks: canned,
            TooLong: canned,
            Notice: canned,
        }

    def _open_nodes(self) -> Nodes | None:
        chosen = [
            open_node(at_node(self.identity, url, model), prepaid, self._adapters.model)
            for url, model in self.identity.settings.model.nodes
            if (prepaid := self._open_prepaid(url))
        ]
        return Nodes(self.identity, self.store, self._work, chosen, self._look_for_refunds) if chosen else None

    def _open_prepaid(self, url: str) -> Prepaid | None:
        there = at_node(self.identity, url)
        node = self._adapters.provider(there)
        return Prepaid(there, self.store, node, self.payer, as_ecash(self.wallet)) if node else None

    async def _wire_refunds(self) -> None:
        """Only for an agent that can take tokens, and has or had a Routstr node."""
        ecash = as_ecash(self.wallet)
        if ecash and (self.nodes is not None or await self.store.read(node_credit.has_any)):
            from dormouse.work.refunds import Refunds

            self._refunds = Refunds(
                self.identity,
                self.store,
                self._work,
                wallet=ecash,
                chosen=[node.prepaid for node in self.nodes.chosen] if self.nodes else [],
                open_prepaid=self._open_prepaid,
                may_act=lambda: self._cleared.value and not self.treasury.problem.value,
                save_first=partial(self._save_first, True),
            )

    def _look_for_refunds(self) -> None:
        if self._refunds:
            self._refunds.look_soon()

    def _built_in_tools(self, adapters: Adapters) -> list[Tool]:
        identity, store = self.identity, self.store
        return bound_to(
            WritingTools(identity, store, self._lookups),
            MemoryTools(identity, store, self.searcher),
            DocumentTools(self.searcher),
            ActingTools(identity, store, messenger=self._replies, invoicer=self._invoicer),
            GoalTools(identity, store),
            ReminderTools(identity, store, self._replies),
            ReadingTools(self._lookups, store, partial(adapters.read_page, identity)),
        )

    def _handler_runner(self, meter: Meter) -> Runner:
        from dormouse.work.handlers.abilities import Abilities
        from dormouse.work.handlers.running import HandlerRunner

        abilities = Abilities(
            self.identity,
            self.store,
            meter=meter,
            toolbox=self.toolbox,
            messenger=self._replies,
            relays=self.relays,
            admit_to_think=self._executor.admit_to_think,
        )
        return HandlerRunner(self.identity, abilities)

    def _wire_jobs(self, works: Mapping[type, AnyWork]) -> None:
        identity, store, work, outages = self.identity, self.store, self._work, self._outages
        self._timetable = Timetable(identity, store, work, self._replies, self._cleared)
        channels: dict[Channel, Delivery] = {
            Channel.DM: self._replies,
            Channel.MENTION: self._replies,
            Channel.ZAP: self._replies,
            Channel.CHAT: self._replies,
            Channel.HEARTBEAT: self._timetable,
            Channel.WATCH: self._timetable,
        }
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
            works=works,
            tracer=self._tracer,
            channels=channels,
        )
        is_open = access.is_open_to_all(identity.settings)
        self._dispatcher = Dispatcher(
            identity,
            store,
            work,
            self._executor,
            cleared=self._cleared,
            outbox_has_room=self._courier.has_room,
            screen=None if is_open else access.Access(identity, store, self._lookups).screen,
        )
        self.zap_signers = zaps.Signers(identity, store, work, self.lnurl, is_in_profile=not self.own_address)
        self._listener = Listener(identity, store, work, self.relays, self._dispatcher, self.zap_signers)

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
        self._heartbeat = Heartbeat(settings, store, work)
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
        self._works[WatchBatch] = Batches(identity, store, self._thinkers, self._skill_runner, save_first)
        self._watcher = Watcher(identity, store, self._work, self.relays, partial(self._adapters.read_feed, identity))

    async def wait_for_jobs(self) -> None:
        """Until none runs or is next in line. Those that wait for something do not count."""
        await self._dispatcher.wait_idle()

    def trial(self, skill: Skill, library: Library, inputs: Mapping[str, str]) -> Trial:
        """Raises UsageError if the inputs do not fit."""
        return Trial(self.identity, self.store, self._executor, self._skill_runner, skill, library, inputs)

    async def refresh(self) -> None:
        """Takes up what a command has changed in the database."""
        paused = await self.memory.query(PAUSED_KEY)
        if paused is not None:
            await (self.pause() if paused else self.resume())
        await self._wire_watches()
        if self._ecash:
            await self._ecash.look_again()
        await self._dispatcher.load()
        await self._courier.load()
        self.payer.look_again()
        if self._has_heartbeat:
            self._timetable.look_again()
            if self._watcher:
                self._watcher.look_again()
        self._look_for_refunds()
        self.treasury.hint()
        self.searcher.look()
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
        wallet, wallet_problem = self.treasury.info, self.treasury.problem.value
        return {
            "relays": relays,
            "cleared": self._cleared.value,
            "wallet_problem": None if wallet_problem == UNREAD else wallet_problem,
            "model_problem": self._outages.problem,
            "state_problem": self._state.problem,
            "zap_problem": self.zap_signers.problem,
            "top_up_problem": self._survival.top_up_problem,
            "sweep_problem": self._sweeper and self._sweeper.problem,
            "search_problem": self.searcher.problem,
            "tool_problems": self.mcp.problems if self.mcp else [],
            "can_pay": wallet is None or wallet.can_pay,
            "can_list": wallet is None or wallet.can_list,
            "wallet_limitations": [str(each) for each in wallet.limitations] if wallet else [],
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
        if self._outages.problem:
            raise ModelError(self._outages.problem)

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

        await self._describe_tools()
        row, read_until, read_from, warnings = await store.write(take_stock)
        for warning in warnings:
            identity.log.warning("%s", warning)
        store.subscribe(Standing, StateLog(identity.log, identity.settings, row.state).note)
        await self._courier.load()
        await self._wire_refunds()
        await self._wire_watches()
        await self._dispatcher.load()
        self._sending.open(self._group)
        work.open(self._group)
        if self._ecash:
            await self._ecash.start()
        self._state.start()
        if self._tracer:
            self._tracer.start()
        own_replies = OwnReplies(
            identity, store, self.relays, self._sole_writer, self._knows_replies, row.recall_since, read_until
        )
        self._listener.start(read_from, read_until, own_replies)
        self.treasury.start()
        self._outages.log_problem()
        self.zap_signers.start()
        self.searcher.look()
        self.payer.look_again()
        if self._has_heartbeat:
            self._is_beating = True
            self._heartbeat.start(row.next_beat_at)
            self._chores.start()
            self._timetable.look_again()
            if self._watcher:
                self._watcher.look_again()

    async def _do_shutdown(self, timeout_seconds: float) -> None:
        if not (self._sending.is_open or self.failure):
            return
        if self._is_beating:
            self._heartbeat.stop()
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

    def _follow_conditions(self) -> None:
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
        orders.take_paid(tx, references, identity.settings, now)

    async def _save_first(self, must_arrive: bool) -> str | None:
        """A command that pays has no part in the snapshots: it tells the daemon to save afterwards."""
        return await self._state.save_first(must_arrive=must_arrive) if self._group else None
