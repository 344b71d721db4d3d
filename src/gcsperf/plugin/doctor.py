"""Implements `gcsperf doctor`: a run that collects tests, makes each check and measures nothing."""

import contextlib
from collections.abc import Iterator, Sequence

import pytest

from gcsperf.base import processes, units
from gcsperf.base.errors import COULD_NOT_JUDGE, UsageError, WorkloadError
from gcsperf.declarations.workload import Traffic
from gcsperf.gate.constants import BASELINE_TRIALS
from gcsperf.gate.effort import PORTABLE_BASELINE_TRIALS
from gcsperf.measure.backends import access, buckets, gcs
from gcsperf.measure.backends.buckets import Check
from gcsperf.measure.backends.lease import RUNS
from gcsperf.plugin import items as tests
from gcsperf.plugin.configuration import CONFIGURATION, Configuration
from gcsperf.plugin.resources import RESOURCES
from gcsperf.plugin.run_plan import PLAN, check_comparison, check_test
from gcsperf.report.text import wrap
from gcsperf.service import costs
from gcsperf.service.costs import CostModel

_HAS_FAILED = pytest.StashKey[bool]()
SECONDS_TO_START = 2  # For a trial to start its ranks and build their state.


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool | None:
    if session.testsfailed:  # pytest is about to end with the collection error.
        return None
    config = session.config
    selected = [item for item in session.items if tests.block_of(item)]
    known = config.stash[CONFIGURATION]
    checks = [_devices(known), *_tests(config, selected), *_store(config, selected)]
    plan = config.stash[PLAN]
    checks += [Check("warning", note) for note in (*plan.warnings, *plan.notes)]
    checks.append(Check("ok", _estimate(known, selected)))
    reporter = config.pluginmanager.getplugin("terminalreporter")
    for check in dict.fromkeys(checks):
        first, *rest = wrap([check.text], indent=9)
        reporter.write_line("\n".join([f"{check.level:<9}{first.lstrip()}", *rest]))
    config.stash[_HAS_FAILED] = any(check.level == "FAILED" for check in checks)
    return True


def pytest_sessionfinish(session: pytest.Session) -> None:
    if session.config.stash.get(_HAS_FAILED, False):
        session.exitstatus = COULD_NOT_JUDGE


def _devices(known: Configuration) -> Check:
    if known.device_fault:
        return Check("FAILED", known.device_fault)
    on = f"{known.devices.count} x {known.devices.model}" if known.devices.count else "the CPU"
    return Check("ok", f"{known.ranks} rank(s) on {on}")


def _tests(config: pytest.Config, selected: Sequence[pytest.Item]) -> Iterator[Check]:
    available = processes.available_memory()
    failed = set()
    for item in selected:
        try:
            check_test(item, available, config.stash[CONFIGURATION].devices)
        except UsageError as error:
            if item.path not in failed:  # Its other variants would say the same.
                yield Check("FAILED", str(error))
            failed.add(item.path)
    if not failed:
        yield Check("ok", f"{len(selected)} test(s) fit in {units.size(available)} of free memory")
    try:
        check_comparison(config, selected)
    except UsageError as error:
        yield Check("FAILED", str(error))


def _store(config: pytest.Config, selected: Sequence[pytest.Item]) -> Iterator[Check]:
    known = config.stash[CONFIGURATION]
    options = known.options
    try:
        if options.backend != "gcs":
            yield Check(
                "ok", f"the store answers at {config.stash[RESOURCES].backend().admin.endpoint}"
            )
            return
        base = gcs.bucket_of(options)
        admin, *_ = gcs.connect(options)
        with contextlib.closing(admin):
            if not admin.is_anonymous:
                yield Check("ok", "Application Default Credentials gave a token")
            yield from buckets.inspect(admin, base / RUNS)
            for item in selected:
                for workload in tests.workloads_read_by(item):
                    for folder in known.settings[workload.name].folders:
                        access.check_readable(admin, folder)
    except (UsageError, WorkloadError) as error:
        yield Check("FAILED", str(error))


def _estimate(known: Configuration, selected: Sequence[pytest.Item]) -> str:
    options = known.options
    benchmark = known.benchmark
    portable, timing = (PORTABLE_BASELINE_TRIALS, BASELINE_TRIALS) if benchmark.save else (1, 1)
    timing = timing if options.wants_timings else 0
    is_real = options.backend == "gcs"
    network = CostModel.of("gcs") if is_real else CostModel(options.shaped_network)
    total = Traffic()
    seconds = 0.0
    unknown = 0
    for item in selected:
        workload = tests.workload_of(item)
        if not (workload and workload.traffic):
            unknown += 1
            continue
        one = workload.traffic(tests.case_of(item, workload))
        timed_rounds = timing * (known.settings[workload.name].rounds + 1)
        rounds = 2 * portable + timed_rounds
        total += one * rounds
        waited = rounds if options.backend == "gcs" else timed_rounds
        seconds += (portable + timing) * SECONDS_TO_START + waited * one.in_series(network)
    text = f"estimate: {max(seconds / 60, 1):.0f} min if no request overlaps another"
    if options.backend == "gcs":
        cost = network.dollars({"upload": total.writes, "download": total.reads})
        text += (
            f", and ${cost:.2f} in requests; it reads {total.bytes_down / 1e9:.1f} GB, which costs "
            f"${total.bytes_down * costs.EGRESS_PRICE:.2f} more from outside Google Cloud"
        )
    return text + (f"; {unknown} test(s) declare no traffic, and are left out" if unknown else "")
