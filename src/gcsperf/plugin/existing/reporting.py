"""Turns what a test did in another process into this pytest's reports."""

import builtins
import sys
import warnings
from typing import NamedTuple

import pytest

from gcsperf.base.errors import WorkloadError
from gcsperf.plugin import item_results, items
from gcsperf.plugin.existing.alone import SharedRow
from gcsperf.plugin.existing.session import Reports, keeps_from_passing


class Done(NamedTuple):
    """Holds a finished test and its reports."""

    item: pytest.Item
    reports: list[pytest.TestReport]


def decode(item: pytest.Item, reports: Reports) -> list[pytest.TestReport]:
    from_data = item.config.hook.pytest_report_from_serializable
    decoded = [from_data(config=item.config, data=dict(each)) for each in reports]
    for report in decoded:
        report.nodeid = item.nodeid
    return decoded


def send(done: Done) -> None:
    """Tells pytest how a test went, as if it had run here."""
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


def with_verdict(
    item: pytest.Item, reports: list[pytest.TestReport], fields: dict[str, object]
) -> list[pytest.TestReport]:
    """Returns a test's reports, in which a bad verdict has failed its call."""
    failure = "" if isinstance(item, SharedRow) else item_results.judge(item, fields)
    for report in reports:
        if failure and report.when == "call":
            report.outcome = "failed"
            report.longrepr = failure
    return reports


def of_a_crash(item: pytest.Item, error: WorkloadError) -> list[pytest.TestReport]:
    return items.reports_of(item, "failed", str(error).replace("rank 0", "its process"))


def have_passed(reports: list[pytest.TestReport]) -> bool:
    return not any(map(keeps_from_passing, reports))
