"""This process's link to the preloaded library. Without the library, all of it does nothing."""

from __future__ import annotations

import ctypes
import functools
import os
import time
from typing import Any, TypeVar

from . import wanted
from .table import Process, Table

F = TypeVar("F", bound=Any)

library: Any = ctypes.PyDLL(None)
is_loaded = hasattr(library, "gcsperf_attach")
table: Any = None
"""The trial's Table, once this process has joined it."""

if is_loaded:
    library.gcsperf_real_time.restype = library.gcsperf_process_row.restype = ctypes.c_int64
    library.gcsperf_memory.restype = ctypes.c_int64


def attach() -> bool:
    """Joins the trial's table. Returns False if there is none, or if the library is not loaded."""
    global table
    path = os.environ.get(wanted.TABLE_VARIABLE, "")
    if not (is_loaded and os.path.exists(path)) or library.gcsperf_attach(os.fsencode(path)):
        return False
    table = Table.map(path)
    this_process().rank, this_process().ranks = wanted.rank()
    return True


def this_process() -> Process:
    """Returns this process's row. A forked child has a new one."""
    row: Process = table.processes[library.gcsperf_process_row()]
    return row


def real_time() -> float:
    """Returns what `time.monotonic` would, were it not on the virtual clock."""
    return float(library.gcsperf_real_time()) / 1e9 if is_loaded else time.monotonic()


def _without_the_library(step: int) -> None:
    pass


mark_own_work = library.gcsperf_own_work if is_loaded else _without_the_library
"""Takes 1 where this thread begins work for gcsperf itself, and -1 where it ends that."""


def own_cpu() -> int:
    """Returns the CPU nanoseconds of gcsperf's work here. This thread must be within such work."""
    mark_own_work(-1)  # That adds what it has used so far.
    mark_own_work(1)
    return int(this_process().own_cpu)


def own_work(function: F) -> F:
    """Keeps a function out of the program's counts, and out of its estimated time."""

    @functools.wraps(function)
    def marked(*args: Any, **kwargs: Any) -> Any:
        mark_own_work(1)
        try:
            return function(*args, **kwargs)
        finally:
            mark_own_work(-1)

    return marked  # type: ignore[return-value]
