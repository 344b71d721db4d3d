"""What one pytest process knows before it collects: options, settings, and baselines."""

import contextlib
import functools
import importlib.util
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import pytest

from gcsperf import parsing
from gcsperf.backends import Backend
from gcsperf.backends.lease import Guest
from gcsperf.backends.opening import open_backend
from gcsperf.clients import workarounds
from gcsperf.errors import UsageError, WorkloadError
from gcsperf.gate.references import Baselines
from gcsperf.gate.timings import BASELINE_TRIALS
from gcsperf.plugin import signals
from gcsperf.plugin.stock import Asked
from gcsperf.ranks import devices
from gcsperf.ranks.cluster import Cluster
from gcsperf.ranks.launcher import Launcher
from gcsperf.results import identity
from gcsperf.results.record import Row, Run
from gcsperf.results.storage import Storage
from gcsperf.runner.gauges import usable_cores
from gcsperf.settings import MANIFEST_OPTIONS, Assignment, Options, parse_value
from gcsperf.workloads import settings as workload_settings
from gcsperf.workloads.datasets import Parquet

SUITE = "perf"
ERROR = "ERROR: "  # A note that starts so turns the run red.
LEAST_DISK = 16 * 2**20


@dataclass
class Plan:
    """What collection found. Plain values, so that an xdist worker can send it."""

    rows: int = 0
    tests: list[str] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)
    """Baseline rows whose test is not in the code any more."""
    inapplicable: dict[str, str] = field(default_factory=dict)
    refusal: str = ""


@dataclass
class Context:
    config: pytest.Config
    asked: Asked
    options: Options
    settings: dict[str, Any]
    assigned: dict[str, Assignment]
    baselines: Baselines
    machine: dict[str, Any]
    cluster: Cluster
    ranks: int
    """On this host."""
    referee: Callable[[Sequence[Row], dict[str, str]], bool] | None = None
    """Under `gcsperf ab`, it says in the gate's place whether a test has had enough trials."""
    plan: Plan = field(default_factory=Plan)
    notes: list[str] = field(default_factory=list)
    resources: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    user_parquet: Parquet | None = None
    _backend: Backend | None = None

    @classmethod
    def load(
        cls, config: pytest.Config, asked: Asked, options: Options, cluster: Cluster
    ) -> "Context":
        settings, assigned = workload_settings.resolve(options, os.environ)
        if cluster.is_first:
            _check_request(asked, options)
        else:
            asked = replace(asked, compare=False, save=None, autosave=None, json=None)
        storage, picked = Storage(asked.storage), isinstance(asked.compare, str)
        if picked:
            runs = storage.pick(str(asked.compare))
        else:
            runs = storage.load() if asked.compare or asked.save else []
        # A worker is told: a TPU answers one process at a time.
        machine = getattr(config, "workerinput", {}).get("gcsperf_machine")
        machine = machine or _machine(config, options, cluster)
        found = devices.Devices(machine["accelerator"], machine["accelerators"])
        accelerator = "cpu" if is_dry(config) else options.accelerator
        ranks = devices.ranks_on_host(accelerator, found, options.ranks, cluster.place)
        baselines = Baselines(runs, machine, picked, use_timings=options.gate != "counts")
        return cls(config, asked, options, settings, assigned, baselines, machine, cluster, ranks)

    @property
    def all_ranks(self) -> int:
        return self.ranks * self.cluster.place.hosts

    @functools.cached_property
    def launcher(self) -> Launcher:
        return self.resources.enter_context(contextlib.closing(Launcher()))

    def backend(self) -> Backend:
        """The run's backend. One whose store has died is replaced, so that the next test runs."""
        if self._backend and self.cluster.place.size == 1:
            try:
                self._backend.check()
            except WorkloadError:
                self._close_backend()
        if self._backend is None:
            named = (folder.bucket for folder in workload_settings.in_buckets(self.settings))
            self._backend = open_backend(self.options, named)
        return self._backend

    def open_shared_backend(self) -> None:
        """The first pytest opens the run, and the others join it."""
        cluster, invitation = self.cluster, None
        with cluster.agreeing():
            if cluster.is_first:
                first = self.backend()
                invitation = (first.root.prefix.rpartition("/")[2], first.admin.endpoint)
        with cluster.agreeing():
            run_id, endpoint = cluster.decided(invitation)
            if not cluster.is_first:
                options = self.options
                if options.backend != "gcs" and not options.endpoint:  # One host: its own store.
                    options = replace(options, backend="embedded", endpoint=endpoint, bucket=None)
                self._backend = open_backend(options, (), Guest(run_id, lambda: bool(cluster.lost)))

    def close(self) -> None:
        """Stop the ranks, then remove the run's objects. A second signal would cut that short."""
        with signals.ignored():
            self.resources.close()
            self._close_backend()

    def _close_backend(self) -> None:
        backend, self._backend = self._backend, None
        try:
            self.notes += backend.close() if backend else []
        except WorkloadError as error:
            options = self.options
            endpoint = f" --perf-endpoint={options.endpoint}" if options.endpoint else ""
            where = f"{options.bucket or ''}{endpoint}".strip()
            self.notes.append(
                f"{ERROR}objects may be left in the bucket: {error}; "
                f"run `gcsperf clean {where} --yes`"
            )

    @property
    def is_worker(self) -> bool:
        return hasattr(self.config, "workerinput")

    @property
    def profile(self) -> dict[str, Any]:
        names = ("size", "backend", "network", "accelerator")
        profile = {name: str(getattr(self.options, name)) for name in names}
        profile["ranks"] = str(self.all_ranks)
        if (hosts := self.cluster.place.hosts) > 1:
            profile["hosts"] = str(hosts)
        for workload, settings in self.settings.items():
            for setting in fields(settings):
                key = f"{workload}.{setting.name}"
                if key in self.assigned and setting.metadata.get("work", True):
                    profile[key] = str(getattr(settings, setting.name))
        # `layers` is not the work of any one test, but it decides which tests there are.
        return profile | {
            "backend": self.options.store,
            "layers": str(self.settings["lightning"].layers),
        }

    def run(self) -> Run:
        """This run, as yet without rows."""
        return Run(
            has_timings=self.options.gate != "counts",
            machine=self.machine,
            profile=self.profile,
            versions=identity.versions(),
            variables=identity.variables(os.environ),
            workarounds=tuple(workarounds.in_effect(local_store=self.options.is_local)),
        )

    def workload_of(self, item: pytest.Item) -> str | None:
        marker = item.get_closest_marker("workload")
        return str(marker.args[0]) if marker else None

    def known_work(self, item: pytest.Item) -> dict[str, Any]:
        """The part of a test's work identity that is known before it runs."""
        work: dict[str, Any] = {}
        if "bucket" in getattr(item, "fixturenames", ()):
            work = {"backend": self.options.store, "network": str(self.options.network)}
        if workload := self.workload_of(item):
            work |= identity.describe({"settings": self.settings[workload]})
        return work

    def threshold(self, item: pytest.Item, row: str) -> float:
        marked = None
        if marker := item.get_closest_marker("perf_threshold"):
            value = marker.args[0] if marker.args else ""
            marked = parse_value(parsing.threshold, value, f"{item.name}: perf_threshold")
        return self.options.threshold_for(row, marked)

    def header(self) -> list[str]:
        options, hosts = self.options, self.cluster.place.hosts
        where = f" on {hosts} hosts" * (hosts > 1)
        lines = [
            f"gcsperf: size {options.size}, backend {options.backend}, network {options.network}, "
            f"{self.all_ranks} {options.accelerator} ranks{where}, gate {options.gate}"
        ]
        for given in dict.fromkeys(self.assigned.values()):
            lines.append(f"gcsperf: {given.name}={given.value} (from {given.source})")
        for variable in options.from_manifest:
            name = MANIFEST_OPTIONS[variable]
            lines.append(f"gcsperf: {name}={getattr(options, name)} (from {variable})")
        if mode := workload_settings.manifest_mode(os.environ):
            lines.append(f"gcsperf: only FSDP's {mode} variants (from USE_ASYNC)")
        is_too_few = (options.trials or BASELINE_TRIALS) < BASELINE_TRIALS
        if self.asked.save and options.gate != "counts" and is_too_few:
            lines.append(
                f"gcsperf: a baseline takes {BASELINE_TRIALS} trials, not {options.trials}"
            )
        return lines


CONTEXT = pytest.StashKey[Context]()


def is_dry(config: pytest.Config) -> bool:
    """Such a run measures nothing, so it asks for no device and waits for no host."""
    flags = ("collectonly", "help", "markers", "showfixtures", "version")
    return any(config.getoption(flag, False) for flag in flags)


def _machine(config: pytest.Config, options: Options, cluster: Cluster) -> dict[str, Any]:
    found = devices.find("cpu" if is_dry(config) else options.accelerator)
    workers = len(config.getoption("tx", None) or ()) or 1
    cores, hosts = len(usable_cores()), cluster.place.hosts
    return identity.machine(cores, workers, hosts, found.model, found.count)


def _check_request(asked: Asked, options: Options) -> None:
    if isinstance(wanted := asked.compare, str):
        path = Path(wanted.partition("::")[0])
        if path.is_dir() or path.suffix == ".py":
            raise UsageError(
                f"--benchmark-compare took {wanted} as the run to compare with; "
                f"put the path first: pytest {wanted} --benchmark-compare"
            )
    if options.gate == "strict" and not (asked.compare or asked.save):
        raise UsageError("--perf-gate=strict compares nothing without --benchmark-compare")
    if options.gate == "counts" and asked.compare_fail:
        raise UsageError("--benchmark-compare-fail judges timings; drop it or --perf-gate=counts")
    # Found now, not after the measuring.
    files = {"--benchmark-json": asked.json, "--perf-summary": options.summary}
    targets = [file.absolute().parent for file in files.values() if file]
    targets += [asked.storage] if asked.save or asked.autosave else []
    for target in (*targets, Path(tempfile.gettempdir())):
        existing = next(path for path in (target, *target.parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise UsageError(f"the result could not be written: {existing} is no writable folder")
        if (free := shutil.disk_usage(existing).free) < LEAST_DISK:
            raise UsageError(f"the disk of {existing} is full ({free >> 10} KiB free); make room")
    for option, file in files.items():
        if file and file.is_dir():
            raise UsageError(f"{option}={file} is a folder; name a file")


@functools.cache
def suite_folder() -> Path:
    spec = importlib.util.find_spec("gcsperf.perf")
    assert spec is not None
    return Path(str(spec.origin)).resolve().parent


def name_of(item: pytest.Item) -> str:
    """The node id, but the same for the suite's own tests wherever it is installed."""
    if item.path.resolve().parent == suite_folder():
        return f"{SUITE}/{item.path.name}::{item.nodeid.partition('::')[2]}"
    return item.nodeid
