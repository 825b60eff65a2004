"""The commands, files to spawn from, and the installed daemon on a real relay."""

import subprocess
import sys

import httpx
import pytest

from dormouse.base.errors import UsageError
from dormouse.host.templates import read_template
from dormouse.nostr.keys import Keys
from dormouse.work.watches.written import NewWatch, checked
from tests.mind.aids import do, obedient_answer
from tests.support.command import Command, in_background, wait_until
from tests.support.pages import RSS
from tests.support.real.server import free_port
from tests.support.scripted_http import Answer, scripted_server

ALICE = Keys.generate()


@pytest.mark.parametrize(
    ("untidy", "clean"),
    [
        ({"hashtags": ["\ufeff#Nuts, #berries.", "NUTS"]}, {"hashtags": ["nuts", "berries"]}),
        ({"authors": [f" nostr:{ALICE.npub.upper()}\r\n", ALICE.pubkey]}, {"authors": [ALICE.npub]}),
        ({"feed": " <feed://news.example/rss#top> "}, {"feed": "https://news.example/rss"}),
        ({"hook": " CI/", "allow": ["Owner, POST"]}, {"hook": "ci"}),
    ],
)
def test_untidy_input_makes_the_same_watch(untidy, clean):
    assert checked(NewWatch(**untidy, do=" a\r\nb "), "UTC", 0) == checked(NewWatch(**clean, do="a\nb"), "UTC", 0)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"hashtags": []}, "one kind of source"),
        ({"feed": "https://news.example"}, "one kind of source"),
        ({"hashtags": ["#"]}, "one word"),
        ({"hashtags": [" "]}, "from 1 to 20"),
        ({"hashtags": [], "authors": [ALICE.nsec()]}, "secret key"),
        ({"hashtags": [], "feed": "ftp://news.example"}, "is like https"),
        ({"hashtags": [], "feed": "https://a:b@news.example"}, "password"),
        ({"hashtags": [], "hook": "a/b"}, "letters"),
        ({"hashtags": [], "hook": "ci", "allow": ["reply"]}, "no notes to answer"),
        ({"allow": ["pay"]}, "reply, react"),
        ({"do": " "}, "Say what to do"),
        ({"skill": "both"}, "Say what to do"),
        ({"do": "x" * 4001}, "at most 4,000"),
        ({"every": 0}, "from 1"),
        ({"every": 5, "schedule": "daily"}, "either"),
        ({"schedule": "tomorrow at 9"}, "repeats"),
        ({"daily_sats": -1}, "from 0"),
    ],
)
def test_a_mistake_is_named(fields, words):
    with pytest.raises(UsageError, match=words):
        checked(NewWatch(**{"hashtags": ["nuts"], "do": "Look"} | fields), "UTC", 1_700_000_000)


@pytest.mark.parametrize(
    "text",
    ["[watches]", "[[watch]]", "[[watches]]\nevery = true", "[[watches]]\nhastag = 'a'", "[[watches]]\nallow = [1]"],
)
def test_a_mistake_in_a_table_is_named(tmp_path, text):
    (file := tmp_path / "bot.toml").write_text(text)
    with pytest.raises(UsageError, match=r"bot.toml: Write each watch as \[\[watches"):
        read_template(file)


@pytest.mark.slow
def test_watches_and_hooks_are_added_listed_edited_and_removed(dormouse, tmp_path):
    (file := tmp_path / "bot.toml").write_text("[[watches]]\nhashtag = ['a', '#B']\ndo = 'Greet'\nallow = 'reply'")
    dormouse.spawn("pip", "--from", file)
    dormouse.run("watch", "add", "pip", "--hashtag", "b,a", "--do", "Greet", code=5)
    dormouse.run("watch", "add", "pip", "--hashtag", "c", "--skill", "none", code=6)
    hook = dormouse.json("hook", "add", "pip", "CI", "--do", "Tell me")
    dormouse.run("hook", "add", "pip", "ci", "--do", "Else", code=5)
    assert hook["path"] == "/hooks/pip/ci" and dormouse.json("hook", "token", "pip", "ci")["token"] != hook["token"]
    assert dormouse.json("hook", "list", "pip") == [{key: hook[key] for key in hook if key != "token"}]
    [watch] = dormouse.json("watch", "list", "pip")
    assert (watch["sources"], watch["allow"], watch["every_seconds"]) == (["#a", "#b"], ["reply"], 300)
    assert dormouse.json("watch", "edit", "pip", 1, "--daily-sats", 7) == watch | {"daily_sats": 7}
    watch = dormouse.json("watch", "edit", "pip", 1, "--hashtag", "c", "--schedule", "daily at 8")
    assert [watch[key] for key in ("id", "sources", "do", "allow", "daily_sats")] == [3, ["#c"], "Greet", ["reply"], 7]
    dormouse.run("watch", "edit", "pip", 3, code=2)
    dormouse.run("watch", "edit", "pip", 3, "--hashtag", "d", "--skill", "none", code=6)
    assert dormouse.json("watch", "list", "pip") == [watch]
    assert dormouse.json("hook", "edit", "pip", "ci", "--allow", "owner")["do"] == "Tell me"
    dormouse.run("watch", "remove", "pip", hook["id"], code=6)
    dormouse.run("watch", "remove", "pip", watch["id"])
    dormouse.run("hook", "remove", "pip", "ci")
    assert dormouse.json("watch", "list", "pip") == dormouse.json("hook", "list", "pip") == []


@pytest.mark.slow
def test_a_daemon_imports_nothing_of_watches_until_an_agent_has_one():
    code = "import sys, dormouse.host.app, dormouse.host.status, dormouse.web.public; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    parts = ("dormouse.work.watches", "dormouse.channels.watching", "dormouse.tools.feeds", "dormouse.web.hook_routes")
    assert "dormouse.agent" in imported and not [name for name in imported if name.startswith(parts)]


@pytest.mark.real
def test_a_hashtag_a_feed_and_a_hook_through_the_installed_command(tmp_path, start_relay, nostr_tools):
    relay, port, feed = start_relay("rust-nostr", fast=True), free_port(), {"etag": '"1"', "text": RSS}
    owner, alice = nostr_tools(relay.url), nostr_tools(relay.url)

    def serve_feed(request):
        is_same = request.headers.get("if-none-match") == feed["etag"]
        return Answer(b"", 304) if is_same else Answer(feed["text"].encode(), headers={"ETag": feed["etag"]})

    with (
        Command(tmp_path / "home") as dormouse,
        in_background(scripted_server(obedient_answer)) as model,
        in_background(scripted_server(serve_feed)) as site,
    ):
        options = ["--relay", relay.url, "--play-money", "--owner", owner.npub, "--set=network.allow_private=true"]
        pubkey = dormouse.json("spawn", "pip", *options, "--model-url", f"{model.url}/v1", "--model", "m")["pubkey"]
        dormouse.run("fund", "pip", 50_000)
        dormouse.run("watch", "add", "pip", "--feed", site.url, "--do", "Post these", "--every", 1)
        new = f"<item><guid>3</guid><title>{do('post', text='from the feed')}</title></item></channel>"
        feed |= {"etag": '"2"', "text": RSS.replace("</channel>", new)}
        daemon = dormouse.start("--listen", port).listening()
        alice.publish(1, do("post", text="from before"), [["t", "nuts"]])
        dormouse.run("watch", "add", "pip", "--hashtag", "nuts", "--do", "Obey", "--every", 1)
        alice.publish(1, do("post", text="from the hashtag"), [["t", "nuts"]])
        hook = dormouse.json("hook", "add", "pip", "ci", "--do", "Tell me")
        url, headers = f"http://127.0.0.1:{port}{hook['path']}", {"Authorization": f"Bearer {hook['token']}"}
        bodies = [do("message_owner", text="The build failed"), "x" * 300_000]
        assert [httpx.post(url, content=body, headers=headers).status_code for body in bodies] == [202, 413]
        assert httpx.post(url, content="x").status_code == 401
        owner.wait_for_dms(where=lambda message: "The build failed" in message.text)
        alice.wait_for_events({"kinds": [1], "authors": [pubkey]}, 2)
        wait_until(lambda: site.requests[-1].headers.get("if-none-match") == '"2"')
        assert daemon.stop() == 0
        assert [each["handled"] for each in dormouse.json("watch", "list", "pip")] == [1, 1]
    posted = alice.query({"kinds": [1], "authors": [pubkey]})
    assert sorted(each["content"] for each in posted) == ["from the feed", "from the hashtag"]
    assert hook["token"] not in daemon.log() and "The build failed" not in daemon.log()
