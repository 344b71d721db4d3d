"""Runs this pytest as one of two sides, which is told when it may run a trial."""

import contextlib
import os
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection
from typing import Any

import pytest
from msgspec.structs import replace

from gcsperf.base.errors import UsageError
from gcsperf.gate.effort import Wanted
from gcsperf.gate.measured import Measured
from gcsperf.gate.results import distributions
from gcsperf.gate.results.record import TEST, Row
from gcsperf.plugin.configuration import CONFIGURATION, is_dry
from gcsperf.plugin.items import block_of, failure_message, name_of
from gcsperf.plugin.resources import RESOURCES
from gcsperf.plugin.run_plan import PLAN, Plan, planned_run
from gcsperf.plugin.trial_loop import CHOOSER
from gcsperf.studies.sides import messages


def check_options(config: pytest.Config) -> None:
    known = config.stash[CONFIGURATION]
    benchmark = known.benchmark
    if benchmark.compare or benchmark.keeps_result or benchmark.disabled or is_dry(config):
        raise UsageError(
            "sides are measured and compared with each other; drop the options that save, "
            "compare with a baseline, or measure nothing"
        )
    if config.getoption("tx", None) or known.place.size > 1:
        raise UsageError("sides take turns on one machine; drop -n, or the launcher")


class Turns:
    """Holds the hooks of a side's pytest."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._link = Connection(descriptor)
        self._ending = messages.TestEnded()
        self._other_tests: list[str] = []

    def begin(self, config: pytest.Config) -> None:
        check_options(config)
        config.stash[CHOOSER] = self._choose
        config.option.maxfail = 0
        config.pluginmanager.register(self)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self._other_tests = [name_of(item) for item in items if not block_of(item)]
        items[:] = [item for item in items if block_of(item)]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            said = [
                line[1:].strip() for line in report.longreprtext.splitlines() if line[:1] == "E"
            ]
            self.send(messages.Failed(f"{report.nodeid}: {' '.join(said)[:300]}"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        options = session.config.stash[CONFIGURATION].options
        tests = {name_of(item): item for item in session.items}
        run = planned_run(session.config)
        ordinary = [name for name, item in tests.items() if block_of(item) == TEST]
        is_strict = options.gate == "strict"
        self.send(
            messages.Planned(
                run, list(tests), self._other_tests, options.trials, is_strict, ordinary
            )
        )
        session.items[:] = [tests[name] for name in self._receive()]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not self._ending.failure:
            self._ending = messages.TestEnded(failure=failure_message(report).partition("\n")[0])
        elif report.skipped:
            self._ending = messages.TestEnded(was_skipped=True)
        elif why := getattr(report, "gcsperf", {}).get("why_not_gated"):
            self._ending = messages.TestEnded(why_not_gated=why)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        self._ending = messages.TestEnded()
        result = yield
        self.send(self._ending)
        return result

    def pytest_gcsperf_sharing(self, names: Sequence[str]) -> list[str]:
        self.send(messages.Sharing(list(names)))
        wanted: list[str] = self._receive()
        return wanted

    def pytest_gcsperf_shared_row_ended(self) -> None:
        self.send(messages.TestEnded())

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        if refusal := config.stash.get(PLAN, Plan()).refusal:
            self.send(messages.Refused(refusal))
        for error in config.stash[RESOURCES].errors:
            self.send(messages.Failed(error))

    def _choose(self, rows: Sequence[Row], measured: Measured) -> Wanted | None:
        # A test's parameters may be objects that the other end cannot import.
        sendable = [replace(row, benchmark_fields={}) for row in rows]
        imported = measured.imported
        versions = distributions.versions_of(imported.values())
        functions = measured.python_functions
        self.send(messages.Waiting(sendable, imported, versions, {f.identity for f in functions}))
        kind: Wanted | None = self._receive()
        return kind

    def _receive(self) -> Any:
        try:
            return self._link.recv()
        except (EOFError, ConnectionError):  # Whoever started us has gone, so clean up and end.
            raise KeyboardInterrupt from None

    def send(self, message: messages.Message) -> None:
        # The next wait for an answer will notice the broken link.
        with contextlib.suppress(ConnectionError):
            self._link.send(message)
