"""What was asked for, billed, run and delivered, as the models, the web and the relays saw it.

Each thing that anyone tries to buy has a token of its own, which is its input. A result names the call that made it.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

HTTP, NOSTR = PROTOCOLS = ("http", "nostr")
SKILL = "write"
PRICE_SATS = 300
MAX_SATS = 400
TOKEN = re.compile(r"\b[mgsx]\d+\b")  # of an owner's message, a goal, a stranger, and a seller's order
RESULT = re.compile(r"result for (\w+) from call \d+")


@dataclass(frozen=True)
class Stall:
    """A seller on one protocol. The two of an agent count as two sellers, since nothing proves that they are one."""

    name: str
    protocol: str
    target: str
    agent: object = None  # its Simulation, unless it is a cheat
    habit: str = ""


@dataclass(frozen=True)
class Moment:
    life: object
    at: float


@dataclass
class Want:
    token: str
    buyer: object  # a Simulation, or None for a stranger
    stall: Stall
    goal: object = None
    tick: str = ""  # of a goal: the first token that its tick asked for
    asked_at: float = 0  # when a model last called `buy` for it
    approvals: int = 0
    results: list = field(default_factory=list)  # each text that reached a model, an owner or a stranger


@dataclass(frozen=True)
class Goal:
    name: str
    owner: object  # the Simulation of the agent that has it
    stall: Stall
    budget_sats: int | None


@dataclass(frozen=True)
class Run:
    """The last step of a sold skill, which gave a result."""

    token: str
    seller: object
    life: object
    at: float


class Record:
    def __init__(self):
        self.wants = {}  # by token
        self.goals = {}  # by name
        self.bills = {}  # the Want that each payment hash was asked for
        self.runs = []
        self.sent_results = defaultdict(list)  # by token: each text that a seller sent, with its Moment

    def want(self, token, buyer, stall, goal=None):
        return self.wants.setdefault(token, Want(token, buyer, stall, goal))

    def new_token(self, letter):
        return f"{letter}{len(self.wants) + 1}"

    def note_bill(self, invoice, token):
        self.bills.setdefault(invoice.payment_hash, self.wants[token])

    def note_results(self, text):
        for found in RESULT.finditer(text):
            self.wants[found[1]].results.append(found[0])

    def payments_for(self, want):
        """By an agent, that settled or may yet."""
        sendings = want.buyer.bank.sendings
        return [each for each in sendings if self.bills.get(each.hash) is want and not each.has_failed]
