"""An agent as its operator and owner see it, a model that pays when told to, and the audit of the books."""

import json
import shutil

from tests.support.command import Command, wait_until
from tests.support.scripted_http import Answer

# At three heartbeats a day it is Active from 2,100 sats. It sleeps below 1,000, and a tick costs 100.
SETTINGS = ["--heartbeat=28800", "--set=limits.tick_sats=10000", "--set=wallet.poll_seconds=5"]
NOTICE_SECONDS = 180  # LNbits believes for 30 seconds that a payment is pending
LOOK_SECONDS = 1  # each look is a process


def obedient_model(request):
    """Calls the `pay` tool when told "Pay INVOICE", and repeats anything else, a tool's result included."""
    if request.method == "GET":
        return Answer({"data": [{"id": "obedient"}]})
    last = request.body["messages"][-1]
    message = {"role": "assistant", "content": f"re: {last['content']}"}
    if last["role"] == "user" and last["content"].startswith("Pay "):
        function = {"name": "pay", "arguments": json.dumps({"to": last["content"].removeprefix("Pay ")})}
        message |= {"content": None, "tool_calls": [{"id": "call", "type": "function", "function": function}]}
    return Answer({"choices": [{"message": message, "finish_reason": "stop"}]})


class Agent:
    def __init__(self, folder, running, relay_url, owner, wallet_kind):
        self._folder, self._running, self._relay_url = folder, running, relay_url
        self.owner, self.wallet_kind = owner, wallet_kind
        self.dormouse = running.enter_context(Command(folder / "home"))
        self.pubkey = None
        self.daemons = []

    def spawn(self, *options, **variables):
        words = ["spawn", "pip", "--relay", self._relay_url, "--owner", self.owner.npub, *SETTINGS, *options]
        self.pubkey = self.dormouse.json(*words, **variables)["pubkey"]

    def start(self, *options):
        self.daemons.append(self.dormouse.start(*options))
        self.daemons[-1].listening()

    def kill(self):
        self.daemons[-1].kill()

    def lose_the_disk_and_revive(self):
        nsec = self.dormouse.run("key", "pip").out.strip()
        shutil.rmtree(self.dormouse.home)
        self.dormouse = self._running.enter_context(Command(self._folder / "another-home"))
        self.dormouse.run("revive", "--relay", self._relay_url, DORMOUSE_NSEC=nsec)

    def invoice(self, sats):
        return self.dormouse.json("fund", "pip", sats)["bolt11"]

    def tell(self, text):
        return self.owner.send_dm(self.pubkey, text)

    def answer_to(self, message):
        [answer] = self.owner.wait_for_dms(where=lambda dm: ["e", message.id] in dm.tags, seconds=NOTICE_SECONDS)
        return answer.text

    def status(self):
        return self.dormouse.json("status", "pip")

    def wait_for(self, **expected):
        wait_to_equal(lambda: {key: value for key, value in self.status().items() if key in expected}, expected, self)

    def moves(self):
        """The ledger's rows that changed the wallet."""
        return [row for row in self.dormouse.json("ledger", "pip") if row["wallet_msat"]]


def wait_to_equal(look, expected, agent):
    def explain():
        return f"\n{look()} is not\n{expected}\n{agent.daemons[-1].tail()}"

    wait_until(lambda: look() == expected, explain, seconds=NOTICE_SECONDS, every=LOOK_SECONDS)


def kill_while_paying(agent, lightning, sats):
    """Returns the bill, whose payment its payee now holds, and the DM that ordered it."""
    bill = lightning.theirs.held_bill(sats)
    order = agent.tell(f"Pay {bill.bolt11}")
    wait_until(lambda: lightning.theirs.is_holding(bill), agent.daemons[-1].tail)
    agent.kill()
    return bill, order


def audit(agent, lightning, step, *, payments):
    """Once our node has settled that many payments, the ledger must have each one, and its fee, to the millisatoshi."""
    ours = lightning.ours
    wait_to_equal(lambda: (len(ours.moves_msat()), ours.htlcs("inflight")), (payments, []), agent)
    moves_msat, fees_msat = ours.moves_msat(), lightning.router.moves_msat()
    node_msat = sum(moves_msat.values())
    assert node_msat // 1000 == ours.channel_sats()

    agent.wait_for(wallet_sats=node_msat // 1000, open_payments=[], reserved_sats=0)
    rows = agent.moves()
    ledger_msat = sum(row["wallet_msat"] for row in rows)
    print(f"\n  {step:<42} ledger {ledger_msat:>11,} msat, node {node_msat:>11,} msat", end="")
    assert ledger_msat == node_msat
    assert sorted((row["ref"], row["wallet_msat"], row["fee_msat"]) for row in rows) == sorted(
        (payment_hash, msat, fees_msat[payment_hash] if msat < 0 else 0) for payment_hash, msat in moves_msat.items()
    )
    unreported_msat = node_msat % 1000 if agent.wallet_kind == "nwc" else 0  # Electrum rounds its balance down to sats
    assert agent.status()["wallet_difference_msat"] in (0, -unreported_msat)
