"""The loop that measures: fresh ranks for each trial, until it is told "enough"."""

import contextlib
import itertools
import math
import socket
import statistics
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gcsperf.backends import Backend
from gcsperf.errors import WorkloadError
from gcsperf.parsing import Location
from gcsperf.ranks.group import ProcessGroup
from gcsperf.ranks.launcher import Launcher
from gcsperf.ranks.ranks import Ranks
from gcsperf.results.record import Trial
from gcsperf.runner.gauges import CpuReading
from gcsperf.runner.stopwatch import WARM_UP, Reading, Task, round_name, run_task

_trial_numbers = itertools.count(1)


@dataclass(frozen=True)
class Job:
    workload: Callable[..., None]
    arguments: Mapping[str, Any]
    group: ProcessGroup
    rounds: int
    backend: Backend | None
    counted: bool
    deadline: float
    keep: bool


@dataclass
class Measured:
    """The trials so far, by row. The timed block's own row comes first."""

    trials: dict[str, list[Trial]] = field(default_factory=dict)
    payload: int | None = None
    figures: dict[str, list[float]] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return len(next(iter(self.trials.values()), ()))


@dataclass(frozen=True)
class _Round:
    readings: list[Reading]
    counts: dict[str, int] | None
    cpu: tuple[CpuReading, CpuReading]

    def times(self) -> dict[str, float]:
        # The ranks share this host's monotonic clock.
        whole = max(r.ended for r in self.readings) - min(r.began for r in self.readings)
        times = {self.readings[0].row: whole}
        for reading in self.readings:
            for row, seconds in reading.parts.items():
                times[row] = max(seconds, times.get(row, 0))
        return times


def measure(
    job: Job,
    launcher: Launcher,
    enough: Callable[[Measured], bool],
    on_trial: Callable[[int], None],
) -> Measured:
    measured = Measured()
    while not measured.count or not enough(measured):
        on_trial(measured.count + 1)
        _add_trial(measured, *_run_trial(job, launcher))
    return measured


def _run_trial(job: Job, launcher: Launcher) -> tuple[list[_Round], float]:
    backend = job.backend
    folder = backend.root / f"trial{next(_trial_numbers):05}" if backend else None
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=launcher.scratch)))
        # Unwound in reverse: the ranks are dead before their objects are removed.
        stack.callback(_remove_if_possible, job, folder)
        task = Task(job.workload, job.arguments, job.group, job.rounds, folder, scratch, _port())
        ranks = stack.enter_context(
            launcher.start(
                run_task,
                [(index, task) for index in range(job.group.size)],
                preload=[run_task.__module__, job.workload.__module__],
                environment=backend.environment if backend else {},
                deadline=job.deadline,
                watch=backend.check if backend else lambda: None,
            )
        )
        rounds = _conduct(job, ranks, folder)[WARM_UP + 1 :]
    if len(rounds) != job.rounds:
        raise WorkloadError(
            f"the workload timed {len(rounds)} of {job.rounds} rounds; "
            "it must loop over rank.rounds() to the end"
        )
    return rounds, rounds[-1].cpu[1].others_share_since(rounds[0].cpu[0])


def _conduct(job: Job, ranks: Ranks, folder: Location | None) -> list[_Round]:
    """Do our part at each point where the ranks meet, while they wait."""
    rounds: list[_Round] = []
    counts = None
    before = after = CpuReading.now()
    while True:
        point, payloads = ranks.meet()
        counting = job.backend if len(rounds) != WARM_UP else None
        if point == "finished":
            return rounds
        if point == "start":
            if counting:
                counting.start_counting()
            before = CpuReading.now()
        elif point == "stop":
            after = CpuReading.now()
            counts = counting.stop_counting() if counting else None
        elif point == "end":
            _remove(job, folder / round_name(len(rounds)) if folder else None)
            rounds.append(_Round(payloads, counts if job.counted else None, (before, after)))
        ranks.release(payloads if point == "gather" else None)


def _remove(job: Job, folder: Location | None) -> None:
    if job.backend and folder and not job.keep:
        job.backend.check()
        job.backend.admin.remove(folder)


def _remove_if_possible(job: Job, folder: Location | None) -> None:
    # An error here would hide the trial's own. The end of the run tries again, and reports.
    with contextlib.suppress(WorkloadError):
        _remove(job, folder)


def _add_trial(measured: Measured, rounds: list[_Round], others: float) -> None:
    times = [each.times() for each in rounds]
    rows = list(measured.trials or times[0])
    if any(each.keys() != set(rows) for each in times):
        raise WorkloadError("the rounds recorded different rows; each must record the same")
    probes = [statistics.geometric_mean(p for r in e.readings for p in r.probes) for e in rounds]
    memory = [[reading.memory for reading in each.readings] for each in rounds]
    whole = rows[0]
    for row in rows:
        trial = Trial(
            times=tuple(_trim(each[row]) for each in times),
            probes=tuple(map(_trim, probes)),
            cpu=tuple(_trim(max(e.cpu[1].ours - e.cpu[0].ours, 0)) for e in rounds),
            # The peak belongs to the whole block, not to a part of it.
            memory=tuple(sum(filter(None, m)) for m in memory if row == whole and None not in m),
            counts=tuple(each.counts for each in rounds if each.counts is not None),
            others=round(others, 3),
        )
        measured.trials.setdefault(row, []).append(trial)
    for each in rounds:
        measured.payload = max(r.payload or 0 for r in each.readings) or None
        for name in dict.fromkeys(name for r in each.readings for name in r.figures):
            largest = max(r.figures[name] for r in each.readings if name in r.figures)
            if math.isfinite(largest):
                measured.figures.setdefault(name, []).append(largest)


def _trim(value: float) -> float:
    return float(f"{value:.6g}")


def _port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
