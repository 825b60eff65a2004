"""Tells the history why jobs wait that have not been refused: for a rate, the outbox or a relay."""

from dormouse.base.rates import PerMinuteEach
from dormouse.base.scheduler import Tasks
from dormouse.base.waiting import loop_time
from dormouse.config.senders import NOBODY
from dormouse.jobs import inbox
from dormouse.jobs.job import Job
from dormouse.store import history
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.store.history import HistoryEntry

SENDERS_RATE = "limits.sender_messages_per_minute is used up"
REPLIES_RATE = "limits.replies_per_minute is used up"
OUTBOX_FULL = "too many answers wait for a relay to take them"
NO_FOLLOWS = "no relay gave the follow lists, which access.who needs"
NO_RELAY = "no relay answered a look-up that it needs"


def note(tx: Tx, job: Job, reason: str, now: int) -> None:
    history.add_once(tx, HistoryEntry(now, job.kind, job.sender, "delayed", reason, job_id=job.id))


class Delays:
    """A wait is looked at again and again, so each is noted at most once a minute."""

    def __init__(self, store: AgentStore, tasks: Tasks) -> None:
        self._store = store
        self._tasks = tasks
        self._noted = PerMinuteEach(1)

    async def of_sender(self, sender: str, reason: str) -> None:
        """If they have a job that waits."""
        store = self._store
        if not self._noted.wait_seconds(sender, loop_time()) and (job := await store.read(inbox.next_from, sender)):
            self._noted.take(sender, loop_time())
            await store.write_unsynced(note, job, reason, store.now())

    def of_strangers(self, reason: str) -> None:
        if not self._noted.wait_seconds(reason, loop_time()):
            self._noted.take(reason, loop_time())
            line = HistoryEntry(self._store.now(), "inbox", NOBODY, "delayed", reason)
            self._tasks.start(self._store.write_unsynced, history.add_refusal, line)
