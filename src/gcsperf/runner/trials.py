"""The loop that measures: fresh ranks for each trial, until it is told "enough"."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gcsperf.backends import Backend
from gcsperf.errors import WorkloadError
from gcsperf.parsing import Location
from gcsperf.ranks.cluster import Cluster
from gcsperf.ranks.group import ProcessGroup, Rendezvous
from gcsperf.ranks.launcher import Launcher
from gcsperf.ranks.ranks import Ranks
from gcsperf.runner.gauges import CpuReading
from gcsperf.runner.measured import Measured, Share
from gcsperf.runner.stopwatch import WARM_UP, Task, round_name, run_task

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


def measure(
    job: Job, launcher: Launcher, cluster: Cluster, enough: Callable[[Measured], bool]
) -> Measured:
    """Only the first pytest is asked whether it is `enough`, which it is before each trial."""
    place, measured = cluster.place, Measured()
    if place.size > 1 and (interface := cluster.interface()):
        launcher.defaults["GLOO_SOCKET_IFNAME"] = interface
    if job.group.share(place.index, place.size):
        environment = {**(job.backend.environment if job.backend else {}), **job.group.environment}
        launcher.prepare([run_task.__module__, job.workload.__module__], environment)
    while not cluster.decided(cluster.is_first and enough(measured)):
        _run_trial(job, launcher, cluster, measured)
    return measured


def _run_trial(job: Job, launcher: Launcher, cluster: Cluster, measured: Measured) -> None:
    backend, group, place = job.backend, job.group, cluster.place
    number, port = cluster.decided((next(_trial_numbers), cluster.free_port()))
    folder = backend.root / f"trial{number:05}" if backend else None

    def watch() -> None:
        cluster.check()
        if backend:
            backend.check()

    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=launcher.scratch)))
        # Unwound in reverse: the ranks are dead before their objects are removed.
        stack.callback(_remove_if_possible, job, cluster, folder)
        hosts, shared = min(place.hosts, group.size), scratch if place.size == 1 else None
        meeting = Rendezvous(hosts, cluster.first_address, port, cluster.own_address, shared)
        task = Task(job.workload, job.arguments, group, job.rounds, folder, scratch, meeting)
        starting = launcher.start(
            run_task,
            {index: (index, task) for index in group.share(place.index, place.size)},
            deadline=job.deadline,
            watch=watch,
        )
        try:
            rounds, measured.imported = _conduct(
                job, stack.enter_context(starting), cluster, folder
            )
        except WorkloadError as error:
            cluster.fail(str(error))  # Now, or their ranks would blame the end of ours.
            raise
    if len(rounds := rounds[WARM_UP + 1 :]) != job.rounds:
        raise WorkloadError(
            f"the workload timed {len(rounds)} of {job.rounds} rounds; "
            "it must loop over rank.rounds() to the end"
        )
    measured.add_trial(rounds)


def _conduct(
    job: Job, ranks: Ranks, cluster: Cluster, folder: Location | None
) -> tuple[list[list[Share]], dict[str, str]]:
    """Do our part at each point where the ranks meet, while they wait."""
    rounds: list[list[Share]] = []
    counts = None
    before = after = CpuReading.now()
    while True:
        arrived = cluster.exchange(own := ranks.meet())
        points = [point for each in arrived for point, _ in each]
        payloads = [payload for each in arrived for _, payload in each]
        if len(set(points)) > 1:
            raise WorkloadError(f"the ranks are at {points}; each must time the same rounds")
        point = points[0]
        counting = job.backend if len(rounds) != WARM_UP else None
        if point == "finished":
            return rounds, payloads[0]
        if point == "start":
            if counting:
                counting.start_counting()
            before = CpuReading.now()
            cluster.exchange()  # No host's ranks start until every host is counting.
        elif point == "stop":
            after = CpuReading.now()
            counts = counting.stop_counting() if counting else None
        elif point == "end":
            host = cluster.place.index // cluster.place.per_host
            readings = [payload for _, payload in own]
            shares = cluster.exchange(
                (host, readings, counts if job.counted else None, before, after)
            )
            _remove(job, cluster, folder / round_name(len(rounds)) if folder else None)
            rounds.append([Share.of(*share) for share in shares])
        ranks.release(payloads if point == "gather" else None)


def _remove(job: Job, cluster: Cluster, folder: Location | None) -> None:
    if job.backend and folder and cluster.is_first and not job.keep:
        job.backend.check()
        job.backend.admin.remove(folder)


def _remove_if_possible(job: Job, cluster: Cluster, folder: Location | None) -> None:
    # An error here would hide the trial's own. The end of the run tries again, and reports.
    with contextlib.suppress(WorkloadError):
        _remove(job, cluster, folder)
