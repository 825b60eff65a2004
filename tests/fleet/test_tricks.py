"""Each of these reaches into a library, and must be looked at again when its test fails."""

import asyncio
import resource
import ssl
import subprocess
import sys
from asyncio.sslproto import SSLProtocol

import pytest

from dormouse.host import daemon

AFTER_MAIN = """
import atexit, sys
from dormouse.cli.main import main
def look():
    {before}
    import httpx
    print("loaded:", "pygments" in sys.modules)
atexit.register(look)
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("before", "is_loaded"), [("pass", False), ("del sys.modules['httpx._main']", True)])
def test_httpx_loads_its_command_line_unless_it_is_kept_from_that(before, is_loaded):
    command = [sys.executable, "-c", AFTER_MAIN.format(before=before), "--version"]
    assert f"loaded: {is_loaded}" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.anyio
async def test_a_tls_socket_gets_a_small_buffer(monkeypatch):
    def buffer_bytes():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        loop = asyncio.get_running_loop()
        return len(SSLProtocol(loop, asyncio.Protocol(), context, None, server_hostname="localhost").get_buffer(-1))

    monkeypatch.setattr(resource, "setrlimit", lambda *_: None)
    monkeypatch.setattr(SSLProtocol, "max_size", 256 * 1024)  # undone afterwards
    daemon._fit_process()
    assert buffer_bytes() == daemon.TLS_BUFFER_BYTES
