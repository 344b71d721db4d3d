"""Holds what a run keeps open: its link to other hosts, the ranks' launcher, and the backend."""

import contextlib
import functools
import os
from typing import Any, NamedTuple

import pytest

from gcsperf.base import processes, signals
from gcsperf.base.errors import WorkloadError
from gcsperf.declarations.options import Options
from gcsperf.measure.backends import Backend, Store
from gcsperf.measure.backends.embedded import Embedded
from gcsperf.measure.backends.lease import SharedRun
from gcsperf.measure.backends.local_store import LocalStore
from gcsperf.measure.backends.opening import open_backend, open_store
from gcsperf.measure.ranks.hosts import Hosts
from gcsperf.measure.ranks.launcher import Launcher
from gcsperf.plugin.configuration import Configuration


class Station(NamedTuple):
    """A place where existing tests run, beside those at other stations."""

    store: Store
    launcher: Launcher


class Resources:
    """Opens each of a run's resources when it is first needed, and closes them in order."""

    def __init__(self, configuration: Configuration, hosts: Hosts) -> None:
        self.hosts = hosts
        self.notes: list[str] = []
        self.errors: list[str] = []
        """The failures to clean up, which turn the run red."""
        self.shared_rows: list[dict[str, Any]] = []
        """The rows of imports and wider fixtures, which travel on no test's report."""
        self.modules: list[str] = []
        """The modules that the pass has imported."""
        self.stations: dict[str, Station] = {}
        self._options = configuration.options
        self._clients = list(configuration.catalog.clients.values())
        folders = (folder for own in configuration.settings.values() for folder in own.folders)
        self._buckets = [folder.bucket for folder in folders]
        self._stack = contextlib.ExitStack()
        self._backend: Backend | None = None

    @functools.cached_property
    def launcher(self) -> Launcher:
        return self._stack.enter_context(contextlib.closing(Launcher()))

    def backend(self) -> Backend:
        """Returns the run's backend. One whose store has died is replaced, for the next test."""
        if self._backend and self.hosts.place.size == 1:
            try:
                self._backend.check()
            except WorkloadError:
                self._close_backend()
        if self._backend is None:
            self._backend = open_backend(self._options, self._clients, self._buckets)
        return self._backend

    def join(self, run: SharedRun, options: Options) -> None:
        """Takes the backend that another host's pytest has opened."""
        self._backend = open_backend(options, self._clients, (), run)

    def clock_store(self) -> Backend:
        """Returns a store whose virtual clock a test without a bucket can run on."""
        is_own_store = self._options.backend == "embedded" and not self._options.endpoint
        return self.backend() if is_own_store else self._spare_store

    @functools.cached_property
    def _spare_store(self) -> Backend:
        options = Options(
            timeout=self._options.deadline, store_variables=self._options.store_variables
        )
        return self._stack.enter_context(contextlib.closing(Embedded(options)))

    def station(self, name: str) -> Station:
        """Returns the store and the launcher of that name, for existing tests."""
        if name not in self.stations:
            store = open_store(self._options, self._clients)
            self._stack.callback(store.stop)
            launcher = self._stack.enter_context(contextlib.closing(Launcher()))
            self.stations[name] = Station(store, launcher)
        return self.stations[name]

    def others_children(self) -> list[int]:
        """Returns the processes that this one has started, but for stores and forkservers."""
        held = [*vars(self).values(), *(part for each in self.stations.values() for part in each)]
        ours = [each.process.pid for each in held if isinstance(each, LocalStore) and each.process]
        ours += [pid for each in held if isinstance(each, Launcher) for pid in each.forkservers]
        return [pid for pid in processes.children(os.getpid()) if pid not in ours]

    def close(self) -> None:
        """Stops the ranks, then removes the run's objects. A second signal would cut that short."""
        with signals.ignored():
            self._stack.close()
            self._close_backend()

    def _close_backend(self) -> None:
        backend = self._backend
        self._backend = None
        try:
            self.notes += backend.close() if backend else []
        except WorkloadError as error:
            options = self._options
            endpoint = f" --perf-endpoint={options.endpoint}" if options.endpoint else ""
            where = f"{options.bucket or ''}{endpoint}".strip()
            self.errors.append(
                f"objects may be left in the bucket: {error}; run `gcsperf clean {where} --yes`"
            )


RESOURCES = pytest.StashKey[Resources]()
