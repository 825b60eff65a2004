"""The model's one download, from a hub on loopback."""

import pytest

from dormouse.base.network import NetworkPolicy
from dormouse.config.search import DEFAULT_MODEL
from dormouse.work.search.model import SearchModel
from dormouse.work.search.model_files import SearchModelError, download
from tests.support.scripted_http import DROP, Answer, scripted_server
from tests.support.socks import socks_proxy

pytestmark = pytest.mark.anyio


async def test_it_goes_through_the_proxy_follows_redirects_and_takes_the_weights_that_there_are(
    tmp_path, http, monkeypatch
):
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setenv("HF_ENDPOINT", "http://hub.example/")
    answers = Answer(b"words"), Answer(status=404), Answer(status=302, headers={"Location": "/cdn"}), Answer(b"weights")
    async with scripted_server(*answers) as hub, socks_proxy({"hub.example": int(hub.url.split(":")[2])}) as proxy:
        await download("some/model", tmp_path, http, NetworkPolicy(proxy.url))
    assert [request.target for request in hub.requests[2:]] == ["/some/model/resolve/main/onnx/model.onnx", "/cdn"]
    assert [(tmp_path / name).read_bytes() for name in ("tokenizer.json", "onnx/model.onnx")] == [b"words", b"weights"]


@pytest.mark.parametrize(
    ("answer", "offline", "reason"),
    [
        (Answer(b"forged"), "", "not the file that this Dormouse was tested with"),
        (Answer(status=401), "", "has no tokenizer.json"),
        (Answer(status=302, headers={"Location": "/again"}), "", "status 302"),
        (DROP, "", "could not be downloaded"),
        (DROP, "1", "HF_HUB_OFFLINE forbids"),
    ],
)
async def test_a_failure_is_named_and_leaves_no_file(tmp_path, http, monkeypatch, answer, offline, reason):
    async with scripted_server(answer) as hub:
        monkeypatch.setenv("HF_HUB_OFFLINE", offline)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        with pytest.raises(SearchModelError, match=reason):
            await SearchModel(DEFAULT_MODEL, tmp_path, http).open(NetworkPolicy())
    assert list(tmp_path.iterdir()) == []
