"""The `measure` and `settings` fixtures."""

import contextlib
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pytest
from filelock import FileLock

from gcsperf import figures
from gcsperf.backends import Backend
from gcsperf.declarations import needs
from gcsperf.errors import WorkloadError
from gcsperf.gate import effort, verdicts
from gcsperf.gate.rules import timed
from gcsperf.plugin import items, judging, stock
from gcsperf.plugin.configuration import CONFIGURATION, is_worker
from gcsperf.plugin.planning import PLAN
from gcsperf.plugin.resources import RESOURCES
from gcsperf.ranks.group import ProcessGroup
from gcsperf.results import work, writing
from gcsperf.results.record import Identity, Portable, Row
from gcsperf.runner import trials
from gcsperf.runner.measured import Measured, Pass
from gcsperf.runner.stopwatch import Task

CHOOSER = pytest.StashKey[Callable[[Sequence[Row], dict[str, str]], Pass | None]]()
"""Under `gcsperf ab`, it says in the gate's place which trial comes next."""


@dataclass(frozen=True)
class Measure:
    _item: pytest.Item
    _benchmark: Any
    _folders: pytest.TempPathFactory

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
        known, resources = stash[CONFIGURATION], stash[RESOURCES]
        options, declared, client = known.options, items.workload_of(item), items.client_of(item)
        own = {"ranks": on.size, "device": on.device} | items.own_work(item)
        fields, defaults = work.describe(own, arguments, options, workload)
        name, version = (declared.name, declared.version) if declared else ("", 1)
        identity = Identity(work.FORMAT, name, version, defaults)

        gauges = [figure for figure in known.catalog.figures.values() if figure.gauge]
        patches = [w.patch for w in client.needed_workarounds() if w.patch] if client else []
        reset, has_workers = (
            client.reset if client else None,
            bool(declared and declared.has_workers),
        )
        task = Task(workload, arguments, on, rounds, gauges, patches, reset, has_workers)
        preload = [module for each in (client, declared) if each for module in each.preload]
        reported = [f for f in known.catalog.figures.values() if f not in figures.BUILT_IN]
        few = known.settings[name].portable_rounds(rounds) if declared else rounds
        extra = needs.extra_time(declared, items.case_of(item, declared), rounds) if declared else 0
        job = trials.Job(task, bucket, options, counts, preload, reported, few, extra)

        def choose(so_far: Measured) -> Pass | None:
            rows = self._rows(so_far, fields, identity)
            if CHOOSER in stash:
                return stash[CHOOSER](rows, so_far.imported)
            if kind := self._next_trial(rows):
                self._show_progress(kind, so_far)
            return kind

        try:
            with self._alone_on(on.device):
                measured = trials.measure(job, resources.launcher, resources.cluster, choose)
        except WorkloadError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        is_first = resources.cluster.is_first
        item.stash[judging.ROWS] = self._rows(measured, fields, identity) if is_first else []

    def _alone_on(self, device: str) -> contextlib.AbstractContextManager[object]:
        """A test's ranks take all the devices, so xdist's workers take turns."""
        if device == "cpu" or not is_worker(self._item.config):
            return contextlib.nullcontext()
        return FileLock(self._folders.getbasetemp().parent / "gcsperf-devices.lock")

    def _rows(self, measured: Measured, fields: dict[str, Any], identity: Identity) -> list[Row]:
        test = items.name_of(self._item)
        rows: list[Row] = []
        reported = {name: statistics.median(values) for name, values in measured.figures.items()}
        for part in measured.rows:
            suffix, is_whole = f":{part}" if part else "", not rows
            taken, untimed = (
                tuple(each.get(part, ())) for each in (measured.trials, measured.portable)
            )
            threshold = items.threshold_of(self._item, test + suffix)
            rows.append(
                Row(
                    name=test + suffix,
                    test=test,
                    stats=writing.summarize([t for trial in taken or untimed for t in trial.times]),
                    trials=taken,
                    portable=Portable(untimed, measured.network, measured.unclocked, threshold),
                    work=fields,
                    identity=identity,
                    threshold=threshold or verdicts.DEFAULT_THRESHOLD,
                    payload=measured.payload if is_whole else None,
                    figures=reported if is_whole else {},
                    device=measured.device,
                    stock=stock.claim(self._benchmark, self._item.name + suffix),
                )
            )
        return rows

    def _next_trial(self, rows: Sequence[Row]) -> Pass | None:
        config = self._item.config
        known = config.stash[CONFIGURATION]
        benchmark, most = known.benchmark, known.options.trials
        if benchmark.disabled:
            return None if rows else Pass.PORTABLE
        # A kept run may be accepted as a timing baseline, which takes more than one trial.
        fewest = most or (timed.FIRST_TRIALS if benchmark.keeps_result else 1)
        if benchmark.compare:
            is_gated = any(known.baselines.reference(row).timed for row in rows)
            fewest = timed.FIRST_TRIALS if is_gated or benchmark.save else 0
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


@pytest.fixture
def measure(
    request: pytest.FixtureRequest, benchmark: Any, tmp_path_factory: pytest.TempPathFactory
) -> Measure:
    """Time, count and gate a workload. Depends on `benchmark`, so that skip and only apply."""
    stock.claim(benchmark, request.node.name)
    return Measure(request.node, benchmark, tmp_path_factory)


@pytest.fixture
def settings(request: pytest.FixtureRequest) -> Any:
    """The settings of the workload that the test is marked with."""
    if (workload := items.workload_of(request.node)) is None:
        raise LookupError("the settings fixture needs @pytest.mark.workload(NAME) on the test")
    return items.case_of(request.node, workload).settings
