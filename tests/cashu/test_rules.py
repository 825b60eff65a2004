"""Amounts, keysets, seeds, locks and DLEQ proofs."""

import json
from dataclasses import replace

import pytest

from dormouse.cashu.amounts import blank_count, split
from dormouse.cashu.errors import InvalidCashuError
from dormouse.cashu.keysets import Keyset, KeysetInfo, choose_active, input_fee, resolve_id
from dormouse.cashu.locks import Lock, lock_of, locked_output
from dormouse.cashu.proofs import Proof, Signature, has_valid_dleq, unblind
from dormouse.cashu.seed import Seed, share_secrets
from dormouse.nostr.keys import Keys
from tests.support.fake_mint import FakeMint

AGENT = Keys(bytes(31) + b"\x01")
SEED = Seed.of_agent(AGENT.secret_bytes())
OURS, THEIRS = SEED.lock_key.public, SEED.quote_key.public
NOW = 1000


def test_a_key_opens_the_same_wallet_in_every_release():
    assert SEED.words == "panda behave fun rookie decrease quick feel pumpkin miss column shrimp employ"
    assert OURS == "02cb14a6bb6975c13c60a358b483c49d84f6dd089ad6a19103fc719c057351d748"
    assert THEIRS == "02ff2edaeb845bb9154e8603b3e623399dd2ed4c4fde3f672fe872b047fc48753c"
    assert SEED.entropy("a").hex() == "f70ba0c876e40670b7c122d04cfb5c3aaa31d40db059d1b5c5f180e324ece5e0"
    assert AGENT.pubkey not in (OURS[2:], THEIRS[2:])


def test_words_may_be_untidy_but_not_wrong():
    assert Seed.from_words(f"\ufeff {SEED.words.upper().replace(' ', '  ')}\r\n").lock_key.public == OURS
    with pytest.raises(InvalidCashuError, match="mistyped"):
        Seed.from_words(SEED.words.rpartition(" ")[0])


def test_keysets_whose_secrets_collide_are_known():
    first, twin, other = (f"{number:016x}" for number in (5, 5 + 2**31 - 1, 6))
    assert SEED.secret_and_r(first, 0) == SEED.secret_and_r(twin, 0) != SEED.secret_and_r(other, 0)
    assert share_secrets(first, twin) and not share_secrets(first, other)


def test_a_short_id_derives_no_secret():
    with pytest.raises(InvalidCashuError):
        SEED.outputs("01" + "ab" * 7, 0, [1])


def test_amounts_are_split_into_the_mints_coins():
    assert (split(0), split(13), split(13, [1, 2, 4])) == ([], [1, 4, 8], [1, 4, 4, 4])
    for amount, coins in ((-1, None), (3, [2]), (10**12, [1])):
        with pytest.raises(InvalidCashuError):
            split(amount, coins)


def test_blank_outputs_hold_any_change():
    most = 0
    for overpaid in range(300):
        most = max(most, len(split(overpaid)))
        assert most <= blank_count(overpaid) <= most + 1


def test_the_fee_is_rounded_up_once_for_all_keysets():
    infos = {"a": KeysetInfo("a", "sat", True, 100), "b": KeysetInfo("b", "sat", False, 900)}
    fees = [input_fee([Proof(1, each, "", "") for each in ids], infos) for ids in ("", "a", "ab", "aab")]
    assert fees == [0, 1, 1, 2]
    with pytest.raises(InvalidCashuError):
        input_fee([Proof(1, "c", "", "")], infos)


def test_new_coins_go_to_the_cheapest_keyset_that_lasts():
    useless = [KeysetInfo("a", "usd", True), KeysetInfo("b", "sat", False), KeysetInfo("c", "sat", True, 0, NOW)]
    ending, cheap = KeysetInfo("d", "sat", True, 0, NOW + 1), KeysetInfo("e", "sat", True, 100)
    assert choose_active(useless, NOW) is None
    assert choose_active([*useless, ending, cheap, KeysetInfo("f", "sat", True, 200)], NOW) == cheap


def test_a_short_id_must_fit_exactly_one_keyset():
    full, twin = "01" + "a" * 64, "01" + "a" * 63 + "b"
    assert resolve_id(full[:16], [full, "00" * 8]) == resolve_id(full, [full, twin]) == full
    assert resolve_id(full[:16], [full, twin]) is resolve_id(twin, [full]) is None


@pytest.mark.parametrize("version", ["00", "01"])
def test_keys_must_match_their_id(version):
    mint = FakeMint(lambda: NOW, version=version)
    keys = mint.books.public_keys[mint.keyset.id]
    assert Keyset.verified(mint.keyset, keys).keys == keys
    with pytest.raises(InvalidCashuError, match="do not match"):
        Keyset.verified(mint.keyset, keys | {1: keys[2]})


def test_a_signature_by_another_key_is_caught():
    mint = FakeMint(lambda: NOW)
    keyset = Keyset(mint.keyset.id, mint.books.public_keys[mint.keyset.id])
    (output,) = SEED.outputs(keyset.id, 0, [1])
    signature = Signature.from_json(mint.books.sign(output.to_json()))
    with pytest.raises(InvalidCashuError, match="published key"):
        unblind(output, replace(signature, amount=2), keyset)
    proof = unblind(output, signature, keyset)
    assert has_valid_dleq(proof, keyset) and "dleq" not in proof.to_input()
    bent = [replace(proof.dleq, **{name: value}) for name in "esr" for value in ("00" * 32, "ff" * 32)]
    for change in ({"amount": 2}, {"amount": 3}, {"secret": "x"}, *({"dleq": dleq} for dleq in (None, *bent))):
        assert not has_valid_dleq(replace(proof, **change), keyset)


def lock(*tags, kind="P2PK", data=OURS):
    return json.dumps([kind, {"nonce": "00", "data": data, "tags": tags}])


LOCKS = {
    Lock.NONE: ["ab" * 32],
    Lock.OURS: [
        lock(),
        lock(data="03" + OURS[2:].upper()),
        lock(["sigflag", "SIG_INPUTS"], ["n_sigs", 1], ["P", "a note"]),
        lock(["locktime", str(NOW + 1)], ["refund", THEIRS]),
        locked_output(1, "00" * 8, OURS[2:], bytes(32), [("P", "a note")]).secret,
    ],
    Lock.OTHER: [
        lock(data=THEIRS),
        lock(["pubkeys", OURS], data=THEIRS),
        lock(kind="HTLC"),
        lock(["sigflag", "SIG_ALL"]),
        lock(["n_sigs", "2"]),
        lock(["pubkeys", THEIRS]),
        lock(["locktime", str(NOW)]),
        lock(["locktime", "soon"]),
        lock(["locktime", "1"], ["locktime", str(NOW + 1)]),
        lock([]),
        lock(5),
        lock()[:-1],
        "[" * 1024,
    ],
}


@pytest.mark.parametrize("verdict", LOCKS)
def test_a_lock_is_ours_only_if_nobody_else_can_open_it(verdict):
    for secret in LOCKS[verdict]:
        assert lock_of(Proof(1, "00" * 8, secret, ""), OURS, NOW) is verdict, secret
