"""Counts the bytecodes that each Python function executes, on every thread.

The preloaded library does the counting, and samples where CPU time and copying go. This module
turns that on and off, says what each instruction weighs, and names the functions.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ctypes
import opcode
import os
import sys
from types import CodeType
from typing import Any

from . import native, sites, tracers, wanted
from .function_table import FUNCTIONS, FunctionTable, Row

# This tells a process that its rank has begun or ended counting. macOS has no such signals.
COUNTING_SIGNAL = getattr(_signal, "SIGRTMAX", 0) - 4

# These come and go with the layout of the source or the version of Python, and do next to nothing.
_WEIGHTLESS = (
    *("NOP", "EXTENDED_ARG", "RESUME", "CACHE", "NOT_TAKEN", "PRECALL", "KW_NAMES", "PUSH_NULL"),
    *("TO_BOOL", "COPY_FREE_VARS", "MAKE_CELL", "END_FOR", "END_SEND", "POP_ITER", "JUMP_FORWARD"),
)
_NANOSECONDS_A_BYTE = 0.25  # For choosing the line of a function that costs the most.


def _weight(name: str) -> int:
    """Python joins two loads or stores into one instruction only if they are on one line."""
    return 0 if name in _WEIGHTLESS else max(name.count("_FAST"), 1)


_WEIGHTS = bytes(map(_weight, opcode.opname[:256]))


class _Function(ctypes.Structure):
    """The library's entry for one function."""

    _fields_ = (
        ("code", ctypes.py_object),
        ("count", ctypes.c_void_p),
        ("weights", ctypes.c_void_p),
    )


_table: Any = None
_is_counting = False
bytes_kept = 0
"""What counting has made Python keep, for the gauge of leaks to take off."""
_cost_of_step: dict[tuple[int, int], float] = {}
"""What the samples have charged to each instruction, by its function's row and its offset."""
_described_at: dict[int, float] = {}
"""By row, the cost of the instruction that its call site was taken from."""


def attach() -> None:
    """Makes this process ready to count, if that is wanted. A forked child counts from birth."""
    if os.path.isdir(wanted.hooks.function_tables) and sys.version_info >= (3, 11):
        _open_table()
        os.register_at_fork(after_in_child=_start_afresh)


def count(is_wanted: bool) -> None:
    """Begins or ends the counting in this rank, and in the processes that it has started."""
    if _table is None or is_wanted == _is_counting:
        return
    native.table.is_counting = is_wanted
    follow_the_rank()
    own = native.this_process()
    for other in native.table.processes_since():
        if other.rank == own.rank and other.id != own.id and not other.ended:
            native.library.tgkill(other.id, other.answering_thread, COUNTING_SIGNAL)


@native.own_work
def follow_the_rank() -> None:
    """Counts on every thread of this process if its rank is counting, and else on none."""
    global _is_counting
    was_counting = _is_counting
    _is_counting = _table is not None and bool(native.table.is_counting)
    if _is_counting:
        on_sample = _add_sample if native.table.is_traced else None
        native.library.gcsperf_prepare_counting(_add_function, on_sample)
        tracers.trace_instructions()
    elif was_counting:
        tracers.stop_tracing_instructions()
        _cost_of_step.clear()
        _described_at.clear()


def total() -> int:
    """Returns the bytecodes that this process has counted."""
    return 0 if _table is None else _table.bytecodes()


def _open_table() -> None:
    global _table
    name = f"{wanted.rank()[0]}.{native.library.gcsperf_process_row()}"
    _table = FunctionTable.map(f"{wanted.hooks.function_tables}/{name}")


@native.own_work
def _start_afresh() -> None:
    if os.path.isdir(wanted.hooks.function_tables):
        native.library.gcsperf_forget_functions()
        _cost_of_step.clear()
        _described_at.clear()
        _open_table()
        follow_the_rank()


@ctypes.PYFUNCTYPE(None, ctypes.py_object, ctypes.POINTER(_Function))  # type: ignore[untyped-decorator]
def _add_function(code: CodeType, entry: Any) -> None:
    """Gives a function its row. The library calls this before the function's first instruction."""
    global bytes_kept
    frame = sys._getframe(1)
    # Python keeps a traced function's lines in a table as long as its code, and `co_code` too.
    bytes_kept += 2 * len(code.co_code)
    if sites.is_ours(frame) or code.co_filename.startswith("<frozen importlib"):
        return
    weights = _table.keep(code.co_code[::2].translate(_WEIGHTS))
    if weights:
        row = min(_table.used, FUNCTIONS - 1)  # The last takes all that have no room.
        _table.used = row + 1
        _table.describe(row, sites.function_name(frame), "")
        entry.contents.weights = weights
        entry.contents.count = ctypes.addressof(_table.rows[row])


@ctypes.PYFUNCTYPE(None, ctypes.POINTER(_Function), ctypes.c_long, ctypes.c_int64, ctypes.c_int64)  # type: ignore[untyped-decorator]
def _add_sample(entry: Any, offset: int, cpu: int, moved: int) -> None:
    """Charges the instruction that has just ended, which may have been a call of native code."""
    code = entry.contents.code
    row = (entry.contents.count - ctypes.addressof(_table.rows)) // ctypes.sizeof(Row)
    _table.rows[row].cpu += cpu
    _table.rows[row].moved += moved
    cost = _cost_of_step.get((row, offset), 0) + cpu + moved * _NANOSECONDS_A_BYTE
    _cost_of_step[row, offset] = cost
    # Finding a call site is slow, so it is done again only when the cost has doubled.
    if cost > 2 * _described_at.get(row, 0):
        frame = next((f for f in sites.outwards_from(sys._getframe(1)) if f.f_code is code), None)
        if frame:
            _described_at[row] = cost
            line = next(line for _, end, line in code.co_lines() if offset < end)
            _table.describe(row, sites.function_name(frame), sites.leading_to(frame, line))
