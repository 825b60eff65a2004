"""Downloads the default search model as an agent would: `fetch_search_model.py FOLDER`."""

import sys
from pathlib import Path

import anyio

from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.config.search import DEFAULT_MODEL
from dormouse.work.search.model_files import download


async def main(folder):
    async with HttpClients() as http:
        await download(DEFAULT_MODEL, folder, http, NetworkPolicy())


if __name__ == "__main__":
    anyio.run(main, Path(sys.argv[1]))
