"""Defines the messages between `gcsperf scale` and the pytest that it starts."""

from msgspec import Struct

from gcsperf.studies.scaling.plan import Plan, Size
from gcsperf.studies.scaling.points import Point


class Answer(Struct, frozen=True):
    """Holds what the pytest measured of one test."""

    test: str
    plan: Plan
    """The plan with the sizes at which its fit held."""
    points: list[Point]
    """The points at those sizes, in the plan's order."""
    network: str
    bucket_type: str
    faults: str
    checked_at: tuple[Size, ...] = ()
    is_memory_known: bool = True
    is_unfitted: bool = False
    """Whether the failure is that no fit held."""
    failure: str = ""
    """Why the test has no points, if it has none."""
    is_broken: bool = False
    """Whether the test failed at some size, and was not just unfit for growing."""
