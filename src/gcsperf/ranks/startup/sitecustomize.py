"""Clients size their pools by the CPU count, so the modelled pass reports one count everywhere.

It imports nothing of gcsperf's: the process may be another Python's.
"""

import importlib.machinery
import importlib.util
import os
import sys

CPUS = 8


def _run_the_hidden_one() -> None:
    path = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", path)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _fix_cpu_count() -> None:
    sysconf, counts = os.sysconf, ("SC_NPROCESSORS_ONLN", "SC_NPROCESSORS_CONF")
    fixed = {
        "cpu_count": lambda: CPUS,
        "process_cpu_count": lambda: CPUS,
        "sched_getaffinity": lambda pid: set(range(CPUS)),
        "sysconf": lambda name: CPUS if name in counts else sysconf(name),  # psutil's way.
    }
    vars(os).update({name: call for name, call in fixed.items() if hasattr(os, name)})


if __name__ == "sitecustomize":
    _run_the_hidden_one()
    _fix_cpu_count()
