"""Gathers what a pytest process knows before it collects: options, settings and baselines."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import pytest

from gcsperf.base import processes
from gcsperf.base.errors import UsageError
from gcsperf.declarations import catalog, settings
from gcsperf.declarations.catalog import Catalog
from gcsperf.declarations.options import MANIFEST_OPTIONS, Options
from gcsperf.declarations.settings import Settings
from gcsperf.gate.references import Baselines
from gcsperf.gate.results import machine, work
from gcsperf.gate.results.run import FORMAT, Run
from gcsperf.gate.results.storage import Storage
from gcsperf.measure import figures, probe
from gcsperf.measure.load import usable_cores
from gcsperf.measure.ranks import accelerators, valgrind
from gcsperf.measure.ranks.placement import Placement, locate
from gcsperf.plugin.benchmark_plugin import BenchmarkOptions
from gcsperf.service.bucket_types import FLAT
from gcsperf.simulation import library
from gcsperf.studies.steering import Rerun

log = logging.getLogger(__name__)

LEAST_DISK = 16 * 2**20


@dataclass(frozen=True)
class Configuration:
    """Holds all that is known before the tests are collected."""

    options: Options
    benchmark: BenchmarkOptions
    catalog: Catalog
    settings: Mapping[str, Settings]
    place: Placement
    devices: accelerators.Accelerators
    ranks: int
    """The number of ranks on this host."""
    run: Run
    """The record of this run, as yet without rows or any workload's settings."""
    baselines: Baselines
    device_fault: str
    """Why the accelerator cannot be used. Only the doctor gets this far with such a fault."""

    @property
    def all_ranks(self) -> int:
        return self.ranks * self.place.hosts

    @property
    def gates_ordinary_tests(self) -> bool:
        return self.options.tests and not self.benchmark.only

    def header(self) -> list[str]:
        options = self.options
        hosts = self.place.hosts
        where = f" on {hosts} hosts" if hosts > 1 else ""
        network = (
            options.network
            or f"{options.timed_network}, and {options.modelled_network} in the model"
        )
        kind = f" ({options.bucket_type})" if options.bucket_type else ""
        lines = [
            f"size {options.size}, backend {options.backend}{kind}, network {network}, "
            f"{self.all_ranks} {options.accelerator} ranks{where}, gate {options.gate}"
        ]
        lines += [f"a bad day: {options.faults}"] if options.faults else []
        assigned = (given for own in self.settings.values() for given in own.assigned.values())
        lines += [f"{a.name}={a.value} (from {a.source})" for a in dict.fromkeys(assigned)]
        for variable in options.from_manifest:
            name = MANIFEST_OPTIONS[variable]
            lines.append(f"{name}={getattr(options, name)} (from {variable})")
        return [f"gcsperf: {line}" for line in lines]


CONFIGURATION = pytest.StashKey[Configuration]()


def is_dry(config: pytest.Config) -> bool:
    """Returns whether the run measures nothing, and so needs no device and no other host."""
    flags = ("collectonly", "help", "markers", "showfixtures", "version", "perf_doctor")
    return any(config.getoption(flag, False) for flag in flags)


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def for_a_command(options: Options) -> Options:
    if options.backend != "embedded" or options.endpoint or options.gate == "strict":
        raise UsageError(
            "a command is gated on modelled time, on the embedded store; drop --perf-backend, "
            "--perf-endpoint and --perf-gate"
        )
    return replace(options, gate="portable", tests=False, instructions=False)


def for_a_rerun(
    options: Options, benchmark: BenchmarkOptions, order: Rerun
) -> tuple[Options, BenchmarkOptions]:
    """Returns the options with which a run writes only where its order says."""
    return replace(options, gate="portable", summary=None, trace=None, keep=False), replace(
        benchmark,
        compare=False,
        checks=(),
        save="rerun" if order.takes_all_trials else None,
        autosave=None,
        json=order.result,
        storage=Path(order.folder),
    )


def load(
    config: pytest.Config,
    options: Options,
    benchmark: BenchmarkOptions,
    place: Placement,
    is_a_side: bool = False,
    is_inner: bool = False,
) -> Configuration:
    """Returns the configuration. An inner session is being measured, and so starts no program."""
    declared = catalog.load()
    resolved = settings.resolve(declared.workloads.values(), options, os.environ)
    # The doctor meets no other host, and checks only this host's share.
    if config.option.perf_doctor:
        place = replace(locate(os.environ, options.accelerator), index=0)
    if place.index == 0 and not is_inner:
        _check_options(benchmark, options, is_a_side)
    else:
        benchmark = replace(benchmark, compare=False, save=None, autosave=None, json=None)
    if not (is_dry(config) or is_inner):
        library.variables()  # If it does not load, the run ends here.
        if sys.platform == "linux" and "VmHWM" not in processes.memory("self"):
            raise UsageError(
                "this kernel's /proc tells no peak memory, as under gVisor, and the gate would "
                "stall; run it in a virtual machine or under runc (`gcsperf trace` works here)"
            )
    storage = Storage(benchmark.storage)
    picked = isinstance(benchmark.compare, str)
    if picked:
        runs = storage.pick_baselines(str(benchmark.compare))
    else:
        runs = storage.load() if benchmark.compare or benchmark.save else []
    log.info("read %d stored run(s)", len(runs))
    needs_no_device = is_inner or (is_dry(config) and not config.option.perf_doctor)
    accelerator = "cpu" if needs_no_device else options.accelerator
    # An xdist worker is told which devices there are, since a TPU answers one process at a time.
    here, told = getattr(config, "workerinput", {}).get("gcsperf_machine", (None, None))
    found = accelerators.Accelerators(*told or ())
    fault = ""
    try:
        found = found if told else accelerators.find(accelerator)
        ranks = accelerators.ranks_on_host(accelerator, found, options.ranks, place)
    except UsageError as error:
        if not config.option.perf_doctor:  # The doctor goes on to its other checks.
            raise
        ranks = options.ranks or 1
        fault = str(error)
    here = here or _machine(config, found, place)
    profile = {
        "size": options.size,
        "backend": options.store,
        "network": str(options.shaped_network),
    }
    profile |= {"accelerator": options.accelerator, "ranks": str(ranks * place.hosts)}
    if options.bucket_kind is not FLAT:
        profile[work.BUCKET_TYPE] = options.bucket_kind.name
    if options.faults:
        profile[work.FAULTS] = str(options.faults)
    if place.hosts > 1:
        profile["hosts"] = str(place.hosts)
    run = (
        Run(format=FORMAT, kind="history", timings=False, red=False)
        if is_inner
        else _empty_run(options, declared, here, profile)
    )
    run = msgspec.structs.replace(run, reason=benchmark.save or "")
    baselines = Baselines(runs, run, picked)
    return Configuration(
        options, benchmark, declared, resolved, place, found, ranks, run, baselines, fault
    )


def _machine(
    config: pytest.Config, found: accelerators.Accelerators, place: Placement
) -> dict[str, Any]:
    quota = machine.cpu_quota()
    cores = len(usable_cores())
    return {
        "cpu": machine.cpu_model(),
        "cores": cores,
        **({"cpu_quota": quota} if quota and quota < cores else {}),
        "accelerator": found.model,
        "accelerators": found.count,
        "hosts": place.hosts,
        "workers": len(config.getoption("tx", None) or ()) or 1,
    }


def _empty_run(
    options: Options, declared: Catalog, here: dict[str, Any], profile: dict[str, Any]
) -> Run:
    clients = declared.clients.values()
    packages = [name for w in declared.workloads.values() for name in (*w.packages, *w.records)]
    packages += [name for client in clients for name in client.packages]
    variables = [*machine.VARIABLES, *(name for client in clients for name in client.variables)]
    needed = (each for client in clients for each in client.needed_workarounds())
    workarounds = (each for each in needed if not each.is_for_emulators)
    others = (figure for figure in declared.figures.values() if figure not in figures.BUILT_IN)
    return Run(
        format=FORMAT,
        kind="history",
        timings=options.wants_timings,
        red=False,
        probe=probe.VERSION,
        build=valgrind.require() if options.instructions else "",
        machine=here,
        profile=profile,
        versions=machine.versions(packages, (name for c in clients for name in c.programs)),
        variables={name: os.environ[name] for name in sorted(variables) if name in os.environ},
        workarounds=tuple(each.name for each in workarounds if each.patch or options.is_local),
        figures=tuple(msgspec.structs.replace(figure, gauge=None) for figure in others),
    )


def _check_options(benchmark: BenchmarkOptions, options: Options, is_a_side: bool) -> None:
    if isinstance(wanted := benchmark.compare, str):
        path = Path(wanted.partition("::")[0])
        if path.is_dir() or path.suffix == ".py":
            raise UsageError(
                f"--benchmark-compare took {wanted} as the run to compare with; "
                f"put the path first: pytest {wanted} --benchmark-compare"
            )
    is_compared = benchmark.compare or options.against or is_a_side
    if options.gate == "strict" and not (is_compared or benchmark.save):
        raise UsageError(
            "--perf-gate=strict compares nothing without --benchmark-compare or --perf-against"
        )
    if benchmark.checks and not options.wants_timings:
        raise UsageError("--benchmark-compare-fail judges timings; drop it or --perf-gate=portable")
    # A bad output folder must fail now, not after the measuring.
    files = {"--benchmark-json": benchmark.json, "--perf-summary": options.summary}
    targets = [file.absolute().parent for file in files.values() if file]
    targets += [benchmark.storage] if benchmark.save or benchmark.autosave else []
    targets += [options.trace.absolute()] if options.trace else []
    for target in (*targets, Path(tempfile.gettempdir())):
        existing = next(path for path in (target, *target.parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise UsageError(f"the result could not be written: {existing} is no writable folder")
        if (free := shutil.disk_usage(existing).free) < LEAST_DISK:
            raise UsageError(f"the disk of {existing} is full ({free >> 10} KiB free); make room")
    for option, file in files.items():
        if file and file.is_dir():
            raise UsageError(f"{option}={file} is a folder; name a file")
