"""Peak memory, on the host and on the device."""

import ctypes
import sys
from io import FileIO
from typing import Any

from gcsperf.base import processes
from gcsperf.declarations.figure import Figure, Noisy, Tolerance

PR_SET_THP_DISABLE = 41
_C_LIBRARY = ctypes.CDLL(None)


class PeakMemory:
    """A gauge of how far the rank's resident bytes rise, on systems that tell."""

    def __init__(self, rank: object) -> None:
        self._resident: int | None = None

    def start(self) -> None:
        try:
            # Otherwise glibc reuses what it has kept, and an extra copy does not show.
            _C_LIBRARY.malloc_trim(0)
            with FileIO("/proc/self/clear_refs", "w") as file:
                file.write(b"5")
        except (OSError, AttributeError):
            return
        # From before the warm-up, so that a copy that is kept from round to round shows too.
        self._resident = self._resident or self._peak()

    def read(self) -> int | None:
        return max(self._peak() - self._resident, 0) if self._resident else None

    def _peak(self) -> int:
        return processes.memory("self").get("VmHWM", 0)


class PortableMemory(PeakMemory):
    """The same without the pages of libraries, which differ with the build and the CPU."""

    def _peak(self) -> int:
        status = processes.memory("self")
        return status.get("VmHWM", 0) - status.get("RssFile", 0)


def allow_huge_pages(is_allowed: bool) -> None:
    if sys.platform == "linux":
        _C_LIBRARY.prctl(PR_SET_THP_DISABLE, int(not is_allowed), 0, 0, 0)


class PeakDeviceMemory:
    """A gauge of the most bytes that the rank's accelerator held."""

    def __init__(self, rank: Any) -> None:
        self.start = rank._device.reset_peak
        self.read = rank._device.peak


PORTABLE = Figure(
    "portable_memory",
    "B",
    rule=Tolerance(0.1, 20e6),
    of_rounds="peak",
    label="portable memory",
    gauge=PortableMemory,
    depends_on="python",
    group="resources",
)
PEAK = Figure(
    "memory",
    "B",
    portable=False,
    rule=Noisy(0.1, 20e6),
    label="peak memory",
    gauge=PeakMemory,
    depends_on="python",
    group="time",
)
DEVICE_PEAK = Figure(
    "device_memory",
    "B",
    portable=False,
    rule=Noisy(0.1, 20e6),
    label="peak device memory",
    gauge=PeakDeviceMemory,
    group="time",
)

FIGURES = (PORTABLE, PEAK, DEVICE_PEAK)
