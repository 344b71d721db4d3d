"""Ends the session: draws one conclusion, stores one file and prints one table."""

import dataclasses
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

import msgspec
import pytest

from gcsperf.gate.conclusion import Events, conclude
from gcsperf.gate.results import reading
from gcsperf.gate.results.record import Row
from gcsperf.gate.results.run import short_names
from gcsperf.plugin import advice, base_branch, benchmark_plugin, causes, run_file, status
from gcsperf.plugin.configuration import CONFIGURATION, is_dry, is_worker
from gcsperf.plugin.item_results import Result, conclude_on
from gcsperf.plugin.resources import RESOURCES
from gcsperf.plugin.run_plan import PLAN, Plan, planned_run
from gcsperf.report import terminal
from gcsperf.report.ending import Ending
from gcsperf.report.text import some_of


class WorkerOutput(msgspec.Struct, frozen=True):
    plan: Plan
    notes: list[str]
    errors: list[str]
    shared_rows: list[dict[str, Any]]
    modules: list[str]


class SessionEnd:
    """Holds the hooks that collect the tests' results, and conclude on them at the end."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._configuration = config.stash[CONFIGURATION]
        self._resources = config.stash[RESOURCES]
        self._status = status.Status()
        self._results: dict[str, Result] = {}
        self._node_ids: dict[str, str] = {}
        self._passed: set[str] = set()
        self._known_failures: dict[str, str] = {}
        self._lines: Sequence[str] = ()
        config.pluginmanager.register(self._status)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and report.passed:
            self._passed.add(report.nodeid)
        if sent := getattr(report, "gcsperf", None):
            result = msgspec.convert(sent, Result)
            if report.skipped and hasattr(report, "wasxfail"):
                self._known_failures[result.test] = report.wasxfail or "it is marked xfail"
            self._node_ids[result.test] = str(report.nodeid)
            if report.when != "teardown" or result.failure:  # Of a rerun, the last attempt stands.
                self._results[result.test] = result

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).pop("gcsperf", None):
            output = msgspec.convert(sent, WorkerOutput)
            if not self._config.stash.get(PLAN, Plan()).refusal:
                self._config.stash[PLAN] = output.plan
            self._resources.notes += output.notes
            self._resources.errors += output.errors
            self._resources.shared_rows += output.shared_rows
            self._resources.modules += output.modules

    # Outermost, so that it comes before pytest-benchmark makes its own table.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        config = self._config
        resources = self._resources
        resources.close()
        plan = config.stash.get(PLAN, Plan())
        if is_worker(config):
            output = WorkerOutput(
                plan, resources.notes, resources.errors, resources.shared_rows, resources.modules
            )
            config.workeroutput["gcsperf"] = msgspec.to_builtins(output)  # type: ignore[attr-defined]
        elif resources.hosts.is_first and not is_dry(config):
            ending = self._end(session, plan)
            # pytest reports a usage error itself.
            if session.exitstatus != pytest.ExitCode.USAGE_ERROR:
                self._lines = ending.lines
            session.exitstatus = ending.exit_code
        return (yield)

    def _end(self, session: pytest.Session, plan: Plan) -> Ending:
        config = self._config
        benchmark = self._configuration.benchmark
        order = {test: place for place, test in enumerate(plan.tests)}
        results = sorted(self._results.values(), key=lambda result: order.get(result.test, 0))
        rows = [reading.decode_row(entry) for result in results for entry in result.entries]
        rows += _one_of_each(map(reading.decode_row, self._resources.shared_rows)) if rows else []
        events = self._events(session, plan, rows)
        imported = {name: version for each in results for name, version in each.versions.items()}
        fields = {
            "versions": dict(sorted((imported | planned_run(config).versions).items())),
            "modules": short_names(self._resources.modules),
            "broken": tuple(result.test for result in results if result.failure == status.BROKEN),
            "known_failures": dict(sorted(self._known_failures.items())),
            "is_cut_short": bool(session.shouldfail)
            or events.status == pytest.ExitCode.INTERRUPTED,
            "benchmark_fields": (
                benchmark_plugin.describe_run(config, benchmark.keeps_result) if rows else {}
            ),
        }
        conclusion = conclude_on(config, rows, events, **fields)
        judged = conclusion
        if benchmark.save and not benchmark.compare:  # The save accepts what has regressed.
            judged = conclude(conclusion.run, self._configuration.baselines.references(rows))
        if found := causes.find(config, judged, self._node_ids):
            rows = [causes.given_to(row, found) for row in rows]
            conclusion = conclude_on(config, rows, events, **fields)
        kept = run_file.keep(config, conclusion, events, has_tests=bool(results))
        if kept.refusal:
            events = dataclasses.replace(events, refusals=[*events.refusals, kept.refusal])
            conclusion = conclude_on(config, rows, events, **fields)
        conclusion = base_branch.with_accepted_regressions(config, conclusion)
        status.fail_for_shared_rows(session, conclusion)
        benchmark_plugin.show(config, benchmark, conclusion)
        next_steps = advice.for_a_red_run(config, conclusion, self._node_ids)
        is_brief = config.get_verbosity() <= 0
        ending = Ending.of(
            conclusion,
            advice=[*next_steps, *kept.lines],
            is_brief=is_brief,
            is_verbose=not is_brief,
        )
        summary = self._configuration.options.summary
        return ending.published(summary) if plan.tests or plan.refusal or summary else ending

    def _events(self, session: pytest.Session, plan: Plan, rows: list[Row]) -> Events:
        baselines = self._configuration.baselines
        measured = {row.name for row in rows}
        gone = []
        inapplicable = []
        unmeasured = []
        why = {test: each.why_not_gated for test, each in self._results.items()}
        for stored in baselines.expected(planned_run(self._config).profile):
            row = stored.row
            result = self._results.get(row.test)
            is_left_out = row.is_ordinary_test and not self._configuration.gates_ordinary_tests
            if row.name in measured or is_left_out or (result and result.failure == status.BROKEN):
                continue
            if row.is_shared:
                gone += (
                    [row] if row.name in plan.gone and row.file not in plan.skipped_files else []
                )
            elif result and result.entries:  # Its test has other rows.
                gone.append(row)
            elif row.test in self._passed:
                unmeasured.append(row)
            elif row.name in plan.gone and row.file in plan.skipped_files:
                unmeasured.append(row)
                why[row.test] = "its file was skipped"
            elif row.name in plan.gone:
                gone.append(row)
            elif result:
                unmeasured.append(row)
                is_known = row.test in self._known_failures
                why[row.test] = why[row.test] or ("it fails" if is_known else "it was skipped")
            elif row.test in plan.inapplicable and baselines.gates_timings(stored):
                inapplicable.append(row)
        return Events(
            gone=gone,
            inapplicable=inapplicable,
            unmeasured=unmeasured,
            why_unmeasured={test: text for test, text in why.items() if text},
            errors=self._resources.errors,
            refusals=[plan.refusal] if plan.refusal else [],
            warnings=[*plan.warnings, *self._resources.notes, *_warnings(self._results.values())],
            notes=plan.notes,
            status=0 if plan.refusal else self._status.apart_from_verdicts(session),
        )

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        status.write_section(terminalreporter, self._lines)


def _one_of_each(shared: Iterable[Row]) -> list[Row]:
    """Returns one row of each name, as several workers have it. One that ran alone comes first."""
    alone_last = sorted(shared, key=lambda row: not row.portable.is_only_the_pass)
    return sorted({row.name: row for row in alone_last}.values(), key=lambda row: row.name)


def _warnings(results: Iterable[Result]) -> Iterator[str]:
    """Yields a line for each warning, and for each cause that some tests have no row."""
    warned, not_gated = defaultdict(list), defaultdict(list)
    for result in results:
        for warning in result.warnings:
            warned[warning].append(result.test)
        if result.why_not_gated:
            not_gated[result.why_not_gated].append(result.test)
    yield from (f"{some_of(tests)}: {warning}" for warning, tests in warned.items())
    yield from terminal.not_gated(not_gated)
