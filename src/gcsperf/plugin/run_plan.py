"""Plans the run at collection: leaves out what does not apply, refuses what cannot be judged."""

from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import pytest
from msgspec import Struct
from msgspec.structs import replace

from gcsperf.base import processes
from gcsperf.base.errors import UsageError
from gcsperf.declarations import needs
from gcsperf.gate import preflight
from gcsperf.gate.results import work
from gcsperf.gate.results.record import COMMAND
from gcsperf.gate.results.run import Run
from gcsperf.measure.backends.access import check_readable
from gcsperf.measure.ranks.accelerators import Accelerators
from gcsperf.plugin import advice, benchmark_plugin, growth_runs, variants
from gcsperf.plugin import items as tests
from gcsperf.plugin.configuration import CONFIGURATION, is_dry, is_worker
from gcsperf.plugin.items import MEASURE, block_of, name_of, uses
from gcsperf.plugin.resources import RESOURCES


class Plan(Struct, frozen=True):
    """Holds what collection found."""

    tests: tuple[str, ...] = ()
    profile: dict[str, str] = {}
    """What the user set in the selected workloads."""
    gone: tuple[str, ...] = ()
    """Baseline rows whose test is not in the code any more."""
    inapplicable: dict[str, str] = {}
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """What holds on every such run, such as which tests do not apply."""
    refusal: str = ""
    skipped_files: tuple[str, ...] = ()
    """The files that skipped themselves on import."""


_SKIPPED_FILES = pytest.StashKey[list[str]]()
PLAN = pytest.StashKey[Plan]()


def planned_run(config: pytest.Config) -> Run:
    """Returns the record of this run, as yet without rows."""
    run = config.stash[CONFIGURATION].run
    plan = config.stash.get(PLAN, Plan())
    return replace(run, profile=run.profile | plan.profile)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if report.skipped:
        collector.config.stash.setdefault(_SKIPPED_FILES, []).append(collector.nodeid)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(
    session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, None, None]:
    configuration = config.stash[CONFIGURATION]
    hosts = config.stash[RESOURCES].hosts
    collected = list(items)
    try:
        with hosts.checking():
            yield  # After -k, so that only what would run is checked.
            inapplicable = _leave_out(config, items)
        selected = [item for item in items if block_of(item)]
        config.stash[PLAN] = _plan(config, collected, selected, inapplicable)
        with hosts.checking():
            # A collection error is the better explanation.
            if any(hosts.gather(session.testsfailed, int)) or is_dry(config):
                return
            config.hook.pytest_gcsperf_collected(config=config, items=items)
            _check_tests(config, selected)
            _require_the_option_for_saved_tests(config, items)
            check_comparison(config, selected)
        is_measuring = not (config.option.benchmark_skip or configuration.options.against)
        measuring = [item for item in selected if block_of(item) == MEASURE]
        if is_measuring and any(uses(item, "bucket") for item in measuring):
            config.hook.pytest_gcsperf_opening(config=config)
            with hosts.checking():
                if _find_the_buckets_type(config):
                    inapplicable |= _leave_out(config, items)
                    selected = [item for item in selected if item in items]
                    config.stash[PLAN] = _plan(config, collected, selected, inapplicable)
                    _check_tests(config, selected)
                _check_store(config, selected)
    except UsageError as error:
        config.stash[PLAN] = Plan(refusal=str(error))
        if not is_worker(config):  # Raised on a worker, it would be an internal error.
            raise pytest.UsageError(str(error)) from None
        items.clear()


def _leave_out(config: pytest.Config, items: list[pytest.Item]) -> dict[str, str]:
    """Deselects unwanted tests and those that do not apply. Returns the reasons for the latter."""
    left_out = []
    inapplicable = {}
    named = {(config.invocation_params.dir / a.partition("::")[0]).resolve() for a in config.args}
    for item in items:
        reason = variants.why_not(item)
        if workload := tests.workload_of(item):
            case = tests.case_of(item, workload)
            is_named = item.path.resolve() in named
            is_wanted = not workload.is_optional or case.options.suite == "all" or is_named
            if not is_wanted or (workload.selects and not workload.selects(case)):
                left_out.append(item)
                continue
            reason = reason or needs.why_not(workload, tests.client_of(item), case)
        if reason:
            inapplicable[name_of(item)] = reason
            left_out.append(item)
    config.hook.pytest_deselected(items=left_out)
    gone = set(left_out)
    items[:] = [item for item in items if item not in gone]
    return inapplicable


def _find_the_buckets_type(config: pytest.Config) -> bool:
    """Records the type of a bucket that the run did not make. Returns False for any other."""
    options = config.stash[CONFIGURATION].options
    resources = config.stash[RESOURCES]
    if options.backend != "gcs" and not options.endpoint and resources.hosts.place.size == 1:
        return False
    found = config.stash[variants.FIXED_TYPE] = resources.backend().bucket_type.name
    if options.bucket_type not in (None, found):
        other = "start the store with that option" if options.is_local else "name such a bucket"
        raise UsageError(
            f"--perf-bucket-type={options.bucket_type}, but the bucket's type is {found}; "
            f"drop the option, or {other}"
        )
    return True


def _plan(
    config: pytest.Config,
    collected: Sequence[pytest.Item],
    selected: Sequence[pytest.Item],
    inapplicable: dict[str, str],
) -> Plan:
    known = config.stash[CONFIGURATION]
    names = tuple(map(name_of, selected))
    read = {workload.name for item in selected for workload in tests.workloads_read_by(item)}
    used = [own for name, own in known.settings.items() if name in read]
    profile = {key: value for own in used for key, value in own.profile.items()}
    unused = {given for own in known.settings.values() for given in own.assigned.values()}
    unused.difference_update(*(own.assigned.values() for own in used))
    warnings = tuple(
        f"{given.source} {given.name} has no effect: no selected test has that setting"
        for source in known.options.assignments[1:]  # The project's own table serves every run.
        for given in source
        if given in unused
    )
    reasons = list(inapplicable.values())
    notes = [f"{reasons.count(why)} test(s) do not apply here: {why}" for why in reasons]
    notes += _workarounds(selected)

    existing = {name_of(item) for item in collected}
    benchmarks = {name_of(item) for item in collected if uses(item, "benchmark")}
    files = {item.path.resolve() for item in selected}
    gone = tuple(
        each.row.name
        for each in known.baselines.expected(known.run.profile | profile)
        if each.row.test not in (existing if each.row.is_ordinary_test else benchmarks)
        # Under a filter, the tests that need a shared row may only have been left out.
        and _is_covered(config, each.row.file, set() if each.row.is_shared else files)
    )
    skipped = tuple(config.stash.get(_SKIPPED_FILES, ()))
    return Plan(names, profile, gone, inapplicable, warnings, tuple(notes), skipped_files=skipped)


def _workarounds(selected: Sequence[pytest.Item]) -> Iterator[str]:
    """Yields a note on the workarounds in use, since each changes the code under test."""
    clients = {client.name: client for client in map(tests.client_of, selected) if client}
    for client in clients.values():
        names = [each.name for each in client.needed_workarounds() if not each.is_for_emulators]
        if names:
            yield f"{client.name} is measured with the workaround(s) {', '.join(names)}"


def _is_covered(config: pytest.Config, file: str, files_with_tests: set[Path]) -> bool:
    """Returns whether this run would have a test of `file`, had the test not been removed."""
    if file == COMMAND or config.option.perf_command:
        return False
    path = (config.rootpath / file).resolve()
    installed = tests.suite_folder() / path.name
    if file.startswith(f"{tests.SUITE}/") and installed.exists() and not path.exists():
        path = installed
    option = config.option
    filters = (option.keyword, option.markexpr, option.deselect, option.ignore, option.ignore_glob)
    if getattr(option, "lf", False) or (any(filters) and path not in files_with_tests):
        return False
    roots = [(config.invocation_params.dir / a).resolve() for a in config.args if "::" not in a]
    return any(path.is_relative_to(root) for root in roots)


def _check_tests(config: pytest.Config, selected: Sequence[pytest.Item]) -> None:
    memory = processes.available_memory()
    devices = config.stash[CONFIGURATION].devices
    notes = [check_test(item, memory, devices) for item in selected]
    plan = config.stash[PLAN]
    config.stash[PLAN] = replace(
        plan, notes=tuple(dict.fromkeys([*plan.notes, *filter(None, notes)]))
    )


def check_test(item: pytest.Item, memory: int, devices: Accelerators) -> str | None:
    """Raises UsageError if the test cannot run as asked. May return a note for the summary."""
    known = item.config.stash[CONFIGURATION]
    tests.threshold_of(item, name_of(item))
    growth_runs.check(item)
    is_existing = block_of(item) != MEASURE
    benchmark_plugin.refuse_in_process_options(item, known.benchmark, is_existing)
    if is_existing and known.place.size > 1:
        raise UsageError(f"{item.name} does not use `measure`, and so cannot run under a launcher")
    for workload in tests.workloads_read_by(item):
        if refusal := known.settings[workload.name].refusal:
            raise UsageError(refusal)
    if (client := tests.client_of(item)) and known.options.is_local and not client.environment:
        raise UsageError(
            f"the client {client.name} cannot be pointed at a local store, and would go to the "
            "real service; declare its `environment`, or use --perf-backend=gcs"
        )
    if not (own := tests.workload_of(item)):
        return None
    case = tests.case_of(item, own)
    needs.require_memory(name_of(item), own, case, memory, devices.memory)
    return own.check(case) if own.check else None


def _require_the_option_for_saved_tests(
    config: pytest.Config, items: Sequence[pytest.Item]
) -> None:
    known = config.stash[CONFIGURATION]
    if known.benchmark.compare and not (known.options.tests or known.benchmark.only):
        saved = known.baselines.of_tests(name_of(item) for item in items if not block_of(item))
        if tests := {stored.row.test for stored in saved if stored.row.is_ordinary_test}:
            raise UsageError(
                f"the baseline has {len(tests)} ordinary test(s), such as {min(tests)}, which "
                "would not be compared; add --perf-tests, or leave them out with --benchmark-only"
            )


def check_comparison(config: pytest.Config, selected: Sequence[pytest.Item]) -> None:
    known = config.stash[CONFIGURATION]
    benchmark = known.benchmark
    options = known.options
    if (benchmark.compare or benchmark.save) and not selected:
        why = "".join(f" ({note})" for note in config.stash[PLAN].notes[-1:])
        hint = "" if options.tests or why else "; to gate ordinary tests, add --perf-tests"
        raise UsageError(
            f"no benchmark is selected{why}, so nothing could be compared or saved{hint}"
        )
    if benchmark.compare:
        own = {
            # A test that is grown has the settings of its largest size in its work.
            name_of(item): {}
            if growth_runs.plan_of(item)
            else work.describe(tests.own_work(item), {}, options)[0]
            for item in selected
        }
        if outdated := preflight.outdated(known.run, known.baselines, own):
            raise UsageError(advice.for_outdated_baselines(config, outdated))
        timings_for = "--benchmark-compare-fail" if benchmark.checks else ""
        if options.gate == "strict" and options.wants_timings:
            timings_for = "--perf-gate=strict"
        if refusal := preflight.refusal(known.run, known.baselines, own, timings_for):
            raise UsageError(refusal)


def _check_store(config: pytest.Config, selected: Sequence[pytest.Item]) -> None:
    known = config.stash[CONFIGURATION]
    backend = config.stash[RESOURCES].backend()
    folders = set()
    for item in selected:
        for workload in tests.workloads_read_by(item):
            folders.update(known.settings[workload.name].folders)
            if workload.check_store:
                workload.check_store(tests.case_of(item, workload), backend)
    for folder in folders:
        check_readable(backend.admin, folder)
