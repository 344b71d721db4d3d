"""What a round takes and leaves, in a way that holds on any machine."""

import ctypes
import gc
import sys
import time

import psutil

from gcsperf import processes
from gcsperf.declarations.figure import Figure, Steady
from gcsperf.figures.memory import PeakMemory

PR_SET_THP_DISABLE = 41
PAUSES = (0, 0.002, 0.01, 0.05)


class PortableMemory(PeakMemory):
    """Without the pages of libraries, which differ with the build and the CPU."""

    def __init__(self, rank: object) -> None:
        super().__init__(rank)
        if sys.platform == "linux":  # Where huge pages are the default, they round each peak up.
            ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)

    def _peak(self) -> int:
        status = processes.memory("self")
        return status.get("VmHWM", 0) - status.get("RssFile", 0)


class _LeftBehind:
    """How many more there are after a round than after the one before.

    What a client opens on first use and then keeps, it has opened in the warm-up.
    """

    def __init__(self, rank: object) -> None:
        self._before: int | None = None

    def count(self) -> int:
        raise NotImplementedError

    def start(self) -> None:
        pass

    def read(self) -> None:
        pass

    def after_round(self) -> int:
        gc.collect()
        before = self._before
        for pause in PAUSES:  # One that was told to end may not have ended yet.
            time.sleep(pause)
            self._before = self.count()
            if before is None or self._before <= before:
                return 0
        return self.count() - (before or 0)


class ThreadsLeft(_LeftBehind):
    def count(self) -> int:
        return psutil.Process().num_threads()


class DescriptorsLeft(_LeftBehind):
    def count(self) -> int:
        return psutil.Process().num_fds()


MEMORY = Figure(
    "portable_memory", "B", rule=Steady(0.1, 20e6), label="portable memory", gauge=PortableMemory
)
# A pool may open one more while the last is still on its way back.
CONNECTIONS = Figure("connections", rule=Steady(0.25, 1), label="new connections")

LEFT_BEHIND = (
    Figure("threads_left", rule=Steady(), label="threads left", gauge=ThreadsLeft),
    Figure("descriptors_left", rule=Steady(), label="descriptors left", gauge=DescriptorsLeft),
)

FIGURES = (MEMORY, CONNECTIONS, *LEFT_BEHIND)
