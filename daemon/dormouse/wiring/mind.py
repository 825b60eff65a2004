"""The parts that an agent thinks with, wired together: its models and its search, and the rest when needed."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from dormouse.base.scheduler import Routine, Tasks
from dormouse.books.invoicing import Invoicer
from dormouse.books.payer import Payer
from dormouse.books.prepaid import Prepaid
from dormouse.channels.replies import Replies
from dormouse.config.identity import Identity
from dormouse.jobs.outages import Outages
from dormouse.models.base import Model
from dormouse.models.lessons import Lessons
from dormouse.plugins.kinds.missing import MissingModel
from dormouse.relays.client import RelayClient
from dormouse.relays.directory import Directory
from dormouse.relays.lookups import Lookups
from dormouse.store.database import AgentStore
from dormouse.wallets.base import Wallet, as_ecash
from dormouse.wiring.adapters import Adapters
from dormouse.work.mind.nodes import Nodes, at_node, open_node
from dormouse.work.payees import Payees
from dormouse.work.search.indexer import Indexer
from dormouse.work.search.searcher import Searcher
from dormouse.work.skills.outside import OutsideTools

if TYPE_CHECKING:
    from dormouse.wiring.faculties import Faculties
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
        self._relays, self._lookups, self._directory, self._replies = relays, lookups, directory, replies
        self._payees, self._invoicer, self._tracer = payees, invoicer, tracer
        self._wallet, self._payer, settings = wallet, payer, identity.settings
        model, policy = adapters.search_model(identity), identity.settings.network.policy
        self.searcher = Searcher(store, Indexer(store, model, policy, tasks, identity.log) if model else None)
        self.lessons = Lessons()
        self.nodes = self._open_nodes(tasks, on_leaving_node)
        if self.nodes:
            self.model, self.frugal_model = (self.nodes.chosen[0].models[frugal][1] for frugal in (False, True))
        else:
            open_model = partial(self._open_model, identity, prepaid_key=lambda: None)
            self.model = open_model(settings.model.name)
            self.frugal_model = open_model(settings.low_balance.model) if settings.low_balance.model else self.model
        self.mcp = mcp = adapters.mcp(identity)
        self.outages = Outages(identity, store)
        if isinstance(self.model, MissingModel):  # no call is needed to find that out
            self.outages.problem = self.model.lack
        self._outside = OutsideTools(lambda: adapters.plugins, mcp)
        self.describe_tools = partial(self._outside.store_descriptions, store, identity.log)
        if mcp:
            mcp.observe(Routine(self.describe_tools, tasks).wake)

    @cached_property
    def faculties(self) -> "Faculties":
        """An agent that is idle, or only obeys commands, does without them and their imports."""
        from dormouse.wiring.faculties import Faculties

        return Faculties(
            self._identity,
            self._store,
            self._adapters,
            relays=self._relays,
            lookups=self._lookups,
            directory=self._directory,
            replies=self._replies,
            payees=self._payees,
            invoicer=self._invoicer,
            tracer=self._tracer,
            models={False: self.model, True: self.frugal_model},
            nodes=self.nodes,
            outages=self.outages,
            searcher=self.searcher,
            outside=self._outside,
            buyer=self.buyer,
        )

    def _open_model(self, identity: Identity, name: str | None, prepaid_key: Callable[[], str | None]) -> Model:
        model = self._adapters.model(identity, name, prepaid_key)
        if hasattr(model, "lessons"):
            model.lessons = self.lessons
        return model

    def _open_nodes(self, tasks: Tasks, on_leaving: Callable[[], None]) -> Nodes | None:
        chosen = [
            open_node(at_node(self._identity, url, model), prepaid, self._open_model)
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
