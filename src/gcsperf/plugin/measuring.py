"""The `measure` fixture, and the verdict at the end of each test."""

import contextlib
import dataclasses
import os
import statistics
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

import pytest
from filelock import FileLock

from gcsperf.backends import Backend
from gcsperf.errors import WorkloadError
from gcsperf.gate import timings, verdicts
from gcsperf.gate.findings import Verdict
from gcsperf.plugin import stock
from gcsperf.plugin.context import CONTEXT, Context, name_of
from gcsperf.ranks.group import ProcessGroup
from gcsperf.report import terminal
from gcsperf.results import identity, reading, writing
from gcsperf.results.record import Row
from gcsperf.runner import trials
from gcsperf.runner.measured import Measured

ROWS = pytest.StashKey[list[Row]]()
_SOUND = pytest.StashKey[list[Row]]()


@dataclass
class Measure:
    _context: Context
    _item: pytest.Item
    _benchmark: Any
    _folders: pytest.TempPathFactory

    def __call__(
        self,
        workload: Callable[..., None],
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
        context, item = self._context, self._item
        if ROWS in item.stash:
            raise RuntimeError("measure() runs once in a test; parametrize the test instead")
        if rounds < 1:
            raise ValueError(f"rounds={rounds}: must be at least 1")
        work = {"ranks": on.size, "device": on.device} | context.known_work(item)
        work |= identity.describe(arguments)
        options = context.options
        job = trials.Job(
            workload, arguments, on, rounds, bucket, counts, options.deadline, options.keep
        )

        def is_enough(so_far: Measured) -> bool:
            rows = self._rows(so_far, work)
            if context.referee:
                return context.referee(rows, so_far.imported)
            if rows and self._is_enough(rows):
                return True
            self._show_progress(so_far.count + 1)
            return False

        try:
            with self._alone_on(on.device):
                measured = trials.measure(job, context.launcher, context.cluster, is_enough)
        except WorkloadError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        item.stash[ROWS] = self._rows(measured, work) if context.cluster.is_first else []

    def _alone_on(self, device: str) -> contextlib.AbstractContextManager[object]:
        """A test's ranks take all the devices, so xdist's workers take turns."""
        if device == "cpu" or not self._context.is_worker:
            return contextlib.nullcontext()
        return FileLock(self._folders.getbasetemp().parent / "gcsperf-devices.lock")

    def _rows(self, measured: Measured, work: dict[str, Any]) -> list[Row]:
        test = name_of(self._item)
        rows: list[Row] = []
        figures = {name: statistics.median(values) for name, values in measured.figures.items()}
        for part, taken in measured.trials.items():
            suffix, is_whole = f":{part}" * bool(part), not rows
            rows.append(
                Row(
                    name=test + suffix,
                    test=test,
                    stats=writing.summarize([time for trial in taken for time in trial.times]),
                    trials=tuple(taken),
                    work=work,
                    threshold=self._context.threshold(self._item, test + suffix),
                    payload=measured.payload if is_whole else None,
                    figures=figures if is_whole else {},
                    device=measured.device,
                    stock=stock.claim(self._benchmark, self._item.name + suffix),
                )
            )
        return rows

    def _is_enough(self, rows: Sequence[Row]) -> bool:
        asked, options = self._context.asked, self._context.options
        taken, is_timing = len(rows[0].trials), options.gate != "counts"
        if asked.disabled:
            return True
        if asked.save and is_timing and not verdicts.enough_for_baseline(rows[0], options.trials):
            return False
        # A kept run may be accepted as a timing baseline, which takes more than one trial.
        fewest = timings.FIRST_TRIALS if asked.keeps_result and is_timing else 1
        if not asked.compare:
            return taken >= (options.trials or fewest)
        return taken >= min(fewest, options.trials or fewest) and verdicts.enough_to_compare(
            _judge(self._context, rows), options.trials
        )

    def _show_progress(self, trial: int) -> None:
        context = self._context
        plugins = context.config.pluginmanager
        reporter = plugins.get_plugin("terminalreporter")
        if context.is_worker or not reporter or context.config.get_verbosity() < 0:
            return
        text = f"{trial} "
        if trial == 1:
            tests, test = context.plan.tests, name_of(self._item)
            place = f"\n  {tests.index(test) + 1}/{len(tests)} " if test in tests else "\n  "
            text = f"{place}{self._item.name}, trial {text}"
        with plugins.getplugin("capturemanager").global_and_fixture_disabled():
            reporter.write(text, flush=True)


@pytest.fixture
def measure(
    request: pytest.FixtureRequest, benchmark: Any, tmp_path_factory: pytest.TempPathFactory
) -> Measure:
    """Time, count and gate a workload. Depends on `benchmark`, so that skip and only apply."""
    stock.claim(benchmark, request.node.name)
    return Measure(request.config.stash[CONTEXT], request.node, benchmark, tmp_path_factory)


def _judge(context: Context, rows: Sequence[Row]) -> list[verdicts.Judgement]:
    return [verdicts.judge(r, context.baselines.reference(r), context.plan.rows) for r in rows]


def _cpu_seconds() -> float:
    used = os.times()
    return time.process_time() + used.children_user + used.children_system


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    benchmark = getattr(item, "funcargs", {}).get("benchmark")
    context = item.config.stash[CONTEXT]
    began, cpu = time.perf_counter(), _cpu_seconds()
    yield  # If the test fails, even after measuring, its rows go no further.
    if benchmark is None or context.asked.disabled:
        return
    share = min((_cpu_seconds() - cpu) / (time.perf_counter() - began), 1)
    rows = item.stash.get(ROWS, [])
    if entry := stock.plain_entry(benchmark):
        threshold = context.threshold(item, entry["fullname"])
        plain = reading.decode_row(writing.jsonable(entry))
        rows = [*rows, dataclasses.replace(plain, threshold=threshold, cpu_share=round(share, 3))]
    extra = {"extra_info": benchmark.extra_info} if benchmark.extra_info else {}
    rows = item.stash[_SOUND] = [dataclasses.replace(r, stock={**r.stock, **extra}) for r in rows]
    if context.asked.compare and (lines := _regressions(context, rows)):
        item.user_properties.append(("gcsperf", "regression"))
        pytest.fail("\n".join(lines), pytrace=False)


def _regressions(context: Context, rows: Sequence[Row]) -> list[str]:
    lines = []
    judgements = _judge(context, rows)
    for judgement in judgements:
        if judgement.verdict is Verdict.REGRESSED:
            lines += terminal.explain(judgement)
        elif stored := judgement.reference.timings:
            failed = stock.failed_checks(context.asked, stored.row, judgement.row)
            lines += [f"{judgement.row.name}: --benchmark-compare-fail: {why}" for why in failed]
    if lines:
        described = stock.describe_run(context.config, with_machine=False)
        lines += terminal.changed_since(
            judgements, dataclasses.replace(context.run(), stock=described)
        )
    return lines


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if "benchmark" not in getattr(item, "fixturenames", ()):
        return report
    rows = item.stash.get(_SOUND, None) if call.when == "call" else None
    is_broken = report.failed and rows is None
    if is_broken and ("gcsperf", "broken") not in item.user_properties:
        item.user_properties.append(("gcsperf", "broken"))
    report.user_properties = list(item.user_properties)
    # Plain values on the report reach the controller under xdist too.
    entries = [writing.jsonable(writing.encode_row(row)) for row in rows or ()]
    report.gcsperf = {"test": name_of(item), "rows": entries, "is_broken": is_broken}  # type: ignore[attr-defined]
    return report
