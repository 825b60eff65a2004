"""The daemon meets no error but those that were planted, and ends with no work left."""

import logging

from tests.simulation.checks.base import Check

_EXPECTED = ("ModelBugError", "the disk is full", "Stood down")


class Health(Check):
    def logged(self, record):
        words = record.getMessage()
        if record.levelno >= logging.ERROR:
            if not self.sim.require(any(each in words for each in _EXPECTED), "daemon", f"it logged: {words}"):
                self.sim.scope.cancel()  # it could be restarted, and fail again, for days
            self.sim.count("messages parked", "is parked" in words)

    def ended(self):
        self.sim.require(self.sim.lives.is_up, "daemon", "it is not running")
        for table in ("inbox", "outbox"):
            left = self.sim.lives.current.value(f"SELECT count(*) FROM {table}")
            self.sim.require(not left, "work left", f"{left} in the {table}")
