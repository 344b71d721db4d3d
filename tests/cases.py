"""A small case of each workload."""

import dataclasses

from gcsperf import workloads
from gcsperf.ranks.group import JAX, ProcessGroup
from gcsperf.settings import Options
from gcsperf.workloads import datasets, models
from gcsperf.workloads.settings import resolve

SMOKE = resolve(Options(size="smoke"), {})[0]
TRANSFORMER = models.Transformer(1, 4000)
LLAMA = models.LLAMAS["7b"].scaled(0.03)


def small(name, **changes):
    """A small case of a workload: its function, and the arguments for `run_trial`."""
    two, hosts = ProcessGroup(2), ProcessGroup(2, backend=JAX)
    module, _, function = name.partition(".")
    arguments = {
        "lightning": {"model": TRANSFORMER, "client": "dataflux"},
        "fsdp": {"on": two, "model": TRANSFORMER, "client": "dataflux", "mode": "async"},
        "llama": {"on": two, "model": LLAMA, "client": "dataflux", "optimizer": "sgd"},
        "ddp": {"on": two, "data": datasets.Mnist(3000), "storage": datasets.Storage("gcsfs")},
        "jax_loader": {
            "on": hosts,
            "data": datasets.Parquet(4, 2**20),
            "client": "dataflux",
            "workers": 0,
        },
    }[module]
    if module in ("fsdp", "ddp", "jax_loader"):
        settings = SMOKE[module.removesuffix("_loader")]
        arguments["settings"] = dataclasses.replace(settings, **changes.pop("settings", {}))
    return getattr(getattr(workloads, module), function), arguments | changes


def counts_of(measured):
    return next(iter(measured.trials.values()))[0].counts[0]
