"""Measures a test's job, trial after trial, until the gate has what it needs."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from gcsperf.declarations.options import Options
from gcsperf.declarations.workload import Workload
from gcsperf.gate import effort
from gcsperf.gate.effort import Wanted
from gcsperf.gate.measured import Measured
from gcsperf.gate.results import distributions, work
from gcsperf.gate.results.record import MODEL, Identity, Portable, Row
from gcsperf.measure import TrialKind
from gcsperf.plugin import item_results, items, progress
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.plugin.resources import RESOURCES
from gcsperf.plugin.rows import rows_of
from gcsperf.studies import trials
from gcsperf.studies.trials import Job
from gcsperf.tracing import chrome, profile

CHOOSER = pytest.StashKey[Callable[[Sequence[Row], Measured], Wanted | None]]()
"""CHOOSER holds the function that picks the next trial, under `ab`, `bisect` or `tune`."""


IS_TUNED = pytest.StashKey[bool]()
"""It is set under `gcsperf tune`, which wants one trial alone, at full speed."""


def measure(item: pytest.Item, job: Job, blank: Row) -> None:
    """Takes the trials that a benchmark needs, and leaves its rows in its stash."""
    config = item.config
    known = config.stash[CONFIGURATION]
    # A row that is like its baseline needs no call sites, unless someone is to look at it.
    is_shown = known.benchmark.keeps_result or known.options.trace or not known.benchmark.compare
    job = replace(job, conditions=replace(job.conditions, is_traced=bool(is_shown)))
    measured = trials.measure(
        with_its_baselines_seeds(config, job, blank),
        lambda so_far: choose_trial(item, rows_of(item, so_far, blank), so_far),
    )
    is_first_host = config.stash[RESOURCES].hosts.is_first
    keep(item, rows_of(item, measured, blank) if is_first_host else [], measured)


def with_its_baselines_seeds(config: pytest.Config, job: Job, blank: Row) -> Job:
    """Returns the job with only those seeds. What another seed gives is not known to be usual."""
    known = config.stash[CONFIGURATION]
    if not known.benchmark.compare or known.benchmark.save:
        return job
    baseline = known.baselines.reference(blank).portable
    seeds = {trial.seed for trial in baseline.row.portable.trials} if baseline else ()
    return replace(job, seeds=len(seeds))


def keep(item: pytest.Item, rows: list[Row], measured: Measured) -> None:
    """Leaves a test's rows in its stash, with what else its trials have told."""
    item.stash[item_results.ROWS] = rows
    item.stash[item_results.WARNINGS] = measured.warnings
    if rows:
        item.stash[item_results.VERSIONS] = distributions.versions_of(measured.imported.values())
        if folder := item.config.stash[CONFIGURATION].options.trace:
            _write_traces(measured, folder / _file_name(rows[0].test))


def blank_row(
    item: pytest.Item,
    job: Job,
    arguments: Mapping[str, Any],
    benchmark_fields: dict[str, Any],
    prepared: Mapping[str, Any] | None = None,
    own_work: Mapping[str, Any] | None = None,
) -> Row:
    """Returns a row with only the test's name and work, by which its baseline is found."""
    task = job.program.task
    options = job.conditions.options
    own = {"ranks": task.group.size, "device": task.group.device} | dict(
        own_work or items.own_work(item)
    )
    if prepared:
        own["prepared"] = prepared
    fields, defaults = work.describe(own, arguments, options, task.workload)
    workload = items.workload_of(item) or Workload("")
    identity = Identity(workload.name, workload.version, defaults)
    return row_without_trials(item, options, fields, identity, benchmark_fields)


def row_without_trials(
    item: pytest.Item,
    options: Options,
    work: dict[str, Any],
    identity: Identity,
    benchmark_fields: dict[str, Any],
) -> Row:
    test = items.name_of(item)
    day = options.faults
    portable = Portable(faults=str(day or ""), first_seed=day.seed if day else 0)
    return Row(
        test,
        test,
        {},
        work,
        identity,
        model=MODEL,
        portable=portable,
        benchmark_fields=benchmark_fields,
    )


def choose_trial(item: pytest.Item, rows: Sequence[Row], measured: Measured) -> Wanted | None:
    """Returns the test's next trial, or None if it has had enough."""
    if CHOOSER in item.config.stash:
        return item.config.stash[CHOOSER](rows, measured)
    if wanted := _next_trial(item.config, rows):
        progress.show_trial(item, rows, wanted)
    return wanted


def _next_trial(config: pytest.Config, rows: Sequence[Row]) -> Wanted | None:
    configuration = config.stash[CONFIGURATION]
    benchmark = configuration.benchmark
    most = configuration.options.trials
    if benchmark.disabled:
        return None if rows else Wanted(TrialKind.PORTABLE)
    # A kept run may be accepted as a timing baseline, which takes more than one trial.
    first = 2 if benchmark.keeps_result else 1
    fewest = most or first
    if benchmark.compare:
        is_gated = any(configuration.baselines.reference(row).timed for row in rows)
        fewest = first if is_gated or benchmark.save else 0
    fewest_timed = fewest if configuration.run.timings else 0
    budget = effort.TrialBudget(
        fewest_timed, bool(benchmark.save), most, bool(configuration.run.build)
    )
    return effort.next_trial(item_results.conclude_on(config, rows).judgements, budget)


def _write_traces(measured: Measured, path: Path) -> None:
    if measured.trace:
        chrome.write(measured.trace, path)
    if measured.functions:
        profile.write_for_speedscope(measured.functions, path.with_suffix(".speedscope"))


def _file_name(test: str) -> str:
    """Returns a file's name for a test. Its hash keeps apart tests with much the same name."""
    words = re.sub(r"[^\w-]+", "_", test.replace(".py::", "_"), flags=re.ASCII).strip("_")
    return f"{words[-150:]}_{hashlib.sha256(ascii(test).encode()).hexdigest()[:6]}.json"
