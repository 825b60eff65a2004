"""Locks and installs programs from conda-forge, with no conda client on the machine.

conda.py lock            solve conda.toml for the locked platform and write conda.lock.json
conda.py install NAME DIRECTORY
"""

import asyncio
import json
import os
import sys
import tomllib
from pathlib import Path

import rattler

HERE = Path(__file__).parent
LOCK = HERE / "conda.lock.json"
WANTED = tomllib.loads((HERE / "conda.toml").read_text())
CHANNELS = ["conda-forge"]
LOCKED_PLATFORM = "linux-64"
OLDEST_SYSTEM = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}  # what the locked builds must run on


async def lock():
    build = rattler.BuildString("0")
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), build)
        for name, version in OLDEST_SYSTEM.items()
    ]
    locked = {}
    for name, spec in WANTED.items():
        platforms = [LOCKED_PLATFORM, "noarch"]
        records = await rattler.solve(CHANNELS, [spec], platforms=platforms, virtual_packages=system)
        locked[name] = sorted(
            f"{record.name.normalized} =={record.version} {record.build}[sha256={record.sha256.hex()}]"
            for record in records
        )
    LOCK.write_text(json.dumps(locked, indent=2) + "\n")


async def install(name, directory):
    is_locked = str(rattler.Platform.current()) == LOCKED_PLATFORM
    specs = json.loads(LOCK.read_text())[name] if is_locked else [WANTED[name]]
    records = await rattler.solve(CHANNELS, specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, Path.cwd() / directory, show_progress=False)


if __name__ == "__main__":
    asyncio.run({"lock": lock, "install": install}[sys.argv[1]](*sys.argv[2:]))
    sys.stdout.flush()
    os._exit(0)  # rattler's threads outlive the work, and can crash the interpreter as it shuts down
