"""Whether the model is to be tried now: backing off after failures, and telling the owner once if they last.

A failure that the prompt may have caused holds up only its own job. When several senders of one rank meet such
failures in a row, it is an outage for that rank and those below, so strangers can never hold up the owner or a buyer.
"""

from dataclasses import dataclass

from dormouse.base.clock import HOUR, MINUTE
from dormouse.base.retry import retry_seconds
from dormouse.base.waiting import loop_time
from dormouse.books.prepaid import AwaitingCreditError, NoCreditError
from dormouse.config.identity import Identity
from dormouse.jobs import inbox, notices
from dormouse.jobs.job import Job, Rank
from dormouse.jobs.waitlist import Need, Wait
from dormouse.models.base import ModelError
from dormouse.store.database import AgentStore

LASTING_FAILURES = 3
SENDERS_TO_AN_OUTAGE = 3
MAX_LONE_FAILURES = 8  # on one job, with answers to others in between; chance rarely gives so many
SUSPECTS_KEPT = 1000
TOPIC = "model outage"


@dataclass(slots=True)
class _Suspect:
    answers: int  # to any job, at this one's last failure
    failures: int = 0
    lone_failures: int = 0
    retry_at: float = 0


def _seconds_after(failures: int) -> float:
    return retry_seconds(failures, first=5, longest=5 * MINUTE)


class Outages:
    def __init__(self, identity: Identity, store: AgentStore) -> None:
        self._identity = identity
        self._store = store
        self._answers = 0
        self._rounds: dict[Rank, int] = {}  # of failures that held that rank up, since the last answer
        self._failed_senders: dict[Rank, set[str]] = {}
        self._retry_at: dict[Rank, float] = {}
        self._suspects: dict[str, _Suspect] = {}
        self._may_have_told = True  # in an earlier run
        self.problem: str | None = None

    def seconds_left(self, rank: Rank) -> float:
        """Until a job of this rank may try the model."""
        return max(0, self._retry_at[rank] - loop_time()) if rank in self._retry_at else 0

    def wait_of(self, job: Job, rank: Rank) -> Wait:
        suspect = self._suspects.get(job.id)
        if suspect and (seconds := suspect.retry_at - loop_time()) > 0:
            return Wait(Need.TIME, seconds)
        return Wait(Need.MODEL, self.seconds_left(rank) or 1)

    def fails_alone(self, job: Job) -> bool:
        return job.id in self._suspects and self._suspects[job.id].lone_failures >= MAX_LONE_FAILURES

    async def failed(self, job: Job, error: ModelError) -> None:
        store, now = self._store, loop_time()
        suspect = self._suspect(job, error)
        if error.may_be_prompt:
            suspect.retry_at = now + _seconds_after(suspect.failures)
            if suspect.lone_failures:  # the model has answered others since
                return
        if self.problem != str(error):
            self.problem = str(error)
            self.log_problem()
        best = await self._best_rank_held_up(job) if error.may_be_prompt else Rank.OWN
        for rank in Rank:
            # Ticks that failed side by side count as one.
            if best is not None and rank >= best and not (rank in self._rounds and self.seconds_left(rank)):
                self._rounds[rank] = self._rounds.get(rank, 0) + 1
                seconds = max(_seconds_after(self._rounds[rank]), min(error.retry_after or 0, HOUR))
                self._retry_at[rank] = now + seconds
        if isinstance(error, AwaitingCreditError):
            if error.news:
                await store.write(notices.tell_owner_once, self._identity, *error.news, str(error), store.now())
        elif max([suspect.failures * error.may_be_prompt, *self._rounds.values()]) >= LASTING_FAILURES:
            self._may_have_told = True
            text = f"My model keeps failing: {error} Messages wait, and are answered when it is back."
            await store.write(notices.tell_owner_once, self._identity, TOPIC, "now", text, store.now())

    def log_problem(self) -> None:
        if self.problem:
            self._identity.log.warning("Messages wait, because the model is unavailable: %s", self.problem)

    async def answered(self) -> None:
        if self.problem:
            self._identity.log.info("The model answers again")
            self.problem = None
            self._rounds.clear()
            self._failed_senders.clear()
        self._answers += 1
        if self._may_have_told:
            self._may_have_told = False
            await self._store.write(notices.end_occasion, TOPIC)

    def _suspect(self, job: Job, error: ModelError) -> _Suspect:
        suspect = self._suspects[job.id] = self._suspects.pop(job.id, _Suspect(self._answers))
        suspect.failures += 1
        suspect.lone_failures += suspect.answers != self._answers and not isinstance(error, NoCreditError)
        suspect.answers = self._answers
        if len(self._suspects) > SUSPECTS_KEPT:
            del self._suspects[next(iter(self._suspects))]
        return suspect

    async def _best_rank_held_up(self, job: Job) -> Rank | None:
        rank = await self._store.read(inbox.rank_of, job.sender, self._identity.settings)
        failed = self._failed_senders.setdefault(rank, set())
        if len(failed) < SENDERS_TO_AN_OUTAGE:
            failed.add(job.sender)
        return rank if len(failed) >= SENDERS_TO_AN_OUTAGE else None
