"""Peak memory, on the host and on the device."""

import ctypes
import gc
from pathlib import Path
from typing import Any

from gcsperf import processes
from gcsperf.declarations.figure import Figure, Noisy


class PeakMemory:
    """How far the rank's resident bytes rise, where Linux tells."""

    def __init__(self, rank: object) -> None:
        self._resident: int | None = None

    def start(self) -> None:
        gc.collect()
        try:
            # Otherwise glibc reuses what it has kept, and an extra copy does not show.
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")
        except (OSError, AttributeError):
            return
        # From before the warm-up, so that a copy that is kept from round to round shows too.
        self._resident = self._resident or self._peak()

    def read(self) -> int | None:
        return max(self._peak() - self._resident, 0) if self._resident else None

    def _peak(self) -> int:
        return processes.memory("self").get("VmHWM", 0)


class PeakDeviceMemory:
    def __init__(self, rank: Any) -> None:
        self.start, self.read = rank._device.reset_peak, rank._device.peak


_RULE = Noisy(0.1, 20e6)

FIGURES = (
    Figure("memory", "B", portable=False, rule=_RULE, label="peak memory", gauge=PeakMemory),
    Figure(
        "device_memory",
        "B",
        portable=False,
        rule=_RULE,
        label="peak device memory",
        gauge=PeakDeviceMemory,
    ),
)
