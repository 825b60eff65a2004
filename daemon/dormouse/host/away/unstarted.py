"""Listens for an agent that has not been loaded yet, so that a message need not wait for a fleet's first start."""

import json
import sys
from collections.abc import Mapping

from dormouse.base.errors import UsageError
from dormouse.channels.listener import streams_for
from dormouse.config.parsing import in_force
from dormouse.config.settings import Settings
from dormouse.config.settings_file import MAX_FILE_BYTES, read_settings
from dormouse.config.text_file import read_text
from dormouse.host.away.absent import Absent
from dormouse.host.away.stand_ins import StandIns, follows_text
from dormouse.host.services import Services
from dormouse.relays.following import Left
from dormouse.relays.sharing.shapes import Shape


class Unstarted:
    """For one batch of agents, of which those with the same settings file have it parsed once."""

    def __init__(self, services: Services, stand_ins: StandIns, cursors: Mapping[tuple[int, str, str], int]) -> None:
        self._services = services
        self._stand_ins = stand_ins
        self._cursors = cursors
        self._known: dict[str, Settings] = {}
        self._follows: dict[int, str] = {}

    def listen_for(self, absent: Absent, horizon: int) -> None:
        """Unless its settings are refused, or keep it apart. Its start will deal with either."""
        if (settings := self._settings_of(absent.name)) is None or settings.network.apart:
            return
        now, urls = int(self._services.clock()), settings.nostr.relays
        left = [
            Left(
                url,
                Shape("#p", (("kinds", stream.kinds),)),
                stream.keeping(self._cursors.get((absent.id, url, stream.name)), horizon, now),
                None,
            )
            for url in urls
            for stream in streams_for(settings.schedule.triggers)
        ]
        if id(settings) not in self._follows:
            self._follows[id(settings)] = follows_text(settings.network.policy, left)
        absent.seats = self._stand_ins.take_over(absent, self._follows[id(settings)], left)
        report = {"running": True, "away": True, "relays": [{"url": url} for url in urls], "invalid_events": 0}
        absent.stored_report = sys.intern(json.dumps(report))

    def _settings_of(self, name: str) -> Settings | None:
        path = self._services.home.settings_file(name)
        try:
            if (text := read_text(path, MAX_FILE_BYTES)) not in self._known:
                self._known[text] = in_force(read_settings(path))
        except UsageError:
            return None
        return self._known[text]
