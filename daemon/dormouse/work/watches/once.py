"""Keeps a revived agent from acting on a batch again.

A snapshot may lag, and relays cannot tell which batch a post or a word to the owner came of. So a batch has a
snapshot saved before its first act, and one that a later life finds in that state is rather skipped than repeated.
A batch that only thinks needs no snapshot.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from dormouse.jobs import stages
from dormouse.jobs.job import Job
from dormouse.jobs.journal import Journal, Step

_LIFE = "acts in life"  # in the journal


def was_acted_on_before(journal: Journal, epoch: int) -> bool:
    """By another life than this one."""
    return bool(journal.recorded.get(_LIFE, epoch) != epoch)


class SavingJournal(Journal):
    def __init__(self, journal: Journal, job: Job, epoch: int, save_first: Callable[[], Awaitable[str | None]]) -> None:
        """`save_first` returns why the agent may not act, if so."""
        vars(self).update(vars(journal))
        self._job = job
        self._epoch = epoch
        self._save_first = save_first
        self._is_saved = False

    async def step(self, key: str, action: Callable[[], Awaitable[Step]]) -> Any:
        if not (self._is_saved or key in self.recorded or key.startswith("model/")):
            await super().step(_LIFE, self._note_life)
            if obstacle := await self._save_first():
                raise NotSavedError(obstacle)
            self._is_saved = True
        return await super().step(key, action)

    async def _note_life(self) -> Step:
        return Step(self._epoch, lambda tx: stages.begin(tx, self._job))


class NotSavedError(Exception):
    """It is no DormouseError, which would be taken for the failure of one tool."""
