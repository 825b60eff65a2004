"""`dormouse docs`, with the real child process."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import anyio
import pytest

from dormouse.base.errors import UsageError
from dormouse.host.documents import adding, files
from dormouse.host.registry import Registry
from dormouse.nostr.keys import Keys
from dormouse.tools.child import ChildFailedError
from dormouse.work import documents
from tests.documents.aids import pdf
from tests.skills.graphs import block, written

pytestmark = pytest.mark.slow

NSEC = Keys.generate().nsec()


@pytest.fixture
def papers(dormouse, relay_url, tmp_path):
    dormouse.spawn("pip", relay=relay_url, DORMOUSE_NSEC=NSEC)
    return write(tmp_path / "papers", {"en/index.md": "Hazel", "de/index.md": "Hasel", "nest.pdf": pdf("Bramble")})


def write(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def add(dormouse, *words):
    return {each["source"]: each["outcome"] for each in dormouse.json("docs", "add", "pip", *words)["documents"]}


def sources(dormouse, *words):
    return [each["source"] for each in dormouse.json("docs", "search", "pip", *words)]


def those(dormouse, key):
    return [each["source"] for each in dormouse.json("docs", "list", "pip") if each[key]]


def test_a_folder_goes_in_and_what_cannot_is_named(dormouse, papers, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 5000)
    bad = {"scan.pdf": pdf(None), "locked.pdf": pdf("a", locked=True), "photo.png": "a", "huge.txt": "a" * 5001}
    write(papers, {**bad, ".git/notes.md": "Hidden", ".draft.md": "Hidden", os.fsdecode(b"caf\xe9.txt"): "Oak"})
    (papers / "en/loop").symlink_to(papers)
    (papers / "alias.md").symlink_to(papers / "en/index.md")
    (papers / "dangling.md").symlink_to("nowhere")
    os.mkfifo(papers / "pipe.txt")

    report = dormouse.json("docs", "add", "pip", f"{papers}/", papers / "nest.pdf")
    assert [each["source"] for each in report["documents"]] == ["caf?.txt", "index.md", "index.md (2)", "nest.pdf"]
    assert {os.path.basename(each["file"]) for each in report["skipped"]} == {*bad, "dangling.md", "pipe.txt"}
    assert report["vanished"] == []
    found = dormouse.json("docs", "search", "pip", "brambles")
    assert found == [{"source": "nest.pdf", "place": "page 1", "text": "Bramble"}]
    assert sources(dormouse, "bramble", "--public") == sources(dormouse, "hidden") == []


def test_a_command_that_can_do_nothing_says_why_and_changes_nothing(dormouse, papers):
    assert "no file or folder" in dormouse.run("docs", "add", "pip", papers, "nowhere", code=6).err
    assert "not both" in dormouse.run("docs", "add", "pip", papers, "--public", "--private", code=2).err
    assert "Download" in dormouse.run("docs", "add", "pip", "https://a.example/a.pdf", code=2).err
    write(papers, {"a.docx": "PK"})
    assert "a.docx: It is not Markdown" in dormouse.run("docs", "add", "pip", papers / "a.docx", code=2).err
    assert "docs list pip" in dormouse.run("docs", "remove", "pip", "", code=6).err
    assert "No documents" in dormouse.run("docs", "list", "pip").out


def test_adding_again_updates_only_what_changed(dormouse, papers):
    add(dormouse, papers)
    write(papers, {"en/index.md": "Acorn", "new.txt": "Oak"})
    (papers / "nest.pdf").unlink()
    assert add(dormouse, papers) == {"index.md": "unchanged", "index.md (2)": "updated", "new.txt": "added"}
    assert (sources(dormouse, "hazel"), sources(dormouse, "acorn")) == ([], ["index.md (2)"])
    assert sources(dormouse, "bramble") == ["nest.pdf"]

    write(papers, {"new.txt": b"\x00"})
    again = dormouse.run("docs", "add", "pip", papers, "--prune")
    assert "Removed nest.pdf" in again.out and "earlier version stays" in again.err
    assert (sources(dormouse, "bramble"), sources(dormouse, "oak")) == ([], ["new.txt"])


def test_who_sees_a_document_never_changes_silently(dormouse, papers, tmp_path):
    add(dormouse, papers / "en", "--public", "--trusted")
    write(papers, {"en/index.md": "Acorn"})
    add(dormouse, papers)
    assert those(dormouse, "public") == those(dormouse, "trusted") == ["index.md"]
    assert "now public" in dormouse.run("docs", "add", "pip", papers / "nest.pdf", "--public").out
    assert "now private" in dormouse.run("docs", "add", "pip", papers / "nest.pdf", "--private").out
    assert sources(dormouse, "acorn bramble", "--public") == ["index.md"]

    (papers / "en/index.md").unlink()
    other = write(tmp_path / "other", {"index.md": "My password"})
    assert "now private" in dormouse.run("docs", "add", "pip", other).out
    assert those(dormouse, "public") == those(dormouse, "trusted") == []


def test_removing_and_updating_leave_no_word_in_the_home(dormouse, papers, tmp_path):
    def is_in_home(word):
        return any(word in path.read_bytes().lower() for path in dormouse.home.rglob("*") if path.is_file())

    blocks = [block("x", "search_documents", words="hazel"), block("out", "output")]
    write(tmp_path, {"find.json": json.dumps(written("find", blocks, "x.text>out.value"))})
    write(papers, {"en/index.md": "Hazel zqxjkvb", "de/index.md": "Hasel wmfpgth"})
    with closing(sqlite3.connect(dormouse.home / "dormouse.db")) as daemon:  # so the log outlives each command
        daemon.execute("SELECT * FROM agents").fetchall()
        add(dormouse, papers)
        dormouse.run("skill", "add", "pip", tmp_path / "find.json")
        assert "zqxjkvb" in dormouse.run("skill", "run", "pip", "find").out
        assert dormouse.json("docs", "remove", "pip", papers / "en", " NEST.pdf")["removed"] == [
            "index.md (2)",
            "nest.pdf",
        ]
        assert is_in_home(b"wmfpgth") and not is_in_home(b"zqxjkvb")
        add(dormouse, write(papers, {"de/index.md": "Hasel"}) / "de")
        assert not is_in_home(b"wmfpgth")


def test_a_revived_agent_lacks_them_until_they_are_added_again(dormouse, elsewhere, papers, relay_url, tmp_path):
    add(dormouse, papers, "--public")
    dormouse.run("run", "--once")
    revive = ("revive", "--relay", relay_url)
    revived = elsewhere.run(*revive, DORMOUSE_NSEC=NSEC)
    assert "index.md, index.md (2), nest.pdf" in revived.out + revived.err

    moved = shutil.move(papers, tmp_path / "moved")
    assert add(elsewhere, f"{moved}/en") == {"index.md (2)": "restored"}
    assert those(elsewhere, "missing") == ["index.md", "nest.pdf"]
    assert sources(elsewhere, "hazel", "--public") == ["index.md (2)"]

    dormouse.run(*revive, "--force", DORMOUSE_NSEC=NSEC)
    assert those(dormouse, "missing") == [] and sources(dormouse, "bramble") == ["nest.pdf"]


def test_a_backup_holds_them_encrypted(dormouse, elsewhere, papers, tmp_path):
    add(dormouse, papers)
    dormouse.run("export", "pip", backup := tmp_path / "pip.backup")
    assert "Bramble" not in backup.read_text() and "nest.pdf" not in backup.read_text()
    fields = json.loads(backup.read_text())
    fields["documents"][0] = "AAAA" + fields["documents"][0]
    backup.write_text(json.dumps(fields))

    elsewhere.run("import", backup, DORMOUSE_NSEC=NSEC)
    assert those(elsewhere, "missing") == ["index.md"]
    assert elsewhere.json("docs", "search", "pip", "bramble") == dormouse.json("docs", "search", "pip", "bramble") != []
    assert sources(elsewhere, "bramble", "--public") == []


def test_a_file_that_kills_the_parser_or_finds_no_room_holds_up_no_other(dormouse, papers, monkeypatch):
    async def dying(function, sizes, body, limits):
        if b"Hasel" in body:
            raise ChildFailedError
        return function(sizes, body)

    monkeypatch.setattr(adding, "run_in_child", dying)
    monkeypatch.setattr(documents, "MAX_PASSAGES", 1)
    done = dormouse.run("docs", "add", "pip", papers)
    assert "de/index.md: It is too complex" in done.err and "nest.pdf: An agent holds at most" in done.err
    assert sources(dormouse, "hazel") == ["index.md"]


def test_the_parser_is_held_to_its_memory(dormouse, papers, monkeypatch):
    monkeypatch.setattr(adding, "LIMITS", replace(adding.LIMITS, memory_bytes=2**20))
    assert "too complex" in dormouse.run("docs", "add", "pip", papers / "nest.pdf", code=2).err


def test_an_upload(dormouse, papers):
    def upload(name, content, **terms):
        return anyio.run(adding.add_upload, Registry(dormouse.home), "pip", name, content, adding.Terms(**terms))

    assert upload("C:\\Users\\ann\\faq.md", b"Hazel", public=True).document.source == "faq.md"
    assert upload("faq.md", b"Acorn", public=True).outcome == "updated"
    with pytest.raises(UsageError, match="scanned"):
        upload("scan.pdf", pdf(None))
    assert sources(dormouse, "acorn", "--public") == ["faq.md"]
