"""The installed command beside a running daemon."""

import pytest

from tests.documents.aids import pdf
from tests.e2e.aids import EchoModel, spawn_funded
from tests.support.command import Command

pytestmark = pytest.mark.real


def test_a_running_daemon_answers_from_a_document_until_it_is_removed(relay_url, tmp_path):
    (file := tmp_path / "care.pdf").write_bytes(pdf("Nests", "In winter a dormouse eats nothing."))
    with EchoModel() as model, Command(tmp_path / "home") as dormouse:
        spawn_funded(dormouse, relay_url, *model.options)
        dormouse.start().listening(1)
        dormouse.run("docs", "add", "pip", file)
        dormouse.run("chat", "pip", "What does a dormouse eat in winter?")
        dormouse.run("docs", "remove", "pip", "care.pdf")
        dormouse.run("chat", "pip", "What does a dormouse eat in winter?")

    before, after = map(str, model.prompts)
    assert "[care.pdf, page 2]" in before and "eats nothing" in before and str(tmp_path) not in before
    assert "eats nothing" not in after
