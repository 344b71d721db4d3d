"""Runs existing tests in other processes, and reports them to pytest as if they had run here."""

import contextlib
import functools
import io
from collections import defaultdict
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

from gcsperf.base.errors import WorkloadError
from gcsperf.gate.results import writing
from gcsperf.gate.results.record import BENCHMARK, TEST
from gcsperf.measure.load import lanes_that_fit
from gcsperf.measure.on_ranks import BadDayFailure
from gcsperf.measure.ranks.ranks import Killed, RankRaised
from gcsperf.plugin import advice, benchmark_plugin, item_results, items, trial_loop
from gcsperf.plugin.configuration import CONFIGURATION, is_dry, is_worker
from gcsperf.plugin.existing import alone, fence, lanes, program, reporting
from gcsperf.plugin.existing.alone import OrdinaryRow, SharedRow
from gcsperf.plugin.existing.ledger import OWN, Subject
from gcsperf.plugin.existing.one_pass import OnePass, Seen
from gcsperf.plugin.existing.plain_runs import PlainRuns
from gcsperf.plugin.existing.reporting import Done
from gcsperf.plugin.resources import RESOURCES, Station
from gcsperf.plugin.variants import options_of
from gcsperf.report import terminal
from gcsperf.report.text import some_of


class ExistingTests:
    """Holds the hooks that take over plain benchmarks and, with --perf-tests, ordinary tests."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._known = known = config.stash[CONFIGURATION]
        self._resources = config.stash[RESOURCES]
        self._is_measuring = not (known.benchmark.disabled or known.options.against)
        self._has_a_pass = known.gates_ordinary_tests and self._is_measuring
        self._pass = OnePass(config, known.options, is_measured=True)
        self._plain = PlainRuns()
        self._at_other_ports: dict[int, list[str]] = defaultdict(list)
        """The tests that tried a port, and then did not pass or made no request."""
        self._set_ups: list[tuple[str, Seen]] = []
        """What each benchmark did in the pass besides its function, by the name of that row."""
        self._failed_in_the_pass: list[pytest.Item] = []
        self._waiting: list[lanes.Work[Done]] = []

    @property
    def _may_put_off(self) -> bool:
        """Whether tests that need more than the pass may wait for its end, and share the cores."""
        config = self._config
        return not (self._is_steered or is_worker(config) or config.getoption("maxfail"))

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        """Points the clients that test files make on import, and which here are never used.

        Meanwhile the pass collects for itself.
        """
        config = self._config
        with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
            if self._known.options.tests and not config.pluginmanager.has_plugin("dsession"):
                if self._has_a_pass and not self._is_only_shown:
                    pool.submit(
                        self._pass.start, self._wants_traces
                    )  # A test meets its error again.
                try:
                    store = lanes.station(self._resources).store
                except WorkloadError as error:
                    raise pytest.UsageError(str(error)) from None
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
            reporting.send(Done(item, reports))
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
                self._pass.close()
                self._plain.close()

    def _finish(self, session: pytest.Session) -> None:
        """Gives its result to each test that was put off, and measures the shared rows."""
        self._resources.modules += self._pass.imported
        self._resources.notes += [
            f"{some_of(tests)} tried port {port}, and not the store; if an emulator of "
            f"Cloud Storage is expected there, add --perf-emulator={port}"
            for port, tests in self._at_other_ports.items()
        ]
        shared = {seen.name: seen for seen in self._pass.shared.values()} | dict(self._set_ups)
        if trial_loop.IS_TUNED in self._config.stash or not session.items:
            shared = {}
        hook = self._config.hook
        names = list(shared)
        if self._is_steered:
            names = hook.pytest_gcsperf_sharing(names=names) or []
        rows = []
        for name in names:
            rows.append(row := SharedRow.named(session, name))
            item_results.begin(row)
            with _without_the_ranks_output():
                self._measure(row, shared[name], [])
                if self._is_steered:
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
                reporting.send(done)
        found = (each for row in rows for each in row.stash.get(item_results.ROWS, ()))
        self._resources.shared_rows += [
            writing.jsonable(writing.encode_row(each)) for each in found
        ]

    @property
    def _is_steered(self) -> bool:
        """Whether a study says which trial comes next."""
        return trial_loop.CHOOSER in self._config.stash

    @property
    def _is_only_shown(self) -> bool:
        return is_dry(self._config) or bool(self._config.getoption("setuponly", False))

    @property
    def _wants_traces(self) -> bool:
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
            return self._plain.run(item, following)
        if not self._has_a_pass:
            return self._measure(item, None, [])
        if options_of(item).bucket_kind is not self._known.options.bucket_kind:
            reports = self._plain.run(item, None)
            return self._measure(item, None, reports) if reporting.have_passed(reports) else reports
        stored = [each.row for each in self._known.baselines.of_name(items.name_of(item))]
        is_without_requests = bool(stored) and not stored[0].has_requests
        is_counted = bool(self._known.benchmark.save) or not is_without_requests
        is_traced = self._wants_traces or any(row.portable.is_only_the_pass for row in stored[:1])
        try:
            result, seen = self._pass.run(item, following, is_counted, is_traced)
            reports = reporting.decode(item, result.reports)
        except Killed as error:
            return reporting.of_a_crash(item, error)
        except WorkloadError:
            self._note_if_a_store_is_lost()
            reports, seen = items.reports_of(item, "failed"), None
        if (port := self._pass.other_port) and (not seen or seen.is_zeros):
            self._at_other_ports[port].append(items.name_of(item))
        self._plain.not_yet_run.append(item)
        if any(report.failed for report in reports):
            self._failed_in_the_pass.append(item)
            return None
        if not reporting.have_passed(reports):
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
        row = OrdinaryRow(
            item, seen or Seen(OWN, Subject(TEST, {}), item, None, False, False), self._pass
        )
        if row.is_settled_by_the_pass():
            return reporting.with_verdict(item, reports, {})
        self._waiting.append(functools.partial(self._take_trials, item, row, reports))
        return None

    def _finish_those_waiting(self, only: pytest.Item | None = None) -> Iterator[Done]:
        """Yields the tests that were put off, or `only` the one that was put off last."""
        failed = self._failed_in_the_pass
        for item in [each for each in failed if only in (None, each)]:
            failed.remove(item)
            reports = self._plain.run_after_the_others(item)
            if reporting.have_passed(reports):
                self._measure(item, None, reports)  # Without a pass's figures, it waits for trials.
            else:
                yield Done(item, reports)
        count = 1 if only else len(self._waiting)
        work = [self._waiting.pop() for _ in range(count)][::-1]
        options = self._known.options
        is_alone = options.backend == "gcs" or options.accelerator != "cpu" or not self._may_put_off
        yield from lanes.side_by_side(self._resources, work, 1 if is_alone else lanes_that_fit())

    def _take_trials(
        self,
        item: pytest.Item,
        row: OrdinaryRow | None,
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
            return Done(item, reporting.with_verdict(item, reports, {}))
        except program.Skipped as skipped:
            return Done(item, reports or reporting.decode(item, skipped.args[0]))
        except BadDayFailure as error:
            return Done(item, items.reports_of(item, "failed", advice.for_a_bad_day(item, error)))
        except RankRaised as error:
            if not is_last_try:
                raise
            why = f"it fails in a process of its own ({alone.first_line_of(error)})"
            if isinstance(item, SharedRow):
                self._resources.notes += terminal.not_gated({why: [item.nodeid]})
                return Done(item, [])
            item_results.note_not_gated(item, why)
            return Done(item, reports or self._plain.run_after_its_neighbours(item))
        except WorkloadError as error:  # An accident, which must not pass or retire a row.
            self._note_if_a_store_is_lost()
            if isinstance(item, SharedRow):
                self._resources.errors.append(f"{item.nodeid}: {error}")
            return Done(item, reporting.of_a_crash(item, error))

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
            alone.try_a_good_day(job)
            raise
        if not job.program.results:  # The other side of a comparison does not measure it.
            return reports or items.reports_of(item, "passed")
        first = job.program.results[0]
        reports = reports or reporting.decode(item, first.reports)
        return reporting.with_verdict(item, reports, first.benchmark_fields)

    def _note_if_a_store_is_lost(self) -> None:
        """Turns the run red in that case, since no test is to blame, and none can be measured."""
        errors = self._resources.errors
        for station in list(self._resources.stations.values()):
            try:
                station.store.require_an_answer()
            except WorkloadError as error:
                errors += [str(error)] if str(error) not in errors else []


def _without_the_ranks_output() -> contextlib.AbstractContextManager[object]:
    """Keeps a rank's output off the terminal. The reports have what each test printed."""
    return contextlib.redirect_stdout(io.StringIO())
