"""The fleet benchmark's relay takes the most that strfry takes by default, and refuses one more."""

import json
import time
from itertools import takewhile

import httpx
import pytest
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from dormouse.nostr.events import sign_event
from dormouse.nostr.keys import Keys
from tests.support.command import PATIENCE_SECONDS
from tests.support.real.strict_relay import StrictRelay

pytestmark = pytest.mark.real

NOTHING = {"kinds": [9999]}
EOSE = ["EOSE", "s"]


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    with StrictRelay(tmp_path_factory.mktemp("strict"), auth=True) as relay:
        yield relay


@pytest.fixture
def socket(relay):
    with connect(relay.url, proxy=None, max_queue=None) as socket:
        yield socket


def hear(socket):
    return json.loads(socket.recv(PATIENCE_SECONDS))


def ask(socket, *message):
    socket.send(json.dumps(message, separators=(",", ":")))
    return hear(socket)


def stored(socket, wanted):
    socket.send(json.dumps(["REQ", "s", wanted]))
    return [frame[2] for frame in takewhile(lambda frame: frame != EOSE, iter(lambda: hear(socket), None))]


def event(kind=1, content="", tags=(), keys=None):
    return sign_event(keys or Keys.generate(), kind, content, tags, int(time.time())).to_dict()


def test_it_states_its_limits(relay):
    stated = httpx.get(relay.url.replace("ws", "http"), trust_env=False).json()["limitation"]
    assert stated == {"max_message_length": 131_072, "max_subscriptions": 200, "max_limit": 500}


def test_subscriptions(socket):
    for name in map(str, range(200)):
        assert ask(socket, "REQ", name, NOTHING) == ["EOSE", name]
    assert ask(socket, "REQ", "s", NOTHING) == ["NOTICE", "ERROR: too many concurrent REQs"]
    assert ask(socket, "REQ", "0", NOTHING) == ["EOSE", "0"]
    socket.send('["CLOSE","0"]')
    assert ask(socket, "REQ", "s", NOTHING) == EOSE


@pytest.mark.parametrize(
    ("filters", "most", "words"),
    [
        (lambda count: [NOTHING] * count, 20, "filter count"),  # strfry takes 200
        (lambda count: [{f"#{name}": ["x"] for name in "abcd"[:count]}], 3, "too many tags"),
        (lambda count: [{"#t": [f"{number:0255}" for number in range(count)]}], 257, "items too large"),
    ],
    ids=["filters", "tags", "bytes"],
)
def test_filters(socket, filters, most, words):
    assert ask(socket, "REQ", "s", *filters(most)) == EOSE
    verb, _, reason = ask(socket, "REQ", "s", *filters(most + 1))
    assert verb == "CLOSED"
    assert words in reason


def test_a_frame_holds_under_two_thousand_keys(socket):
    keys = [f"{number:064x}" for number in range(1956)]
    assert ask(socket, "REQ", "s", NOTHING | {"#p": keys[1:]}) == EOSE
    with pytest.raises(ConnectionClosedError, match="1009"):
        ask(socket, "REQ", "s", NOTHING | {"#p": keys})


@pytest.mark.parametrize(
    ("fields", "most"),
    [
        (lambda size: {"content": "x" * (size - len(json.dumps(event(), separators=(",", ":"))))}, 65_536),
        (lambda count: {"tags": [["x"]] * count}, 2000),
        (lambda size: {"tags": [["r", "x" * size]]}, 1024),
    ],
    ids=["bytes", "tags", "tag value"],
)
def test_events(socket, fields, most):
    assert ask(socket, "EVENT", event(**fields(most)))[2] is True
    assert ask(socket, "EVENT", event(**fields(most + 1)))[2] is False


def test_a_query_gives_five_hundred_events(socket):
    keys = Keys.generate()
    for number in range(501):
        assert ask(socket, "EVENT", event(content=str(number), keys=keys))[2] is True
    assert len(stored(socket, {"authors": [keys.pubkey], "limit": 5000})) == 500


@pytest.mark.parametrize("kind", [4, 1059])
def test_dms_are_shown_only_to_the_one_key_that_a_socket_has_proved(relay, socket, kind):
    reader, other = Keys.generate(), Keys.generate()
    theirs, others = (event(kind, tags=[["p", keys.pubkey]]) for keys in (reader, other))
    assert all(ask(socket, "EVENT", each)[2] for each in (theirs, others))
    wanted = {"kinds": [kind], "#p": [reader.pubkey, other.pubkey]}
    assert stored(socket, wanted | {"kinds": [1, kind]}) == []
    verb, challenge = ask(socket, "REQ", "s", wanted)
    assert verb == "AUTH"
    assert "auth-required" in hear(socket)[2]

    def proof(keys, url=relay.url, challenge=challenge):
        return event(22242, tags=[["relay", url], ["challenge", challenge]], keys=keys)

    forged = proof(reader) | {"sig": proof(other)["sig"]}
    for wrong in (proof(reader, url="wss://other.example"), proof(reader, challenge="old"), forged):
        assert ask(socket, "AUTH", wrong)[2] is False
    assert ask(socket, "AUTH", proof(reader))[2] is True
    assert ask(socket, "AUTH", proof(other))[2] is False
    assert stored(socket, wanted) == [theirs]
