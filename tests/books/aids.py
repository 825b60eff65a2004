"""Short ways to read a World's report and to refund in it."""

from dormouse.books import credit
from dormouse.books.periods import Period
from dormouse.books.report import report_of
from dormouse.host import customers
from dormouse.host.operations import Operations
from tests.money.aids import row
from tests.support.world import NAME

ALL_TIME = Period(0, 10**6)


def report(world, period=ALL_TIME):
    with world.machine.registry.reading(NAME) as tx:
        return report_of(tx, period)


def credit_of(world, person):
    """In sats: all of it, and the bought part."""
    with world.machine.registry.reading(NAME) as tx:
        held = credit.get(tx, person.pubkey)
    return held.msat / 1000, held.bought_msat / 1000


def grant(world, person, sats):
    host, registry = world.machine.host, world.machine.registry
    with registry.changing(NAME) as tx:
        customers.grant(tx, person.pubkey, sats, host.supervisor_of(NAME).identity.settings, registry.now())


async def refund(world, person, sats=None, to=None, **options):
    """As the command does it: with an agent of its own beside the daemon's."""
    host = world.machine.host
    operations = Operations(host.services.agent(row(world).id, host.supervisor_of(NAME).identity))
    return await customers.refund(operations, person.pubkey, sats, to, **options)
