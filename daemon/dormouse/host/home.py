"""The folder that holds a database and each agent's files."""

import os
import pwd
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dormouse.base.errors import UsageError
from dormouse.base.file_locks import DAEMON_LOCK

_NAME = re.compile(r"(?!npub1|nsec1)[a-z0-9][a-z0-9_-]{0,47}")


def clean_name(text: str) -> str:
    name = text.strip().lower()
    if name.removeprefix("nostr:").startswith(("nsec1", "ncryptsec1")):
        raise UsageError("That is a secret key, not a name. Give it in DORMOUSE_NSEC, never on the command line.")
    if not _NAME.fullmatch(name):
        raise UsageError("A name has 1 to 48 letters (a-z), digits, - or _, and starts with a letter or digit.")
    return name


@dataclass(frozen=True, slots=True)
class Home:
    path: Path

    @classmethod
    def locate(cls, path: str | Path | None = None) -> Self:
        """`path`, else DORMOUSE_HOME, else the platform's data folder."""
        chosen = path or os.environ.get("DORMOUSE_HOME")
        if not chosen:
            from platformdirs import user_data_path

            chosen = user_data_path("dormouse", appauthor=False)
        return cls(Path(chosen).expanduser().absolute())

    @classmethod
    def open(cls, path: str | Path | None = None, *, option: str = "--home") -> Self:
        """The home that `locate` gives, made if need be. A command names a second home by another `option`."""
        home = cls.locate(path)
        try:
            home._refuse_if_foreign(option)
            home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            home.agents.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            advice = f"Choose one with {option}."
            raise UsageError(f"Cannot use {home.path} as the home: {error.strerror}. {advice}") from None
        return home

    @property
    def database(self) -> Path:
        return self.path / "dormouse.db"

    @property
    def lock_file(self) -> Path:
        return self.path / DAEMON_LOCK

    @property
    def plugins_file(self) -> Path:
        return self.path / "plugins.json"

    @property
    def agents(self) -> Path:
        return self.path / "agents"

    def settings_file(self, name: str) -> Path:
        return self.agents / name / "agent.toml"

    def secrets_file(self, name: str) -> Path:
        return self.agents / name / "secrets.json"

    def _refuse_if_foreign(self, option: str) -> None:
        """Files made here by another user, root above all, would lock the service out of its own home."""
        if not self.path.exists():
            return
        owner = (self.agents if os.path.exists(self.agents) else self.path).stat().st_uid
        # A mounted volume often belongs to root and is open to the container's user.
        unclaimed = owner == 0 and os.access(self.path, os.W_OK) and not os.path.exists(self.agents)
        if owner == os.geteuid() or unclaimed:
            return
        try:
            user = pwd.getpwuid(owner).pw_name
        except KeyError:
            user = f"#{owner}"
        if option != "--home":
            raise UsageError(f"{self.path} belongs to {user}. Give {option} a home of the same user as this one.")
        command = shlex.join(["sudo", "-u", user, "env", f"DORMOUSE_HOME={self.path}", *sys.argv])
        raise UsageError(f"{self.path} belongs to {user}. Run the command as that user:\n  {command}")
