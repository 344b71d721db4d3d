"""Defines `Try`, what one set of settings gave, and `Limits`, what the user allows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from gcsperf.studies.tuning.space import Settings

ALL_THE_WORK = 0.9  # Requests' own bytes make the amounts differ a little.


class Try(Struct, frozen=True):
    """A try holds the figures of a program under some settings. `--json` writes these names."""

    settings: Settings
    """The settings that were given. Today's try has none, unless its command needs some."""
    estimated_seconds: float = 0
    modelled_seconds: float = 0
    dollars: float = 0
    """The price of one run's requests."""
    memory: int = 0
    egress_dollars: float = 0
    """What one run costs besides, if its reads leave Google Cloud."""
    requests: int = 0
    bytes: int = 0
    bytes_written: int = 0
    objects: int = 0
    """How many objects a command read or wrote."""
    idle_share: float | None = None
    """The share of the modelled time in which the accelerator is idle, if there are steps."""
    bad_day_seconds: float = 0
    """The estimated time on the bad day, if one was asked for."""
    import_seconds: float = 0
    """The part of the estimated time that a command spent on imports."""
    noise_seconds: float = 0
    """How far the two least of its estimates lay apart, if it was run more than once."""
    real_seconds: float = 0
    """How long the try took on this machine."""
    measured_seconds: float | None = None
    """The time on a real bucket, if it was run there."""
    measured_failure: str = ""
    failure: str = ""
    caveat: str = ""
    """Why its times are rough, if they are."""

    @property
    def seconds(self) -> float:
        """The time that is minimized. Imports are left out, since they only add noise to it."""
        good_day = max(self.estimated_seconds - self.import_seconds, self.modelled_seconds)
        return good_day + self.bad_day_seconds


def work_left_out(one: Try, today: Try) -> list[str]:
    """Returns in words what a try moves much less of than today's settings do."""
    amounts = {
        "object(s)": (one.objects, today.objects),
        "bytes written": (one.bytes_written, today.bytes_written),
        "bytes read": (one.bytes - one.bytes_written, today.bytes - today.bytes_written),
    }
    return [
        f"{own:,} {what} in place of {usual:,}"
        for what, (own, usual) in amounts.items()
        if own < ALL_THE_WORK * usual
    ]


def least(repeats: Sequence[Try]) -> Try:
    """Returns the fastest of a try's repeats, since noise only adds. One failure fails it."""
    if failed := [each for each in repeats if each.failure]:
        return failed[0]
    first, *others = sorted(repeats, key=lambda each: each.seconds)
    return replace(first, noise_seconds=others[0].seconds - first.seconds if others else 0)


def with_equal_imports(tries: Sequence[Try]) -> list[Try]:
    """Returns the tries, each with the least time for imports that any of them took."""
    imports = min((each.import_seconds for each in tries if not each.failure), default=0)

    def evened(one: Try) -> Try:
        estimated = one.seconds - one.bad_day_seconds + imports
        return replace(one, estimated_seconds=estimated, import_seconds=imports)

    return [each if each.failure else evened(each) for each in tries]


@dataclass(frozen=True)
class Limits:
    """The limits are the most memory and dollars that the best settings may take."""

    memory: float = math.inf
    dollars: float = math.inf

    def excess(self, one: Try) -> float:
        """Returns the larger share that a try takes of a limit. Up to 1 is within both."""
        return max(one.memory / self.memory, one.dollars / self.dollars)

    def allow(self, one: Try) -> bool:
        return not one.failure and self.excess(one) <= 1

    def badness(self, one: Try) -> float:
        """Returns the number that a search lowers. It is highest for failures, then excesses."""
        if one.failure:
            return 100
        return math.log(one.seconds + 1e-6) if self.allow(one) else 50 + math.log(self.excess(one))
