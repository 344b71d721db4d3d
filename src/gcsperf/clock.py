"""The clock that workloads read, and declare their computing on.

In a timed trial it is the real one. In the modelled pass it also reads the store's virtual clock.
"""

import os
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

VARIABLE = "_GCSPERF_CLOCK"  # The virtual clock's URL. A rank's children inherit it.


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
    """Only the difference of two readings in one timed block means anything."""
    return Seconds(time.perf_counter(), ask(0)[0])


def compute(seconds: "Seconds | float") -> None:
    """Stand for that much computing, as of a training step. Less than none is none."""
    both = Seconds(0, 0) + seconds
    if VARIABLE in os.environ:
        ask(max(both.modelled or 0, 0))
    else:
        time.sleep(max(both.measured, 0))


def ask(sleep: float) -> tuple[float | None, int]:
    """The modelled time and the serial requests so far, after a sleep on the virtual clock."""
    if VARIABLE not in os.environ:
        return None, 0
    import http.client

    # A connection for each call is safe on any thread and after a fork, and leaves nothing behind.
    url = urlsplit(os.environ[VARIABLE])
    connection = http.client.HTTPConnection(url.netloc)
    try:
        connection.request("POST", f"{url.path}?sleep={sleep:.9f}")
        words = connection.getresponse().read().split()
    finally:
        connection.close()
    return (float(words[0]), int(words[1])) if words else (None, 0)
