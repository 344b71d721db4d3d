"""Implements `measure` for a test that is grown: each run adds a point, and the last a row."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from gcsperf.base import processes
from gcsperf.base.errors import UsageError, WorkloadError
from gcsperf.declarations.options import Options
from gcsperf.gate.results import writing
from gcsperf.gate.results.record import Row
from gcsperf.measure.run import run
from gcsperf.measure.trial import Trial
from gcsperf.plugin import items
from gcsperf.plugin.growth_runs import Study
from gcsperf.plugin.variants import options_of
from gcsperf.service import faults
from gcsperf.service.costs import CostModel
from gcsperf.studies.scaling import checking, gated, trial_points
from gcsperf.studies.scaling.growth import Growth
from gcsperf.studies.scaling.plan import RANKS, spell
from gcsperf.studies.scaling.prediction import predict
from gcsperf.studies.scaling.timing import Cluster
from gcsperf.studies.trials import Job

ESTIMATES = 3  # The trials for estimated time at one size, of which the least counts.
NEEDS_THE_CLOCK = "a prediction needs requests on the virtual clock"
ONE_RANK = (
    "it runs on one fixed rank, so its ranks cannot grow; measure it on process_group or "
    "cpu_process.of(2), or grow a setting alone"
)


class Sized(NamedTuple):
    """A program at one size."""

    run: Callable[[bool], Trial]
    """Runs it once, with or without counting its bytecodes."""
    ranks: int
    options: Options


def sized_job(job: Job, study: Study) -> Sized:
    """Returns the job at the study's size, whatever size the test gave a group of several ranks."""
    task = job.program.task
    ranks = int(study.size.get(RANKS, task.group.size))
    if task.group.size == 1 and ranks > 1:
        study.refusal = ONE_RANK
        raise WorkloadError(ONE_RANK)
    # Slow tails and throttling are not run, but worked out from a good day's requests.
    day = job.conditions.options.faults
    day = None if day and day.name in (faults.TAILS.name, faults.THROTTLED.name) else day
    task = dataclasses.replace(task, group=task.group.of(ranks), rounds=day.seeds if day else 1)
    conditions = dataclasses.replace(
        job.conditions,
        options=dataclasses.replace(job.conditions.options, faults=day),
        seed=day.seed - 1 if day else 0,
        is_traced=True,
        shares_limits=False,
    )
    program = dataclasses.replace(job.program, task=task)
    why_no_clock = job.why_no_clock if job.has_counts else "it has no bucket, or counts=False"

    def run_once(counts_bytecodes: bool) -> Trial:
        if why_no_clock:
            raise WorkloadError(f"{NEEDS_THE_CLOCK}: {why_no_clock}")
        return run(program, dataclasses.replace(conditions, counts_bytecodes=counts_bytecodes))

    return Sized(run_once, ranks, conditions.options)


def add_point(job: Sized, study: Study) -> Trial:
    """Runs the job once, and adds that trial's point to the study."""
    size = study.size
    try:
        trial = job.run(True)
        if trial.unclocked:
            raise WorkloadError(f"{NEEDS_THE_CLOCK}: {trial.unclocked}")
    except WorkloadError as error:
        raise WorkloadError(f"at {spell(size)}: {error}") from None
    costs = _costs(job.options).without_shared_limits()
    study.points.append(trial_points.point_of(size, job.ranks, trial, costs))
    return trial


def take_step(job: Sized, study: Study) -> None:
    """Runs the job once for `gcsperf scale`, and tells the study which size is wanted next.

    The fit is made and checked first. Then a small and a large size get further trials for
    estimated time, which the counting in the other trials would disturb.
    """
    places = {str(point.size): place for place, point in enumerate(study.points)}
    if str(study.size) in places:
        seconds = min(trial_points.computing_of(job.run(False)) for _ in range(ESTIMATES))
        place = places[str(study.size)]
        study.points[place] = replace(study.points[place], computing_seconds=seconds)
    else:
        add_point(job, study)
    costs = _costs(job.options)
    free = processes.available_memory()
    progress = study.progress = checking.progress(study.plan, study.points, costs, free)
    ends = () if progress.failure else progress.plan.sizes_to_estimate
    unestimated = (p.size for p in study.points if p.size in ends and p.computing_seconds is None)
    if wanted := progress.wanted or next(unestimated, None):
        study.size = wanted
        study.wants_another_run = True


def _costs(options: Options) -> CostModel:
    return CostModel.of(options.modelled_network, options.bucket_kind)


def add_trial(item: pytest.Item, study: Study, blank: Row) -> None:
    """Fits the study's points, one at each size, and adds the prediction to its row."""
    options = options_of(item)
    growth = Growth(study.plan, study.points)
    study.points = []
    try:
        prediction = predict(growth, Cluster(_costs(options), faults=options.faults))
    except UsageError as error:
        raise WorkloadError(str(error)) from None
    study.trials.append(gated.trial_of(growth, prediction))
    portable = replace(
        blank.portable,
        trials=tuple(study.trials),
        network=options.modelled_network,
        threshold=items.threshold_of(item, blank.test),
    )
    stats = writing.summarize([trial.times[0] for trial in study.trials])
    words = gated.in_words(study.plan, prediction)
    study.rows = [replace(blank, stats=stats, portable=portable, growth=words)]
