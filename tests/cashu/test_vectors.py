"""The test vectors of the NUTs, read from their Markdown.

They are optional even in CI, which cannot fetch them. There test_peers.py and test_mint_contract.py hold the same
functions to cashu-ts and Nutshell.
"""

import json
import os
import re
from hashlib import sha256
from pathlib import Path

import pytest
from coincurve import PublicKey

from dormouse.cashu import curve, tokens
from dormouse.cashu.errors import InvalidCashuError
from dormouse.cashu.keysets import Keyset, KeysetInfo, read_keys
from dormouse.cashu.locks import Lock, lock_of, quote_message
from dormouse.cashu.proofs import Output, Proof, Signature, has_valid_dleq, unblind
from dormouse.cashu.seed import Seed
from dormouse.nostr.curve import verify

ROOT = os.environ.get("DORMOUSE_TEST_VECTORS")
FOLDER = Path(ROOT or "") / "nuts" / "tests"

pytestmark = pytest.mark.skipif(
    not (ROOT and FOLDER.is_dir()),
    reason="DORMOUSE_TEST_VECTORS has no subfolder nuts, a checkout of cashubtc/nuts; this skips in CI too",
)


def page(name, heading=""):
    """From the heading to the next of the second level."""
    text = (FOLDER / f"{name}.md").read_text()
    return text.split(heading, 1)[1].split("\n## ")[0] if heading else text


def values(text, name):
    return re.findall(rf'^\s*"?{name}"?:\s+"?([0-9a-f]+)', text, re.MULTILINE)


def objects(text):
    return [json.loads(block) for block in re.findall(r"```json\n(.*?)```", text, re.DOTALL)]


def rows(text, *names, least):
    found = list(zip(*(values(text, name) for name in names), strict=True))
    assert len(found) >= least
    return found


def test_hash_to_curve():
    for message, point in rows(page("00-tests"), "Message", "Point", least=3):
        assert curve.hash_to_curve(bytes.fromhex(message)).format().hex() == point


def test_blinding():
    text = page("00-tests", "### Blinded messages").split("###")[0]
    for message, r, blinded in rows(text, "x", "r", "B_", least=2):
        assert curve.blind(bytes.fromhex(message), bytes.fromhex(r)) == blinded


def test_tokens_are_read_and_written_back_the_same():
    texts = re.findall(r"^cashu[AB]\S+", page("00-tests"), re.MULTILINE)
    assert [tokens.decode(text).amount for text in texts] == [10, 10, 10, 10, 1, 4]
    for text in texts:
        assert tokens.encode(tokens.decode(text), 3 if text[5] == "A" else 4) == text.rstrip("=")
    (written,) = objects(page("00-tests", "## Serialization of TokenV3"))
    assert [proof.to_json() for proof in tokens.decode(texts[0]).proofs] == written["token"][0]["proofs"]


def test_tokens_with_a_wrong_prefix_are_refused():
    for text in re.findall(r"^(?:casshuA|eyJ)\S+", page("00-tests"), re.MULTILINE) or pytest.fail("no vector"):
        with pytest.raises(InvalidCashuError):
            tokens.decode(text)


def test_keys_must_be_whole_and_compressed():
    short, uncompressed, small, large = objects(page("01-tests"))
    for keys in (short, uncompressed):
        with pytest.raises(InvalidCashuError):
            read_keys(keys)
    assert (len(read_keys(small)), max(read_keys(large))) == (4, 2**63)


def test_keyset_ids():
    sections = page("02-tests").split("Keyset id: ")[1:]
    assert [section[1:3] for section in sections] == ["00", "00", "01", "01", "01"]
    for section in sections:
        facts = dict(re.findall(r"- ([\w ]+): `(\w+)`", section))
        fee, expiry = (int(facts.get(name, 0)) for name in ("Input fee ppk", "Final expiry"))
        Keyset.verified(KeysetInfo(section.split("`")[1], "sat", True, fee, expiry or None), objects(section)[0])


def test_the_dleq_challenge():
    text = page("12-tests", "## `hash_e` function")
    points = (PublicKey(bytes.fromhex(values(text, name)[0])) for name in ("R1", "R2", "K", "C_"))
    assert f'"{curve.challenge(*points).hex()}"' in text


def test_the_dleq_of_a_signature():
    ((e, s, *points),) = rows(page("12-tests", "## Deterministic nonce"), "e", "s", "A", "B_", "C_", least=1)
    assert curve.proves_blind_signature(bytes.fromhex(e), bytes.fromhex(s), *points)
    text = page("12-tests", "## DLEQ verification on `BlindSignature`")
    signature = Signature.from_json(objects(text)[0])
    output = Output(8, signature.keyset_id, "unused", curve.scalar(1), values(text, "B_")[0])
    assert unblind(output, signature, Keyset(signature.keyset_id, {8: values(text, "A")[0]})).dleq


def test_the_dleq_of_a_proof():
    text = page("12-tests", "## DLEQ verification on `Proof`")
    proof = Proof.from_json(objects(text)[0])
    assert has_valid_dleq(proof, Keyset(proof.keyset_id, {1: values(text, "A")[0]}))


@pytest.mark.parametrize(("version", "id_pattern"), [(1, "`(00[0-9a-f]{14})`"), (2, "`(01[0-9a-f]{64})`")])
def test_deterministic_secrets(version, id_pattern):
    keyset_id = re.search(id_pattern, page("13-tests"))[1]
    words, secrets, factors, *_ = objects(page("13-tests", f"## Version {version}: Secret derivation"))
    outputs = Seed.from_words(words["mnemonic"]).outputs(keyset_id, 0, [1] * 5)
    assert [output.secret for output in outputs] == [*secrets.values()]
    assert [output.r.hex() for output in outputs] == [*factors.values()]


def test_a_lock_is_ours_only_if_it_is_plain():
    examples = objects(page("11-test"))
    proofs = [Proof.from_json(proof) for each in examples for proof in each.get("inputs", [each])]
    plain = 0
    for proof in proofs:
        kind, body = json.loads(proof.secret)
        is_plain = kind == "P2PK" and body["tags"] == [["sigflag", "SIG_INPUTS"]]
        assert lock_of(proof, body["data"], now=2**40) is (Lock.OURS if is_plain else Lock.OTHER)
        plain += is_plain
    assert plain >= 1 and len(proofs) >= 19


def test_the_message_of_a_locked_quote():
    text, verdicts = page("20-test"), []
    public = bytes.fromhex(re.search("`0[23]([0-9a-f]{64})`", text)[1])
    for request in objects(text):
        outputs = [Output(each["amount"], each["id"], "", b"", each["B_"]) for each in request["outputs"]]
        digest = sha256(quote_message(request["quote"], outputs)).digest()
        verdicts.append(verify(public, digest, bytes.fromhex(request["signature"])))
    assert verdicts == [True, False]
