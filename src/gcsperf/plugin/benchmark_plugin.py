"""Holds all the code that touches pytest-benchmark's internals.

This module's tests are the contract for what it relies on in those internals.
"""

import contextlib
import functools
import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
import pytest_benchmark
from pytest_benchmark.fixture import BenchmarkFixture
from pytest_benchmark.stats import Metadata, normalize_stats

from gcsperf.base.errors import UsageError
from gcsperf.gate.conclusion import Conclusion
from gcsperf.gate.results.record import Row
from gcsperf.gate.results.storage import DEFAULT_FOLDER
from gcsperf.gate.verdicts import Check

# These options control a loop inside the pytest process, but gcsperf's rounds run in other
# processes.
IN_PROCESS = (
    "timer",
    "cprofile",
    "cprofile-dump",
    "cprofile-loops",
    "cprofile-top",
    "calibration-precision",
    "confidence",
    "disable-gc",
    "max-time",
    "min-rounds",
    "min-time",
    "precision",
    "warmup",
    "warmup-iterations",
)
_DISPLAY = {"columns", "group-by", "histogram", "name", "sort", "time-unit", "verbose"}


@dataclass(frozen=True)
class BenchmarkOptions:
    """Holds pytest-benchmark's options, as the user gave them."""

    compare: bool | str
    checks: Sequence[Check]
    save: str | None
    autosave: str | None
    save_data: bool
    json: Path | None
    only: bool
    disabled: bool
    storage: Path
    given: frozenset[str]
    """The names of the `--benchmark-` options that the user gave, without that prefix."""

    @property
    def keeps_result(self) -> bool:
        return bool(self.save or self.autosave or self.json)


def take_over(config: pytest.Config) -> BenchmarkOptions:
    """Returns pytest-benchmark's options, and hides from it those that save and compare.

    This must run before pytest-benchmark reads its options.
    """
    if not config.pluginmanager.has_plugin("benchmark"):
        raise UsageError("gcsperf needs the pytest-benchmark plugin; drop `-p no:benchmark`")
    option = config.option
    words = [
        *config.getini("addopts"),
        *shlex.split(os.environ.get("PYTEST_ADDOPTS", "")),
        *config.invocation_params.args,
    ]
    flags = (str(word).partition("=")[0] for word in words)
    given = frozenset(f.removeprefix("--benchmark-") for f in flags if f.startswith("--benchmark-"))
    storage = config.rootpath / DEFAULT_FOLDER
    if "storage" in given:
        if "://" in (folder := option.benchmark_storage.removeprefix("file://")):
            raise UsageError("--benchmark-storage must be a folder: gcsperf keeps runs as files")
        storage = config.invocation_params.dir / folder
    if option.benchmark_compare == "":
        raise UsageError("--benchmark-compare= names no run; drop the `=` to use the baselines")
    options = BenchmarkOptions(
        compare=option.benchmark_compare or False,
        checks=[check.fails for check in option.benchmark_compare_fail or ()],
        save=option.benchmark_save,
        autosave=option.benchmark_autosave,
        save_data=option.benchmark_save_data,
        json=option.benchmark_json and config.invocation_params.dir / option.benchmark_json,
        only=option.benchmark_only,
        disabled=option.benchmark_disable and not option.benchmark_enable,
        storage=storage,
        given=given,
    )
    skips = option.benchmark_skip and not options.only
    if (options.disabled or skips) and (options.compare or options.save or options.only):
        off = "--benchmark-disable" if options.disabled else "--benchmark-skip"
        raise UsageError(f"{off} measures nothing, so nothing could be compared or saved; drop it")
    if options.checks and not options.compare:
        raise UsageError("--benchmark-compare-fail compares nothing without --benchmark-compare")
    # pytest-benchmark would create the storage folder at once, even in a run that saves nothing.
    option.benchmark_storage = str(config.rootpath)
    option.benchmark_compare = []
    option.benchmark_only = False
    option.benchmark_skip = skips
    for name in ("compare_fail", "save", "autosave", "json"):
        setattr(option, f"benchmark_{name}", None)
    return options


def _session(config: pytest.Config) -> Any:
    return config._benchmarksession  # type: ignore[attr-defined]


def resume(config: pytest.Config, options: BenchmarkOptions) -> None:
    """Switches pytest-benchmark back on, unless the user disabled it.

    Under xdist it switches itself off, and then objects to --benchmark-only.
    """
    session = _session(config)
    session.disabled = options.disabled
    session.only = options.only
    session.xdist_warning = False


@dataclass(frozen=True)
class Schedule:
    """Holds what a test asks of `benchmark` or of `benchmark.pedantic`."""

    function: Callable[..., object]
    args: Sequence[object] = ()
    kwargs: Mapping[str, object] = field(default_factory=dict)
    setup: Callable[[], Any] | None = None
    teardown: Callable[..., object] | None = None
    calls: int | None = None
    """How often the function is to be called in all, or None if any number will do."""
    iterations: int = 1

    @contextlib.contextmanager
    def set_up(self) -> Iterator[Callable[[], object]]:
        """Yields the function with its arguments, between the test's set-up and its teardown."""
        args, kwargs = (self.setup and self.setup()) or (self.args, self.kwargs)
        yield functools.partial(self.function, *args, **kwargs)
        if self.teardown:
            self.teardown(*args, **kwargs)


def is_its_fixture(value: object) -> bool:
    return isinstance(value, BenchmarkFixture)


def replace_loop(benchmark: Any, loop: Callable[[Schedule], tuple[object, list[float]]]) -> None:
    """Has the fixture call `loop`, which returns the function's result and its calls' times."""

    def run(schedule: Schedule, rounds: int = 0) -> object:
        result, times = loop(schedule)
        # A test may read `benchmark.stats`.
        each = schedule.iterations
        benchmark._make_stats(each).stats.data = times[::each][-rounds:]
        return result

    def pedantic(
        target: Callable[..., object],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., object] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> object:
        if min(rounds, iterations, warmup_rounds + 1) < 1 or (setup and iterations > 1):
            return its_own(target, args, kwargs, setup, teardown, rounds, warmup_rounds, iterations)
        calls = (warmup_rounds + rounds) * iterations
        return run(Schedule(target, args, kwargs or {}, setup, teardown, calls, iterations), rounds)

    its_own = benchmark._raw_pedantic  # It raises the usual error for such arguments.
    benchmark._raw = lambda function, /, *args, **kwargs: run(Schedule(function, args, kwargs))
    benchmark._raw_pedantic = pedantic


def set_by_the_test(benchmark: Any) -> dict[str, Any]:
    """Returns the fields of a row that its test has set on the fixture."""
    fields = {name: getattr(benchmark, name, None) for name in ("group", "extra_info")}
    return {name: value for name, value in fields.items() if value}


def fields_of(item: pytest.Item) -> dict[str, Any]:
    """Returns pytest-benchmark's fields for a row of a test."""
    callspec = getattr(item, "callspec", None)
    return {
        "group": None,
        "name": item.name,
        "params": callspec and callspec.params,
        "param": callspec and callspec.id,
        "options": {"timer": "monotonic", "warmup": 1},
    }


def claim(benchmark: Any) -> None:
    """Marks the fixture as used."""
    benchmark._mode = "measure(...)"


def refuse_in_process_options(item: pytest.Item, options: BenchmarkOptions, is_plain: bool) -> None:
    """Raises UsageError if the user or the test's marker set an option in `IN_PROCESS`.

    A plain benchmark may have them from before it was gated, so there only a profile is refused.
    """
    marker = item.get_closest_marker("benchmark")
    marked = {name.replace("_", "-") for name in marker.kwargs} if marker else set()
    for name in IN_PROCESS:
        if name in (options.given & {"cprofile"} if is_plain else options.given | marked):
            raise UsageError(
                f"--benchmark-{name} cannot apply to {item.name}, whose rounds run on other "
                "processes; drop it (--perf-trials and --perf-set decide how much is measured)"
            )


def describe_run(config: pytest.Config, with_machine: bool) -> dict[str, Any]:
    """Returns the top-level fields of pytest-benchmark's files.

    It leaves out anything that names a host, a user or a path.
    """
    commit = config.hook.pytest_benchmark_generate_commit_info(config=config)
    config.hook.pytest_benchmark_update_commit_info(config=config, commit_info=commit)
    # Collecting the CPU's details takes a second.
    machine = _session(config).get_machine_info() if with_machine else {}
    return {
        "machine_info": machine | {"node": ""},
        "commit_info": {k: v for k, v in commit.items() if k not in ("project", "error")},
        "datetime": datetime.now(UTC).isoformat(),
        "version": pytest_benchmark.__version__,
    }


def let_hooks_update(config: pytest.Config, rows: Sequence[Row], document: dict[str, Any]) -> None:
    """Lets `pytest_benchmark_update_json` hooks change the document before it is saved."""
    benchmarks = list(map(_metadata, rows))
    config.hook.pytest_benchmark_update_json(
        config=config, benchmarks=benchmarks, output_json=document
    )


def show(config: pytest.Config, options: BenchmarkOptions, conclusion: Conclusion) -> None:
    """Passes the rows and their baselines to pytest-benchmark's table and histogram.

    That table is wide, so gcsperf's own rows join it only if the user gave a display option.
    It shows wall times, which a row without timed trials does not have.
    """
    session = _session(config)
    session.benchmarks += [
        _metadata(row) for row in conclusion.run.rows if options.given & _DISPLAY and row.trials
    ]
    for judgement in conclusion.judgements:
        if not (stored := judgement.reference.timed):
            continue
        source = Path(stored.run.path.name if stored.run.path else "baseline")
        entry = {"stats": normalize_stats({"iterations": 1, **stored.row.stats})}
        session.compared_mapping.setdefault(source, {})[judgement.row.name] = entry


def _metadata(row: Row) -> Any:
    """Returns a row as the `Metadata` object that pytest-benchmark expects."""
    fixture = SimpleNamespace(
        **{key: row.benchmark_fields.get(key) for key in ("name", "group", "param", "params")},
        fullname=row.name,
        extra_info=row.benchmark_fields.get("extra_info", {}),
        cprofile_stats=None,
        has_error=False,
    )
    metadata = Metadata(fixture, row.stats["iterations"], row.benchmark_fields.get("options", {}))
    metadata.stats.data = list(row.stats.get("data", ()))
    return metadata
