"""Other people's Cashu wallets: cashu-ts, and NDK's for nutzaps. Each call blocks, and keeps nothing."""

import json
import subprocess

from tests.support.real.tools import node_script

CALL_SECONDS = 90


class PeerRefusedError(Exception):
    pass


class CashuPeers:
    """Each `mint` is a `Nutshell`."""

    def __init__(self, folder):
        self.folder = folder

    def make_token(self, mint, sats, *, locked_to=None, locktime=None, refund=None):
        """cashu-ts buys ecash, and gives it as a token of version 4."""
        lock = locked_to and {"pubkey": locked_to, "locktime": locktime, "refundKeys": refund and [refund]}
        return self._call("cashu_wallet.cjs", mint, verb="make", sats=sats, lock=lock)

    def take_token(self, mint, token, secret_key=None):
        """cashu-ts checks the token's DLEQ proofs and swaps it. Returns the sats that are left after the fee."""
        return self._call("cashu_wallet.cjs", mint, verb="take", token=token, key=secret_key and secret_key.hex())

    def restore(self, mint, words, gap=300):
        """The unspent sats that cashu-ts finds from recovery words, in all keysets. The gap is NUT-13's."""
        return self._call("cashu_wallet.cjs", mint, verb="restore", words=words, gap=gap)

    def sign_quote(self, mint, quote, sats, pubkey, secret_key):
        """The request with which cashu-ts would mint a locked quote. It is not sent."""
        request = {"quote": quote, "sats": sats, "pubkey": pubkey, "key": secret_key.hex()}
        return self._call("cashu_wallet.cjs", mint, verb="signQuote", **request)

    def nutzap(self, mint, relay_url, pubkey, sats, comment=""):
        """A new user of NDK buys ecash and nutzaps `pubkey` (hex), whose kind 10019 must be on the relay.

        Returns the event. The mint must be like `old_nutshell`.
        """
        return self._call("nutzapper.cjs", mint, relay=relay_url, pubkey=pubkey, sats=sats, comment=comment)

    def _call(self, script, mint, **request):
        command, environment = node_script(script, self.folder)
        command.append(json.dumps({"mint": mint.url, "seconds": CALL_SECONDS, **request}))
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as node:
            noise = []
            for line in node.stdout:
                match json.loads(line) if line.startswith('{"') else None:
                    case {"invoice": invoice, "sats": sats}:
                        mint.pay(invoice, sats)
                    case {"result": result}:
                        return result
                    case _:
                        noise.append(line)
        raise PeerRefusedError("".join(noise))
