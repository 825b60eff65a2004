"""What a tick or a skill's run needs beside a model: the meter, the memory, the tools and the runner."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from dormouse.books.invoicing import Invoicer
from dormouse.channels.replies import Replies
from dormouse.config.identity import Identity
from dormouse.jobs.outages import Outages
from dormouse.models.base import Model
from dormouse.relays.client import RelayClient
from dormouse.relays.directory import Directory
from dormouse.relays.lookups import Lookups
from dormouse.store.database import AgentStore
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
from dormouse.work.mind.nodes import Nodes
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
from dormouse.work.search.searcher import Searcher
from dormouse.work.skills.as_tools import tools_of
from dormouse.work.skills.outside import OutsideTools
from dormouse.work.skills.running import SkillRunner
from dormouse.work.thinkers import Thinkers

if TYPE_CHECKING:
    from dormouse.work.buying.buyer import Buyer
    from dormouse.work.tracing.recorder import Recorder


class Faculties:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        adapters: Adapters,
        *,
        relays: RelayClient,
        lookups: Lookups,
        directory: Directory,
        replies: Replies,
        payees: Payees,
        invoicer: Invoicer,
        tracer: "Recorder | None",
        models: Mapping[bool, Model],
        nodes: Nodes | None,
        outages: Outages,
        searcher: Searcher,
        outside: OutsideTools,
        buyer: Callable[[], "Buyer"],
    ) -> None:
        """`models` has the frugal one under True."""
        self._identity, self._store, self._adapters, self._searcher = identity, store, adapters, searcher
        settings = identity.settings
        self.meter = meter = Meter(
            identity, store, model=models[False], frugal_model=models[True], nodes=nodes, outages=outages, tracer=tracer
        )
        publisher = Publisher(identity, store, relays, lookups, replies)
        self.approver = Approver(identity, store, replies, Performer(settings, store.now, publisher, payees, buyer))
        self.toolbox = toolbox = Toolbox(
            partial(self._built_in_tools, lookups, replies, invoicer), outside.every, self.approver
        )
        self.skill_runner = SkillRunner(settings, store, meter, toolbox, outside, searcher)
        self.threads = Threads(identity, store.now, relays, lookups)
        self.thinkers = Thinkers(
            identity,
            store,
            meter=meter,
            toolbox=toolbox,
            memory=Memory(identity, store, searcher, directory.profile_of),
            messenger=replies,
            skill_tools=partial(tools_of, identity, store.now, self.skill_runner),
            tools_ready=outside.wait_for_servers,
        )
        fetch = partial(adapters.fetch_picture, identity)
        self.sight = Sight(identity, store, models, model_name=meter.model_name, fetch=fetch)

    def _built_in_tools(self, lookups: Lookups, replies: Replies, invoicer: Invoicer) -> list[Tool]:
        identity, store = self._identity, self._store
        return bound_to(
            WritingTools(identity, store, lookups),
            MemoryTools(identity, store, self._searcher),
            DocumentTools(self._searcher),
            ActingTools(identity, store, messenger=replies, invoicer=invoicer),
            BuyingTools(),
            GoalTools(identity, store),
            ReminderTools(identity, store, replies),
            ReadingTools(lookups, store, partial(self._adapters.read_page, identity)),
            ServiceTools(identity, store, lookups),
        )
