"""The clock that workloads read, and declare their computing on.

In a timed trial it is the real one. In the portable pass it also reads the store's virtual clock.
"""

import functools
import os
import sys
import time
from dataclasses import dataclass
from typing import Any

import msgspec

from gcsperf.base import bare_http


def _hook(name: str) -> Any:
    """Returns one of the hooks in a program under test, or None in any other process."""
    return sys.modules.get(f"gcsperf_hooks.{name}")


# As a partial, it is out of reach of a test that freezes or mocks the time.
_monotonic = functools.partial(time.monotonic)


def real_time() -> float:
    """Returns what `time.monotonic` would, were it not on the virtual clock."""
    native = _hook("native")
    return float(native.real_time()) if native and native.is_loaded else _monotonic()


def _address_of_the_clock() -> str:
    return str(wanted.hooks.clock) if (wanted := _hook("wanted")) else ""


@dataclass(frozen=True)
class Seconds:
    """A time on both clocks. It adds, subtracts and divides, and `float()` is the measured one."""

    measured: float
    modelled: float | None = None

    def __add__(self, other: "Seconds | float") -> "Seconds":
        other = other if isinstance(other, Seconds) else Seconds(other, other)
        if self.modelled is None or other.modelled is None:
            return Seconds(self.measured + other.measured)
        return Seconds(self.measured + other.measured, self.modelled + other.modelled)

    __radd__ = __add__

    def __truediv__(self, number: float) -> "Seconds":
        modelled = None if self.modelled is None else self.modelled / number
        return Seconds(self.measured / number, modelled)

    def __neg__(self) -> "Seconds":
        return self / -1

    def __sub__(self, other: "Seconds | float") -> "Seconds":
        return self + -other

    def __rsub__(self, other: float) -> "Seconds":
        return -self + other

    def __float__(self) -> float:
        return self.measured


def now() -> Seconds:
    """Reads both clocks. Only the difference of two readings in one timed block means anything."""
    measured = real_time()
    return Seconds(measured, read_virtual_clock().get("modelled_time"))


def compute(seconds: "Seconds | float") -> None:
    """Stands for that much computing, such as a training step. A negative time counts as 0."""
    both = Seconds(0, 0) + seconds
    if _address_of_the_clock():
        read_virtual_clock(after_computing=max(both.modelled or 0, 0))
    else:
        time.sleep(max(both.measured, 0))


def read_virtual_clock(after_computing: float = 0) -> dict[str, float]:
    """Returns the modelled time and the serial requests so far, if there is a virtual clock."""
    if not _address_of_the_clock():
        return {}
    caller = _hook("sites").caller_of_request() if after_computing else "[]"
    path = f"/_gcsperf/clock?sleep={after_computing:.9f}&process={os.getpid()}"
    body = bare_http.post(_address_of_the_clock(), path, f"X-Gcsperf-Caller: {caller}\r\n")
    return msgspec.json.decode(body or b"{}", type=dict[str, float])
