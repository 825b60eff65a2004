"""The quick commands stay quick by what they leave unimported. A command imports what it needs inside its function."""

import re
import subprocess
import sys

import pytest

from dormouse.config.secrets import Secrets
from dormouse.host.registry import Registry
from tests.support.command import Command
from tests.support.real.tools import bare_environment

HEAVY = {
    "aiosqlite",
    "asyncio",
    "bolt11",
    "dormouse.host.app",
    "dormouse.jobs.executor",
    "feedparser",
    "httpx",
    "jinja2",
    "lxml",
    "mcp",
    "pydantic_settings",
    "rich.console",
    "segno",
    "starlette",
    "tenacity",
    "tomlkit",
    "uvicorn",
    "websockets",
}
LIST_MODULES = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "also_heavy"),
    [
        (["--help"], {"anyio", "coincurve", "cryptography", "pydantic", "sqlite3"}),
        (["list"], set()),
        (["status", "pip"], set()),
    ],
    ids=["help", "list", "status"],
)
def test_a_quick_command_imports_nothing_heavy(tmp_path, arguments, also_heavy):
    Registry(tmp_path).spawn("pip", {"nostr.relays": ["wss://one.example"], "wallet.kind": "play"}, Secrets())
    done = subprocess.run(
        [sys.executable, "-c", f"{LIST_MODULES}; from dormouse.cli.main import main; main()", *arguments],
        env=bare_environment(tmp_path, DORMOUSE_HOME=str(tmp_path)),
        capture_output=True,
        text=True,
        check=True,
    )
    imported = set(done.stderr.split())
    assert "dormouse.cli.main" in imported
    assert imported & (HEAVY | also_heavy) == set()


@pytest.mark.slow
def test_the_daemon_loads_no_adapter_before_an_agent_needs_it():
    command = [sys.executable, "-c", f"{LIST_MODULES}; import dormouse.host.app, dormouse.host.daemon"]
    imported = set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())
    adapters = ("models.openai", "models.routstr", "tools.mcp_client", "wallets.lnbits", "wallets.nwc")
    assert "dormouse.agent" in imported
    assert imported & {"tenacity", *(f"dormouse.{name}" for name in adapters)} == set()


@pytest.mark.real
def test_an_agent_on_another_wallet_loads_nothing_of_cashu(tmp_path, lnbits, start_relay, nostr_tools):
    relay, wallet = start_relay("rust-nostr", fast=True), lnbits.new_wallet()
    alice = nostr_tools(relay.url)
    lnbits.credit(wallet, 100_000)
    with Command(tmp_path / "home", DORMOUSE_LNBITS_KEY=wallet.admin_key, PYTHONPROFILEIMPORTTIME="1") as dormouse:
        born = dormouse.run("spawn", "pip", "--relay", relay.url, "--lnbits", lnbits.url)
        daemon = dormouse.start().listening()
        alice.send_dm(dormouse.json("status", "pip")["pubkey"], "Hello.")
        alice.wait_for_dms()
        paid = dormouse.run("pay", "pip", lnbits.invoice(lnbits.new_wallet(), 21))
        assert daemon.stop() == 0
    imported = set(re.findall(r"(?m)^import time:.*\| +(\S+)$", born.err + daemon.log() + paid.err))
    assert "dormouse.wallets.lnbits" in imported
    ecash = {name for name in imported if re.search("cashu|nutzap|routstr|cbor|ecash.desk", name)}
    assert ecash == {"dormouse.store.format_3.nutzaps"}  # every agent's database has the same tables
