"""Ends the operator's runs whose process is gone."""

from collections.abc import Callable
from pathlib import Path

from dormouse.base.clock import MINUTE
from dormouse.config.settings import Settings
from dormouse.jobs import inbox, stages
from dormouse.jobs.job import Channel, SkillCall
from dormouse.jobs.seams import Outcome
from dormouse.skills.limits import MAX_RUN_SECONDS
from dormouse.skills.runs import Run, RunState
from dormouse.store.connection import Tx
from dormouse.work.skills import presence, skill_runs

LONGEST_SECONDS = MAX_RUN_SECONDS + MINUTE  # after which whoever ran it must be gone, though others run on
CUT_OFF = "The run was cut off: Dormouse stopped before it ended. Run it again."


def end_cut_off(tx: Tx, is_cut_off: Callable[[Run, str], bool], now: int) -> list[Run]:
    """Ends the executing runs that `is_cut_off` picks, given each and its origin."""
    runs = [run for run, origin in skill_runs.executing(tx) if is_cut_off(run, origin)]
    for run in runs:
        run.end(RunState.ERROR, CUT_OFF)
        run.ended_at = now
        skill_runs.update(tx, run)
    return runs


def sweep(tx: Tx, folder: Path, settings: Settings, now: int) -> tuple[list[Run], list[int]]:
    """Frees what dead runs had reserved. Returns the runs that it ended, and when the others must be over."""
    ended = end_cut_off(
        tx, lambda run, _: run.started_at + LONGEST_SECONDS <= now or not presence.anyone_runs(folder), now
    )
    alive = {run.id: run.started_at + LONGEST_SECONDS for run, _ in skill_runs.executing(tx)}
    for job in inbox.select(tx, "channel = :trial", trial=Channel.TRIAL):
        if job.id not in alive and isinstance(job.request, SkillCall):
            stages.finish(tx, job, Outcome("failed", f"skill {job.request.skill}: cut off"), None, "", settings, now)
    return ended, list(alive.values())
