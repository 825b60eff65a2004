"""The two agents, and all who trade with them."""

from itertools import product

from dormouse.base.clock import HOUR
from dormouse.lightning import memos
from tests.simulation import cast, internals
from tests.simulation.prices import FLAT
from tests.simulation.simulation import Simulation
from tests.simulation.trade.cheats import HABITS, NostrCheat, WebCheat
from tests.simulation.trade.model import Trader
from tests.simulation.trade.owner import Owner
from tests.simulation.trade.record import HTTP, NOSTR, SKILL, Record, Stall
from tests.simulation.trade.wire import Wire
from tests.support.neighbours import neighbour_of
from tests.support.world import NAME

FUNDS_SATS = 100_000
SETTINGS = {
    "market.sell": ["http", "nostr"],
    "owner.autonomy": "autonomous",
    "wallet.poll_seconds": HOUR,
    "schedule.heartbeat_seconds": HOUR,
    "limits.tick_sats": 2500,
    "limits.daily_sats": 50_000,
}


class Market:
    """Each agent is a Simulation of its own, with its lives, its wallet's faults and its checks."""

    def __init__(self, first, seed, report):
        world = first.world
        second = Simulation(neighbour_of(world, "elm"), f"{seed} elm", FLAT, report)
        second.troubles, second.scope = first.troubles, first.scope
        second.world.wallet.peers.append(world.wallet)  # again, since its Bank has set them
        self.agents = first, second
        self.clock, self.tasks, self.sites = world.clock, world.tasks, world.web.sites
        self.record = Record()
        self.wire = Wire(self)
        self.hub = None  # the relay that all use
        self.stalls = {}  # by an agent or a cheat's habit, and a protocol
        self.daily_sats = {}  # by a buyer and a stall that its owner trusts
        for name, sim, other in (("oak", first, second), ("elm", second, first)):
            sim.name, sim.trade, sim.other = name, self, other
            sim.note = lambda words, name=name: report.note(f"{name}: {words}")
            sim.model = sim.world.model = Trader(sim)
            sim.approver = Owner(sim)
            self.stalls[sim, HTTP] = Stall(
                f"{name} on http", HTTP, f"https://{name}.example/skills/{NAME}/{SKILL}", sim
            )
            self.stalls[sim, NOSTR] = Stall(f"{name} on nostr", NOSTR, f"{sim.world.keys.npub}/{SKILL}", sim)
            self.sites[f"{name}.example"] = self.wire.site_of(sim)
            self.wire.listen_as(sim.world.keys)

    def note_snapshot(self, position, date, db):
        [(pubkey,)] = db.execute(internals.PUBKEY)
        next(sim for sim in self.agents if sim.world.keys.pubkey == pubkey).lives.note_snapshot(position, date, db)

    def lay_out(self, *, quirks=0, own_relays=(0, 0)):
        self.hub = cast.add_relay(self.agents[0], "hub", quirks)
        for sim, count in zip(self.agents, own_relays, strict=True):
            sim.relays = [self.hub, *(cast.add_relay(sim, f"{sim.name}{index}", quirks) for index in range(count))]
            sim.people = [cast.Correspondent(sim.world, "owner", sim.relays)]
        for relay in self.agents[0].world.network.relays.values():
            relay.on_stored = self.wire.notice
        for habit, kind in product(HABITS, (WebCheat, NostrCheat)):
            cheat = kind(self, habit)
            self.stalls[habit, cheat.stall.protocol] = cheat.stall
            for sim in self.agents:
                sim.world.wallet.peers.append(cheat.wallet)
            if kind is NostrCheat:
                self.wire.listen_as(cheat.keys, cheat.take)

    def open(self, sim, settings, trusted):
        """`trusted` has each stall's daily amount."""
        self.daily_sats |= {(sim, stall): sats for stall, sats in trusted.items()}
        # In the order in which a snapshot gives them back.
        sellers = dict(sorted((stall.target.removesuffix(f"/{SKILL}"), sats) for stall, sats in trusted.items()))
        sim.world.wallet.settle(sim.world.wallet.issue(FUNDS_SATS * 1000, f"{memos.FUNDS} {NAME}"))
        sim.spawn(SETTINGS | {"market.trusted_sellers": sellers} | settings)
