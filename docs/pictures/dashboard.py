"""Lives a week with four agents on a real daemon, and photographs the dashboard as dashboard.png.

The money is play money and the model is the built-in one. The clock is put forward between visitors.
After `make tools`, run from the repository's root: .venv/bin/python -m docs.pictures.dashboard
"""

import random
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from dormouse.base.clock import DAY, HOUR
from dormouse.host.logs import start_logging
from dormouse.lightning.zaps import make_receipt
from dormouse.sandbox.visitor import Visitor
from dormouse.store import history
from tests.support.command import wait_until
from tests.support.console import Console
from tests.support.real.chromium import Visits, open_chromium

DAYS = 6
SETTINGS = {
    "runway.cost_per_tick_sats": 120,
    "runway.low_balance_days": 3,
    "schedule.heartbeat_seconds": 2 * HOUR,
    "limits.strangers_daily_share": 1,
    "owner.autonomy": "supervised",
}


class HastyClock:
    behind = DAYS * DAY

    def __call__(self):
        return time.time() - self.behind


@contextmanager
def a_week_lived():
    clock, chance = HastyClock(), random.Random(7)
    with tempfile.TemporaryDirectory() as folder, Console(Path(folder), clock) as console:
        pubkey = console.spawn("pip", SETTINGS, funds=12_000)["pubkey"]
        for name, funds in (("hazel", 38_000), ("moss", 3500), ("wren", 400)):
            console.spawn(name, SETTINGS, funds=funds)
        visitors = [Visitor(console.relay, console.relay_url, pubkey, clock) for _ in range(12)]
        while clock.behind:
            clock.behind -= 6 * HOUR
            for visitor in chance.sample(visitors, chance.randint(1, 5)):
                _until_handled(console, console.portal.call, visitor.write, "How do you pay your way?")
            if chance.random() < 0.4:
                _until_handled(console, console.portal.call, _zap, console, visitor, chance.choice((210, 500, 1000)))
        for text in ("Hello, call me Ada.", "How do you pay your way?"):
            _until_handled(console, console.api.post, "/agents/pip/chat", json={"text": text})
        console.api.post("/agents/pip/goals", json={"text": "Post a hazelnut fact", "schedule": "every 1 day"})
        console.stop()  # a start brings the next heartbeat forward
        console.start()
        wait_until(lambda: console.status()["approvals"])
        yield console


async def _zap(console, visitor, sats):
    agent = console.agent()
    request = visitor.zap_request(sats * 1000).to_json()
    invoice = await agent.wallet.create_invoice(sats * 1000, "Zap", hashed_description=request)
    await agent.wallet.receive(invoice)
    console.relay.add(make_receipt(agent.identity.keys, request, invoice.bolt11, agent.store.now()))


def _until_handled(console, act, *arguments, **options):
    def handled():
        with console.registry.reading("pip") as tx:
            return sum(bool(each.sender) for each in history.recent(tx, 10_000))

    before = handled()
    act(*arguments, **options)
    wait_until(lambda: handled() > before, console.status, every=0.01)


def main():
    start_logging(quiet=True)
    with a_week_lived() as console, open_chromium() as browser, Visits(browser) as visit:
        page = visit(console, "/?agent=pip", viewport={"width": 1360, "height": 1080})
        page.get_by_text("Falls asleep").first.wait_for()
        page.screenshot(path=Path(__file__).with_name("dashboard.png"))


if __name__ == "__main__":
    main()
