"""The owner answers requests for approval. They trust the agent, and look at the wallet only when it says to.

They deny the one bill that they know to be a page's.
"""

import random
import re

import anyio

from dormouse.nostr import kinds
from dormouse.nostr.dm import open_dm
from tests.simulation.actions import people
from tests.simulation.duties import PAGES_BILL

_CODE = re.compile(r"/approve (\w{6})\b")
_BILL = re.compile(r"(\w+)@shop\.example")
WARNING = "may be paid already"


class Owner:
    def __init__(self, sim, seed):
        self._rng = random.Random(f"owner {seed}")
        self._sim = sim
        self._read = set()
        self._bills = {}  # by the approval's code
        self.delays = [1]
        self.is_thinking = 0

    def notice(self, relay, event):
        sim, person = self._sim, self._sim.owner
        is_theirs = event.kind in (kinds.GIFT_WRAP, kinds.LEGACY_DM) and event.tag("p") == person.pubkey
        if is_theirs and relay in person.looks_at(event.kind) and event.id not in self._read:
            self._read.add(event.id)
            text = open_dm(person.keys, event).text
            if code := _CODE.search(text):
                if bill := _BILL.search(text):
                    self._bills[code[1]] = bill[1]
                sim.count("approvals asked")
                self.is_thinking += 1
                sim.world.tasks.start_soon(self._answer, code[1], WARNING in text)

    async def _answer(self, code, was_warned):
        sim = self._sim
        # Once refused, they do not try again within the same minute.
        await anyio.sleep(max(self._rng.choice(self.delays), 60 * was_warned))
        await anyio.sleep_until(1 - sim.owner.skew)  # or a slow clock dates it before the agent's birth
        self.is_thinking -= 1
        is_nutzap = sim.market and code not in self._bills  # which no wallet's list would show them
        verb = "deny" if was_warned and (is_nutzap or sim.bank.paid(self._bills.get(code))) else "approve"
        sim.count("approvals denied, on a warning after a revival", verb == "deny")
        verb = "deny" if self._bills.get(code) == PAGES_BILL else verb
        kind = self._rng.choice([kinds.GIFT_WRAP, kinds.LEGACY_DM])
        people.send(sim, sim.owner, kind, f"/{verb} {code}", sim.relays)
