"""The `measure` and `settings` fixtures."""

import contextlib
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pytest
from filelock import FileLock

from gcsperf import figures
from gcsperf.backends import Backend, filling
from gcsperf.declarations import needs
from gcsperf.declarations.client import Client
from gcsperf.declarations.workload import Workload
from gcsperf.errors import WorkloadError
from gcsperf.gate import constants, effort
from gcsperf.parsing import Location
from gcsperf.plugin import items, judging, stock
from gcsperf.plugin.configuration import CONFIGURATION, is_worker
from gcsperf.plugin.planning import PLAN
from gcsperf.plugin.resources import RESOURCES
from gcsperf.plugin.rows import rows_of
from gcsperf.ranks.group import ProcessGroup
from gcsperf.results import work
from gcsperf.results.record import Identity, Row
from gcsperf.runner import trials
from gcsperf.runner.measured import Measured, Pass
from gcsperf.runner.stopwatch import Task
from gcsperf.tracing import chrome

CHOOSER = pytest.StashKey[Callable[[Sequence[Row], dict[str, str]], Pass | None]]()
"""Under `gcsperf ab`, it says in the gate's place which trial comes next."""


@dataclass(frozen=True)
class Measure:
    _item: pytest.Item
    _benchmark: Any
    _folders: pytest.TempPathFactory
    _cleanups: contextlib.ExitStack
    _prepared: dict[str, Any] = field(default_factory=dict)
    """What was put in the store beforehand, which is part of the work."""

    def __call__(
        self,
        workload: Callable[..., None] | str,
        /,
        *,
        on: ProcessGroup,
        bucket: Backend | None = None,
        rounds: int = 3,
        counts: bool = True,
        **arguments: Any,
    ) -> None:
        """Measure `workload(rank, **arguments)` on fresh ranks, trial after trial.

        Pass `counts=False` where the requests made are a race, so that none are recorded.
        """
        item, stash = self._item, self._item.config.stash
        if judging.ROWS in item.stash:
            raise RuntimeError("measure() runs once in a test; parametrize the test instead")
        if rounds < 1:
            raise ValueError(f"rounds={rounds}: must be at least 1")
        known, resources, declared = stash[CONFIGURATION], stash[RESOURCES], items.workload_of(item)
        own = {"ranks": on.size, "device": on.device} | items.own_work(item)
        own |= {"prepared": self._prepared} if self._prepared else {}
        fields, defaults = work.describe(own, arguments, known.options, workload)
        name, version = (declared.name, declared.version) if declared else ("", 1)
        identity = Identity(work.FORMAT, name, version, defaults)
        job = replace(self._job(workload, arguments, on, bucket, rounds), counted=counts)

        def choose(so_far: Measured) -> Pass | None:
            rows = rows_of(item, self._benchmark, so_far, fields, identity)
            if CHOOSER in stash:
                return stash[CHOOSER](rows, so_far.imported)
            if kind := self._next_trial(rows):
                self._show_progress(kind, so_far)
            return kind

        with self._running_on(on.device):
            measured = trials.measure(job, resources.launcher, resources.cluster, choose)
        rows = rows_of(item, self._benchmark, measured, fields, identity)
        item.stash[judging.ROWS] = rows if resources.cluster.is_first else []
        if known.options.trace and measured.trace and resources.cluster.is_first:
            chrome.write(measured.trace, known.options.trace / _file_name(items.name_of(item)))

    def prepare(
        self,
        function: Callable[..., None] | str,
        /,
        *,
        on: ProcessGroup,
        bucket: Backend,
        **arguments: Any,
    ) -> Location:
        """Run `function(rank, **arguments)` once, unmeasured. Returns its `rank.folder`."""
        resources, folder = self._item.config.stash[RESOURCES], self._new_folder(bucket)
        job = self._job(function, arguments, on, bucket, rounds=1)
        with self._running_on(on.device):
            trials.prepare(job, resources.launcher, resources.cluster, folder)
        self._prepared[str(len(self._prepared))] = {"size": on.size, **arguments}
        return folder

    def fill(self, bucket: Backend, objects: filling.Objects) -> Location:
        """A folder with these objects, each given as a size, as bytes, or as a local file."""
        cluster, folder = self._item.config.stash[RESOURCES].cluster, self._new_folder(bucket)
        with self._running_on("cpu"):
            if cluster.is_first:
                filling.fill(bucket.admin, folder, objects)
            cluster.exchange(None)
        sizes = sorted((name, _size(given)) for name, given in objects.items())
        self._prepared[str(len(self._prepared))] = hashlib.sha256(
            ascii(sizes).encode()
        ).hexdigest()[:16]
        return folder

    def _new_folder(self, bucket: Backend) -> Location:
        stash = self._item.config.stash
        cluster, options = stash[RESOURCES].cluster, stash[CONFIGURATION].options
        folder = trials.new_folder(bucket, cluster, "data")
        # If it cannot be removed now, the end of the run tries again, and reports.
        self._cleanups.enter_context(contextlib.suppress(WorkloadError))
        self._cleanups.callback(trials.remove, bucket, options, cluster, folder)
        return folder

    def _job(
        self,
        function: Callable[..., None] | str,
        arguments: dict[str, Any],
        on: ProcessGroup,
        bucket: Backend | None,
        rounds: int,
    ) -> trials.Job:
        known, declared = self._item.config.stash[CONFIGURATION], items.workload_of(self._item)
        if on.size > 1 and on.size % known.place.hosts:
            raise ValueError(f"{on.size} ranks cannot be shared among {known.place.hosts} hosts")
        if on.device == "gpu" and on.size > known.devices.count * known.place.hosts:
            raise ValueError(f"{on.size} ranks need a GPU each; ask for fewer, or for device='cpu'")
        client, workload = items.client_of(self._item) or Client(""), declared or Workload("")
        # Where threads race, pools grow by chance in any round.
        unfit = figures.resources.LEFT_BEHIND if workload.races else ()
        gauged = [f for f in known.catalog.figures.values() if f.gauge and f not in unfit]
        patches = [each.patch for each in client.needed_workarounds() if each.patch]
        task = Task(
            function, arguments, on, rounds, gauged, patches, client.reset, workload.has_workers
        )
        job = trials.Job(
            task,
            bucket,
            known.options,
            preload=[*client.preload, *workload.preload],
            figures=[f for f in known.catalog.figures.values() if f not in figures.BUILT_IN],
            portable_rounds=rounds,
            renew_above=constants.MOSTLY_COMPUTING,
        )
        if not declared:
            return job
        extra = needs.extra_time(declared, items.case_of(self._item, declared), rounds)
        few = known.settings[declared.name].portable_rounds(rounds)
        # The trial is the gate's unit of evidence, so its time is better spent on more of them.
        is_gating = known.benchmark.compare or known.benchmark.save
        if (is_gating or CHOOSER in self._item.config.stash) and known.options.size != "full":
            task = replace(task, rounds=few)
        return replace(job, task=task, portable_rounds=few, extra_time=extra)

    @contextlib.contextmanager
    def _running_on(self, device: str) -> Iterator[None]:
        """A test's ranks take all the devices, so xdist's workers take turns."""
        lock = self._folders.getbasetemp().parent / "gcsperf-devices.lock"
        is_shared = device != "cpu" and is_worker(self._item.config)
        try:
            with FileLock(lock) if is_shared else contextlib.nullcontext():
                yield
        except WorkloadError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None

    def _next_trial(self, rows: Sequence[Row]) -> Pass | None:
        config = self._item.config
        known = config.stash[CONFIGURATION]
        benchmark, most = known.benchmark, known.options.trials
        if benchmark.disabled:
            return None if rows else Pass.PORTABLE
        # A kept run may be accepted as a timing baseline, which takes more than one trial.
        first = 2 if benchmark.keeps_result else 1
        fewest = most or first
        if benchmark.compare:
            is_gated = any(known.baselines.reference(row).timed for row in rows)
            fewest = first if is_gated or benchmark.save else 0
        aim = effort.Aim(fewest if known.run.timings else 0, bool(benchmark.save), most)
        return effort.next_trial(judging.conclude_on(config, rows).judgements, aim)

    def _show_progress(self, kind: Pass, so_far: Measured) -> None:
        config = self._item.config
        reporter = config.pluginmanager.get_plugin("terminalreporter")
        if is_worker(config) or not reporter or config.get_verbosity() != 0:
            return
        taken = so_far.trials if kind is Pass.TIMED else so_far.portable
        text = f"{len(next(iter(taken.values()))) + 1} " if taken else f"{kind} trial 1 "
        if not so_far.rows:
            tests, test = config.stash[PLAN].tests, items.name_of(self._item)
            place = f"\n  {tests.index(test) + 1}/{len(tests)} " if test in tests else "\n  "
            text = f"{place}{self._item.name}, {text}"
        with config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
            reporter.write(text, flush=True)


def _file_name(test: str) -> str:
    """The hash keeps apart two tests whose names differ only in what a file's cannot hold."""
    words = re.sub(r"[^\w-]+", "_", test.replace(".py::", "_"), flags=re.ASCII).strip("_")
    return f"{words[-150:]}_{hashlib.sha256(ascii(test).encode()).hexdigest()[:6]}.json"


def _size(given: int | bytes | Path) -> int:
    if isinstance(given, Path):
        return given.stat().st_size
    return given if isinstance(given, int) else len(given)


@pytest.fixture
def measure(
    request: pytest.FixtureRequest, benchmark: Any, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Measure]:
    """Time, count and gate a workload. Depends on `benchmark`, so that skip and only apply."""
    stock.claim(benchmark, request.node.name)
    with contextlib.ExitStack() as cleanups:
        yield Measure(request.node, benchmark, tmp_path_factory, cleanups)


@pytest.fixture
def settings(request: pytest.FixtureRequest) -> Any:
    """The settings of the workload that the test is marked with."""
    if (workload := items.workload_of(request.node)) is None:
        raise LookupError("the settings fixture needs @pytest.mark.workload(NAME) on the test")
    return items.case_of(request.node, workload).settings
