"""Runs a test once at each size of its plan, for `perf_scale` and for `gcsperf scale`.

Each run has fresh fixtures, which see the ranks and settings of that size.
"""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

import pytest
from _pytest.runner import runtestprotocol

from gcsperf.base import parsing
from gcsperf.base.errors import UsageError
from gcsperf.declarations import settings
from gcsperf.declarations.options import Assignment
from gcsperf.gate.results.record import Row, TrialRecord
from gcsperf.plugin import items
from gcsperf.plugin.configuration import CONFIGURATION, Configuration
from gcsperf.plugin.variants import SCALE
from gcsperf.studies.scaling.checking import Progress
from gcsperf.studies.scaling.plan import RANKS, Axis, Plan, Size
from gcsperf.studies.scaling.points import Point

COMMAND_PLAN = pytest.StashKey[Plan]()
"""The key of the plan that every test has under `gcsperf scale`."""


@dataclass
class Study:
    """Holds one test's runs so far. A trial is one run at each size."""

    plan: Plan
    size: Size
    """The size of the run under way."""
    points: list[Point] = field(default_factory=list)
    """The points of the trial under way, in the order in which they were taken."""
    progress: Progress | None = None
    """Under `gcsperf scale`, how far the checks of the fit have got."""
    trials: list[TrialRecord] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    wants_another_run: bool = False
    refusal: str = ""
    """Why the test cannot be grown, if it cannot."""


STUDY = pytest.StashKey[Study]()


def plan_of(item: pytest.Item) -> Plan | None:
    if COMMAND_PLAN in item.config.stash:
        return item.config.stash[COMMAND_PLAN]
    marker = item.get_closest_marker(SCALE)
    if not (marker and items.params_of(item).get(SCALE)):
        return None

    def parse(_: str) -> Plan:
        try:
            return _marked_plan(*marker.args, **marker.kwargs)
        except TypeError:
            raise ValueError("write ranks=(2, 4, 8), to=1024") from None

    return parsing.parse_value(parse, marker.kwargs, f"{item.name}: {SCALE}")


def _marked_plan(ranks: tuple[int, ...] = (2, 4, 8), to: int = 1024, grow: str = "") -> Plan:
    return Plan((*map(Axis.parse, grow.split()), Axis.of(RANKS, ranks, to)))


def check(item: pytest.Item) -> None:
    """Checks that the test can be configured at each size of its plan, before anything runs."""
    if plan := plan_of(item):
        for size in plan.sizes:
            _configuration_at(item, size)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    plan = plan_of(item)
    if plan is None:
        return None
    study = item.stash[STUDY] = Study(plan, plan.sizes[0])
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    while True:
        study.wants_another_run = False
        with _sized(item, study.size):
            reports = runtestprotocol(item, log=False, nextitem=nextitem)
        if not (study.wants_another_run and all(report.passed for report in reports)):
            break
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@contextlib.contextmanager
def _sized(item: pytest.Item, size: Size) -> Iterator[None]:
    stash = item.config.stash
    params = item.callspec.params if hasattr(item, "callspec") else {}
    usual_params = dict(params)
    usual = stash[CONFIGURATION]
    stash[CONFIGURATION] = _configuration_at(item, size)
    params.update({name: value for name, value in size.items() if name in params and name != RANKS})
    try:
        yield
    finally:
        params.update(usual_params)
        stash[CONFIGURATION] = usual


def _configuration_at(item: pytest.Item, size: Size) -> Configuration:
    known = item.config.stash[CONFIGURATION]
    names = [name for name in size if name != RANKS and name not in items.params_of(item)]
    read = items.workloads_read_by(item)
    own = [setting for workload in read for setting in settings.declared(workload)]
    grown = []
    for name in names:
        keys = [setting.key for setting in own if name in (setting.key, setting.field.name)]
        if not keys:
            choices = [*(setting.field.name for setting in own), *items.params_of(item), RANKS]
            raise UsageError(
                f"{item.name} has no setting or parameter {name} to grow; "
                f"{parsing.suggest(name, choices)}"
            )
        grown += [Assignment(key, str(size[name]), "--grow") for key in keys]
    options = dataclasses.replace(
        known.options, assignments=(*known.options.assignments, tuple(grown))
    )
    resolved = settings.resolve(known.catalog.workloads.values(), options, os.environ)
    return dataclasses.replace(known, settings=resolved, ranks=int(size.get(RANKS, known.ranks)))
