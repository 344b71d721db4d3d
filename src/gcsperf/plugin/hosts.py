"""Keeps the pytest processes of one launch in step: one plan, one test at a time, one exit code."""

import contextlib
import os
import sys
from collections.abc import Generator

import pytest

from gcsperf.errors import UsageError, WorkloadError
from gcsperf.gate.outcome import FAILED
from gcsperf.plugin.context import ERROR, Context, is_dry, name_of
from gcsperf.ranks.cluster import Cluster
from gcsperf.ranks.placement import locate
from gcsperf.results import identity
from gcsperf.settings import Options


def join(config: pytest.Config, options: Options) -> Cluster:
    if is_dry(config) or (place := locate(os.environ)).size == 1:
        return Cluster()
    if config.getoption("tx", None):
        raise UsageError(f"-n cannot be used under a launcher ({place.launcher} is set); drop it")
    if place.hosts > 1 and options.backend != "gcs" and not options.endpoint:
        raise UsageError(
            "each host would start a store of its own; run `gcsperf serve --host ADDRESS` and "
            "pass --perf-endpoint, or use --perf-backend=gcs"
        )
    cluster = Cluster(place, options.deadline)
    config.add_cleanup(cluster.close)
    if not cluster.is_first:  # They may share a disk with the first, which writes the reports.
        config.option.xmlpath = None
    return cluster


def require_agreement(context: Context, items: list[pytest.Item]) -> None:
    if (cluster := context.cluster).place.size == 1:
        return
    run = context.run()
    settings = {
        f"{workload}.{name}": str(value)
        for workload, values in context.settings.items()
        for name, value in vars(values).items()
    }
    own = {
        "tests": {"number": len(items)} | {f"test {n}": name_of(i) for n, i in enumerate(items, 1)},
        "settings": {**run.profile, **settings},
        "library versions": {**run.versions, **run.variables},
        "devices": {name: context.machine[name] for name in ("accelerator", "accelerators")},
    }
    first, *others = cluster.exchange(own)
    for index, other in enumerate(others, 1):
        for what in reversed(own):  # A version or a setting may be why the tests differ.
            if found := identity.differences(first[what], other[what]):
                raise UsageError(
                    f"{cluster.place.name(index)} has other {what} than host 0 "
                    f"({', '.join(found[:3])}); run the same command and image on every host"
                )


def cause_of(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longreprtext).removeprefix("Failed: ")


class InStep:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._cluster = context.cluster
        self._failure = ""
        self._session: pytest.Session | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not self._failure:
            self._failure = cause_of(report)
            self._cluster.fail(self._failure)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._failure, session = "", item.session
        result = yield
        try:
            endings = self._cluster.rejoin(
                (self._failure, session.shouldfail or session.shouldstop)
            )
        except WorkloadError as error:
            session.shouldfail = str(error)
            return result
        for index, (failure, stop) in enumerate(endings):
            if stop and not session.shouldstop:
                session.shouldfail = session.shouldfail or stop
            if failure and self._cluster.is_first and not self._failure:
                where, cause = self._cluster.place.name(index), failure.partition("\n")[0]
                self._context.notes.append(f"{ERROR}{item.name} failed on {where}: {cause}")
        return result

    # Before the first pytest closes the store and reports, the others hand in their notes.
    def hand_in_notes(self, session: pytest.Session) -> None:
        self._session, context, cluster = session, self._context, self._cluster
        if cluster.place.size == 1:
            return
        if session.exitstatus == pytest.ExitCode.INTERRUPTED:
            cluster.leave("was interrupted")
        if not cluster.is_first:
            context.close()
        with contextlib.suppress(WorkloadError):
            for index, notes in enumerate(cluster.rejoin(context.notes)):
                if index and cluster.is_first:
                    context.notes += [f"{note} (on {cluster.place.name(index)})" for note in notes]
        if cluster.lost:
            context.notes.append(f"{ERROR}{cluster.lost}")

    # Last of all: torchrun ends the others as soon as one exits with an error.
    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        if session := self._session:
            sys.stdout.flush()
            try:
                session.exitstatus = self._cluster.rejoin(int(session.exitstatus))[0]
            except WorkloadError:
                session.exitstatus = session.exitstatus or FAILED
            if session.exitstatus and not self._cluster.is_first:
                why = self._cluster.lost or "host 0 has the report"
                print(f"gcsperf: exit code {int(session.exitstatus)}; {why}")
