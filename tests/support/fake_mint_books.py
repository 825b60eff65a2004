"""The keys and books of `FakeMint`: what it has signed, and what has been spent. It refuses with Nutshell's codes."""

import json
from dataclasses import replace
from functools import cache
from hashlib import sha256

from coincurve import PublicKey

from dormouse.cashu import curve
from dormouse.cashu.keysets import KeysetInfo, derive_id
from dormouse.nostr.curve import verify
from dormouse.wallets.cashu.mint_errors import Code

AMOUNTS = [2**power for power in range(32)]


class RefusalError(Exception):
    def __init__(self, code):
        self.code = int(code)


def require(condition, code):
    if not condition:
        raise RefusalError(code)


def is_signed(public, message, signature):
    return verify(bytes.fromhex(public)[1:], sha256(message).digest(), bytes.fromhex(signature))


@cache
def _keys(label):
    secrets = {amount: sha256(f"{label} {amount}".encode()).digest() for amount in AMOUNTS}
    return secrets, {amount: PublicKey.from_valid_secret(key).format().hex() for amount, key in secrets.items()}


class Books:
    def __init__(self, name, dleq):
        self.name = name
        self.dleq = dleq
        self.keysets = {}  # KeysetInfo by id, oldest first
        self.secret_keys = {}
        self.public_keys = {}
        self.signed = {}  # signatures by blinded message
        self.spent = {}  # amounts by Y
        self.pending = {}  # likewise
        self.pending_outputs = set()

    def add_keyset(self, version, fee_ppk, final_expiry):
        secret, public = _keys(f"{self.name} {len(self.keysets)}")
        keyset_id = derive_id(version, public, "sat", fee_ppk, final_expiry)
        self.keysets = {old: replace(info, active=False) for old, info in self.keysets.items()}
        self.keysets[keyset_id] = KeysetInfo(keyset_id, "sat", True, fee_ppk, final_expiry)
        self.secret_keys[keyset_id], self.public_keys[keyset_id] = secret, public
        return self.keysets[keyset_id]

    def state(self, y):
        return "SPENT" if y in self.spent else "PENDING" if y in self.pending else "UNSPENT"

    def check_inputs(self, inputs, now):
        """Returns their amounts by Y, and the fee."""
        require(inputs, Code.INVALID_TRANSACTION)
        amounts = {}
        for proof in inputs:
            require(proof["id"] in self.keysets, Code.KEYSET_UNKNOWN)
            require(now < (self.keysets[proof["id"]].final_expiry or now + 1), Code.KEYSET_EXPIRED)
            point, key = (
                curve.hash_to_curve(proof["secret"].encode()),
                self.secret_keys[proof["id"]].get(proof["amount"]),
            )
            require(key and point.multiply(key).format().hex() == proof["C"], Code.INVALID_PROOF)
            require(_is_unlocked(proof, now), Code.INVALID_TRANSACTION if proof.get("witness") else Code.UNSTATED)
            amounts[point.format().hex()] = proof["amount"]
        require(len(amounts) == len(inputs), Code.DUPLICATE_INPUTS)
        require(not amounts.keys() & self.spent.keys(), Code.SPENT)
        require(not amounts.keys() & self.pending.keys(), Code.PROOFS_PENDING)
        return amounts, (sum(self.keysets[proof["id"]].input_fee_ppk for proof in inputs) + 999) // 1000

    def check_outputs(self, outputs, blank=False):
        """Returns their sum."""
        require(outputs or blank, Code.INVALID_TRANSACTION)
        for output in outputs:
            require(output["id"] in self.keysets, Code.KEYSET_UNKNOWN)
            require(self.keysets[output["id"]].active, Code.KEYSET_INACTIVE)
            require(blank or output["amount"] in AMOUNTS, Code.NOT_ALLOWED)
            require(output["B_"] not in self.signed, Code.OUTPUTS_SIGNED)
            require(output["B_"] not in self.pending_outputs, Code.OUTPUTS_PENDING)
        require(len({output["B_"] for output in outputs}) == len(outputs), Code.DUPLICATE_OUTPUTS)
        return sum(output["amount"] for output in outputs)

    def sign(self, output):
        key, blinded = self.secret_keys[output["id"]][output["amount"]], PublicKey(bytes.fromhex(output["B_"]))
        signed = blinded.multiply(key)
        signature = {"id": output["id"], "amount": output["amount"], "C_": signed.format().hex()}
        if self.dleq:
            nonce, public = sha256(key + blinded.format()).digest(), PublicKey.from_valid_secret(key)
            e = curve.challenge(PublicKey.from_valid_secret(nonce), blinded.multiply(nonce), public, signed)
            s = curve.scalar(int.from_bytes(nonce) + int.from_bytes(e) * int.from_bytes(key))
            signature["dleq"] = {"e": e.hex(), "s": s.hex()}
        self.signed[output["B_"]] = signature
        return signature


def _is_unlocked(proof, now):
    """A lock to one key, perhaps with a locktime. It opens no other kind."""
    if not proof["secret"].startswith("["):
        return True
    kind, lock = json.loads(proof["secret"])
    tags = {name: values for name, *values in lock.get("tags") or []}
    keys = [lock["data"]]
    if "locktime" in tags and int(tags["locktime"][0]) < now:
        if "refund" not in tags:
            return True
        keys += tags["refund"]
    signatures = json.loads(proof.get("witness") or "{}").get("signatures", [])
    is_plain = kind == "P2PK" and tags.get("n_sigs", ["1"]) == ["1"] and tags.get("sigflag") != ["SIG_ALL"]
    return is_plain and any(is_signed(key, proof["secret"].encode(), each) for key in keys for each in signatures)
