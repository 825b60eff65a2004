"""All that the simulation knows of the daemon's inside. When the core changes, mend this file and `planted.py`.

The other files look at relays, wallets, the model and the rows of `ledger`. A `disk` is a `lives.dump`.
"""

import json
from contextlib import contextmanager

import pytest
from starlette.exceptions import HTTPException
from starlette.requests import Request

from dormouse.base import scheduler
from dormouse.base.clock import DAY, HOUR
from dormouse.books import node_credit
from dormouse.books.periods import Period
from dormouse.config.parsing import in_force
from dormouse.config.schedules import parse_schedule
from dormouse.host import reporting
from dormouse.host.plugins import load_plugins
from dormouse.host.registry import Registry
from dormouse.host.room import Room
from dormouse.host.storefront import HostStorefront
from dormouse.jobs import inbox
from dormouse.managed import PAUSED_KEY
from dormouse.models.sizes import most_prompt_tokens
from dormouse.nostr import kinds, nip44
from dormouse.skills.file_format import from_json
from dormouse.state import format as state_format
from dormouse.state import manager
from dormouse.store import agents
from dormouse.web.hook_routes import HookRoutes
from dormouse.work.buying import prices
from dormouse.work.mind import goals, reminders
from dormouse.work.mind.meter import FRAMING_TOKENS
from dormouse.work.skills import shelf
from dormouse.work.watches import watches
from dormouse.work.watches.written import NewWatch
from tests.support.world import NAME

STRETCHED_TIMERS = [(scheduler, "CLOCK_CHECK_SECONDS", HOUR)]
INVOICE_READERS = [prices]

# What the operator and a zapper do.


def add_goal(machine, text, schedule, budget_sats=None):
    with machine.registry.changing(NAME) as tx:
        goals.add(tx, text, int(machine.clock()), schedule=parse_schedule(schedule), budget_sats=budget_sats or 0)


def add_skill(machine, definition):
    with machine.registry.changing(NAME) as tx:
        shelf.save(tx, from_json(definition), "UTC", int(machine.clock()))


def add_watch_and_hook(machine, hashtag, name, settings, daily_sats):
    """Returns the hook's token."""
    now, both = int(machine.clock()), {"do": "Deal with these.", "daily_sats": daily_sats}
    with machine.registry.changing(NAME) as tx:
        watches.add(tx, NewWatch(hashtags=[hashtag], every=5, **both), settings, now)
        return watches.renew_token(tx, watches.add(tx, NewWatch(hook=name, allow=["owner"], **both), settings, now))


def add_reminder(machine, text, when):
    with machine.registry.changing(NAME) as tx:
        reminders.add_written(tx, text, when, "UTC", int(machine.clock()))


async def post_to_hook(machine, name, token, key, body):
    """The body of a 202, or None."""

    async def receive():
        return {"type": "http.request", "body": body.encode()}

    headers = [(b"authorization", f"Bearer {token}".encode()), (b"idempotency-key", key.encode())]
    request = Request({"type": "http", "headers": headers, "path_params": {"agent": NAME, "name": name}}, receive)
    try:
        return json.loads((await HookRoutes(machine.host).post(request)).body)
    except HTTPException:
        return None


def name_plugin(world, function):
    world.plugins = load_plugins([function])


def set_paused(machine, paused):
    machine.registry.set_paused(NAME, paused)


def retry(machine, *, trust_provider):
    with machine.registry.changing(NAME) as tx:
        inbox.unpark(tx)
        if trust_provider:
            node_credit.give_up(tx, int(machine.clock()))


def set_clock(machine, clock):
    machine.clock, machine.registry = clock, Registry(machine.home, clock)


def put_away_after(machine, seconds):
    machine.room = Room(few=0, idle_seconds=seconds)


def wake(machine):
    if machine.host:
        machine.host.look_now()


def is_running(machine):
    return machine.host is not None


def stop(machine):
    machine.host.stop()


async def revive(machine, urls):
    """The position of the snapshot that was taken."""
    return (await machine.revive(urls)).snapshot.position


def whole_report(machine):
    """As `dormouse report --json` gives it, from the agent's birth until now."""
    now = int(machine.clock())
    with machine.registry.reading(NAME) as tx:
        settings = in_force(json.loads(agents.load(tx).settings))
        return reporting.report(tx, settings, Period(0, now // DAY), now)


async def zap_invoice(machine, amount_msat, request, checked):
    return await HostStorefront(machine.host).invoice(NAME, amount_msat, request, checked)


# What the daemon works out before it acts.


def most_tokens_read(messages, tools):
    """It reserves for so many."""
    return most_prompt_tokens(messages, tools) + FRAMING_TOKENS


# What the agent's own events say.


def head_on(relay, keys):
    wanted = {"kinds": [kinds.AGENT_STATE], "authors": [keys.pubkey], "#d": [state_format.HEAD]}
    return next((state_format.open_head(keys, event).position for event in relay.query(wanted)), None)


def price_stated_msat(tags, keys):
    sealed = next((tag[2] for tag in tags if tag[0] == "automatic" and len(tag) > 2), None)
    return int(nip44.decrypt(keys, keys.pubkey, sealed).split()[1]) if sealed else 0


@contextmanager
def watching_snapshots(on_sealed):
    """Calls `on_sealed(position, date, db)` inside the transaction, whose later writes are not in the snapshot."""
    seal = manager.seal

    def watched(tx, *arguments, **options):
        if sealed := seal(tx, *arguments, **options):
            on_sealed(sealed.position, sealed.saved_at, tx.db)
        return sealed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(manager, "seal", watched)
        yield


# Queries, for `Life.value` and `Life.rows`.

TOTALS = "SELECT wallet_msat, owed_msat, reserved_msat, credit_msat, paying_msat, drift_msat, tick_count FROM agents"
HELD_MSAT = "SELECT (SELECT total(msat) FROM reservations) + total(reserve_msat) FROM payments WHERE state = 'open'"
CREDIT_OF = "SELECT total(msat) FROM credits WHERE pubkey = ?"
PAYMENTS = "SELECT payment_hash, state FROM payments"
TOKENS_MADE = "SELECT reference FROM cashu_tokens"
DAY_OF_OPEN_PAYMENT = "SELECT max(day) FROM payments WHERE payment_hash = ? AND state = 'open'"
IS_AWAY = "SELECT count(*) FROM away"
PUBKEY = "SELECT pubkey FROM agents"
CLAIMED = "SELECT payment_hash FROM claims JOIN payments USING (id)"
POSITION = "SELECT epoch, writer, number FROM agents"
HAS_STOOD_DOWN = "SELECT stood_down FROM agents"
IS_PAUSED = f"SELECT count(*) FROM memory WHERE key = '{PAUSED_KEY}' AND value = 'true'"
GOAL_DUE_AT = "SELECT due_at FROM goals WHERE text = ?"
WORK_LEFT = (
    "SELECT (SELECT count(*) FROM inbox) + (SELECT count(*) FROM outbox) + (SELECT count(*) FROM watch_items) "
    "+ (SELECT count(due_at) FROM reminders)"
)
WATCH_COUNTS = (
    "SELECT id, received, handled, spent_until, last_skip, "
    "received - handled - (SELECT count(*) FROM watch_items WHERE watch = id) AS skipped FROM watches"
)
SPENT_BY_WATCHES = "SELECT who, msat FROM spending WHERE day = ? AND who LIKE 'watch:%'"
WAITING_FROM = "SELECT count(*) FROM inbox WHERE sender = ?"
PARKED = "SELECT id FROM inbox WHERE stage = 'parked'"
OUTBOX_AFTER = "SELECT seq, reader, event, own_copy FROM outbox WHERE seq > ? ORDER BY seq"
HISTORY_AFTER = "SELECT seq, sender, outcome, detail FROM history WHERE seq > ? ORDER BY seq"
LAST_HISTORY_SEQ = "SELECT coalesce(max(seq), 0) FROM history"
DAYS_FIGURES = (
    "SELECT high_day, high_msat, (SELECT total(msat) FROM spending WHERE day = high_day AND who = 'total') FROM agents"
)
PROVIDERS_KEY = "SELECT max(value ->> '$') FROM memory WHERE key LIKE 'key at %'"
HIGHEST_COUNT = "SELECT coalesce(max(CAST(value AS INTEGER)), 0) FROM handler_state"
REVIVED_AT = "SELECT revived_at FROM agents"
SPENDING = (
    "SELECT (SELECT coalesce(max(seq), 0) FROM ledger), (SELECT total(msat) FROM spending WHERE who = 'total'), "
    "wallet_read_at FROM agents"
)
LAST_OUTBOX_SEQ = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'outbox'"
PROOFS = "SELECT y, amount, held_by FROM cashu_proofs"
ECASH_BALANCE = "SELECT coalesce(sum(listed_msat), 0) FROM cashu_mints"

# What a disk holds.


def outbox_ids(disk):
    return {json.loads(row["event"])["id"] for row in disk["outbox"]}


def knows_as_done(disk, message_id):
    seen, waiting = (any(row["id"] == message_id for row in disk[table]) for table in ("seen", "inbox"))
    return seen and not waiting and all(row["id"] != message_id for row in disk["unstarted"])


def replies_read_from(disk):
    return disk["agents"][0]["recall_since"] or 0


def spending_on(disk):
    """As `SPENDING`."""
    spent_msat = sum(row["msat"] for row in disk["spending"] if row["who"] == "total")
    return max((row["seq"] for row in disk["ledger"]), default=0), spent_msat, disk["agents"][0]["wallet_read_at"]


def watch_counts_on(disk, watch_id):
    """As `WATCH_COUNTS`."""
    row = next(dict(row) for row in disk["watches"] if row["id"] == watch_id)
    waiting = sum(item["watch"] == watch_id for item in disk["watch_items"])
    return row | {"skipped": row["received"] - row["handled"] - waiting}


def has_batch_that_acts(disk, watch_id):
    return any(row["job"].startswith(f"watch-{watch_id}-") and row["key"] == "acts in life" for row in disk["journal"])


def knows_invoice(disk, payment_hash):
    return any(row["payment_hash"] == payment_hash for row in disk["invoices"])


def knows_payment(disk, payment_hash):
    return any(row["payment_hash"] == payment_hash for row in disk["payments"])


def knows_quote(disk, payment_hash):
    return any(row["payment_hash"] == payment_hash for row in disk["cashu_quotes"])


def knows_melt(disk, payment_hash):
    return any(row["reference"] == payment_hash for row in disk["cashu_operations"])


def locked_token_requests(disk):
    return [row for row in disk["cashu_operations"] if row["kind"] == "give" and row["locked_to"]]


def knows_taking(disk, proofs):
    """Whether it has the request that swaps these."""
    begun = {row["reference"] for row in disk["cashu_operations"]}
    texts = [row["proofs"] or "" for row in disk["cashu_takings"] if row["reference"] in begun]
    return any(proof.signature in text for proof in proofs for text in texts)


# What a snapshot holds. Whatever is not named as left behind must come back, so a new table is checked from the start.

TABLES_LEFT_BEHIND = {"history", "packs", "parts", "heads", "saved_rows", "sqlite_sequence"}
COLUMNS_LEFT_BEHIND = {
    "agents": {
        *("epoch", "writer", "number", "saved_at", "recall_since", "revived_at"),  # of one life
        *("saved_horizon", "saved_day"),
        *("id", "key_shown", "stood_down", "revision", "report", "wallet_identity"),  # of one home
    },
    "inbox": {"seq"},
    "outbox": {"seq"},
}
ROWS_LEFT_BEHIND = {
    "spending": lambda row, now: row["day"] < now // DAY,
    "cursors": lambda row, now: row["stream"].startswith("recall"),
}
TABLES_IN_ORDER = {"inbox", "outbox"}
TABLES_WORTH_A_SAVE = ("ledger", "turns", "inbox", "outbox", "payments", "credits", "sales", "approvals")
TABLES_WORTH_A_SAVE += ("watch_items", "deeds", "reminders")


def as_revived(disk):
    """Strangers' unstarted messages are only named, and the cursors go back so that they are read again."""
    named = {row["id"] for row in disk["unstarted"]}
    billed = {row["job"] for table in ("sales", "reservations") for row in disk[table]}
    kept = [row for row in disk["inbox"] if row["id"] not in named - billed or row["stage"] != "received"]
    dates = [row["at"] for row in disk["unstarted"]]
    cursors = [dict(row, at=min([row["at"], *dates])) for row in disk["cursors"]]
    return disk | {
        "inbox": kept,
        "journal": [row for row in disk["journal"] if row["job"] not in named],
        "cursors": cursors,
    }


def is_idle_beat(table, row):
    """The end of a heartbeat that never ticks is no reason to save."""
    return table == "inbox" and (row["type"], row["stage"]) == ("due goals", "received")
