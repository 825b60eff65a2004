"""What the agent writes on its invoices.

A wallet keeps the memo, so a payment's purpose is known even after a revival from a snapshot that never saw the
invoice. A payer who writes such a memo only gives away credit for their own money.
"""

import re
from contextlib import suppress

from dormouse.base.errors import UsageError
from dormouse.nostr.keys import npub_of, parse_pubkey

TOP_UP = "Automatic top-up"
FUNDS = "Funds for"
BACK_FROM_NODE = f"{FUNDS} the agent, back from a Routstr node"  # no earnings, and not the operator's money
AGENT_NPUB_CHARS = 17  # twelve of them are the key's own

_CREDIT = re.compile(r"Credit for (npub1[a-z0-9]{58}) with ([\w.-]+)(?: \((npub1[a-z0-9]+)\))?")


def credit(buyer: str, agent_name: str, agent_pubkey: str) -> str:
    return f"Credit for {npub_of(buyer)} with {agent_name} ({npub_of(agent_pubkey)[:AGENT_NPUB_CHARS]})"


def buyer_of(memo: str, agent_name: str, agent_pubkey: str) -> str | None:
    """Whose credit it buys with this agent, which may share its wallet. Older invoices give only the agent's name."""
    found = _CREDIT.match(memo)
    if found and (found[3] == npub_of(agent_pubkey)[:AGENT_NPUB_CHARS] if found[3] else found[2] == agent_name):
        with suppress(UsageError):
            return parse_pubkey(found[1])
    return None
