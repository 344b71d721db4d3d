"""--perf-against: two other pytests take turns, and this one reports their verdicts as its own."""

import time
from collections.abc import Generator
from typing import Any

import pytest

from gcsperf.errors import COULD_NOT_JUDGE, FAILED, PASSED, UsageError, WorkloadError
from gcsperf.experiments import alternation, git
from gcsperf.experiments.alternation import Comparison
from gcsperf.experiments.sides import Side
from gcsperf.plugin import closing, turns
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.plugin.items import name_of, uses
from gcsperf.plugin.judging import PROPERTIES
from gcsperf.plugin.planning import PLAN, Plan
from gcsperf.report import markdown, table, terminal


class Against:
    def __init__(self, config: pytest.Config, ref: str) -> None:
        turns.check_options(config)
        self._side = Side("A", ref=ref, commit=git.require_commit(ref))
        self._summary = config.stash[CONFIGURATION].options.summary
        self._lines: list[str] = []
        self._exit_code, self._failed_verdicts = PASSED, 0

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        ours = [item for item in session.items if uses(item, "measure")]
        session.items[:] = [item for item in session.items if not uses(item, "measure")]
        result = yield  # The other tests run as ever.
        self._compare(session, ours)
        return result

    def _compare(self, session: pytest.Session, ours: list[pytest.Item]) -> None:
        arguments, began = list(map(str, session.config.invocation_params.args)), time.monotonic()
        try:
            result = alternation.compare(self._side, Side("B"), arguments)
        except (UsageError, WorkloadError) as error:
            self._exit_code = COULD_NOT_JUDGE if isinstance(error, UsageError) else FAILED
            self._lines = [f"ERROR: {error}"]
            markdown.publish(markdown.refusal(error), self._summary)
            return
        for item in ours:
            self._report(item, result, (time.monotonic() - began) / len(ours))
        changes = [*result.imported, *(f"from A to B: {each}" for each in result.differences)]
        if plain := [item for item in session.items if uses(item, "benchmark")]:
            changes.append(f"{len(plain)} benchmark(s) do not use `measure`, and were not compared")
        lines = terminal.evidence(result.conclusion, changes) + terminal.doubts(result.conclusion)
        markdown.publish(markdown.summary(result.conclusion, lines), self._summary)
        self._lines = [*table.lines(result.conclusion), "", *lines]
        self._exit_code = result.conclusion.exit_code

    def _report(self, item: pytest.Item, result: Comparison, seconds: float) -> None:
        test = name_of(item)
        judged = [each for each in result.conclusion.judgements if each.row.test == test]
        failed = [each for verdict in PROPERTIES for each in judged if each.verdict is verdict]
        outcome: Any = "passed"
        text: Any = None
        if test in result.failures:
            outcome, text = "failed", result.failures[test]
            item.user_properties.append(("gcsperf", "broken"))
        elif failed:
            outcome = "failed"
            text = "\n".join(line for each in failed for line in terminal.explain(each))
            item.user_properties.append(("gcsperf", PROPERTIES[failed[0].verdict]))
        elif not judged:
            outcome, text = "skipped", (str(item.path), 1, f"{self._side.source} does not have it")
        self._failed_verdicts += len(failed[:1])
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        common: tuple[str, Any, Any] = item.nodeid, item.location, dict.fromkeys(item.keywords, 1)
        for report in (
            pytest.TestReport(*common, "passed", None, "setup"),
            pytest.TestReport(*common, outcome, text, "call", duration=seconds),
            pytest.TestReport(*common, "passed", None, "teardown"),
        ):
            report.user_properties = list(item.user_properties)
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if refusal := session.config.stash.get(PLAN, Plan()).refusal:
            markdown.publish(markdown.refusal(UsageError(refusal)), self._summary)
        is_ours = session.testsfailed == self._failed_verdicts
        if self._lines and is_ours and session.exitstatus != pytest.ExitCode.INTERRUPTED:
            session.exitstatus = self._exit_code

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        closing.write_section(terminalreporter, self._lines)
