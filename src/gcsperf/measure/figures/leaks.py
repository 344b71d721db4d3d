"""The figures for what a round leaves behind, beyond what a client opened in the warm-up."""

import ctypes
import os
import sys

import psutil

from gcsperf.base import processes
from gcsperf.declarations.figure import Figure, Tolerance
from gcsperf.simulation import startup

SMALL_OBJECT = 64  # Bytes. Python counts its small objects, and does not tell their sizes.


class _LeftBehind:
    """A gauge of how many more there are after a round than after the one before it."""

    def __init__(self, rank: object) -> None:
        self._last: int | None = None

    def count(self) -> int:
        raise NotImplementedError

    def start(self) -> None:
        pass

    def read(self) -> None:
        pass

    def after_round(self) -> int | None:
        before = self._last
        self._last = self.count()
        return 0 if before is None else max(self._last - before, 0)


class ThreadsLeft(_LeftBehind):
    def count(self) -> int:
        return psutil.Process().num_threads()


class DescriptorsLeft(_LeftBehind):
    def count(self) -> int:
        return psutil.Process().num_fds()


class ChildrenLeft(_LeftBehind):
    def count(self) -> int:
        return len(processes.family(os.getpid()))


class _MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in (
            *("arena", "ordblks", "smblks", "hblks", "hblkhd"),
            *("usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"),
        )
    )


class MemoryKept(_LeftBehind):
    """A gauge of what the allocators have handed out. That is exact, unlike resident memory."""

    _ask_malloc = getattr(ctypes.CDLL(None), "mallinfo2", None)  # glibc has it from 2.33 on.

    def count(self) -> int:
        assert self._ask_malloc is not None
        self._ask_malloc.restype = _MallocInfo
        info = self._ask_malloc()
        handed_out = int(info.uordblks + info.hblkhd) + SMALL_OBJECT * sys.getallocatedblocks()
        return handed_out - int(startup.running("computing").bytes_kept)

    def after_round(self) -> int | None:
        return super().after_round() if self._ask_malloc else None


def _left(name: str, label: str, gauge: type, rule: Tolerance) -> Figure:
    return Figure(name, rule=rule, label=label, gauge=gauge, of_rounds="lasting", group="resources")


# A pool may gain one connection or thread in several rounds. One in every third round is a leak.
_OF_A_POOL = Tolerance(0, 0.3)

FIGURES = (
    _left("threads_left", "threads left", ThreadsLeft, _OF_A_POOL),
    _left("descriptors_left", "descriptors left", DescriptorsLeft, _OF_A_POOL),
    _left("children_left", "child processes left", ChildrenLeft, Tolerance()),
    Figure(
        "memory_kept",
        "B",
        rule=Tolerance(0.25, 2**17),
        label="memory kept",
        gauge=MemoryKept,
        of_rounds="lasting",
        depends_on="python",
        otherwise=Tolerance(1, 2**20),
        group="resources",
    ),
)
