"""Reads how much of the CPU the run used during a round, and how much other processes did."""

import contextlib
import os
import time
from typing import NamedTuple

import psutil

from gcsperf.base import processes

MOST_LANES = 8  # Each imports the libraries again.
LANE_MEMORY = 3 * 2**30


def usable_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def lanes_that_fit() -> int:
    """Returns how many trials may run side by side: one on each core, if the memory allows."""
    return max(min(len(usable_cores()), processes.available_memory() // LANE_MEMORY, MOST_LANES), 1)


class CpuReading(NamedTuple):
    """The CPU time that had been used by one moment."""

    at: float = 0
    ours: float = 0
    """The CPU seconds of this process and all below it: ranks, their workers, and the store."""
    everyone: float = 0
    """The busy seconds of the cores that we may use, with what the hypervisor took."""
    cores: int = 1

    @classmethod
    def now(cls) -> "CpuReading":
        ours = 0.0
        this = psutil.Process()
        for process in (this, *this.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                used = process.cpu_times()
                ours += used.user + used.system + used.children_user + used.children_system
        cores = psutil.cpu_times(percpu=True)
        # Interrupts are left out: on loopback they are our own traffic.
        everyone = sum(
            core.user + core.nice + core.system + getattr(core, "steal", 0)
            for core in (cores[number] for number in usable_cores() if number < len(cores))
        )
        return cls(time.monotonic(), ours, everyone, len(usable_cores()))
