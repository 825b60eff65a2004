"""A SOCKS5 proxy on loopback. It knows only the names that it is given, and dials nothing else."""

from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import ip_address

import anyio
from anyio.abc import SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream

GONE = (anyio.EndOfStream, anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError)
DOMAIN_NAME, SUCCEEDED, HOST_UNREACHABLE = 3, 0, 4


@dataclass
class SocksProxy:
    url: str
    requests: list[tuple[str, int]] = field(default_factory=list)


@asynccontextmanager
async def socks_proxy(ports):
    """`ports` maps each host name to the loopback port that stands for it."""

    async def pump(source, sink, scope):
        with suppress(*GONE):
            async for data in source:
                await sink.send(data)
        scope.cancel()

    async def serve(client):
        reader = BufferedByteReceiveStream(client)
        async with client:
            with suppress(*GONE):
                _, methods = await reader.receive_exactly(2)
                await reader.receive_exactly(methods)
                await client.send(b"\x05\x00")
                host, port = await _read_request(reader)
                proxy.requests.append((host, port))
                await client.send(bytes([5, SUCCEEDED if host in ports else HOST_UNREACHABLE, 0, 1, *[0] * 6]))
                if host in ports:
                    server = await anyio.connect_tcp("127.0.0.1", ports[host])
                    async with server, anyio.create_task_group() as pumps:
                        pumps.start_soon(pump, reader, server, pumps.cancel_scope)
                        pumps.start_soon(pump, server, client, pumps.cancel_scope)

    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    proxy = SocksProxy(f"socks5://127.0.0.1:{listener.extra(SocketAttribute.local_port)}")
    async with listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, serve)
        yield proxy
        tasks.cancel_scope.cancel()


async def _read_request(reader):
    *_, address_type = await reader.receive_exactly(4)
    if address_type == DOMAIN_NAME:
        (length,) = await reader.receive_exactly(1)
        host = (await reader.receive_exactly(length)).decode()
    else:
        host = str(ip_address(await reader.receive_exactly(4 if address_type == 1 else 16)))
    return host, int.from_bytes(await reader.receive_exactly(2))
