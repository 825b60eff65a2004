"""The floor: one socket and Dormouse's own cryptography, with nothing stored, limited or looked up.

Arguments: a relay's URL. The key is in DORMOUSE_NSEC.
"""

import asyncio
import json
import os
import sys
import time

from websockets.asyncio.client import connect

from dormouse.nostr import kinds
from dormouse.nostr.dm import open_dm, wrap, write_dm
from dormouse.nostr.events import Event, make_rumor, parse_event
from dormouse.nostr.keys import Keys


def answer(keys: Keys, event: Event) -> Event:
    message = open_dm(keys, event)
    assert message is not None
    text, now = message.text.replace("/ping", "pong"), int(time.time())
    if message.kind == kinds.LEGACY_DM:
        return write_dm(keys, message.sender, text, kind=message.kind, created_at=now)[0]
    return wrap(keys, message.sender, make_rumor(keys.pubkey, kinds.CHAT, text, [("p", message.sender)], now))


async def echo(url: str, keys: Keys) -> None:
    async with connect(url, compression=None, proxy=None, max_queue=None) as relay:
        await relay.send(json.dumps(["REQ", "dms", {"kinds": [kinds.LEGACY_DM, kinds.GIFT_WRAP], "#p": [keys.pubkey]}]))
        async for frame in relay:
            match json.loads(frame):
                case ["EOSE", *_]:
                    print(f"Listening on {url}", file=sys.stderr, flush=True)
                case ["EVENT", _, event]:
                    await relay.send(f'["EVENT",{answer(keys, parse_event(event)).to_json()}]')


if __name__ == "__main__":
    asyncio.run(echo(sys.argv[1], Keys.parse(os.environ["DORMOUSE_NSEC"])))
