"""The books' credit, node by node, and what is on its way back from nodes that the agent has left.

The agent's row has the sum. Each node but the first has its share in memory, and the first has the rest, so the
shares always add up. A purchase that has not shown yet is in the sum, and in no share.
"""

import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from dormouse.books import ledger, payments
from dormouse.books.ledger import Entry, EntryKind
from dormouse.books.payments import FAILED, SETTLED, Intent
from dormouse.config.nodes import Node
from dormouse.store import agents
from dormouse.store.connection import Tx

# Names in memory.
PROVIDER_KEY = "provider"  # the address of the first node
SHARES_KEY = "credit at other nodes"
LOSSES_KEY = "losses at nodes"
REFUNDS_KEY = "refunds from nodes"
DISOWNED_KEY = "disowned key"  # the names of stored keys, while their nodes deny knowing them
KEY_AT = "key at "

# In place of a node's id for a purchase, which has no space.
TOKEN_MADE = "a token"
TOKEN_RECALLED = "a token that the wallet was asked to take back"

_ONLY_PAYEE = "the model's provider"  # from before there could be several


@dataclass(frozen=True, slots=True, repr=False)
class Refund:
    id: str
    url: str
    key: str
    msat: int  # as the books had it
    token: str | None = None
    problem: str | None = None  # why it was given up


@dataclass(frozen=True, slots=True, repr=False)
class Account:
    url: str
    model: str | None
    credit_msat: int
    state: str
    secret: str | None = None  # only of a node that was left


def key_at(tx: Tx, url: str) -> str | None:
    return agents.get_value(tx, KEY_AT + url) or None


def awaited_at(tx: Tx, url: str) -> list[Intent]:
    return [intent for intent in payments.awaited(tx) if intent.payee == url]


def is_token(intent: Intent) -> bool:
    return intent.awaited in (TOKEN_MADE, TOKEN_RECALLED)


def usable_msat(tx: Tx, url: str) -> int:
    """What the books say is on the key in use there."""
    shares = _figures(tx, SHARES_KEY)
    if url != agents.get_value(tx, PROVIDER_KEY):
        return shares.get(url, 0)
    return agents.load(tx).credit_msat - _coming_msat(payments.awaited(tx)) - sum(shares.values())


def book(tx: Tx, url: str, entry: Entry) -> None:
    """An entry that changes the credit on that node's key."""
    ledger.append(tx, entry)
    _add_to_share(tx, url, entry.credit_msat)


def note_arrival(tx: Tx, intent_id: str) -> None:
    if (intent := payments.get(tx, intent_id)) and intent.awaited:
        payments.save(tx, replace(intent, awaited=None))
        _add_to_share(tx, intent.payee, _coming_msat([intent]))


def drop_purchase(tx: Tx, intent_id: str, why: str, now: int) -> bool:
    """It will never be credit. Returns whether that is news."""
    if not ((intent := payments.get(tx, intent_id)) and intent.awaited):
        return False
    payments.save(tx, replace(intent, awaited=None))
    if msat := _coming_msat([intent]):
        ledger.append(tx, Entry(now, EntryKind.CREDIT, intent.payment_hash, credit_msat=-msat, why=why))
    return True


def write_off(tx: Tx, url: str, why: str, now: int) -> None:
    if msat := usable_msat(tx, url):
        book(tx, url, Entry(now, EntryKind.CREDIT, credit_msat=-msat, why=why))


def loss_msat(tx: Tx, url: str) -> int:
    """What the node has taken for nothing, less what it has earned by answers since."""
    return _figures(tx, LOSSES_KEY).get(url, 0)


def add_loss(tx: Tx, url: str, msat: int) -> None:
    _set_figure(tx, LOSSES_KEY, url, max(0, loss_msat(tx, url) + msat))


def note_disowned(tx: Tx, url: str, is_disowned: bool) -> None:
    names = _disowned(tx)
    if (KEY_AT + url in names) != is_disowned:
        agents.set_value(tx, DISOWNED_KEY, sorted(names ^ {KEY_AT + url}) or None)


def give_up(tx: Tx, now: int) -> int:
    """The operator's word that paid purchases which never showed are lost, and so are keys that their nodes deny.

    Returns how many such losses there were. Nodes are trusted afresh, and refunds that were given up are asked again.
    """
    # A token that may still be unclaimed is left to the agent, which takes it back.
    lost = [intent for intent in payments.awaited(tx) if intent.state == SETTLED and intent.awaited != TOKEN_MADE]
    for intent in lost:
        drop_purchase(tx, intent.id, "never showed", now)
    for name in (names := _disowned(tx)):
        write_off(tx, name.removeprefix(KEY_AT), "the provider lost the key", now)
        agents.set_value(tx, name, None)
    for name in (DISOWNED_KEY, LOSSES_KEY):
        if agents.get_value(tx, name):
            agents.set_value(tx, name, None)
    for refund in refunds(tx):
        save_refund(tx, replace(refund, problem=None))
    return len(lost) + len(names)


def follow_choice(tx: Tx, urls: Sequence[str], now: int, *, takes_tokens: bool) -> None:
    """At a start. Credit at a node that the agent no longer uses is no part of its balance."""
    first, new_first = agents.get_value(tx, PROVIDER_KEY), next(iter(urls), None)
    for intent in payments.awaited(tx):
        if intent.payee == _ONLY_PAYEE and first:
            payments.save(tx, replace(intent, payee=first))
    if first != new_first:
        if first:
            _set_figure(tx, SHARES_KEY, first, usable_msat(tx, first))
        _set_figure(tx, SHARES_KEY, new_first or "", 0)
        agents.set_value(tx, PROVIDER_KEY, new_first)
    for intent in payments.awaited(tx):
        if not takes_tokens and (intent.payee not in urls or is_token(intent)):
            drop_purchase(tx, intent.id, "left at another provider", now)
    for url in _figures(tx, SHARES_KEY).keys() - urls:
        leave(tx, url, now)
    for name in _disowned(tx) - {KEY_AT + url for url in urls}:
        note_disowned(tx, name.removeprefix(KEY_AT), False)


def leave(tx: Tx, url: str, now: int) -> None:
    """Its key is kept, with a note of what it held."""
    if msat := usable_msat(tx, url):
        write_off(tx, url, "left at another provider", now)
        agents.set_value(tx, f"left at {url}", msat)


def left_nodes(tx: Tx, urls: Sequence[str]) -> list[str]:
    """Those outside `urls` at which the agent still has a key, or awaits a purchase."""
    sql = "SELECT key FROM memory WHERE agent = :agent AND instr(key, :start) = 1 AND value != 'null'"
    keyed = {name.removeprefix(KEY_AT) for (name,) in tx.rows(sql, start=KEY_AT)}
    return sorted((keyed | {intent.payee for intent in payments.awaited(tx)}) - {*urls, _ONLY_PAYEE})


def has_any(tx: Tx) -> bool:
    """Whether any node, chosen or left, may hold money of the agent's."""
    return bool(left_nodes(tx, ()) or refunds(tx))


def begin_refund(tx: Tx, url: str) -> None:
    """The key goes out of use for good: a node repeats a refund whose answer was lost only while its key is empty."""
    if key := key_at(tx, url):
        save_refund(tx, Refund(f"refund-{secrets.token_hex(8)}", url, key, _left_msat(tx, url)))
        agents.set_value(tx, KEY_AT + url, None)
        agents.set_value(tx, f"left at {url}", None)


def refunds(tx: Tx) -> list[Refund]:
    return [Refund(**fields) for fields in agents.get_value(tx, REFUNDS_KEY) or ()]


def save_refund(tx: Tx, refund: Refund, *, is_done: bool = False) -> None:
    others = [each for each in refunds(tx) if each.id != refund.id]
    agents.set_value(tx, REFUNDS_KEY, list(map(asdict, others if is_done else [*others, refund])))
    tx.save(at_once=True)


def accounts(tx: Tx, chosen: Sequence[Node]) -> list[Account]:
    """The owner's nodes in their order, and then those that were left."""

    def held_msat(url: str) -> int:
        return usable_msat(tx, url) + _coming_msat(awaited_at(tx, url))

    found = [Account(url, model, held_msat(url), "fallback" if n else "first") for n, (url, model) in enumerate(chosen)]
    for url in left_nodes(tx, [node.url for node in chosen]):
        found.append(Account(url, None, held_msat(url) or _left_msat(tx, url), "left", key_at(tx, url)))
    for refund in refunds(tx):
        state = f"not refunded: {refund.problem}" if refund.problem else "being refunded"
        found.append(Account(refund.url, None, refund.msat, state, refund.token or refund.key))
    return found


def lost_by_deleting(tx: Tx, name: str, chosen: Sequence[Node]) -> list[str]:
    """A line for each node that was left and still holds credit, which is in no balance."""
    return [
        f"{each.credit_msat // 1000:,} sats have not come back from {each.url}. "
        f"`dormouse nodes {name} --reveal` shows what holds them, which goes with the agent."
        for each in accounts(tx, chosen)
        if each.secret and each.credit_msat >= 1000
    ]


def _coming_msat(intents: Sequence[Intent]) -> int:
    return sum(intent.amount_msat for intent in intents if intent.state != FAILED)


def _left_msat(tx: Tx, url: str) -> int:
    return agents.get_value(tx, f"left at {url}") or 0


def _disowned(tx: Tx) -> set[str]:
    names = agents.get_value(tx, DISOWNED_KEY) or ()
    return {names} if isinstance(names, str) else set(names)


def _add_to_share(tx: Tx, url: str, msat: int) -> None:
    if url != agents.get_value(tx, PROVIDER_KEY):
        _set_figure(tx, SHARES_KEY, url, usable_msat(tx, url) + msat)


def _figures(tx: Tx, name: str) -> dict[str, int]:
    return agents.get_value(tx, name) or {}


def _set_figure(tx: Tx, name: str, url: str, msat: int) -> None:
    if (figures := _figures(tx, name)).get(url, 0) != msat:
        agents.set_value(tx, name, {key: value for key, value in (figures | {url: msat}).items() if value})
