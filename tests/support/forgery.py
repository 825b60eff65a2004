"""Makes the events that Dormouse's own writers would refuse to make, and Hypothesis strategies for them."""

import json
from hashlib import sha256

import bolt11
from hypothesis import settings
from hypothesis import strategies as st

from dormouse.nostr.keys import Keys

ALICE, BOB, MALLORY = (Keys(bytes([number]) * 32) for number in (1, 2, 3))
OFF_CURVE = f"{5:064x}"
NOW = 1_750_000_000

quick = settings(derandomize=True, deadline=None, max_examples=40, database=None)

# A fixed alphabet spares Hypothesis its slow first look through all of Unicode.
AWKWARD = 'a1 .\n"\\[{\x00\x1b\x7fé語🐭\u2028\ud800'
texts = st.lists(st.sampled_from(AWKWARD), max_size=12).map("".join)
oddities = [None, True, -1, 1.0, float("nan"), 2**63, 10**400, OFF_CURVE, "A" * 64, [[]], [["p"]], [["p", 1]]]
junk = st.one_of(st.sampled_from(oddities), texts, st.lists(st.lists(texts, max_size=3), max_size=3))
changes = st.dictionaries(
    st.sampled_from(["id", "pubkey", "created_at", "kind", "tags", "content", "sig"]), junk, max_size=2
)
BAD_JSON = {
    "deep lists": "[" * 20_000,
    "deep objects": '{"a":' * 5_000,
    "huge integer": '{"kind":' + "9" * 20_000 + "}",
    "no object": "[]",
    "no JSON": "hello",
}


def forge(keys, **changed):
    """An event as a dict, hashed and signed whatever its fields hold, unless `id` or `sig` is given."""
    event = {"pubkey": keys.pubkey, "created_at": NOW, "kind": 1, "tags": [], "content": "hello", **changed}
    fields = [0, *(event[name] for name in ("pubkey", "created_at", "kind", "tags", "content"))]
    serialised = json.dumps(fields, separators=(",", ":"), ensure_ascii=False)
    digest = sha256(serialised.encode(errors="surrogatepass")).digest()
    return {"id": digest.hex(), "sig": keys.sign_digest(digest), **event}


def make_invoice(amount_msat=21_000, currency="bc", **fields):
    tags = {"payment_hash": "ab" * 32, "payment_secret": "cd" * 32, "description": "tea", **fields}
    unsigned = bolt11.Bolt11(currency, NOW, bolt11.Tags.from_dict(tags), amount_msat)
    return bolt11.encode(unsigned, "07" * 32)


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]
