"""The parts of an agent that do work for others. The daemon runs them; a command may borrow them for one job."""

from collections.abc import Awaitable, Callable

from dormouse.agent.context import Context
from dormouse.agent.courier import Courier
from dormouse.agent.directory import Directory
from dormouse.agent.endings import Endings
from dormouse.agent.mind.actions import Means
from dormouse.agent.mind.meter import Meter
from dormouse.agent.mind.toolbox import Toolbox
from dormouse.agent.money.payer import Payer
from dormouse.agent.money.prepaid import Prepaid
from dormouse.agent.outages import Outages
from dormouse.agent.outreach import Outreach
from dormouse.agent.replies import Replies


class Parts:
    def __init__(self, context: Context, save: Callable[[], Awaitable[bool]] | None = None) -> None:
        """`save` puts a snapshot on a relay, and says whether that worked."""
        self.context = context
        directory = Directory(context)
        self.replies = Replies(context, directory)
        self.courier = Courier(context, directory)
        self.endings = Endings(context, self.courier)
        self.outreach = Outreach(context, self.replies, self.courier)
        self.outages = Outages(context, self.outreach)
        self.payer = Payer(context, save)
        self.means = Means(context, self.replies, self.payer)
        node = context.outside.node
        self.meter = Meter(context, Prepaid(context, node, self.payer, self.outreach) if node else None)
        self.toolbox = Toolbox(context.outside.every_tool)
