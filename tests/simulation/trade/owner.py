"""An owner approves only what they ordered, and looks at the wallet first only when the agent warns them."""

import re

import anyio

from dormouse.nostr import kinds
from dormouse.nostr.dm import open_dm
from tests.simulation.actions import people
from tests.simulation.owner import WARNING
from tests.simulation.trade.record import TOKEN

_CODE = re.compile(r"/approve (\w{6})\b")


class Owner:
    def __init__(self, sim):
        self._sim = sim
        self._read = set()
        self.delays = [1]
        self.is_thinking = 0

    def notice(self, relay, event):
        sim = self._sim
        is_theirs = event.kind in (kinds.GIFT_WRAP, kinds.LEGACY_DM) and event.tag("p") == sim.owner.pubkey
        if is_theirs and event.id not in self._read:
            self._read.add(event.id)
            text = open_dm(sim.owner.keys, event).text
            sim.note(f"the owner reads {text[:400]!r}")
            sim.trade.record.note_results(text)
            if (code := _CODE.search(text)) and (token := TOKEN.search(text)):
                sim.count("approvals asked")
                self.is_thinking += 1
                sim.world.tasks.start_soon(self._answer, code[1], sim.trade.record.wants[token[0]], WARNING in text)

    async def _answer(self, code, want, was_warned):
        sim = self._sim
        await anyio.sleep(max(sim.rng.choice(self.delays), 60 * was_warned))
        self.is_thinking -= 1
        approves = want.token.startswith("m") and not (was_warned and sim.trade.record.payments_for(want))
        want.approvals += approves
        people.send(sim, sim.owner, kinds.LEGACY_DM, f"/{'approve' if approves else 'deny'} {code}", sim.relays)
