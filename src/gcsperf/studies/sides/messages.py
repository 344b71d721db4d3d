"""What a side's pytest tells whoever started it.

After `Planned` and `Sharing` it is told what to run, and after `Waiting` which trial is next.
"""

from msgspec import Struct

from gcsperf.gate.results.record import Row
from gcsperf.gate.results.run import Run


class Planned(Struct, frozen=True):
    """The side has collected its tests."""

    run: Run
    tests: list[str]
    other_tests: list[str]
    """The tests of which nothing is to be measured."""
    most_trials: int | None
    is_strict: bool
    ordinary: list[str] = []
    """The `tests` that are no benchmarks."""


class Waiting(Struct, frozen=True):
    """The side is in a test, whose rows so far these are."""

    rows: list[Row]
    imported: dict[str, str]
    versions: dict[str, str]
    """The versions of the distributions that those files belong to."""
    ran: set[str] = set()
    """The identities of the functions that its blocks have run."""


class TestEnded(Struct, frozen=True):
    """The side has ended a test."""

    failure: str = ""
    was_skipped: bool = False
    why_not_gated: str = ""


class Sharing(Struct, frozen=True):
    """The side has ended its tests, and has these rows of imports and wider fixtures."""

    names: list[str]


class Refused(Struct, frozen=True):
    """The side cannot run as it was asked to."""

    reason: str


class Failed(Struct, frozen=True):
    """The side's tests could not be collected, or its objects not removed."""

    reason: str


Message = Planned | Waiting | TestEnded | Sharing | Refused | Failed
