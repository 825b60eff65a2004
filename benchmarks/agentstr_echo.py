"""The peer: an echo on agentstr-sdk's own client, with no model and no database. It runs in .tools/agentstr.

Arguments: a relay's URL. The key is in DORMOUSE_NSEC.
"""

import asyncio
import os
import sys

from agentstr import NostrClient


async def echo(url: str, nsec: str) -> None:
    client = NostrClient([url], nsec)

    async def answer(event, text: str) -> None:
        await client.send_direct_message(event.pubkey, text.replace("/ping", "pong"))

    # It does not say when it has subscribed, so it is timed only to here, which favours it.
    print(f"Listening on {url}", file=sys.stderr, flush=True)
    await client.direct_message_listener(answer)


if __name__ == "__main__":
    asyncio.run(echo(sys.argv[1], os.environ["DORMOUSE_NSEC"]))
