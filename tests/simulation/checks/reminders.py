"""Each reminder reaches the owner once, never early, and on time if nothing is in the way."""

import re
from collections import defaultdict
from types import SimpleNamespace

from tests.simulation import excuses
from tests.simulation.checks.answers import Answer, read
from tests.simulation.checks.base import Check

_REMINDER = re.compile(r"Reminder \d+: (r\d+)\b")
TRAVEL_SECONDS = 30  # to look up and reach the owner's relays, of which one may take 3 seconds for each frame


class Reminders(Check):
    def ended(self):
        sim, owner, arrived = self.sim, self.sim.owner, defaultdict(list)
        for written in sim.lives.written.values() if sim.duties.reminders else ():
            times = (sim.arrivals.get((relay, written.event.id)) for relay in owner.looks_at(written.event.kind))
            if written.reader == owner.pubkey and (at := min(filter(None, times), default=None)):
                text, tags = read(owner, written.event)
                if found := _REMINDER.match(text):
                    turn = SimpleNamespace(id=next((tag[1] for tag in tags if tag[0] in ("e", "automatic")), None))
                    arrived[found[1]].append((at, turn, Answer([written])))
        for reminder in sim.duties.reminders:
            if not (each := arrived[reminder.token]):
                sim.excuse(excuses.for_losing(sim, reminder), "not reminded", reminder.token)
                continue
            sim.count("reminders sent")
            self._was_on_time(reminder, min(at for at, _, _ in each))
            for index, (_, turn, again) in enumerate(each[1:], 1):
                reasons = [excuses.for_repeating(sim, turn, first, again) for _, _, first in each[:index]]
                sim.excuse(reasons[-1] if all(reasons) else None, "reminded twice", reminder.token)

    def _was_on_time(self, reminder, at):
        if -1 <= (late := at - reminder.due) <= TRAVEL_SECONDS:
            self.sim.count("reminders on time")
        else:
            excuse = excuses.for_missing_its_time(self.sim, reminder, at)
            self.sim.excuse(excuse, "not on time", f"{reminder.token} came {late:+.0f} s from its time")
