"""The loop that measures: fresh ranks for each trial, until it is told "enough"."""

import contextlib
import itertools
import logging
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gcsperf.backends import Backend
from gcsperf.declarations.figure import Figure
from gcsperf.errors import WorkloadError
from gcsperf.parsing import Location
from gcsperf.ranks.cluster import Cluster
from gcsperf.ranks.group import Rendezvous
from gcsperf.ranks.launcher import Launcher
from gcsperf.ranks.ranks import Ranks
from gcsperf.runner import messages
from gcsperf.runner.load import CpuReading
from gcsperf.runner.measured import Measured, Share
from gcsperf.runner.stopwatch import WARM_UP, Site, Task, round_name, run_task

log = logging.getLogger(__name__)
_trial_numbers = itertools.count(1)


@dataclass(frozen=True)
class Job:
    task: Task
    backend: Backend | None
    deadline: float = 600
    counted: bool = True
    keep: bool = False
    preload: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    """Those that are gated if the workload reports them."""


def measure(
    job: Job, launcher: Launcher, cluster: Cluster, enough: Callable[[Measured], bool]
) -> Measured:
    """Only the first pytest is asked whether it is `enough`, which it is before each trial."""
    place, task, measured = cluster.place, job.task, Measured(job.figures)
    if place.size > 1 and (interface := cluster.interface()):
        launcher.defaults["GLOO_SOCKET_IFNAME"] = interface
    if task.group.share(place.index, place.size):
        environment = {**(job.backend.environment if job.backend else {}), **task.group.environment}
        launcher.prepare(
            environment, task.patches, [run_task.__module__, *job.preload, task.module]
        )
    while not cluster.decided(cluster.is_first and enough(measured), bool):
        _run_trial(job, launcher, cluster, measured)
    return measured


def _run_trial(job: Job, launcher: Launcher, cluster: Cluster, measured: Measured) -> None:
    backend, task, place = job.backend, job.task, cluster.place
    number, port = cluster.decided((next(_trial_numbers), cluster.free_port()), tuple[int, int])
    folder = backend.root / f"trial{number:05}" if backend else None
    log.info("trial %d of %d rank(s) begins, in %s", number, task.group.size, folder or "no bucket")

    def watch() -> None:
        cluster.check()
        if backend:
            backend.check()

    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=launcher.scratch)))
        # Unwound in reverse: the ranks are dead before their objects are removed.
        stack.callback(_remove_if_possible, job, cluster, folder)
        hosts, shared = min(place.hosts, task.group.size), scratch if place.size == 1 else None
        meeting = Rendezvous(hosts, cluster.first_address, port, cluster.own_address, shared)
        site = Site(folder, scratch, meeting)
        own = {index: (index, task, site) for index in task.group.share(place.index, place.size)}
        starting = launcher.start(run_task, own, deadline=job.deadline, watch=watch)
        try:
            rounds, finished = _conduct(job, stack.enter_context(starting), cluster, folder)
        except WorkloadError as error:
            cluster.fail(str(error))  # Now, or their ranks would blame the end of ours.
            raise
    if len(rounds := rounds[WARM_UP + 1 :]) != task.rounds:
        raise WorkloadError(
            f"the workload timed {len(rounds)} of {task.rounds} rounds; "
            "it must loop over rank.rounds() to the end"
        )
    measured.imported = finished.imported
    measured.add_trial(rounds)


def _conduct(
    job: Job, ranks: Ranks, cluster: Cluster, folder: Location | None
) -> tuple[list[list[Share]], messages.Finished]:
    """Do our part at each point where the ranks meet, while they wait."""
    rounds: list[list[Share]] = []
    counts = None
    before = after = CpuReading.now()
    while True:
        own = ranks.meet()
        arrived = [each for host in cluster.exchange(own, list[messages.Message]) for each in host]
        if len(set(points := [type(each).__name__ for each in arrived])) > 1:
            raise WorkloadError(f"the ranks are at {points}; each must time the same rounds")
        counting = job.backend if len(rounds) != WARM_UP else None
        answer = None
        match arrived[0]:
            case messages.Finished() as finished:
                return rounds, finished
            case messages.Gathering():
                answer = [each.pickled for each in arrived]
            case messages.Starting():
                if counting:
                    counting.start_counting()
                before = CpuReading.now()
                cluster.exchange(None)  # No host's ranks start until every host is counting.
            case messages.Stopped():
                after = CpuReading.now()
                counts = counting.stop_counting() if counting else None
            case messages.RoundEnded():
                host = cluster.place.index // cluster.place.per_host
                readings = [each.reading for each in own]
                share = Share(host, readings, counts if job.counted else None, before, after)
                log.info(
                    "%s took %.3f s: %s", round_name(len(rounds)), after.at - before.at, counts
                )
                shares = cluster.exchange(share, Share)
                _remove(job, cluster, folder / round_name(len(rounds)) if folder else None)
                rounds.append(shares)
        ranks.release(answer)


def _remove(job: Job, cluster: Cluster, folder: Location | None) -> None:
    if job.backend and folder and cluster.is_first and not job.keep:
        job.backend.check()
        job.backend.admin.remove(folder)


def _remove_if_possible(job: Job, cluster: Cluster, folder: Location | None) -> None:
    # An error here would hide the trial's own. The end of the run tries again, and reports.
    with contextlib.suppress(WorkloadError):
        _remove(job, cluster, folder)
