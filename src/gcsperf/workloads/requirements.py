"""Refuses a test that cannot run on this machine, before anything is allocated."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from gcsperf.errors import UsageError
from gcsperf.workloads import models, user_files

GIB = 2**30
LIBRARIES = GIB // 4  # What each rank adds to the pages that it shares with the forkserver.
DROP_CACHES = "/proc/sys/vm/drop_caches"


def check(workload: str, settings: Any, params: Mapping[str, Any], ranks: int) -> None:
    needed, what, mend = memory_needed(workload, settings, params, ranks)
    available = available_memory()
    if needed > available:
        raise UsageError(
            f"{what} needs about {needed / GIB:,.1f} GiB of memory and {available / GIB:.1f} GiB "
            f"is free; lower {mend} with --perf-set, or leave it out with -k"
        )
    if getattr(settings, "clear_kernel_cache", False) and not os.access(DROP_CACHES, os.W_OK):
        raise UsageError(
            f"clear_kernel_cache needs the right to write {DROP_CACHES}; run as root, or unset it"
        )
    if folder := getattr(settings, "wikitext_dir", None):
        user_files.read_tokens(folder)
    if folder := getattr(settings, "mnist_dir", None):
        user_files.read_mnist(folder)
    if workload == "ddp" and settings.samples < ranks:
        raise UsageError(f"ddp.samples={settings.samples} leaves a rank with none; raise it")


def memory_needed(
    workload: str, settings: Any, params: Mapping[str, Any], ranks: int
) -> tuple[float, str, str]:
    """Bytes for the state, the clients' buffers, the proof's copy and the store's own."""
    if workload == "llama":
        model = models.LLAMAS[settings.model].scaled(settings.scale)
        optimizer = params.get("optimizer", "adamw")
        held = sum(model.size(optimizer, rank, ranks) for rank in range(ranks))
        needed = 4.5 * held + model.size(optimizer)
        what, mend = f"Llama {settings.model} at scale {settings.scale:g} with {optimizer}", "scale"
    elif workload == "lightning":
        depth, ranks = params.get("layers", 1), 1
        needed = 7.5 * models.FP32 * models.Transformer(depth, settings.vocabulary).parameters
        what, mend = f"a Transformer of {depth} layers", "layers"
    elif workload == "fsdp":
        size = models.FP32 * models.Transformer(settings.num_layers, settings.vocabulary).parameters
        saves = max(settings.max_steps, settings.steps_per_save) // settings.steps_per_save
        needed = size * (8 * ranks + saves)
        what, mend = f"FSDP with {settings.num_layers} layers and {saves} saves", "num_layers"
    elif workload == "ddp":
        needed = 4 * ranks * settings.samples * 784 * models.FP32
        what, mend = f"MNIST with {settings.samples} samples", "samples"
    else:
        readers = min(ranks * settings.data_loader_num_workers, settings.files)
        needed = (2 * settings.files + 6 * readers) * settings.file_mib * 2**20
        what, mend = f"{settings.files} Parquet files of {settings.file_mib:g} MiB", "files"
    return needed + ranks * LIBRARIES, f"{what} on {ranks} rank(s)", mend


def available_memory() -> int:
    available = psutil.virtual_memory().available
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):  # "max" means no limit.
            available = min(available, int(Path(limit).read_text()))
    return available
