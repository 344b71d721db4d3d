"""What a rank tells its pytest at each point where the ranks meet. It then waits for release."""

from typing import Any

from msgspec import Struct


class Reading(Struct):
    """What one rank measured in one round."""

    row: str = ""
    began: float = 0
    ended: float = 0
    calls: int = 1
    probes: list[float] = []
    own_work: float = 0
    device: str = "cpu"
    payload: int | None = None
    parts: dict[str, float] = {}
    modelled: dict[str, float] = {}
    """By row, the modelled time of the block and of the parts that were read off both clocks."""
    serial_requests: int = 0
    is_counted: bool = False
    """Whether its bytecodes were counted."""
    by_part: dict[str, dict[str, float]] = {}
    """For an ordinary test, the figures of its call and of each of its fixtures."""
    cpu: float = 0
    gauged: dict[str, int | float] = {}
    reported: dict[str, float] = {}

    @property
    def own_time(self) -> float:
        return self.own_work or self.ended - self.began


class Probing(Struct, tag=True):
    """A barrier, so that no rank's probe runs beside another's work."""


class Settling(Struct, tag=True):
    """The rank is about to read its resources, and its other threads must have finished."""


class Starting(Struct, tag=True):
    """The rank is about to begin its timed block."""

    is_warm_up: bool = False


class Stopped(Struct, tag=True):
    """The rank has ended its timed block, at that modelled time."""

    modelled: float | None = None


class Gathering(Struct, tag=True):
    """The rank has called `gather`."""

    pickled: bytes
    """The rank's value. The pytest processes pass it on without opening it."""


class RoundEnded(Struct, tag=True):
    """The rank has come to the end of a round."""

    reading: Reading


class Finished(Struct, tag=True):
    """The rank's workload has returned, or in a pass it has ended one test."""

    imported: dict[str, str]
    """The file behind each module that was imported. Only rank 0 says."""
    returned: Any = None
    """What an existing test's workload has returned."""


Message = Probing | Settling | Starting | Stopped | Gathering | RoundEnded | Finished
