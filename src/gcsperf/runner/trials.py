"""The loop that measures: fresh ranks for each trial, until it is told "enough"."""

import contextlib
import itertools
import logging
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gcsperf.backends import Backend
from gcsperf.declarations.figure import Figure
from gcsperf.errors import WorkloadError
from gcsperf.options import Options
from gcsperf.parsing import Location
from gcsperf.ranks import startup
from gcsperf.ranks.cluster import Cluster
from gcsperf.ranks.group import Rendezvous
from gcsperf.ranks.launcher import Launcher
from gcsperf.ranks.ranks import Ranks
from gcsperf.ranks.workers import WorkerMemory
from gcsperf.runner import messages
from gcsperf.runner.load import CpuReading
from gcsperf.runner.measured import Measured, Pass, Share
from gcsperf.runner.stopwatch import WARM_UP, Site, Task, round_name, run_task
from gcsperf.store import CONTROL
from gcsperf.store.control import Clocking, Start, Tally

log = logging.getLogger(__name__)
_trial_numbers = itertools.count(1)

TIMED_OUT = "a client timed out by the real clock"


@dataclass(frozen=True)
class Job:
    task: Task
    backend: Backend | None
    options: Options
    counted: bool = True
    preload: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    """Those that are gated if the workload reports them."""
    portable_rounds: int = 1
    extra_time: float = 0


def measure(
    job: Job, launcher: Launcher, cluster: Cluster, choose: Callable[[Measured], Pass | None]
) -> Measured:
    """Before each trial, the first pytest is asked to `choose` its kind, or none."""
    place, measured = cluster.place, Measured(job.figures)
    if place.size > 1 and (interface := cluster.interface()):
        launcher.defaults["GLOO_SOCKET_IFNAME"] = interface
    if job.backend and job.counted:
        measured.unclocked = job.backend.why_no_clock
        if place.size > 1:
            measured.unclocked = "the virtual clock does not run under a launcher"
        measured.network = "" if measured.unclocked else job.options.modelled_network
    cluster.allow(job.options.deadline + job.extra_time)
    prepared = None
    while kind := cluster.decided(choose(measured) if cluster.is_first else None, Pass | None):
        if kind != prepared and job.task.group.share(place.index, place.size):
            _prepare(job, launcher, prepared := kind)
        try:
            _run_trial(job, kind, launcher, cluster, measured)
        except _TimedOutError:
            measured.unclocked = TIMED_OUT
            _run_trial(job, kind, launcher, cluster, measured)
    return measured


class _TimedOutError(Exception):
    """The trial may have failed only because the clock held an answer."""


def _prepare(job: Job, launcher: Launcher, kind: Pass) -> None:
    task = job.task
    environment = {**(job.backend.environment if job.backend else {}), **task.group.environment}
    if kind is Pass.PORTABLE:
        paths = filter(None, [startup.FOLDER, os.environ.get("PYTHONPATH")])
        environment["PYTHONPATH"] = os.pathsep.join(paths)
        environment["MALLOC_ARENA_MAX"] = os.environ.get("MALLOC_ARENA_MAX", "16")  # Else by cores.
    launcher.prepare(environment, task.patches, [run_task.__module__, *job.preload, task.module])


def _run_trial(
    job: Job, kind: Pass, launcher: Launcher, cluster: Cluster, measured: Measured
) -> None:
    backend, task, place, options = job.backend, job.task, cluster.place, job.options
    number, port = cluster.decided((next(_trial_numbers), cluster.free_port()), tuple[int, int])
    folder = backend.root / f"trial{number:05}" if backend else None
    log.info("%s trial %d of %d rank(s) begins", kind, number, task.group.size)
    start, clock_url = Start(options.shaped_network.figures()), None
    if kind is Pass.PORTABLE:
        start, task = Start("none"), replace(task, rounds=job.portable_rounds)
        if backend and measured.network and not measured.unclocked:
            start = Start(measured.network, Clocking(os.getpid(), max(options.deadline / 60, 1)))
            clock_url = f"{backend.admin.endpoint}{CONTROL}/clock"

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
        site = Site(folder, scratch, meeting, kind is Pass.PORTABLE, clock_url)
        own = {index: (index, task, site) for index in task.group.share(place.index, place.size)}
        ranks = stack.enter_context(
            launcher.start(run_task, own, options.deadline + job.extra_time, watch)
        )
        try:
            rounds = _conduct(job, ranks, cluster, site, start, measured)
        except WorkloadError as error:
            cluster.fail(str(error))  # Now, or their ranks would blame the end of ours.
            if backend and clock_url:
                with contextlib.suppress(WorkloadError):
                    backend.check()
                    if backend.stop_counting().was_abandoned:
                        raise _TimedOutError from None
            raise
    if len(rounds := rounds[WARM_UP + 1 :]) != task.rounds:
        raise WorkloadError(
            f"the workload timed {len(rounds)} of {task.rounds} rounds; "
            "it must loop over rank.rounds() to the end"
        )
    measured.add_trial(kind, rounds)


def _conduct(
    job: Job, ranks: Ranks, cluster: Cluster, site: Site, start: Start, measured: Measured
) -> list[list[Share]]:
    """Do our part at each point where the ranks meet, while they wait."""
    rounds: list[list[Share]] = []
    tally, workers, workers_peak = Tally(), None, 0
    before = after = CpuReading(0, 0, 0, 1)
    while True:
        own = ranks.meet(workers.sample if workers else None)
        arrived = [each for host in cluster.exchange(own, list[messages.Message]) for each in host]
        if len(set(points := [type(each).__name__ for each in arrived])) > 1:
            raise WorkloadError(f"the ranks are at {points}; each must time the same rounds")
        is_recorded, answer = len(rounds) != WARM_UP, None
        # Pools grow to what the clock lets run at once, which must happen in the warm-up.
        counting = job.backend if is_recorded or start.clocking else None
        match arrived[0]:
            case messages.Finished(imported):
                measured.imported = imported
                return rounds
            case messages.Gathering():
                answer = [each.pickled for each in arrived]
            case messages.Starting():
                if counting:
                    counting.start_counting(start)
                if not site.is_portable:
                    before = CpuReading.now()
                elif is_recorded:
                    workers = WorkerMemory(ranks.pids)
                cluster.exchange(None)  # No host's ranks start until every host is counting.
            case messages.Stopped():
                after = after if site.is_portable else CpuReading.now()
                workers, workers_peak = None, workers.peak if workers else 0
                tally = counting.stop_counting() if counting else Tally()
                if tally.unclocked:
                    start, measured.unclocked = Start("none"), tally.unclocked
            case messages.RoundEnded():
                log.info("%s has ended: %s", round_name(len(rounds)), tally)
                host = cluster.place.index // cluster.place.per_host
                readings, kept = [each.reading for each in own], tally if job.counted else Tally()
                shares = cluster.exchange(
                    Share(host, readings, kept, before, after, workers_peak), Share
                )
                _remove(
                    job, cluster, site.folder / round_name(len(rounds)) if site.folder else None
                )
                rounds.append(shares)
        ranks.release(answer)


def _remove(job: Job, cluster: Cluster, folder: Location | None) -> None:
    if job.backend and folder and cluster.is_first and not job.options.keep:
        job.backend.check()
        job.backend.admin.remove(folder)


def _remove_if_possible(job: Job, cluster: Cluster, folder: Location | None) -> None:
    # An error here would hide the trial's own. The end of the run tries again, and reports.
    with contextlib.suppress(WorkloadError):
        _remove(job, cluster, folder)
