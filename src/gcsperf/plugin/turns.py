"""This pytest as one side of `gcsperf ab`, which says when it may run a trial."""

import os
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection

import pytest

from gcsperf.plugin.context import Context, is_dry, name_of
from gcsperf.plugin.hosts import cause_of
from gcsperf.plugin.planning import uses
from gcsperf.results import writing
from gcsperf.results.record import Row


class Turns:
    def __init__(self, context: Context, descriptor: int) -> None:
        asked, option = context.asked, context.config.option
        is_spread = context.machine["workers"] > 1 or context.cluster.place.size > 1
        if asked.compare or asked.keeps_result or asked.disabled or is_dry(context.config):
            raise pytest.UsageError(
                "sides are measured and compared with each other; drop the options that save, "
                "compare with a baseline, or measure nothing"
            )
        if is_spread:
            raise pytest.UsageError("sides take turns on one machine; drop -n, or the launcher")
        os.set_inheritable(descriptor, False)
        self._context, self._link, self._failure = context, Connection(descriptor), ""
        context.referee, option.maxfail = self._is_enough, 0

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if uses(item, "measure")]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if not session.testsfailed:  # Or pytest is about to end with the collection error.
            run = writing.jsonable(writing.encode(self._context.run()))
            tests = list(map(name_of, session.items))
            self._send({"run": run, "tests": tests, "trials": self._context.options.trials})

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not self._failure:
            self._failure = cause_of(report).partition("\n")[0]
        elif report.skipped:
            self._failure = "it was skipped; leave it out with -k"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        self._failure = ""
        result = yield
        self._send({"failure": self._failure})
        return result

    def _is_enough(self, rows: Sequence[Row], imported: dict[str, str]) -> bool:
        self._send(
            {"rows": writing.jsonable(list(map(writing.encode_row, rows))), "imported": imported}
        )
        try:
            return bool(self._link.recv())
        except (EOFError, ConnectionError):
            raise KeyboardInterrupt from None

    def _send(self, event: dict[str, object]) -> None:
        try:
            self._link.send(event)
        except ConnectionError:  # Whoever started us has gone, so clean up and end.
            raise KeyboardInterrupt from None
