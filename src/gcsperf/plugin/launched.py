"""Keeps the pytest processes of one launch in step.

They all have the same plan, run the same test at the same time, and exit with the same code.
"""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Generator, Sequence

import pytest

from gcsperf.base.errors import FAILED, UsageError, WorkloadError
from gcsperf.declarations.options import Options
from gcsperf.gate.results.work import differences
from gcsperf.measure.backends.lease import SharedRun
from gcsperf.measure.ranks.cluster import Cluster
from gcsperf.measure.ranks.hosts import Hosts
from gcsperf.measure.ranks.placement import locate
from gcsperf.plugin.configuration import CONFIGURATION, is_dry
from gcsperf.plugin.items import failure_message, name_of
from gcsperf.plugin.resources import Resources
from gcsperf.plugin.run_plan import planned_run


def join(config: pytest.Config, options: Options) -> Hosts:
    """Returns the hosts of this run. Under a launcher, it first meets the other processes."""
    if is_dry(config) or (place := locate(os.environ, options.accelerator)).size == 1:
        return Hosts()
    if config.getoption("tx", None):
        raise UsageError(f"-n cannot be used under a launcher ({place.launcher} is set); drop it")
    if place.hosts > 1 and options.backend != "gcs" and not options.endpoint:
        raise UsageError(
            "each host would start a store of its own; run `gcsperf serve --host ADDRESS` and "
            "pass --perf-endpoint, or use --perf-backend=gcs"
        )
    cluster = Cluster(place, options.deadline)
    config.add_cleanup(cluster.close)
    # Only the first pytest writes reports, since the others may share its disk.
    if not cluster.is_first:
        config.option.xmlpath = None
    return cluster


class InStep:
    """Holds the hooks of a pytest that is one of several in a launch. A lone one has none."""

    def __init__(self, resources: Resources, cluster: Cluster) -> None:
        self._resources = resources
        self._cluster = cluster
        self._failure = ""
        self._session: pytest.Session | None = None

    def pytest_gcsperf_collected(self, config: pytest.Config, items: Sequence[pytest.Item]) -> None:
        """Refuses a run whose hosts would do different things."""
        run = planned_run(config)
        settings = {
            f"{workload}.{name}": str(value)
            for workload, own in config.stash[CONFIGURATION].settings.items()
            for name, value in vars(own.values).items()
        }
        tests = {f"test {number}": name_of(item) for number, item in enumerate(items, 1)}
        # A version or a setting may be why the tests differ, so those come first.
        own = {
            "devices": {name: run.machine[name] for name in ("accelerator", "accelerators")},
            "library versions": {**run.versions, **run.variables},
            "settings": {**run.profile, **settings},
            "tests": {"number": len(items), **tests},
        }
        first, *others = self._cluster.gather(own, dict[str, dict[str, str | int]])
        for index, other in enumerate(others, 1):
            for what in own:
                if found := differences(first[what], other[what]):
                    raise UsageError(
                        f"{self._cluster.place.name(index)} has other {what} than host 0 "
                        f"({', '.join(found[:3])}); run the same command and image on every host"
                    )

    def pytest_gcsperf_opening(self, config: pytest.Config) -> None:
        """Opens the run's backend on the first pytest, and has the others join it."""
        cluster = self._cluster
        with cluster.checking():
            if cluster.is_first:
                self._resources.backend()

        def invitation() -> tuple[str, str, int]:
            backend = self._resources.backend()
            return backend.root.prefix.rpartition("/")[2], backend.url, backend.port

        with cluster.checking():
            run_id, url, port = cluster.decide(invitation, tuple[str, str, int])
            if not cluster.is_first:
                options = config.stash[CONFIGURATION].options
                # The first pytest has started a local store, so connect to that one.
                if options.backend != "gcs" and not options.endpoint:
                    options = dataclasses.replace(
                        options, backend="embedded", endpoint=url, bucket=None
                    )
                self._resources.join(SharedRun(run_id, lambda: bool(cluster.lost), port), options)

    # This must run before the first pytest closes the store and reports.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        """Collects the other processes' notes and errors for the first one's report."""
        cluster = self._cluster
        resources = self._resources
        if session.exitstatus == pytest.ExitCode.INTERRUPTED:
            cluster.leave("was interrupted")
        if not cluster.is_first:
            resources.close()
        with contextlib.suppress(WorkloadError):
            for own in (resources.notes, resources.errors):
                for index, texts in enumerate(cluster.rejoin(own, list[str])[1:], 1):
                    own.extend(f"{text} (on {cluster.place.name(index)})" for text in texts)
        if cluster.lost:
            resources.errors.append(cluster.lost)
        return (yield)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not self._failure:
            self._failure = failure_message(report)
            self._cluster.fail(self._failure)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Waits for all the processes after each test, and shares any failure or stop."""
        self._failure = ""
        session = item.session
        result = yield
        own = (self._failure, str(session.shouldfail or session.shouldstop or ""))
        try:
            endings = self._cluster.rejoin(own, tuple[str, str])
        except WorkloadError as error:
            session.shouldfail = str(error)
            return result
        for index, (failure, stop) in enumerate(endings):
            if stop and not session.shouldstop:
                session.shouldfail = session.shouldfail or stop
            if failure and self._cluster.is_first and not self._failure:
                where = self._cluster.place.name(index)
                cause = failure.partition("\n")[0]
                self._resources.errors.append(f"{item.name} failed on {where}: {cause}")
        return result

    # This runs last, because torchrun ends the other processes as soon as one exits with an error.
    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        """Gives every process the exit code of the first."""
        if session := self._session:
            sys.stdout.flush()
            # This is the exit code if the first pytest has gone.
            codes = [int(session.exitstatus) or FAILED]
            with contextlib.suppress(WorkloadError):
                codes = self._cluster.rejoin(int(session.exitstatus), int)
            session.exitstatus = codes[0]
            if session.exitstatus and not self._cluster.is_first:
                why = self._cluster.lost or "host 0 has the report"
                print(f"gcsperf: exit code {int(session.exitstatus)}; {why}")
