"""Notices that an agent's files have been edited or copied, without reading them."""

import os
import zlib

from dormouse.host.home import Home


class FileMarks:
    def __init__(self, home: Home) -> None:
        paths = home.settings_file("name"), home.secrets_file("name")
        self._start = f"{home.agents}{os.sep}"
        self._ends = [f"{os.sep}{path.name}" for path in paths]  # making a Path costs more than the look itself
        overrides = sorted(each for each in os.environ.items() if each[0].startswith("DORMOUSE_") and "__" in each[0])
        self._overrides = zlib.crc32(repr(overrides).encode())

    def of(self, name: str) -> int:
        """The same in each process. It also covers the settings that the environment gives."""
        return hash((self._overrides, *(_mark(self._start + name + end) for end in self._ends)))


def _mark(path: str) -> tuple[int, ...]:
    try:
        found = os.stat(path)
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
