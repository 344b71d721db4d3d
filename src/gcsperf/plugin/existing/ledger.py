"""Runs on a rank, and puts every request and wait of a pytest session into exactly one row."""

import ast
import contextlib
import functools
import hashlib
import inspect
import os
import textwrap
import time
import zlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from gcsperf.gate.results.record import CALL, FIXTURE, IMPORT
from gcsperf.measure import messages
from gcsperf.measure.figures import memory
from gcsperf.measure.stopwatch import Rank
from gcsperf.simulation import startup
from gcsperf.simulation.startup.gcsperf_hooks.table import SO_FAR

OWN = ""
"""The row of the test that is running. The user's pytest knows its name."""
UNGATED = "-"
START = "<session start>"


class Subject(NamedTuple):
    """What a row is of."""

    kind: str
    sources: dict[str, str]
    """A digest of the source of each fixture that is a part of the row."""
    path: Path | None = None
    """For an import, the file or the folder whose collection repeats it."""
    fixture: str = ""
    needs_no_file: bool = False
    """Whether it is a fixture that can be set up without importing any file of tests."""


class Ledger:
    """A plugin that ends one block and begins another whenever the work turns to another row.

    Within a block, a test's call and each of the user's own fixtures is a part.
    """

    def __init__(self, rank: Rank, counts_fixtures: bool) -> None:
        self.is_counted = False
        """Whether bytecodes are counted. A test's call then is, and with `counts_fixtures` all."""
        self.is_call_only = False
        """Whether only a test's call has a block, as on a bad day."""
        self.own_seed = 0
        self.imports_of_the_call: dict[str, float] = {}
        """The CPU seconds of each module that the last test's call was the first to import."""
        self._rank = rank
        self._counts_fixtures = counts_fixtures
        self._ended: dict[str, Subject] = {}
        self._sources: dict[str, dict[str, str]] = {}
        self._rows: list[str] = []
        self._parts: list[str | None] = []
        self._block = contextlib.ExitStack()
        self._part = contextlib.ExitStack()
        self._reading = messages.Reading()
        self._is_abandoned = False

    def take_ended(self) -> dict[str, Subject]:
        """Returns the rows that have come to their end since the last call."""
        ended, self._ended = self._ended, {}
        return ended

    def abandon(self) -> None:
        """Leaves the block open, so that the store can still tell why its test has failed."""
        self._is_abandoned = True

    @contextlib.contextmanager
    def row(self, name: str, part: str | None = None) -> Iterator[None]:
        """Gives the work inside to that row. If it is none of a part's, it is pytest's own."""
        self._turn_to([*self._rows, name], [*self._parts, part])
        try:
            yield
        finally:
            self._turn_to(self._rows[:-1], self._parts[:-1])

    @contextlib.contextmanager
    def whole_row(self, name: str, kind: str, path: Path | None = None) -> Iterator[None]:
        try:
            with contextlib.nullcontext() if self.is_call_only else self.row(name):
                yield
        finally:
            self._ended[name] = Subject(kind, self._sources.pop(name, {}), path)

    def _turn_to(self, rows: list[str], parts: list[str | None]) -> None:
        is_same_row = rows[-1:] == self._rows[-1:]
        self._rows, self._parts = rows, parts
        if self._is_abandoned:
            return
        self._part.close()
        if not is_same_row:
            self._block.close()
        if rows and not is_same_row:
            self._block.enter_context(self._measuring_a_block(rows[-1]))
        if parts and parts[-1] is not None:
            self._part.enter_context(self._measuring_a_part(parts[-1]))

    @contextlib.contextmanager
    def _measuring_a_block(self, row: str) -> Iterator[None]:
        reading = self._reading = messages.Reading(row, is_counted=self.is_counted)
        reading.probes.append(self._rank.recent_probe())
        # With one seed for all, two tests would draw the same random name.
        seed = self.own_seed if row == OWN else zlib.crc32(row.encode(errors="replace"))
        with self._rank.block(reading, seed, is_warm_up=False):
            before = self._rank.read_gauges()
            yield
        # The gauge of memory counts from the first block on. What was there is no part of this row.
        peak = memory.PORTABLE.name
        if peak in before:
            imported = startup.running("imports").take_memory()
            reading.gauged[peak] = max(reading.gauged[peak] - before[peak] - imported, 0)
        self._rank.end_round(reading)

    @contextlib.contextmanager
    def _measuring_a_part(self, part: str) -> Iterator[None]:
        by_part = self._reading.by_part
        is_told_apart = part != CALL or by_part  # With no fixture, the call is the whole.
        before = self._figures_so_far() if is_told_apart else {}
        is_counted = self.is_counted and (self._counts_fixtures or part == CALL)
        with self._rank.counting(is_counted), self._rank.working():
            yield
        if before:
            own = by_part.setdefault(part, {})
            for name, value in self._figures_so_far().items():
                own[name] = own.get(name, 0) + value - before.get(name, 0)

    def _figures_so_far(self) -> dict[str, float]:
        native = startup.running("native")
        table = native.table
        if table is None or not table.is_running:
            return {}
        found = dict(zip(SO_FAR, table.so_far, strict=True))
        cpu = (time.process_time_ns() - native.own_cpu()) / 1e9
        return {
            **found,
            **self._rank.read_gauges(),
            "cpu": cpu,
            "bytecodes": startup.running("computing").total(),
            "memory_traffic": sum(table.column("allocated")) + sum(table.column("copied")),
            "syncs": sum(table.column("syncs")),
        }

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> None:
        plugins: Any = early_config.pluginmanager
        real = plugins._importconftest

        def import_conftest(path: Path, *args: Any, **kwargs: Any) -> Any:
            if plugins.get_plugin(str(path)):
                return real(path, *args, **kwargs)
            name = f"{_relative(path, early_config)}::<import>"
            with self.whole_row(name, IMPORT, path.parent):
                return real(path, *args, **kwargs)

        plugins._importconftest = import_conftest

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, object, object]:
        if not isinstance(collector, pytest.File):
            return (yield)
        with self.whole_row(f"{collector.nodeid}::<import>", IMPORT, collector.path):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        recent = startup.running("imports").recent
        earlier = set(recent)
        with self.row(OWN, CALL):
            try:
                return (yield)
            except BaseException:
                self._is_abandoned |= self.is_call_only
                raise
            finally:
                self.imports_of_the_call = {n: cpu for n, cpu in recent.items() if n not in earlier}

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: Any
    ) -> Generator[None, object, object]:
        is_shared = fixturedef.scope != "function"
        digest = _digest(fixturedef.func)
        if self.is_call_only or not (is_shared or digest):
            return (yield)
        row = _row_of_fixture(fixturedef, request) if is_shared else OWN
        part = f"fixture {fixturedef.argname.replace('/', ' ')}"
        self._sources.setdefault(row, {})[part] = digest
        is_of_a_file = ".py" in fixturedef.baseid or hasattr(request, "param")
        needs_no_file = fixturedef.scope in ("session", "package") and not is_of_a_file
        teardown = contextlib.ExitStack()

        def end() -> None:
            teardown.close()
            if is_shared:
                sources = self._sources.pop(row, {})
                self._ended[row] = Subject(
                    FIXTURE, sources, None, fixturedef.argname, needs_no_file
                )

        # Finalizers run in reverse, so these two surround the fixture's own.
        fixturedef.addfinalizer(end)
        try:
            with self.row(row, part):
                return (yield)
        finally:
            fixturedef.addfinalizer(lambda: teardown.enter_context(self.row(row, part)))


def _relative(path: Path | str, config: pytest.Config) -> str:
    return os.path.relpath(path, config.rootpath)


def _row_of_fixture(fixturedef: pytest.FixtureDef[Any], request: Any) -> str:
    """Returns the name of a wider fixture's row, after the node that it is set up for."""
    place = request.node.nodeid
    if fixturedef.scope == "session" or not place:
        file = Path(inspect.unwrap(fixturedef.func).__code__.co_filename)
        is_foreign = is_installed(file) or not file.is_relative_to(request.config.rootpath)
        place = fixturedef.func.__module__ if is_foreign else _relative(file, request.config)
    name = fixturedef.argname
    for words in ("setUpClass", "setup_class", "setup_module"):  # pytest makes these fixtures.
        name = words if f"_{words}_fixture_" in name else name
    value = getattr(request, "param", None)
    shown = value if isinstance(value, str | int | float) else request.param_index
    return f"{place}::<fixture {name}{f'[{shown}]' if hasattr(request, 'param') else ''}>"


def is_installed(file: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(file.parts))


def _digest(fixture: Callable[..., Any]) -> str:
    """Returns a digest of a fixture's own source. It is empty if none of that is the user's.

    The fixture that pytest makes for `setUpClass` and its like has the user's code in its closure.
    """
    function = inspect.unwrap(getattr(fixture, "__func__", fixture))
    held = []
    if function.__module__.startswith("_pytest."):
        held = list(inspect.getclosurevars(function).nonlocals.values())
    codes = (getattr(each, "__code__", None) for each in (function, *held))
    text = "".join(_own_source(code) for code in codes if inspect.iscode(code))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8] if text else ""


@functools.cache
def _own_source(code: Any) -> str:
    """Returns a function's source without its comments and layout, or "" for a library's."""
    if is_installed(Path(code.co_filename)):
        return ""
    try:
        return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(code))))
    except (OSError, SyntaxError):  # It has no file, or it is a lambda within an expression.
        return str(code.co_name)
