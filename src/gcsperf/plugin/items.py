"""Reads facts from a collected test, such as its name, workload, client and threshold."""

import functools
import importlib.util
import inspect
from pathlib import Path
from typing import Any

import pytest

from gcsperf.base import parsing
from gcsperf.declarations.client import Client
from gcsperf.declarations.options import Options
from gcsperf.declarations.workload import Case, Workload
from gcsperf.gate.results.record import BENCHMARK, BLOCK, COMMAND, TEST
from gcsperf.gate.results.work import BUCKET_TYPE, FAULTS
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.plugin.variants import options_of
from gcsperf.service.bucket_types import FLAT
from gcsperf.studies.script import Script

SUITE = "perf"
MEASURE = "measure"
SET_UP = pytest.StashKey[dict[str, Any]]()
"""The key of the `benchmark` and `measure` fixtures that a test has received so far.

They are recorded however the test asked for them.
"""


@functools.cache
def suite_folder() -> Path:
    """Returns the folder that holds the shipped suite's tests."""
    spec = importlib.util.find_spec("gcsperf.perf")
    assert spec is not None
    return Path(str(spec.origin)).resolve().parent


@functools.cache
def _folder_of(file: Path) -> Path:
    return file.resolve().parent


def is_in_the_suite(item: pytest.Item) -> bool:
    return _folder_of(item.path) == suite_folder()


def name_of(item: pytest.Item) -> str:
    """Returns a test's name, which is normally its node id.

    The shipped suite's tests get a name that is the same wherever the suite is installed.
    """
    if command := item.config.option.perf_command:
        return f"{COMMAND}::{Script.parse(command).name}"
    if is_in_the_suite(item):
        return f"{SUITE}/{item.path.name}::{item.nodeid.partition('::')[2]}"
    return item.nodeid


def uses(item: pytest.Item, fixture: str) -> bool:
    """Returns whether a test uses a fixture.

    The fixture may be an argument of the test or of its other fixtures, or be requested through
    `request.getfixturevalue`.
    """
    if fixture in getattr(item, "fixturenames", ()) or fixture in item.stash.get(SET_UP, {}):
        return True
    asked_for = _names_beside_getfixturevalue(item)
    return fixture in asked_for or (fixture == "benchmark" and "measure" in asked_for)


def uses_ours(item: pytest.Item) -> bool:
    """Returns whether a test uses a fixture of gcsperf's, and not one of its own by that name."""
    definitions = item._fixtureinfo.name2fixturedefs if isinstance(item, pytest.Function) else {}
    is_ours = (each[-1].func.__module__.startswith("gcsperf.") for each in definitions.values())
    return any(is_ours) or ("measure" not in definitions and uses(item, "measure"))


def block_of(item: pytest.Item) -> str:
    """Returns what is to be measured of a test: MEASURE, BENCHMARK or TEST. Empty for nothing."""
    if uses(item, "benchmark"):
        return MEASURE if uses(item, "measure") and uses_ours(item) else BENCHMARK
    return (
        TEST
        if item.config.stash[CONFIGURATION].gates_ordinary_tests and not uses_ours(item)
        else ""
    )


def _names_beside_getfixturevalue(item: pytest.Item) -> set[str]:
    """Returns the strings that a test or its fixtures might pass to `getfixturevalue`.

    Before a test has run, only its code can tell which fixtures it will ask for.
    """
    if not isinstance(item, pytest.Function) or "request" not in item.fixturenames:
        return set()
    fixtures = (each[-1].func for each in item._fixtureinfo.name2fixturedefs.values())
    names = set()
    for function in (item.function, *fixtures):
        code = getattr(inspect.unwrap(function), "__code__", None)
        if code and "getfixturevalue" in code.co_names:
            values = (*code.co_consts, *params_of(item).values())
            names |= {value for value in values if isinstance(value, str)}
    return names


def params_of(item: pytest.Item) -> dict[str, Any]:
    return dict(item.callspec.params) if hasattr(item, "callspec") else {}


def workload_of(item: pytest.Item) -> Workload | None:
    """Returns the workload that a test's `workload` marker names, if it has one."""
    if marker := item.get_closest_marker("workload"):
        return item.config.stash[CONFIGURATION].catalog.workload("".join(map(str, marker.args)))
    return None


def workloads_read_by(item: pytest.Item) -> list[Workload]:
    """Returns a test's own workload, and any whose settings reach it through a fixture."""
    own = workload_of(item)
    declared = item.config.stash[CONFIGURATION].catalog.workloads
    fixtures = getattr(item, "fixturenames", ())
    return [w for w in declared.values() if w is own or {*w.fixtures} & {*fixtures}]


def client_of(item: pytest.Item) -> Client | None:
    """Returns the client that the `client` parameter of a workload's test names, if any."""
    name = params_of(item).get("client") if workload_of(item) else None
    return None if name is None else item.config.stash[CONFIGURATION].catalog.client(str(name))


def case_of(item: pytest.Item, workload: Workload) -> Case:
    """Returns the description of this test that the workload's callbacks receive."""
    known = item.config.stash[CONFIGURATION]
    settings = known.settings[workload.name].values
    place = known.place
    return Case(
        settings, params_of(item), options_of(item), known.ranks, place.hosts, place.size > 1
    )


def own_work(item: pytest.Item) -> dict[str, Any]:
    """Returns the part of a test's work identity that is known before it runs."""
    known = item.config.stash[CONFIGURATION]
    work: dict[str, Any] = {}
    if is_existing := block_of(item) in (BENCHMARK, TEST):
        work[BLOCK] = block_of(item)
    if is_existing or "bucket" in getattr(item, "fixturenames", ()):
        work |= store_in_the_work(options_of(item), is_existing)
    if workload := workload_of(item):
        work["settings"] = known.settings[workload.name].values
    return work


def store_in_the_work(options: Options, is_existing: bool) -> dict[str, Any]:
    """Returns the part of a work identity that says which store a test had, and on which day."""
    # Existing tests name their own buckets, which only the embedded store makes on demand.
    is_replaced = is_existing and options.backend == "fake-gcs"
    work = {
        "backend": "embedded" if is_replaced else options.store,
        "network": str(options.shaped_network),
    }
    # A flat bucket's type is left out, so that its work identity still matches older runs.
    if options.bucket_kind is not FLAT:
        work[BUCKET_TYPE] = options.bucket_kind.name
    if options.faults:
        work[FAULTS] = str(options.faults)
    return work


def threshold_of(item: pytest.Item, row: str) -> float | None:
    """Returns the threshold that the user set for a row, by marker or by option, if any."""
    marked = None
    if marker := item.get_closest_marker("perf_threshold"):
        value = marker.args[0] if marker.args else ""
        marked = parsing.parse_value(parsing.threshold, value, f"{item.name}: perf_threshold")
    return item.config.stash[CONFIGURATION].options.threshold_for(row, marked)


def failure_message(report: pytest.TestReport) -> str:
    """Returns the message that says why a test failed."""
    crash = getattr(report.longrepr, "reprcrash", None)
    cause = str(crash.message if crash else report.longreprtext).removeprefix("Failed: ")
    return cause.encode(errors="backslashreplace").decode()


def reports_of(
    item: pytest.Item, outcome: Any, text: Any = None, seconds: float = 0
) -> list[pytest.TestReport]:
    """Returns the reports of a test that did not run here, and whose call had that outcome."""
    common: tuple[str, Any, Any] = item.nodeid, item.location, dict.fromkeys(item.keywords, 1)
    return [
        pytest.TestReport(*common, "passed", None, "setup"),
        pytest.TestReport(*common, outcome, text, "call", duration=seconds),
        pytest.TestReport(*common, "passed", None, "teardown"),
    ]
