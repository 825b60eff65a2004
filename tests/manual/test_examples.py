"""The examples of the README, the tutorial and the guides work, and print what their pages show."""

from functools import partial

import pytest

from tests.manual.pages import Run, Save, shows, steps
from tests.manual.reader import ROOT, Reader

PAGES = [ROOT / "README.md", ROOT / "docs/tutorial.md", *sorted(ROOT.glob("docs/guides/*.md"))]


@pytest.mark.real
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_reader_can_follow_the_page(page, tmp_path, request):
    lnbits, mint = (partial(request.getfixturevalue, name) for name in ("lnbits", "nutshell"))
    with Reader(tmp_path, lnbits, mint) as reader:
        reader.follow(page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_something_is_run_and_every_other_block_says_why_not(page):
    assert steps(page.read_text())


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        ("```console\n$ echo one\ntwo\n```", "but it printed:\none"),
        ("```console\n$ echo one\n```", "but it printed:\none"),
        ("```sh\ntrue\nfalse | cat\n```", "exit code 1"),
        ("<!-- exits: 3 -->\n```console\n$ true\n```", "exit code 0"),
        ("```python\nassert 1 == 2\n```", "AssertionError"),
        ("```sh\necho wss://relay.example\n```", "has no stand-in"),
        ("```sh\necho shop@pay.example\n```", "has no stand-in"),
        ("```toml\na = 1\n```", "not run: REASON"),
        ("<!-- not run: no -->\n```sh\ntrue\n```", "say why"),
    ],
)
def test_a_page_that_is_wrong_fails(markdown, complaint, tmp_path):
    with Reader(tmp_path) as reader, pytest.raises(AssertionError, match=complaint):
        reader.follow(markdown)


def test_the_shell_keeps_its_folder_and_variables_and_each_machine_has_its_own(tmp_path):
    with Reader(tmp_path) as reader:
        reader.follow('```text title="a/b"\nsaved\n```\n```sh\ncd a\nexport C=d\n```')
        reader.follow("```console\n$ echo $(cat b) $C\nsaved d\nnew$ echo ${C:-none}\nnone\n```")


def test_a_mark_holds_for_one_block_which_may_stand_in_a_list():
    markdown = "<!-- not run: it needs a real cluster -->\n```sh\none\n```\n1. Do:\n   ```sh\n   two\n   ```\n"
    assert steps(markdown + '```python title="a.py"\nb\n```') == [Run("two"), Save("a.py", "b\n")]


def test_only_dots_spacing_and_times_are_forgiven():
    assert shows("2026-01-01 10:00:00 npub1…\n...\nend", "2027-02-03 04:05:06  npub1abc\nmore\nlines\nend\n")
    assert not shows("21 sats", "210 sats")
    assert not shows("one", "one\ntwo")
