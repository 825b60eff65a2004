"""`dormouse buy`, with a paywall on loopback and wallets on LNbits. The run that is killed is the installed one."""

import json
import subprocess
from hashlib import sha256

import pytest

from dormouse.lightning.invoices import parse_invoice
from tests.cli.conftest import InProcess
from tests.skills.graphs import block, written
from tests.support.command import PROGRAM, in_background, wait_until
from tests.support.scripted_http import HANG, Answer, scripted_server


@pytest.mark.real
def test_it_pays_once_for_each_result_whatever_cuts_it_off(tmp_path, lnbits):
    ours, theirs = lnbits.new_wallet(), lnbits.new_wallet()
    lnbits.credit(ours, 1000)
    once_paid = [HANG, Answer(b"first"), Answer({"error": "broken"}, 400), Answer(b"second")]

    def paywall(request):
        token, _, preimage = request.headers.get("authorization", "").removeprefix("L402 ").partition(":")
        if request.method != "GET" or request.target == "/free":
            return Answer(b"gratis", 200 if request.method == "GET" else 405)
        if sha256(bytes.fromhex(preimage)).hexdigest() == token:
            return once_paid.pop(0)
        bolt11 = lnbits.invoice(theirs, 5)
        challenge = f'L402 token="{parse_invoice(bolt11).payment_hash}", invoice="{bolt11}"'
        return Answer(b"", 402, {"WWW-Authenticate": challenge})

    def buy(path, *words, **options):
        answer = dormouse.json("buy", "pip", shop.url + path, *words, "--max-sats", 5, **options)
        return answer["result"], answer["paid_sats"], answer["paid_earlier"]

    with in_background(scripted_server(paywall)) as shop, InProcess(tmp_path / "home") as dormouse:
        relay = shop.url.replace("http", "ws")
        dormouse.run("spawn", "pip", "--lnbits", lnbits.url, "--relay", relay, DORMOUSE_LNBITS_KEY=ours.admin_key)
        assert buy("/free") == ("gratis", 0, False)
        assert "The price is 5 sats" in dormouse.run("buy", "pip", shop.url, "--max-sats", 4, code=1).err

        # What the operator may type, a block may not reach.
        blocks = [block("x", "buy", target=shop.url, max_sats="5"), block("out", "output")]
        (file := tmp_path / "skill.json").write_text(json.dumps(written("hire", blocks, "x.result>out.value")))
        dormouse.run("skill", "add", "pip", file)
        assert "network.allow_private" in dormouse.run("skill", "run", "pip", "hire", code=1).err
        assert lnbits.balance_msat(theirs) == 0

        with subprocess.Popen([PROGRAM, "buy", "pip", shop.url, "--max-sats=5"], env=dormouse.environment) as process:
            try:
                wait_until(lambda: HANG not in once_paid)
            finally:
                process.kill()
        assert (buy("/"), lnbits.balance_msat(theirs)) == (("first", 5, True), 5000)

        failed = dormouse.json("buy", "pip", shop.url, "q=1", "--max-sats", 5, code=1)
        assert (failed["result"], failed["paid_sats"], failed["paid_earlier"]) == (None, 5, False)
        assert failed["error"].endswith(f"dormouse purchase forgive pip {shop.url}")
        closed, owed = dormouse.json("purchase", "list", "pip")
        assert (closed["state"], owed["state"], owed["seller"]) == ("closed", "undelivered", shop.url)
        assert dormouse.run("purchase", "collect", "pip", owed["id"]).out == "second\n"
        dormouse.run("purchase", "forgive", "pip", shop.url, code=6)
        assert lnbits.balance_msat(theirs) == 10_000
