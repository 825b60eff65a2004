"""An HTTP server on loopback that gives the answers that a test scripts, for faults no real server shows."""

import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import anyio
import h11
from anyio.abc import SocketAttribute

HANG = "hang"
DROP = "drop"


@dataclass
class Answer:
    body: object = None
    """Bytes go out as they are; anything else as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: object


class ScriptedServer:
    """Each answer is an `Answer`, HANG, DROP or a function of the request. The last one repeats."""

    def __init__(self, port, answers):
        self.url = f"http://127.0.0.1:{port}"
        self.answers = list(answers)
        self.requests = []

    async def serve(self, stream):
        with suppress(anyio.EndOfStream, anyio.BrokenResourceError):
            async with stream:
                request = await _read_request(stream)
                self.requests.append(request)
                answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
                answer = answer(request) if callable(answer) else answer
                if answer == HANG:
                    await stream.receive()
                elif answer != DROP:
                    await stream.send(_encode(answer))


async def _read_request(stream):
    connection, body = h11.Connection(h11.SERVER), b""
    while not isinstance(event := connection.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            connection.receive_data(await stream.receive())
        elif isinstance(event, h11.Request):
            head = event
        else:
            body += event.data
    headers = {name.decode(): value.decode() for name, value in head.headers}
    return Request(head.method.decode(), head.target.decode(), headers, json.loads(body or "null"))


def _encode(answer):
    body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
    headers = {"Content-Length": len(body), "Connection": "close", **answer.headers}
    lines = [f"HTTP/1.1 {answer.status} Scripted", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


@asynccontextmanager
async def scripted_server(*answers):
    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    server = ScriptedServer(listener.extra(SocketAttribute.local_port), answers)
    async with listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, server.serve)
        yield server
        tasks.cancel_scope.cancel()
