"""Serves rust-nostr's relay. Runs in the relays' own environment; its one argument is the options as JSON."""

import asyncio
import json
import sys

import nostr_sdk as sdk


async def serve(port, auth, fast, max_limit, in_memory):
    sdk.uniffi_set_event_loop(asyncio.get_running_loop())  # the database is called through Python
    builder = sdk.LocalRelayBuilder().addr("127.0.0.1").port(port)
    if not in_memory:
        builder = builder.database(await sdk.NostrLmdb.open("events"))
    if auth == "dm":
        builder = builder.auth_dm(True)
    elif auth:
        builder = builder.nip42(sdk.LocalRelayBuilderNip42(mode=sdk.LocalRelayBuilderNip42Mode.BOTH))
    if fast:
        builder = builder.rate_limit(sdk.RateLimit(max_reqs=1000, notes_per_minute=1_000_000))
    if max_limit:
        builder = builder.max_filter_limit(max_limit).default_filter_limit(max_limit)
    relay = builder.build()
    await relay.run()
    await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(serve(**json.loads(sys.argv[1])))
