"""A second pytest session, inside a forkserver or a rank, that runs tests when it is told to.

It has the user's arguments and plugins. It never finishes, and so writes no report of its own.
"""

import contextlib
import importlib
import os
import sys
import threading
import types
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from _pytest.config import _prepareconfig

from gcsperf.base.errors import ProofError
from gcsperf.plugin.existing import fence
from gcsperf.simulation import startup

Reports = list[dict[str, Any]]
"""A test's reports, in the form in which pytest sends them between processes."""

# These would debug, start workers, or write where the user's pytest does.
_OVERRIDDEN = {
    **{"usepdb": False, "trace": False, "dist": "no", "tx": [], "lf": False},
    **{"log_file": os.devnull, "basetemp": None, "setuponly": False, "report_log": None},
}


class Address(NamedTuple):
    """Says which test is meant, to a session that has collected it for itself."""

    node_id: str
    place: tuple[object, ...]
    """Its function and the indexes of its parameters, for a test whose id is random."""

    @classmethod
    def of(cls, item: pytest.Item) -> "Address":
        indexes = sorted(item.callspec.indices.items()) if hasattr(item, "callspec") else ()
        parent = item.parent.nodeid if item.parent else ""
        return cls(item.nodeid, (parent, getattr(item, "originalname", item.name), *indexes))


def keeps_from_passing(report: pytest.TestReport) -> bool:
    """Returns whether a report is of a failure or a skip. A subtest may be skipped."""
    return report.failed or (report.skipped and type(report) is pytest.TestReport)


class InnerSession:
    """The plugin that marks a session as an inner one, and keeps its tests and their reports."""

    session: pytest.Session

    def __init__(self) -> None:
        self._items: dict[object, pytest.Item] = {}
        self._reports: list[pytest.TestReport] = []
        self._warnings: list[tuple[str, str, str, int]] = []
        self._collection_error = ""
        self.stand_in: pytest.Item | None = None
        """The test of a file that was left empty."""
        self.is_open = False
        self.has_collected = False

    def open(self, arguments: list[str], is_fenced: bool, plugins: Sequence[object]) -> None:
        with open(os.devnull, "w") as nowhere:
            for stream in (1, 2):
                os.dup2(nowhere.fileno(), stream)
        if is_fenced:
            fence.put_up()
        config = _prepareconfig(arguments, [self, *plugins])
        vars(config.option).update(_OVERRIDDEN)
        self.session = pytest.Session.from_config(config)
        config._do_configure()
        config.hook.pytest_sessionstart(session=self.session)
        self.is_open = True

    def collect(self, file: Path | None = None) -> None:
        """Collects one file, or else all that the user's arguments name."""
        config = self.session.config
        if file:
            config.args = [str(file)]
            config.option.randomly_seed = 0  # pytest-randomly would seed each run in another way.
        config.hook.pytest_collection(session=self.session)
        self.has_collected = True

    def get(self, address: Address) -> pytest.Item | None:
        return self._items.get(address.node_id) or self._items.get(address.place)

    def find(self, address: Address) -> pytest.Item:
        if item := self.get(address):
            return item
        raise ProofError(f"a new process does not collect it{self._collection_error}")

    def tear_down(self, but_for: pytest.Item | None) -> None:
        """Tears down the fixtures that are still set up, and that this test does not share."""
        state = self.session._setupstate
        pytest.CallInfo.from_call(lambda: state.teardown_exact(but_for), "teardown")

    def run(self, item: pytest.Item, following: pytest.Item | None = None) -> Reports:
        """Runs a test. The fixtures that the `following` test shares with it stay set up."""
        self._reports = []
        self._warnings = []
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        config = item.config
        for report in self._reports:
            report.user_properties = [(name, str(value)) for name, value in report.user_properties]
        if self._reports:
            self._reports[-1].gcsperf_warnings = self._warnings  # type: ignore[attr-defined]
        serialize = config.hook.pytest_report_to_serializable
        return [serialize(config=config, report=report) for report in self._reports]

    @property
    def why_not_passed(self) -> str:
        """Why the last test did not pass. It is empty if it did."""
        report = next(filter(keeps_from_passing, self._reports), None)
        if report is None:
            return ""
        crash = getattr(report.longrepr, "reprcrash", None)
        return str(crash.message if crash else report.longrepr).partition("\n")[0] or report.outcome

    @property
    def has_failed(self) -> bool:
        return any(report.failed for report in self._reports)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self) -> bool | None:
        """Keeps pytest-timeout's limit off the virtual clock, on which a test takes far longer."""
        return startup.running("wanted").hooks.is_portable or None

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        each = warning_message
        self._warnings.append(
            (each.category.__name__, str(each.message), each.filename, each.lineno)
        )

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items |= dict.fromkeys(Address.of(item), item)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._collection_error = f": {report.longreprtext.rpartition(os.linesep)[2]}"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if fixturedef.func.__module__ == "gcsperf.fixtures.buckets":
            advice = "this test's clients are pointed already, and any bucket name works"
            pytest.fail(f"gcsperf's `bucket` is for `measure`; {advice}", pytrace=False)


INNER = InnerSession()


@dataclass(frozen=True)
class Opening:
    """A step that opens the inner session, and so imports the user's conftest files."""

    folder: Path
    arguments: tuple[str, ...]
    is_fenced: bool
    worker: tuple[tuple[str, object], ...] = ()
    """What xdist's fixtures tell a test of its worker."""

    def __call__(self, *plugins: object) -> None:
        os.chdir(self.folder)
        INNER.open(list(self.arguments), self.is_fenced, plugins)
        if self.worker:  # Only now, or other plugins would start their workers' halves.
            INNER.session.config.workerinput = dict(self.worker)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Importing:
    """A step that imports the libraries which tests import late, so that no trial need."""

    modules: tuple[str, ...]

    def __call__(self) -> None:
        for module in self.modules:
            with contextlib.suppress(Exception):  # A test that needs it meets the error again.
                importlib.import_module(module)


class _EmptyFile(pytest.Module):
    """A file with one empty test. As a plugin, it takes the place of every file."""

    @staticmethod
    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Module:
        return _EmptyFile.from_parent(parent, path=module_path)

    def _getobj(self) -> types.ModuleType:
        return types.ModuleType(self.path.stem)

    def collect(self) -> list[pytest.Item]:
        INNER.stand_in = pytest.Function.from_parent(self, name="test", callobj=lambda: None)
        return [INNER.stand_in]


@dataclass(frozen=True)
class Collecting:
    """A step that imports one file of tests. No row then depends on which others were selected."""

    file: Path | None
    """The file or the folder, or None for all that the user's arguments name."""
    is_left_empty: bool = False
    """Whether one empty test stands in for the file, which is then not imported."""

    def __call__(self) -> None:
        if self.is_left_empty:
            INNER.session.config.pluginmanager.register(_EmptyFile)
        INNER.collect(self.file)


@dataclass(frozen=True)
class InForkserver:
    """A step that takes another, and then raises if a rank cannot be forked from here.

    A forked rank would lack any thread that the step has started. Only Linux forks ranks at all.
    """

    step: Callable[[], None]

    def __call__(self) -> None:
        self.step()
        targets = (getattr(thread, "_target", None) for thread in threading.enumerate()[1:])
        is_users = (
            not str(getattr(each, "__module__", "")).startswith("pytest_") for each in targets
        )
        if any(is_users) or sys.platform != "linux":
            raise RuntimeError("it has started a thread")
