"""Nutzaps (NIP-61): ecash in a public event, locked to a key that its recipient has announced. Pure."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from dormouse.cashu import fields
from dormouse.cashu.errors import InvalidCashuError
from dormouse.cashu.proofs import Proof
from dormouse.cashu.tokens import Token, read_proofs
from dormouse.cashu.urls import normal_mint_url
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, InvalidEventError, compact_json, load_json, sign_event
from dormouse.nostr.keys import Keys
from dormouse.nostr.relay_lists import MAX_ENTRIES_READ, MAX_RELAYS, usable_relays

SENDER_TAG = "P"  # in a proof's secret, where nobody can change it
_SATS = ("sat", "sats")


@dataclass(frozen=True, slots=True)
class Terms:
    """How someone takes nutzaps."""

    mints: dict[str, str]  # those for sats: from the normal spelling to theirs, by which they filter
    lock_key: str
    relays: tuple[str, ...]


def read_terms(event: Event) -> Terms | None:
    """Of a kind 10019. None if it names no mint for sats, or no key."""
    mints = {}
    for _, url, *units in [tag for tag in event.tags if len(tag) > 1 and tag[0] == "mint"][:MAX_ENTRIES_READ]:
        if not any(units) or any(unit.lower() in _SATS for unit in units):
            with suppress(InvalidCashuError):
                mints[normal_mint_url(url)] = url
    key = (event.tag("pubkey") or "").strip().lower()
    try:
        # Some list a key that begins with 03. They too look for locks that begin with 02.
        lock_key = fields.point("02" + (key[2:] if len(key) == 66 else key), "key")
    except InvalidCashuError:
        return None
    return Terms(mints, lock_key, tuple(usable_relays(event.tag_values("relay"), MAX_RELAYS))) if mints else None


def make_nutzap(
    keys: Keys,
    proofs: Iterable[Proof],
    *,
    mint: str,
    recipient: str,
    comment: str,
    note: tuple[str, int] | None,
    created_at: int,
) -> Event:
    """`note` is the id and the kind of what is zapped. The same arguments give the same id."""
    tags = [["proof", compact_json(proof.to_json())] for proof in proofs]
    tags += [["unit", "sat"], ["u", mint], ["p", recipient]]
    if note:
        tags += [["e", note[0]], ["k", str(note[1])]]
    return sign_event(keys, kinds.NUTZAP, comment, tags, created_at)


def read_nutzap(event: Event) -> Token:
    """Checks the form only. Raises InvalidCashuError."""
    try:
        proofs = read_proofs([load_json(text) for text in event.tag_values("proof")])
    except InvalidEventError:
        raise InvalidCashuError("A proof of the nutzap is not JSON.") from None
    unit = (event.tag("unit") or "sat").strip().lower()
    # NDK has written "msat" on proofs in sats. The mint's keyset has the last word.
    return Token(normal_mint_url(event.tag("u") or ""), proofs, "sat" if unit in (*_SATS, "msat") else unit)


def names_another_sender(token: Token, author: str) -> bool:
    """If so, the event is a copy of someone else's nutzap."""
    return any(named != author for proof in token.proofs for named in _senders_in(proof))


def _senders_in(proof: Proof) -> list[str]:
    with suppress(InvalidEventError):
        match load_json(proof.secret):
            case [_, {"tags": list(tags)}]:
                return [str(tag[1]).lower() for tag in tags if isinstance(tag, list) and tag[:-1] == [SENDER_TAG]]
    return []
