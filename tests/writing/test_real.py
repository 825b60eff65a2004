"""Each kind of event that the tools write, from the daemon through a real relay to nostr-tools."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.e2e.aids import spawn_funded
from tests.mind.aids import do, obedient_answer
from tests.support.command import Command, in_background
from tests.support.real.tools import node_script
from tests.support.scripted_http import scripted_server

pytestmark = pytest.mark.real


def test_nostr_tools_reads_all_that_it_writes(start_relay, nostr_tools, tmp_path):
    relay = start_relay("rust-nostr")
    owner, alice = nostr_tools(relay.url), nostr_tools(relay.url)
    alice.publish_relay_lists()
    root = alice.publish(1, "Dormice sleep")
    note = alice.publish(1, "for seven months", [["e", root["id"], relay.url, "root"]])
    article = alice.publish(30023, "# Sleep", [["d", "über:sleep"]])
    with in_background(scripted_server(obedient_answer)) as model, Command(tmp_path / "home") as dormouse:
        options = "--model-url", f"{model.url}/v1", "--model", "obedient", f"--set=owner.npub={owner.npub}"
        pip = spawn_funded(dormouse, relay.url, *options, "--set=owner.alerts=false")
        dormouse.start().listening()

        def order(*calls):
            count = len(owner.dms())
            owner.send_dm(pip, "".join(calls))
            return owner.wait_for_dms(count + 1)[-1].text

        def own(kind, count=1, **options):
            return alice.wait_for_events({"authors": [pip], "kinds": [kind]}, count, **options)

        order(
            do("post", text="Reply", reply_to=note["id"]),
            do("post", text="Comment", reply_to=article["id"]),
            do("post", text="Quote", quote=note["id"]),
            do("repost", note=note["id"]),
            do("repost", note=article["id"]),
            do("react", note=note["id"]),
            do("follow", npub=alice.npub),
            do("send_dm", npub=alice.npub, text="Hello"),
        )
        naddr = order(do("publish_article", title="Nuts", markdown="# One", summary="On nuts")).split()[-1]
        [first] = own(30023)
        order(do("publish_article", title="Nuts", markdown="# Two"))
        events = [*own(30023, where=lambda event: event["content"] == "# Two")]
        events += [*sorted(own(1, 2), key=lambda event: event["content"]), *own(1111), *own(6), *own(16), *own(7)]
        order(do("delete_note", note=naddr))
        events += [*own(3), *own(5)]
        assert alice.query({"authors": [pip], "kinds": [30023]}) == []
        assert [(dm.kind, dm.sender, dm.text) for dm in alice.wait_for_dms()] == [(14, pip, "Hello")]

    command, environment = node_script(Path(__file__).with_name("reading_events.cjs"), tmp_path)
    given = json.dumps({"events": events, "codes": [naddr]})
    read = json.loads(subprocess.check_output(command, env=environment, input=given, text=True))
    assert all(event["verified"] for event in read["events"])
    second, quote, reply, comment, repost, generic, reaction, follows, deletion = read["events"]
    name, address = dict(first["tags"])["d"], f"30023:{alice.pubkey}:über:sleep"
    assert read["codes"] == [{"identifier": name, "pubkey": pip, "kind": 30023, "relays": []}]
    assert dict(second["tags"]) == {"d": name, "title": "Nuts", "published_at": str(first["created_at"])}
    assert [(each["id"], each["author"]) for each in quote["references"]] == [(note["id"], alice.pubkey)]
    assert ["q", note["id"], relay.url, alice.pubkey] in quote["tags"]
    assert (reply["thread"]["root"]["id"], reply["thread"]["reply"]["id"]) == (root["id"], note["id"])
    assert (comment["thread"]["rootKind"], ["A", address, relay.url] in comment["tags"]) == (30023, True)
    assert (repost["reposted"], generic["reposted"]) == (note, article)
    assert repost["repostPointer"] == {"id": note["id"], "relays": [relay.url], "author": alice.pubkey}
    assert ["a", address, relay.url] in generic["tags"]
    assert (reaction["reacted"]["id"], reaction["reacted"]["author"]) == (note["id"], alice.pubkey)
    assert follows["tags"] == [["p", alice.pubkey]]
    assert deletion["tags"] == [["e", second["id"]], ["a", f"30023:{pip}:{name}"], ["k", "30023"]]
