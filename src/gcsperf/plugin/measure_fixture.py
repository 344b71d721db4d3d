"""The `measure` and `settings` fixtures."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import pytest
from filelock import FileLock

from gcsperf.base.errors import WorkloadError
from gcsperf.base.parsing import Location
from gcsperf.gate.measured import Measured
from gcsperf.gate.results import work
from gcsperf.gate.results.record import Portable, Row
from gcsperf.measure import on_ranks
from gcsperf.measure.backends import Backend, filling
from gcsperf.measure.on_ranks import BadDayFailure
from gcsperf.measure.ranks.group import ProcessGroup
from gcsperf.measure.run import run
from gcsperf.plugin import (
    advice,
    benchmark_plugin,
    growth_rows,
    growth_runs,
    item_results,
    items,
    trial_loop,
)
from gcsperf.plugin.configuration import CONFIGURATION, Configuration, is_worker
from gcsperf.plugin.jobs import job_for
from gcsperf.plugin.resources import RESOURCES, Resources
from gcsperf.studies.trials import Job


class Measure:
    """The value of the `measure` fixture."""

    def __init__(self, item: pytest.Item, lock: Path, cleanups: contextlib.ExitStack) -> None:
        self._item = item
        self._device_lock = lock
        self._cleanups = cleanups
        self._configuration: Configuration = item.config.stash[CONFIGURATION]
        self._resources: Resources = item.config.stash[RESOURCES]
        self._prepared: dict[str, Any] = {}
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
        """Measures `workload(rank, **arguments)` on fresh ranks, trial after trial.

        Pass `counts=False` where the requests made are a race, so that none are recorded.
        """
        item = self._item
        if item_results.ROWS in item.stash:
            raise RuntimeError("measure() runs once in a test; parametrize the test instead")
        if rounds < 1:
            raise ValueError(f"rounds={rounds}: must be at least 1")
        job = job_for(item, workload, arguments, on, bucket, rounds, self._is_judged)
        job = replace(job, has_counts=job.has_counts and counts)
        if growth_runs.STUDY in item.stash:
            return self._grow(job, item.stash[growth_runs.STUDY])
        blank = self._blank_row(job)
        with self._running_on(on.device):
            trial_loop.measure(item, job, blank)

    def _grow(self, job: Job, study: growth_runs.Study) -> None:
        """Measures one size of a test that is grown. The test is run again for the next."""
        item = self._item
        item.stash[item_results.ROWS] = []
        if growth_runs.COMMAND_PLAN in item.config.stash:
            with self._running_on("cpu"):
                return growth_rows.take_step(growth_rows.sized_job(job, study), study)
        if not (study.points or study.trials or trial_loop.choose_trial(item, [], Measured())):
            return
        with self._running_on("cpu"):
            trial = growth_rows.add_point(growth_rows.sized_job(job, study), study)
            study.wants_another_run = len(study.points) < len(study.plan.sizes)
            study.size = study.plan.sizes[len(study.points) if study.wants_another_run else 0]
            if study.wants_another_run:
                return
            blank = self._blank_row(job)
            blank = msgspec.structs.replace(
                blank,
                work=blank.work | {work.GROWTH: str(study.plan)},
                portable=Portable(),
            )
            growth_rows.add_trial(item, study, blank)
        kind = trial_loop.choose_trial(item, study.rows, Measured(imported=trial.imported))
        study.wants_another_run = kind is not None
        item.stash[item_results.ROWS] = [] if study.wants_another_run else study.rows

    @property
    def _is_judged(self) -> bool:
        benchmark = self._configuration.benchmark
        return (
            bool(benchmark.compare or benchmark.save)
            or trial_loop.CHOOSER in self._item.config.stash
        )

    def _blank_row(self, job: Job) -> Row:
        fields = benchmark_plugin.fields_of(self._item)
        return trial_loop.blank_row(
            self._item, job, job.program.task.arguments, fields, self._prepared
        )

    def prepare(
        self,
        function: Callable[..., None] | str,
        /,
        *,
        on: ProcessGroup,
        bucket: Backend,
        **arguments: Any,
    ) -> Location:
        """Runs `function(rank, **arguments)` once, unmeasured. Returns its `rank.folder`."""
        folder = self._new_folder(bucket)
        job = job_for(self._item, function, arguments, on, bucket, rounds=1)
        options = replace(job.conditions.options, faults=None)
        conditions = replace(
            job.conditions, options=options, is_clocked=False, counts_bytecodes=False
        )
        task = replace(job.program.task, group=job.portable_group or on)
        with self._running_on(task.group.device):
            run(replace(job.program, task=task, folder=folder), conditions)
        self._note_prepared({"size": on.size, **arguments})
        return folder

    def fill(self, bucket: Backend, objects: filling.Objects) -> Location:
        """Returns a new folder with these objects, each given as a size, bytes or a local file."""
        folder = self._new_folder(bucket)
        with self._running_on("cpu"):
            self._resources.hosts.decide(lambda: filling.fill(bucket.admin, folder, objects), int)
        sizes = sorted((name, filling.size_of(given)) for name, given in objects.items())
        self._note_prepared(hashlib.sha256(ascii(sizes).encode()).hexdigest()[:16])
        return folder

    def _note_prepared(self, description: object) -> None:
        self._prepared[str(len(self._prepared))] = description

    def _new_folder(self, bucket: Backend) -> Location:
        hosts = self._resources.hosts
        folder = on_ranks.new_folder(bucket, hosts, "data")
        # If it cannot be removed now, the end of the run tries again, and reports.
        self._cleanups.enter_context(contextlib.suppress(WorkloadError))
        if not self._configuration.options.keep:
            self._cleanups.callback(on_ranks.remove, bucket, hosts, folder)
        return folder

    @contextlib.contextmanager
    def _running_on(self, device: str) -> Iterator[None]:
        """Has xdist's workers take turns at the devices, and fails the test if a trial breaks."""
        is_shared = device != "cpu" and is_worker(self._item.config)
        try:
            with FileLock(self._device_lock) if is_shared else contextlib.nullcontext():
                yield
        except BadDayFailure as error:
            text = advice.for_a_bad_day(self._item, error)
            raise pytest.fail.Exception(text, pytrace=False) from None
        except WorkloadError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.fixture
def measure(
    request: pytest.FixtureRequest, benchmark: Any, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Measure]:
    """Times, counts and gates a workload. It depends on `benchmark`, so skip and only apply."""
    benchmark_plugin.claim(benchmark)
    if request.config.stash[CONFIGURATION].options.against:
        # Had collection shown that it uses `measure`, it would have run on the two sides instead.
        pytest.fail("--perf-against cannot find this benchmark; make `measure` an argument of it")
    lock = tmp_path_factory.getbasetemp().parent / "gcsperf-devices.lock"
    with contextlib.ExitStack() as cleanups:
        yield Measure(request.node, lock, cleanups)


@pytest.fixture
def settings(request: pytest.FixtureRequest) -> Any:
    """The settings of the workload that the test is marked with."""
    if (workload := items.workload_of(request.node)) is None:
        raise LookupError("the settings fixture needs @pytest.mark.workload(NAME) on the test")
    return items.case_of(request.node, workload).settings
