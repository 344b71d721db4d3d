"""Judges each test as it ends. A bad verdict fails the test itself, so that it reaches JUnit."""

from collections.abc import Generator, Sequence
from typing import Any

import msgspec
import pytest
from msgspec.structs import replace

from gcsperf.gate.conclusion import Conclusion, Events, conclude
from gcsperf.gate.results import reading, writing
from gcsperf.gate.results.record import Row
from gcsperf.plugin import benchmark_plugin, items
from gcsperf.plugin.configuration import CONFIGURATION, is_worker
from gcsperf.plugin.run_plan import planned_run
from gcsperf.plugin.status import BROKEN, FAILING_VERDICTS, PROPERTY
from gcsperf.report import reasons

ROWS = pytest.StashKey[list[Row]]()
VERSIONS = pytest.StashKey[dict[str, str]]()
WARNINGS = pytest.StashKey[list[str]]()
_RESULT = pytest.StashKey["Result"]()


class Result(msgspec.Struct, frozen=True):
    """Holds the result attached to a test's reports, which also reach xdist's controller."""

    test: str
    entries: list[dict[str, Any]] = []
    """The test's rows, in the form that a stored run has."""
    failure: str = ""
    """`regression` or `unjudged` if its verdict failed it, and `broken` if anything else did."""
    versions: dict[str, str] = {}
    """The versions of the distributions that the test's ranks imported."""
    warnings: list[str] = []
    why_not_gated: str = ""


def conclude_on(
    config: pytest.Config, rows: Sequence[Row], events: Events = Events(), **fields: Any
) -> Conclusion:
    known = config.stash[CONFIGURATION]
    run = replace(planned_run(config), rows=tuple(rows), **fields)
    references = known.baselines.references(rows) if known.benchmark.compare else None
    return conclude(run, references, events, known.options.gate == "strict", known.benchmark.checks)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    begin(item)


def begin(item: pytest.Item) -> None:
    """Clears a test's earlier result, so that a test that is run again starts afresh."""
    item.user_properties[:] = [each for each in item.user_properties if each[0] != PROPERTY]
    item.stash[_RESULT] = Result(items.name_of(item))
    item.stash[items.SET_UP] = {}
    if ROWS in item.stash:
        del item.stash[ROWS]


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> Generator[None, object, object]:
    value = yield
    if fixturedef.argname in ("benchmark", "measure"):
        request.node.stash.setdefault(items.SET_UP, {})[fixturedef.argname] = value
    return value


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield  # If the test fails, even after measuring, its rows go no further.
    benchmark = item.stash[items.SET_UP].get("benchmark")
    if benchmark is None or item.config.stash[CONFIGURATION].benchmark.disabled:
        return
    if benchmark.stats:  # Had collection shown this, it would have run in a process of its own.
        pytest.fail("gcsperf cannot find this benchmark; make `benchmark` an argument of it")
    if failure := judge(item, benchmark_plugin.set_by_the_test(benchmark)):
        pytest.fail(failure, pytrace=False)


def note_not_gated(item: pytest.Item, why: str) -> None:
    item.stash[_RESULT] = Result(items.name_of(item), why_not_gated=why)


def judge(item: pytest.Item, fields: dict[str, Any]) -> str:
    """Judges the rows in a test's stash, with these further fields. Returns why they fail it."""
    config = item.config
    rows = item.stash.get(ROWS, [])
    if not rows:
        return ""
    rows = [replace(row, benchmark_fields=row.benchmark_fields | fields) for row in rows]
    entries = [writing.jsonable(writing.encode_row(row)) for row in rows]
    # The rows are judged as the end of the run will read them, so that the two verdicts agree.
    conclusion = conclude_on(config, list(map(reading.decode_row, entries)))
    failed = [judgement for verdict in FAILING_VERDICTS for judgement in conclusion.having(verdict)]
    failure = FAILING_VERDICTS[failed[0].verdict] if failed else ""
    imported = item.stash.get(VERSIONS, {})
    warnings = item.stash.get(WARNINGS, [])
    item.stash[_RESULT] = Result(items.name_of(item), entries, failure, imported, warnings)
    if failed:
        return "\n".join(line for judgement in failed for line in reasons.in_brief(judgement))
    if any(judgement.is_suspect for judgement in conclusion.judgements):
        _retry_at_the_end(item)
    return ""


def _retry_at_the_end(item: pytest.Item) -> None:
    """Queues a test to run once more at the end, when the machine may no longer be busy."""
    queue = item.session.items
    # xdist's controller and the other hosts would not know of the retry.
    is_alone = not is_worker(item.config) and item.config.stash[CONFIGURATION].place.size == 1
    if is_alone and queue.count(item) == 1:
        queue.append(item)


@pytest.hookimpl(wrapper=True, tryfirst=True)  # Outermost, so that it sees what xfail has done.
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if items.block_of(item):
        attach_result(item, report)
    return report


def attach_result(item: pytest.Item, report: pytest.TestReport) -> None:
    """Puts the test's result on one of its reports."""
    result = item.stash.get(_RESULT, None) if report.when == "call" else None
    result = result or Result(items.name_of(item))
    if result.failure:  # An xfail mark excuses a test that breaks, and never a verdict.
        report.outcome = "failed"
        vars(report).pop("wasxfail", None)
    elif report.failed:
        result = Result(result.test, failure=BROKEN)
    if result.failure and (PROPERTY, result.failure) not in item.user_properties:
        item.user_properties.append((PROPERTY, result.failure))
    report.user_properties += [
        each for each in item.user_properties if each not in report.user_properties
    ]
    report.gcsperf = msgspec.to_builtins(result)  # type: ignore[attr-defined]
