"""The one source of the date. Waits and deadlines use the event loop's own time, which never jumps."""

import time
from collections.abc import Callable

Clock = Callable[[], float]
"""Returns Unix seconds. May be wrong, and may jump either way."""

MINUTE = 60
HOUR = 3600
DAY = 86_400

system_clock: Clock = time.time
