"""Separates pytest's own exit status from the gate's verdicts, and prints gcsperf's section."""

from collections.abc import Sequence
from typing import Any

import pytest

from gcsperf.base.errors import FAILED, PASSED
from gcsperf.gate.conclusion import Conclusion
from gcsperf.gate.outcomes import Verdict
from gcsperf.report import reasons, terminal
from gcsperf.studies.sides.provenance import SAME_CODE

PROPERTY = "gcsperf"
"""The name of the JUnit property whose value says why a test failed."""
BROKEN = "broken"
FAILING_VERDICTS = {Verdict.REGRESSED: "regression", Verdict.UNJUDGED: "unjudged"}

_RED = ("REGRESSED", "UNJUDGED", "ACCEPTED", "CANNOT JUDGE", SAME_CODE, terminal.IN_DOUBT)
_YELLOW = ("inconclusive", "missing")


class Status:
    """Tracks whether tests failed because of a verdict or for another reason.

    A bad verdict fails its test so that it reaches JUnit, but the conclusion sets the exit code.
    """

    def __init__(self) -> None:
        self._has_failed_verdict = False
        self._has_other_failure = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            cause = dict(report.user_properties).get(PROPERTY)
            is_verdict = report.when == "call" and cause in FAILING_VERDICTS.values()
            self._has_failed_verdict |= is_verdict
            if is_verdict:  # gcsperf's section tells of it, so pytest's list of failures need not.
                report._pdbshown = True  # type: ignore[attr-defined]
            self._has_other_failure |= not is_verdict

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._has_other_failure |= report.failed

    def apart_from_verdicts(self, session: pytest.Session) -> int:
        """Returns the exit status that pytest would have if no verdict had failed a test."""
        is_explained = self._has_failed_verdict and not self._has_other_failure
        return PASSED if session.exitstatus == FAILED and is_explained else int(session.exitstatus)


def fail_for_shared_rows(session: pytest.Session, conclusion: Conclusion) -> None:
    """Reports each red row that is no test's as a test that failed, so that it reaches JUnit."""
    for verdict, word in FAILING_VERDICTS.items():
        for judgement in (each for each in conclusion.having(verdict) if each.row.is_shared):
            row = judgement.row
            text = "\n".join(reasons.in_brief(judgement))
            place: tuple[str, Any, Any] = (row.name, (row.file, 0, row.short_name), {})
            for when, outcome in (("call", "failed"), ("teardown", "passed")):
                report = pytest.TestReport(*place, outcome, text if when == "call" else None, when)  # type: ignore[arg-type]
                report.user_properties = [(PROPERTY, word)]
                session.config.hook.pytest_runtest_logreport(report=report)


def write_section(reporter: pytest.TerminalReporter, lines: Sequence[str]) -> None:
    """Prints gcsperf's section of the summary, and colours the lines that need attention."""
    if any(lines):
        reporter.section("gcsperf")
        for line in lines:
            is_red = line.startswith(_RED) or line.endswith(_RED)
            is_yellow = line.startswith(_YELLOW) or line.endswith(_YELLOW)
            reporter.write_line(line, red=is_red, yellow=is_yellow)
