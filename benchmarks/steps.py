"""Times each step of a lone reply within the daemon, beside the bare library calls that it cannot do without."""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import mean

from benchmarks import floors, timed
from benchmarks.homes import make_home
from benchmarks.rig import Subject, parser_for, positive, print_table, stage
from benchmarks.speed import DM_KINDS
from benchmarks.timed import STEPS, Span
from benchmarks.traffic import reply_seconds

BETWEEN, WHOLE, OUTSIDE = "Between the steps", "From frame to frame", "The relay, twice, and the sender"

Reply = Mapping[str, float]
"""The seconds of each step."""


def replies_in(spans: Sequence[Span]) -> Iterator[Reply]:
    """Each runs from the frame of a DM to the first that is sent after its answer is committed."""
    recent: list[Span] = []
    for span in spans:
        recent.append(span)
        steps = [step for step, _, _ in recent]
        if span[0] == timed.DECRYPT:
            frames = [index for index, step in enumerate(steps) if step == timed.READ]
            recent = recent[frames[-1] :] if frames else []
        elif span[0] == timed.SEND and set(steps) >= {timed.DECRYPT, timed.SIGN, timed.COMMIT}:
            began, seconds = recent[0][1], defaultdict[str, float](float)
            for step, start, end in recent:
                seconds[step] += end - max(start, began)
            whole = span[2] - began
            yield {**seconds, BETWEEN: whole - sum(seconds.values()), WHOLE: whole}
            recent = []


def typical(replies: Sequence[Reply]) -> dict[str, float]:
    """The means over the middle half, by the time of the whole. Unlike medians, they add up."""
    middle = sorted(replies, key=lambda reply: reply[WHOLE])[len(replies) // 4 : len(replies) - len(replies) // 4]
    return {step: mean(reply.get(step, 0) for reply in middle) for step in (*STEPS, BETWEEN, WHOLE)}


def measure_daemon(folder: Path, url: str, kind: int, pings: int, clock: str) -> dict[str, float]:
    [keys] = make_home(folder / "home", 1, url)
    noted = folder / "steps.json"
    with Subject(folder, [sys.executable, timed.__file__, "run"], STEPS_FILE=str(noted), CLOCK=clock):
        round_trips = reply_seconds(url, keys.pubkey, kind, pings)
    replies = list(replies_in(json.loads(noted.read_text())))[-pings:]
    if len(replies) < pings:
        raise RuntimeError("Some replies did not pass through the functions that benchmarks/timed.py names.")
    figures = typical(replies)
    if clock == "perf_counter":
        outside = [{WHOLE: trip - reply[WHOLE]} for trip, reply in zip(round_trips, replies, strict=True)]
        figures[OUTSIDE] = typical(outside)[WHOLE]
    return figures


def measure_floor(folder: Path, kind: int, pings: int, clock: str) -> dict[str, float]:
    seconds = floors.measure(folder, kind, pings, getattr(time, clock))
    rows = zip(*seconds.values(), strict=True)
    return typical([{**dict(zip(seconds, row, strict=True)), WHOLE: sum(row)} for row in rows])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--pings", type=positive, default=200, help="sent one at a time, for each kind of DM")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, which leaves out the wait for the disk")
    options = parser.parse_args()
    clock = "process_time" if options.cpu else "perf_counter"
    columns = {}
    with stage() as (folder, relay):
        for name, kind in DM_KINDS.items():
            columns[name] = measure_daemon(folder / name, relay.url, kind, options.pings, clock)
            columns[f"{name}, floor"] = measure_floor(folder / name, kind, options.pings, clock)
    shown = {name: {step: f"{each * 1000:.2f}" for step, each in column.items()} for name, column in columns.items()}
    print_table("Milliseconds of CPU" if options.cpu else "Milliseconds", shown)


if __name__ == "__main__":
    main()
