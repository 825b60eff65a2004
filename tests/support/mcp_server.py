"""An MCP server built on the official SDK.

Give `stdio_command()` as a server's `command`, or the `url` of a running `HttpServer` as its `url`. With `journal`, the
server appends each text given to `note` to that file, so a test can see whether a call really arrived.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

STDERR_WORDS = "words the server printed"


def stdio_command(*, journal=None, legacy=False, stubborn=False):
    """`legacy` speaks only the protocol with a handshake. `stubborn` outlives its input and ignores SIGTERM."""
    options = [f"--journal={journal}"] * bool(journal) + ["--legacy"] * legacy + ["--stubborn"] * stubborn
    return [sys.executable, "-P", __file__, *options]


class HttpServer:
    """On loopback. The port stays ours, and queues connections, while the server starts or restarts."""

    def __init__(self, *, token=None, json_answers=False, **options):
        self._command = stdio_command(**options) + [f"--token={token}"] * bool(token) + ["--json"] * json_answers

    def __enter__(self):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self._start()
        return self

    def __exit__(self, *_):
        self._stop()
        self._socket.close()

    def restart(self):
        self._stop()
        self._start()

    def _start(self):
        descriptor = self._socket.fileno()
        self._process = subprocess.Popen([*self._command, f"--socket={descriptor}"], pass_fds=[descriptor])

    def _stop(self):
        self._process.kill()
        self._process.wait()


def _build(options):
    import anyio
    from mcp import MCPError
    from mcp.server.mcpserver import Context, Image, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    async def no_discovery(context, call_next):
        if context.method == "server/discover":
            raise MCPError(-32601, "Method not found")
        return await call_next(context)

    server = MCPServer("test", log_level="CRITICAL", middleware=[no_discovery] * options.legacy)

    @server.tool()
    def add(a: int, b: int) -> int:
        """Adds two numbers."""
        return a + b

    @server.tool()
    def note(text: str) -> str:
        """Writes a note down."""
        with Path(options.journal or os.devnull).open("a") as journal:
            print(text, file=journal)
        return "noted"

    @server.tool(name="about.me")
    def about(context: Context) -> str:
        """The server's process id, environment and protocol."""
        print(STDERR_WORDS, file=sys.stderr, flush=True)
        return json.dumps({"pid": os.getpid(), "env": dict(os.environ), "protocol": context.protocol_version})

    @server.tool(structured_output=False)
    def picture(size: int = 10):
        """A caption and a picture."""
        return ["a caption", Image(data=bytes(size), format="png")]

    @server.tool()
    def fail() -> str:
        """Always fails."""
        raise ToolError("out of cheese")

    @server.tool()
    async def hang() -> str:
        """Never answers."""
        await anyio.sleep_forever()

    @server.tool()
    def crash() -> str:
        """Ends the server."""
        os._exit(1)

    @server.tool()
    async def grow(context: Context) -> str:
        """Adds the tool `grown`."""
        server.add_tool(lambda: "here", name="grown")
        await (context.session.send_tool_list_changed() if options.legacy else context.notify_tools_changed())
        return "done"

    return server


def _serve_http(server, options):
    import uvicorn
    from mcp.server.transport_security import TransportSecuritySettings
    from starlette.responses import Response

    any_host = TransportSecuritySettings(enable_dns_rebinding_protection=False)  # a proxy gives it another name
    app = server.streamable_http_app(json_response=options.json, transport_security=any_host)

    async def guarded(scope, receive, send):
        wanted = (b"authorization", f"Bearer {options.token}".encode())
        refused = scope["type"] == "http" and options.token and wanted not in scope["headers"]
        await (Response(status_code=401) if refused else app)(scope, receive, send)

    uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([socket.socket(fileno=options.socket)])


async def _serve_handshake_only(server):
    """Left to itself, the SDK takes a stream for the newer protocol once it has been asked to discover."""
    from mcp.server.runner import serve_loop
    from mcp.server.stdio import stdio_server

    async with stdio_server() as streams:
        await serve_loop(server._lowlevel_server, *streams, lifespan_state={})


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--socket", type=int)
    for option in ("--journal", "--token"):
        parser.add_argument(option)
    for flag in ("--legacy", "--stubborn", "--json"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    server = _build(options)
    if options.socket is not None:
        _serve_http(server, options)
        return
    print(STDERR_WORDS, flush=True)  # many servers greet on the stream that is meant for the protocol
    if options.legacy:
        import anyio

        anyio.run(_serve_handshake_only, server)
    else:
        server.run()
    if options.stubborn:
        import signal

        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        signal.alarm(60)
        signal.pause()


if __name__ == "__main__":
    main()
