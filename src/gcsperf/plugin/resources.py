"""What a run holds open: its link to other hosts, the ranks' launcher, and the backend."""

import contextlib
import functools
from dataclasses import replace

import pytest

from gcsperf import signals
from gcsperf.backends import Backend
from gcsperf.backends.lease import Guest
from gcsperf.backends.opening import open_backend
from gcsperf.errors import WorkloadError
from gcsperf.plugin.configuration import Configuration
from gcsperf.ranks.cluster import Cluster
from gcsperf.ranks.launcher import Launcher


class Resources:
    def __init__(self, configuration: Configuration, cluster: Cluster) -> None:
        self.cluster = cluster
        self.notes: list[str] = []
        self.errors: list[str] = []
        """These turn the run red."""
        self._options = configuration.options
        self._clients = list(configuration.catalog.clients.values())
        self._buckets = [f.bucket for own in configuration.settings.values() for f in own.folders]
        self._stack = contextlib.ExitStack()
        self._backend: Backend | None = None

    @functools.cached_property
    def launcher(self) -> Launcher:
        return self._stack.enter_context(contextlib.closing(Launcher()))

    def backend(self) -> Backend:
        """The run's backend. One whose store has died is replaced, so that the next test runs."""
        if self._backend and self.cluster.place.size == 1:
            try:
                self._backend.check()
            except WorkloadError:
                self._close_backend()
        if self._backend is None:
            self._backend = open_backend(self._options, self._clients, self._buckets)
        return self._backend

    def open_shared_backend(self) -> None:
        """The first pytest opens the run, and the others join it."""
        cluster, options, invitation = self.cluster, self._options, ("", "", 0)
        with cluster.agreeing():
            if cluster.is_first:
                first = self.backend()
                invitation = (
                    first.root.prefix.rpartition("/")[2],
                    first.admin.endpoint,
                    first.port,
                )
        with cluster.agreeing():
            run_id, endpoint, port = cluster.decided(invitation, tuple[str, str, int])
            if not cluster.is_first:
                if options.backend != "gcs" and not options.endpoint:  # One host: its own store.
                    options = replace(options, backend="embedded", endpoint=endpoint, bucket=None)
                guest = Guest(run_id, lambda: bool(cluster.lost), port)
                self._backend = open_backend(options, self._clients, (), guest)

    def close(self) -> None:
        """Stop the ranks, then remove the run's objects. A second signal would cut that short."""
        with signals.ignored():
            self._stack.close()
            self._close_backend()

    def _close_backend(self) -> None:
        backend, self._backend = self._backend, None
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
