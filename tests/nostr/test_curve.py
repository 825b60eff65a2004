import csv

from dormouse.nostr import curve


def test_bip340_vectors(vectors):
    rows = list(csv.DictReader((vectors / "bip340.csv").read_text().splitlines()))
    assert len(rows) == 19
    for row in rows:
        secret, public, randomness, message, signature = (
            bytes.fromhex(row[name]) for name in ("secret key", "public key", "aux_rand", "message", "signature")
        )
        assert curve.verify(public, message, signature) == (row["verification result"] == "TRUE"), row["index"]
        if secret:
            assert curve.KeyPair(secret).public == public
        if secret and len(message) == 32:  # Nostr signs only digests
            assert curve.KeyPair(secret).sign(message, randomness) == signature


def test_keys_and_signatures_of_the_wrong_length_do_not_verify():
    pair = curve.KeyPair(b"\x01" * 32)
    signature = pair.sign(bytes(32))
    assert curve.verify(pair.public, bytes(32), signature)
    assert not curve.verify(pair.public + b"\0", bytes(32), signature)
    assert not curve.verify(pair.public, bytes(32), signature[:-1])
