"""The parts that an agent thinks with, wired together: its models, its memory, its tools and its skills."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from dormouse.base.scheduler import Routine, Tasks
from dormouse.books.invoicing import Invoicer
from dormouse.books.payer import Payer
from dormouse.books.prepaid import Prepaid
from dormouse.channels.replies import Replies
from dormouse.config.identity import Identity
from dormouse.jobs.outages import Outages
from dormouse.plugins.kinds.missing import MissingModel
from dormouse.relays.client import RelayClient
from dormouse.relays.directory import Directory
from dormouse.relays.lookups import Lookups
from dormouse.store.database import AgentStore
from dormouse.wallets.base import Wallet, as_ecash
from dormouse.wiring.adapters import Adapters
from dormouse.work.mind.acting_tools import ActingTools
from dormouse.work.mind.actions import Performer
from dormouse.work.mind.approving import Approver
from dormouse.work.mind.built_in_tools import bound_to
from dormouse.work.mind.buying_tools import BuyingTools
from dormouse.work.mind.document_tools import DocumentTools
from dormouse.work.mind.goal_tools import GoalTools
from dormouse.work.mind.memory import Memory
from dormouse.work.mind.memory_tools import MemoryTools
from dormouse.work.mind.meter import Meter
from dormouse.work.mind.nodes import Nodes, at_node, open_node
from dormouse.work.mind.publishing.publisher import Publisher
from dormouse.work.mind.reading_tools import ReadingTools
from dormouse.work.mind.reminder_tools import ReminderTools
from dormouse.work.mind.service_tools import ServiceTools
from dormouse.work.mind.threads import Threads
from dormouse.work.mind.toolbox import Toolbox
from dormouse.work.mind.toolkit import Tool
from dormouse.work.mind.writing_tools import WritingTools
from dormouse.work.payees import Payees
from dormouse.work.pictures.sight import Sight
from dormouse.work.search.indexer import Indexer
from dormouse.work.search.searcher import Searcher
from dormouse.work.skills.as_tools import tools_of
from dormouse.work.skills.outside import OutsideTools
from dormouse.work.skills.running import SkillRunner
from dormouse.work.thinkers import Thinkers

if TYPE_CHECKING:
    from dormouse.work.buying.buyer import Buyer
    from dormouse.work.tracing.recorder import Recorder


class Mind:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        adapters: Adapters,
        tasks: Tasks,
        *,
        relays: RelayClient,
        lookups: Lookups,
        directory: Directory,
        replies: Replies,
        wallet: Wallet,
        payer: Payer,
        payees: Payees,
        invoicer: Invoicer,
        tracer: "Recorder | None",
        on_leaving_node: Callable[[], None],
    ) -> None:
        self._identity, self._store, self._adapters = identity, store, adapters
        self._relays = relays
        self._wallet, self._payer, settings = wallet, payer, identity.settings
        model, policy = adapters.search_model(identity), identity.settings.network.policy
        self.searcher = Searcher(store, Indexer(store, model, policy, tasks, identity.log) if model else None)
        self.nodes = self._open_nodes(tasks, on_leaving_node)
        if self.nodes:
            self.model, self.frugal_model = (self.nodes.chosen[0].models[frugal][1] for frugal in (False, True))
        else:
            open_model = partial(adapters.model, identity, prepaid_key=lambda: None)
            self.model = open_model(settings.model.name)
            self.frugal_model = open_model(settings.low_balance.model) if settings.low_balance.model else self.model
        self.mcp = mcp = adapters.mcp(identity)
        self.outages = Outages(identity, store)
        if isinstance(self.model, MissingModel):  # no call is needed to find that out
            self.outages.problem = self.model.lack
        self.meter = meter = Meter(
            identity,
            store,
            model=self.model,
            frugal_model=self.frugal_model,
            nodes=self.nodes,
            outages=self.outages,
            tracer=tracer,
        )
        publisher = Publisher(identity, store, relays, lookups, replies)
        performer = Performer(settings, store.now, publisher, payees, self.buyer)
        self.approver = Approver(identity, store, replies, performer)
        outside = OutsideTools(lambda: adapters.plugins, mcp)
        self.describe_tools = partial(outside.store_descriptions, store, identity.log)
        if mcp:
            mcp.observe(Routine(self.describe_tools, tasks).wake)
        self.toolbox = toolbox = Toolbox(
            partial(self._built_in_tools, lookups, replies, invoicer), outside.every, self.approver
        )
        self.skill_runner = SkillRunner(settings, store, meter, toolbox, outside, self.searcher)
        self.threads = Threads(identity, store.now, relays, lookups)
        self.thinkers = Thinkers(
            identity,
            store,
            meter=meter,
            toolbox=toolbox,
            memory=Memory(identity, store, self.searcher, directory.profile_of),
            messenger=replies,
            skill_tools=partial(tools_of, identity, store.now, self.skill_runner),
            tools_ready=outside.wait_for_servers if mcp else None,
        )
        models, fetch = {False: self.model, True: self.frugal_model}, partial(adapters.fetch_picture, identity)
        self.sight = Sight(identity, store, models, model_name=meter.model_name, fetch=fetch)

    def _open_nodes(self, tasks: Tasks, on_leaving: Callable[[], None]) -> Nodes | None:
        chosen = [
            open_node(at_node(self._identity, url, model), prepaid, self._adapters.model)
            for url, model in self._identity.settings.model.nodes
            if (prepaid := self.open_prepaid(url))
        ]
        return Nodes(self._identity, self._store, tasks, chosen, on_leaving) if chosen else None

    def open_prepaid(self, url: str) -> Prepaid | None:
        there = at_node(self._identity, url)
        node = self._adapters.provider(there)
        return Prepaid(there, self._store, node, self._payer, as_ecash(self._wallet)) if node else None

    def buyer(self, *, by_operator: bool = False) -> "Buyer":
        from dormouse.wiring.buying import make_buyer

        return make_buyer(
            self._identity, self._store, self._adapters, self._relays, self._payer, by_operator=by_operator
        )

    def _built_in_tools(self, lookups: Lookups, replies: Replies, invoicer: Invoicer) -> list[Tool]:
        identity, store = self._identity, self._store
        return bound_to(
            WritingTools(identity, store, lookups),
            MemoryTools(identity, store, self.searcher),
            DocumentTools(self.searcher),
            ActingTools(identity, store, messenger=replies, invoicer=invoicer),
            BuyingTools(),
            GoalTools(identity, store),
            ReminderTools(identity, store, replies),
            ReadingTools(lookups, store, partial(self._adapters.read_page, identity)),
            ServiceTools(identity, store, lookups),
        )
