"""Downloads from servers on loopback, and the whole way from a client on a real relay to a model's server."""

import json
import subprocess
from base64 import b64decode, b64encode
from pathlib import Path

import pytest

from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.nostr.attachments import Attachment
from dormouse.tools import pages, pictures
from dormouse.tools.base import ToolError
from dormouse.work.pictures.view import CANNOT_SEE
from tests.e2e.aids import spawn_funded
from tests.pictures.aids import CAT, drawn
from tests.support.command import Command, in_background
from tests.support.real.tools import node_script
from tests.support.scripted_http import HANG, Answer, scripted_server
from tests.support.socks import socks_proxy

LOCAL = NetworkPolicy(allow_private=True)


async def fetch(url, policy=LOCAL):
    async with HttpClients() as http:
        return await pictures.fetch_picture(Attachment(url), http, policy)


@pytest.mark.anyio
async def test_a_private_address_is_not_dialled_even_by_way_of_a_redirect():
    async with scripted_server(Answer(CAT)) as inside:
        with pytest.raises(ToolError, match="private network"):
            await fetch(inside.url, NetworkPolicy())
        async with (
            scripted_server(Answer(b"", 302, {"Location": inside.url})) as outside,
            socks_proxy({"pictures.example": int(outside.url.rpartition(":")[2])}) as proxy,
        ):
            with pytest.raises(ToolError, match="private network"):
                await fetch("http://pictures.example/cat.png", NetworkPolicy(proxy.url))
    assert (inside.requests, proxy.requests) == ([], [("pictures.example", 80)])


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("answer", "words"),
    [(Answer(bytes(2001)), "larger than"), (Answer(b"", 302, {"Location": "/"}), "redirects"), (HANG, "in time")],
)
async def test_a_download_is_bounded(monkeypatch, answer, words):
    monkeypatch.setattr(pictures, "MAX_FILE_BYTES", 2000)
    monkeypatch.setattr(pages, "FETCH_SECONDS", 0.05 if answer == HANG else 20)
    async with scripted_server(answer) as server:
        with pytest.raises(ToolError, match=words):
            await fetch(server.url)


@pytest.mark.anyio
@pytest.mark.slow
@pytest.mark.parametrize("form", ["WEBP", "AVIF"])
async def test_the_child_process_goes_by_the_bytes(form):
    async with scripted_server(Answer(drawn(form=form), headers={"Content-Type": "text/html"})) as server:
        media_type, data = await fetch(server.url)
    assert (media_type, data[:2]) == ("image/jpeg", b"\xff\xd8")


@pytest.mark.real
def test_from_a_client_to_the_model(start_relay, nostr_tools, tmp_path):
    command, environment = node_script(Path(__file__).with_name("encrypt_file.cjs"), tmp_path)
    sent = json.loads(subprocess.check_output(command, input=CAT, env=environment))
    tags = [["file-type", "image/png"], *map(list, sent["tags"].items())]
    relay = start_relay("rust-nostr")
    alice = nostr_tools(relay.url)
    with (
        in_background(scripted_server(Answer(b64decode(sent["served"])))) as host,
        in_background(scripted_server(Answer({"choices": [{"message": {"content": "A cat."}}]}))) as model,
        Command(tmp_path / "home") as dormouse,
    ):
        options = ["--model-url", f"{model.url}/v1", "--model", "eyes", "--set=network.allow_private=true"]
        pip = spawn_funded(dormouse, relay.url, *options)
        daemon = dormouse.start().listening()
        message = alice.send_dm(pip, f"{host.url}/{sent['tags']['x']}", kind=15, tags=tags)
        [answer] = alice.wait_for_dms()
        assert (answer.text, answer.kind, answer.parent_id) == ("A cat.", 14, message.id)
        _, part = model.requests[-1].body["messages"][-1]["content"]
        assert part["image_url"]["url"] == f"data:image/png;base64,{b64encode(CAT).decode()}"

        host.answers = [Answer(CAT)]
        model.answers.insert(0, Answer({"error": {"message": "No endpoints found that support image input"}}, 404))
        said = dormouse.run("chat", "pip", f"What is {host.url}/cat.png?").out
        assert " ".join(said.split()) == f"A cat. {CANNOT_SEE}"
        assert sent["tags"]["decryption-key"] not in daemon.log() and "unavailable" not in daemon.log()
