"""The loop that measures: fresh ranks for each trial, until it is told "enough"."""

import contextlib
import functools
import itertools
import logging
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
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
from gcsperf.runner.measured import Measured, Pass
from gcsperf.runner.rounds import conduct
from gcsperf.runner.stopwatch import WARM_UP, Site, Task, run_task
from gcsperf.store.control import Clocking, Start, Tally

log = logging.getLogger(__name__)
_numbers = itertools.count(1)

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
    renew_above: float = 1
    """A test with a larger share of computing gets a new interpreter for each timed trial."""


def measure(
    job: Job, launcher: Launcher, cluster: Cluster, choose: Callable[[Measured], Pass | None]
) -> Measured:
    """Before each trial, the first pytest is asked to `choose` its kind, or none."""
    place, measured = cluster.place, Measured(job.figures)
    if job.backend and job.counted:
        measured.unclocked = job.backend.why_no_clock
        if place.size > 1:
            measured.unclocked = "the virtual clock does not run under a launcher"
        measured.network = "" if measured.unclocked else job.options.modelled_network
    loaded = None
    while kind := cluster.decided(choose(measured) if cluster.is_first else None, Pass | None):
        if kind is Pass.TIMED and measured.trials and measured.computing > job.renew_above:
            # Ranks inherit their forkserver's memory layout, and with it a speed of its own.
            launcher.retire()
            loaded = None
        if kind != loaded:
            _load(job, launcher, cluster, loaded := kind)
        try:
            _run_trial(job, kind, launcher, cluster, measured)
        except _TimedOutError:
            measured.unclocked = TIMED_OUT
            _run_trial(job, kind, launcher, cluster, measured)
    return measured


class _TimedOutError(Exception):
    """The trial may have failed only because the clock held an answer."""


def prepare(job: Job, launcher: Launcher, cluster: Cluster, folder: Location) -> None:
    """Run a function once, unmeasured, on ranks whose folder outlasts them."""
    _load(job, launcher, cluster, Pass.PORTABLE)
    with _ranks(job, job.task, launcher, cluster, folder, is_portable=True) as (ranks, site):
        conduct(None, lambda folder: None, ranks, cluster, site, Start("none"), Measured())


def new_folder(backend: Backend, cluster: Cluster, kind: str) -> Location:
    return backend.root / f"{kind}{cluster.decided(next(_numbers), int):05}"


def _load(job: Job, launcher: Launcher, cluster: Cluster, kind: Pass) -> None:
    task, place = job.task, cluster.place
    cluster.allow(job.options.deadline + job.extra_time)
    if place.size > 1 and (interface := cluster.interface()):
        launcher.defaults["GLOO_SOCKET_IFNAME"] = interface
    environment = {**(job.backend.environment if job.backend else {}), **task.group.environment}
    if kind is Pass.PORTABLE:
        environment |= startup.environment() | startup.FIXED_CPUS
        environment |= job.backend.tracing if job.backend else {}
        environment["MALLOC_ARENA_MAX"] = os.environ.get("MALLOC_ARENA_MAX", "16")  # Else by cores.
    if task.group.share(place.index, place.size):
        modules = [run_task.__module__, *job.preload, task.module]
        launcher.prepare(environment, task.patches, modules)


@contextlib.contextmanager
def _ranks(
    job: Job,
    task: Task,
    launcher: Launcher,
    cluster: Cluster,
    folder: Location | None,
    is_portable: bool,
    is_clocked: bool = False,
) -> Iterator[tuple[Ranks, Site]]:
    backend, place, port = job.backend, cluster.place, cluster.decided(cluster.free_port(), int)

    def watch() -> None:
        cluster.check()
        if backend:
            backend.check()

    with tempfile.TemporaryDirectory(dir=launcher.scratch) as name:
        hosts, shared = min(place.hosts, task.group.size), Path(name) if place.size == 1 else None
        meeting = Rendezvous(hosts, cluster.first_address, port, cluster.own_address, shared)
        url = backend.url if backend else None
        site = Site(folder, Path(name), meeting, url, is_portable, is_clocked)
        own = {index: (index, task, site) for index in task.group.share(place.index, place.size)}
        with launcher.start(run_task, own, job.options.deadline + job.extra_time, watch) as ranks:
            try:
                yield ranks, site
            except WorkloadError as error:
                cluster.fail(str(error))  # Now, or their ranks would blame the end of ours.
                if backend and is_clocked:
                    with contextlib.suppress(WorkloadError):
                        backend.check()
                        if backend.stop_counting().was_abandoned:
                            raise _TimedOutError from None
                raise


def _run_trial(
    job: Job, kind: Pass, launcher: Launcher, cluster: Cluster, measured: Measured
) -> None:
    backend, task, options = job.backend, job.task, job.options
    folder = new_folder(backend, cluster, "trial") if backend else None
    log.info("%s trial of %d rank(s) begins", kind, task.group.size)
    start, is_portable = Start(options.shaped_network.figures()), kind is Pass.PORTABLE
    if is_portable:
        start, task = Start("none", is_traced=True), replace(task, rounds=job.portable_rounds)
        if measured.network and not measured.unclocked:
            clocking = Clocking(os.getpid(), max(options.deadline / 60, 1))
            start = Start(measured.network, clocking, is_traced=True)
    seen = backend.requests_seen() if backend else None
    removing = functools.partial(remove, backend, options, cluster)
    try:
        starting = _ranks(job, task, launcher, cluster, folder, is_portable, bool(start.clocking))
        with starting as (ranks, site):
            rounds = conduct(backend, removing, ranks, cluster, site, start, measured)
    finally:
        # An error here would hide the trial's own. The end of the run tries again, and reports.
        with contextlib.suppress(WorkloadError):
            removing(folder)
    del rounds[WARM_UP : WARM_UP + 1]
    if len(rounds) != task.rounds:
        raise WorkloadError(
            f"the workload timed {len(rounds)} of {task.rounds} rounds; "
            "it must loop over rank.rounds() to the end"
        )
    if not job.counted:
        rounds = [[replace(share, tally=Tally()) for share in each] for each in rounds]
    elif backend and seen is not None:
        measured.is_silent = backend.requests_seen() == seen
    measured.add_trial(kind, rounds)


def remove(
    backend: Backend | None, options: Options, cluster: Cluster, folder: Location | None
) -> None:
    if backend and folder and cluster.is_first and not options.keep:
        backend.check()
        backend.admin.remove(folder)
