"""Runs existing tests in other processes, and reports them to pytest as if they had run here."""

import builtins
import contextlib
import functools
import io
import sys
import warnings
from collections import defaultdict
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import pytest

from gcsperf.base.errors import WorkloadError
from gcsperf.gate.effort import Wanted
from gcsperf.gate.results import writing
from gcsperf.gate.results.record import BENCHMARK, TEST
from gcsperf.measure import Pass
from gcsperf.measure.load import lanes_that_fit
from gcsperf.measure.on_ranks import BadDayFailure
from gcsperf.measure.ranks.ranks import Killed, RankRaised
from gcsperf.plugin import advice, benchmark_plugin, item_results, items, trial_loop
from gcsperf.plugin.configuration import CONFIGURATION, is_dry, is_worker
from gcsperf.plugin.existing import alone, fence, lanes, program
from gcsperf.plugin.existing.alone import Ordinary, SharedRow
from gcsperf.plugin.existing.ledger import OWN, Subject
from gcsperf.plugin.existing.one_pass import OnePass, Seen
from gcsperf.plugin.existing.session import Reports, keeps_from_passing
from gcsperf.plugin.resources import RESOURCES, Station
from gcsperf.plugin.variants import options_of
from gcsperf.report import terminal
from gcsperf.service.bucket_types import BucketType
from gcsperf.studies import trials


class Done(NamedTuple):
    """A test that has its result."""

    item: pytest.Item
    reports: list[pytest.TestReport]


class ExistingTests:
    """Holds the hooks that take over plain benchmarks and, with --perf-tests, ordinary tests."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._known = known = config.stash[CONFIGURATION]
        self._resources = config.stash[RESOURCES]
        self._is_measuring = not (known.benchmark.disabled or known.options.against)
        self._has_a_pass = known.gates_ordinary_tests and self._is_measuring
        self._pass = OnePass(config, known.options, is_measured=True)
        self._plain: dict[BucketType, OnePass] = {}
        self._at_other_ports: dict[int, list[str]] = defaultdict(list)
        """The tests that tried a port, and then did not pass or made no request."""
        self._not_yet_run_plainly: list[pytest.Item] = []
        self._set_ups: list[tuple[str, Seen]] = []
        """What each benchmark did in the pass besides its function, by the name of that row."""
        self._failed_in_the_pass: list[pytest.Item] = []
        self._waiting: list[lanes.Work[Done]] = []

    @property
    def _may_put_off(self) -> bool:
        """Whether tests that need more than the pass may wait for its end, and share the cores."""
        config = self._config
        return self._is_free and not (is_worker(config) or config.getoption("maxfail"))

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        """Points the clients that test files make on import, and which here are never used.

        Meanwhile the pass collects for itself.
        """
        config = self._config
        with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
            if self._known.options.tests and not config.pluginmanager.has_plugin("dsession"):
                if self._has_a_pass and not self._is_only_shown:
                    pool.submit(self._pass.start, self._is_kept)  # A test meets its error again.
                store = lanes.station(self._resources).store
                for name, value in store.environment(as_an_emulator=True).items():
                    patch.setenv(name, value)
                if port := self._known.options.emulator:
                    fence.lead_to_the_store(patch, port, store.url)
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        if not self._is_taken_over(item):
            return None
        # pytest-timeout's limit is for one run of the test, and each process applies it to its own.
        if cancel := getattr(item.ihook, "pytest_timeout_cancel_timer", None):
            cancel(item=item)
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        item_results.begin(item)
        with _without_the_ranks_output():
            reports = self._begin(item, nextitem)
            is_timed = items.block_of(item) == BENCHMARK and self._known.run.timings
            if reports is None and (is_timed or not self._may_put_off):
                reports = next(self._finish_those_waiting(only=item)).reports
        # The last test that ran here has left up the fixtures that it could have shared.
        tidying = pytest.CallInfo.from_call(
            lambda: item.session._setupstate.teardown_exact(nextitem), "teardown"
        )
        if tidying.excinfo and reports:
            reports[-1] = pytest.TestReport.from_item_and_call(item, tidying)
        if reports:
            _report(Done(item, reports))
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            result = yield
            with _without_the_ranks_output():
                self._pass.close()
            self._finish(session)
            return result
        finally:
            with _without_the_ranks_output():
                for each in (self._pass, *self._plain.values()):
                    each.close()

    def _finish(self, session: pytest.Session) -> None:
        """Gives its result to each test that was put off, and measures the shared rows."""
        self._resources.modules += self._pass.imported
        self._resources.notes += [
            f"{terminal.some_of(tests)} tried port {port}, and not the store; if an emulator of "
            f"Cloud Storage is expected there, add --perf-emulator={port}"
            for port, tests in self._at_other_ports.items()
        ]
        shared = {seen.name: seen for seen in self._pass.shared.values()} | dict(self._set_ups)
        if trial_loop.IS_TUNED in self._config.stash or not session.items:
            shared = {}
        hook = self._config.hook
        rows = []
        for name in hook.pytest_gcsperf_sharing(names=list(shared)) or [*shared] * self._is_free:
            rows.append(row := SharedRow.named(session, name))
            item_results.begin(row)
            with _without_the_ranks_output():
                self._measure(row, shared[name], [])
                if not self._is_free:
                    list(self._finish_those_waiting())
            hook.pytest_gcsperf_shared_row_ended()
        finishing = self._finish_those_waiting()
        while True:
            with _without_the_ranks_output():
                done = next(finishing, None)
            if done is None:
                break
            if not isinstance(done.item, SharedRow):
                item = done.item
                item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
                _report(done)
        found = (each for row in rows for each in row.stash.get(item_results.ROWS, ()))
        self._resources.shared_rows += [
            writing.jsonable(writing.encode_row(each)) for each in found
        ]

    @property
    def _is_free(self) -> bool:
        """Whether no study says which trial comes next."""
        return trial_loop.CHOOSER not in self._config.stash

    @property
    def _is_only_shown(self) -> bool:
        return is_dry(self._config) or bool(self._config.getoption("setuponly", False))

    @property
    def _is_kept(self) -> bool:
        """Whether the rows' call sites are wanted even if they are like their baseline."""
        return bool(self._known.benchmark.keeps_result or self._known.options.trace)

    def _is_taken_over(self, item: pytest.Item) -> bool:
        is_skipped = items.block_of(item) == BENCHMARK and self._config.option.benchmark_skip
        return items.block_of(item) in (BENCHMARK, TEST) and not (self._is_only_shown or is_skipped)

    def _begin(
        self, item: pytest.Item, following: pytest.Item | None
    ) -> list[pytest.TestReport] | None:
        """Returns a test's reports, or None if it now waits for more than the pass."""
        if not self._is_measuring:
            return self._run_plainly(item, following)
        if not self._has_a_pass:
            return self._measure(item, None, [])
        if options_of(item).bucket_kind is not self._known.options.bucket_kind:
            reports = self._run_plainly(item, None)
            return self._measure(item, None, reports) if _have_passed(reports) else reports
        stored = [each.row for each in self._known.baselines.of_name(items.name_of(item))]
        is_without_requests = bool(stored) and not stored[0].has_requests
        is_counted = bool(self._known.benchmark.save) or not is_without_requests
        is_traced = self._is_kept or any(row.portable.is_only_the_pass for row in stored[:1])
        try:
            result, seen = self._pass.run(item, following, is_counted, is_traced)
            reports = self._decode(item, result.reports)
        except Killed as error:
            return _crashed(item, error)
        except WorkloadError:
            self._note_if_a_store_is_lost()
            reports, seen = items.reports_of(item, "failed"), None
        if (port := self._pass.other_port) and (not seen or seen.is_zeros):
            self._at_other_ports[port].append(items.name_of(item))
        if any(report.failed for report in reports):
            self._failed_in_the_pass.append(item)
            self._not_yet_run_plainly.append(item)
            return None
        self._not_yet_run_plainly.append(item)
        if not _have_passed(reports):
            return reports
        assert seen is not None
        return self._measure(item, seen, reports)

    def _measure(
        self, item: pytest.Item, seen: Seen | None, reports: list[pytest.TestReport]
    ) -> list[pytest.TestReport] | None:
        """Returns the reports with the verdict in them, or None if it now waits for trials."""
        if items.block_of(item) == BENCHMARK:
            if seen:
                self._set_ups.append((f"{items.name_of(item)}::<set-up>", seen))
            self._waiting.append(functools.partial(self._take_trials, item, None, reports))
            return None
        row = Ordinary(
            item, seen or Seen(OWN, Subject(TEST, {}), item, None, False, False), self._pass
        )
        if row.is_settled_by_the_pass():
            return _with_verdict(item, reports, {})
        self._waiting.append(functools.partial(self._take_trials, item, row, reports))
        return None

    def _finish_those_waiting(self, only: pytest.Item | None = None) -> Iterator[Done]:
        """Yields the tests that were put off, or `only` the one that was put off last."""
        failed = self._failed_in_the_pass
        for item in [each for each in failed if only in (None, each)]:
            failed.remove(item)
            reports = self._run_after_the_others(item)
            if not _have_passed(reports) or self._measure(item, None, reports):
                yield Done(item, reports)
        count = 1 if only else len(self._waiting)
        work = [self._waiting.pop() for _ in range(count)][::-1]
        options = self._known.options
        is_alone = options.backend == "gcs" or options.accelerator != "cpu" or not self._may_put_off
        yield from lanes.side_by_side(self._resources, work, 1 if is_alone else lanes_that_fit())

    def _take_trials(
        self,
        item: pytest.Item,
        row: Ordinary | None,
        reports: list[pytest.TestReport],
        station: Station,
        is_last_try: bool,
    ) -> Done:
        """Measures an ordinary test alone, or with no `row` a benchmark."""
        try:
            if row is None:
                return Done(item, self._measure_a_benchmark(item, reports, station))
            try:
                row.measure_alone(station, is_last_try)
            except BadDayFailure:
                row.try_a_good_day(station)
                raise
            return Done(item, _with_verdict(item, reports, {}))
        except program.Skipped as skipped:
            return Done(item, reports or self._decode(item, skipped.args[0]))
        except BadDayFailure as error:
            return Done(item, items.reports_of(item, "failed", advice.for_a_bad_day(item, error)))
        except RankRaised as error:
            if not is_last_try:
                raise
            why = f"it fails in a process of its own ({alone.cause_of(error)})"
            item_results.note_not_gated(item, why)
            return Done(item, reports or self._run_after_its_neighbours(item))
        except WorkloadError as error:  # An accident, which must not pass or retire a row.
            self._note_if_a_store_is_lost()
            if isinstance(item, SharedRow):
                self._resources.errors.append(f"{item.nodeid}: {error}")
            return Done(item, _crashed(item, error))

    def _measure_a_benchmark(
        self, item: pytest.Item, reports: list[pytest.TestReport], station: Station
    ) -> list[pytest.TestReport]:
        job = alone.benchmark_job(item, station)
        assert isinstance(job.program, program.TestOnRank)
        try:
            trial_loop.measure(
                item, job, trial_loop.blank_row(item, job, {}, benchmark_plugin.fields_of(item))
            )
        except BadDayFailure:
            # This raises if the test also fails alone on a good day.
            conditions = replace(
                job.conditions, options=replace(job.conditions.options, faults=None)
            )
            once = replace(job, conditions=conditions, portable_rounds=program.ROUNDS)
            trials.measure(once, lambda so_far: None if so_far.rows else Wanted(Pass.PORTABLE))
            raise
        if not job.program.results:  # The other side of a comparison does not measure it.
            return reports or items.reports_of(item, "passed")
        first = job.program.results[0]
        reports = reports or self._decode(item, first.reports)
        return _with_verdict(item, reports, first.benchmark_fields)

    def _note_if_a_store_is_lost(self) -> None:
        """Turns the run red in that case, since no test is to blame, and none can be measured."""
        errors = self._resources.errors
        for station in list(self._resources.stations.values()):
            try:
                station.store.require_an_answer()
            except WorkloadError as error:
                errors += [str(error)] if str(error) not in errors else []

    def _plain_for(self, item: pytest.Item) -> OnePass:
        options = options_of(item)
        plain = OnePass(self._config, options, is_measured=False)
        return self._plain.setdefault(options.bucket_kind, plain)

    def _run_plainly(
        self, item: pytest.Item, following: pytest.Item | None
    ) -> list[pytest.TestReport]:
        """Runs a test without the simulation, for its own result."""
        try:
            reports = self._decode(item, self._plain_for(item).run(item, following)[0].reports)
        except WorkloadError as error:
            return _crashed(item, error)
        if any(report.failed and fence.REFUSAL in items.cause_of(report) for report in reports):
            why = "it asks for a host of Google's in place of the local store"
            item_results.note_not_gated(item, why)
            return items.reports_of(item, "skipped", (str(item.path), 1, why))
        return reports

    def _run_after_the_others(self, item: pytest.Item) -> list[pytest.TestReport]:
        """Runs a test plainly, after those that came before it, as it may need what they leave."""
        place = self._not_yet_run_plainly.index(item) + 1
        queue = self._not_yet_run_plainly[:place]
        del self._not_yet_run_plainly[:place]
        for each, following in zip(queue, [*queue[1:], item], strict=True):
            if each is not item:
                with contextlib.suppress(WorkloadError):
                    self._plain_for(each).run(each, following)
        return self._run_plainly(item, next(iter(self._not_yet_run_plainly), None))

    def _run_after_its_neighbours(self, item: pytest.Item) -> list[pytest.TestReport]:
        """Returns the result of a benchmark that was in no pass, and that fails alone."""
        in_file = [each for each in item.session.items if each.path == item.path]
        earlier = in_file[: in_file.index(item)]
        self._not_yet_run_plainly = [*filter(self._may_run_again, earlier), item]
        self._plain_for(item).close()
        return self._run_after_the_others(item)

    def _may_run_again(self, item: pytest.Item) -> bool:
        is_left_out = self._known.benchmark.only and not items.block_of(item)
        return not (is_left_out or items.block_of(item) == items.MEASURE)

    def _decode(self, item: pytest.Item, reports: Reports) -> list[pytest.TestReport]:
        decode = self._config.hook.pytest_report_from_serializable
        decoded = [decode(config=self._config, data=dict(each)) for each in reports]
        for report in decoded:
            report.nodeid = item.nodeid
        return decoded


def _without_the_ranks_output() -> contextlib.AbstractContextManager[object]:
    """Keeps a rank's output off the terminal. The reports have what each test printed."""
    return contextlib.redirect_stdout(io.StringIO())


def _report(done: Done) -> None:
    item = done.item
    if item.config.option.capture == "no" and done.reports:
        print(done.reports[-1].capstdout, end="")
        print(done.reports[-1].capstderr, end="", file=sys.stderr)
    for report in done.reports:
        if item.config.option.capture == "no":
            report.sections = [each for each in report.sections if "Captured std" not in each[0]]
        for category, text, file, line in vars(report).pop("gcsperf_warnings", ()):
            # xdist imports a warning's class by its name, so another class is only named.
            kind = getattr(builtins, category, UserWarning)
            named = text if hasattr(builtins, category) else f"{category}: {text}"
            message = warnings.WarningMessage(named, kind, file, line)
            about = {"when": "runtest", "nodeid": item.nodeid, "location": None}
            item.ihook.pytest_warning_recorded.call_historic(
                kwargs={"warning_message": message, **about}
            )
        item_results.attach_result(item, report)
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _with_verdict(
    item: pytest.Item, reports: list[pytest.TestReport], fields: dict[str, object]
) -> list[pytest.TestReport]:
    """Returns a test's reports, in which a bad verdict has failed its call."""
    failure = "" if isinstance(item, SharedRow) else item_results.judge(item, fields)
    for report in reports:
        if failure and report.when == "call":
            report.outcome = "failed"
            report.longrepr = failure
    return reports


def _crashed(item: pytest.Item, error: WorkloadError) -> list[pytest.TestReport]:
    return items.reports_of(item, "failed", str(error).replace("rank 0", "its process"))


def _have_passed(reports: list[pytest.TestReport]) -> bool:
    return not any(map(keeps_from_passing, reports))
