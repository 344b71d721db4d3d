"""Implements --perf-against: two other pytests take turns, and this one reports their verdicts."""

import dataclasses
import time
from collections.abc import Generator
from typing import Any

import pytest

from gcsperf.base.errors import UsageError, WorkloadError
from gcsperf.gate.verdicts import Judgement
from gcsperf.plugin import causes, status
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.plugin.items import name_of, reports_of, uses
from gcsperf.plugin.run_plan import PLAN, Plan
from gcsperf.plugin.steered import turns
from gcsperf.report import reasons, terminal
from gcsperf.report.ending import Ending
from gcsperf.report.text import some_of
from gcsperf.studies.sides import alternation, git, unreached
from gcsperf.studies.sides.alternation import SideBySide
from gcsperf.studies.sides.side import Side

MOST_FUNCTIONS = 20


class Against:
    """Holds the hooks that run the two sides in place of this session's benchmarks."""

    def __init__(self, config: pytest.Config, ref: str) -> None:
        turns.check_options(config)
        self._side = Side("A", ref=ref, commit=git.require_commit(ref))
        self._summary = config.stash[CONFIGURATION].options.summary
        self._status = status.Status()
        self._ending: Ending | None = None
        self._failed: dict[str, Judgement] = {}
        config.pluginmanager.register(self._status)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        ours = [item for item in session.items if uses(item, "benchmark")]
        session.items[:] = [item for item in session.items if not uses(item, "benchmark")]
        if session.testsfailed and not session.config.option.continue_on_collection_errors:
            return (yield)
        try:
            ending = self._compare(session, ours)
        except (UsageError, WorkloadError) as error:
            ending = Ending.of_error(error)
        self._ending = ending.published(self._summary)
        # pytest would take a benchmark that has failed for an error in collecting.
        session.config.option.continue_on_collection_errors = True
        return (yield)  # The other tests run for their own results.

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Fails an ordinary test whose verdict is bad."""
        failed = self._failed.get(report.nodeid)
        if failed and report.when == "call" and report.passed:
            report.outcome = "failed"
            report.longrepr = "\n".join(reasons.in_brief(failed))
            report.user_properties.append(
                (status.PROPERTY, status.FAILING_VERDICTS[failed.verdict])
            )

    def _compare(self, session: pytest.Session, ours: list[pytest.Item]) -> Ending:
        arguments = list(map(str, session.config.invocation_params.args))
        began = time.monotonic()
        result = alternation.compare(self._side, Side("B"), arguments)
        for item in ours:
            _report(item, result, (time.monotonic() - began) / len(ours))
        changes = terminal.of_two_sides(result)
        bad = (each for kind in status.FAILING_VERDICTS for each in result.conclusion.having(kind))
        self._failed = {each.row.test: each for each in bad}
        touched = git.changed_lines(self._side.commit)
        if result.ran and (unseen := unreached.changed_functions(touched, result.ran)):
            changes.append(
                f"no measured block ran {len(unseen)} changed function(s), so the verdicts say "
                f"nothing of them: {some_of(unseen, MOST_FUNCTIONS)}"
            )
        node_ids = {name_of(item): item.nodeid for item in (*ours, *session.items)}
        found = causes.find(session.config, result.conclusion, node_ids, self._side.commit)
        judgements = [
            dataclasses.replace(each, row=causes.given_to(each.row, found))
            for each in result.conclusion.judgements
        ]
        conclusion = dataclasses.replace(result.conclusion, judgements=judgements)
        status.fail_for_shared_rows(session, conclusion)
        return Ending.of(conclusion, changes, is_verbose=session.config.get_verbosity() > 0)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if refusal := session.config.stash.get(PLAN, Plan()).refusal:
            Ending.of_error(UsageError(refusal)).published(self._summary)
        if self._ending:
            others = self._status.apart_from_verdicts(session)
            session.exitstatus = others or self._ending.exit_code

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        status.write_section(terminalreporter, self._ending.lines if self._ending else ())


def _report(item: pytest.Item, result: SideBySide, seconds: float) -> None:
    """Tells pytest how a test went, as if it had run here."""
    test = name_of(item)
    judged = [each for each in result.conclusion.judgements if each.row.test == test]
    failed = [
        each for verdict in status.FAILING_VERDICTS for each in judged if each.verdict is verdict
    ]
    outcome: Any = "passed"
    text: Any = None
    if test in result.failures:
        outcome = "failed"
        text = result.failures[test]
        item.user_properties.append((status.PROPERTY, status.BROKEN))
    elif failed:
        outcome = "failed"
        text = "\n".join(line for each in failed for line in reasons.in_brief(each))
        item.user_properties.append((status.PROPERTY, status.FAILING_VERDICTS[failed[0].verdict]))
    elif not judged:
        outcome = "skipped"
        text = (str(item.path), 1, "it is not measured on both sides")
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for report in reports_of(item, outcome, text, seconds):
        report.user_properties = list(item.user_properties)
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
