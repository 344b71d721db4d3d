"""Defines what the gate can say about one figure of one row."""

import enum
from dataclasses import dataclass, replace

from gcsperf.declarations.figure import Figure


class Verdict(enum.StrEnum):
    """Lists the verdicts, the worst first."""

    REGRESSED = "regressed"
    UNJUDGED = "unjudged"
    MISSING = "missing"
    INCONCLUSIVE = "inconclusive"
    IMPROVED = "improved"
    NEW = "new"
    UNCHANGED = "unchanged"


WORST_FIRST = tuple(Verdict)


@dataclass(frozen=True)
class Outcome:
    """Holds the verdict on one figure, with its values in the baseline and in the run."""

    figure: Figure
    verdict: Verdict
    old: float
    new: float
    ratio: float | None = None
    """For wall time, the new time over the old, at equal machine speed."""
    interval: tuple[float, float] | None = None
    caveat: str = ""
    wants_more: bool = False
    """Whether another trial could change the verdict."""
    passes_as: str = ""
    """Why the figure's change is neither a regression nor a gain, such as that it only moved."""
    wavering: str = ""
    """How the baseline's trials differ, if by more than the tolerance."""
    bound: float = 0
    """By how much the figure must move for that to count."""
    computing_change: float = 0
    """For an estimated time, the seconds by which the computing in it rose."""
    computing_interval: tuple[float, float] | None = None
    """For an estimated time, the least and the most by which computing has really lengthened it."""

    def passing_as(self, why: str) -> "Outcome":
        return replace(self, verdict=Verdict.UNCHANGED, wants_more=False, caveat="", passes_as=why)


def worsening(figure: Figure, growth: float) -> float:
    return growth if figure.worse == "higher" else -growth


def beyond(worse_by: float, tolerance: float) -> Verdict:
    if abs(worse_by) <= tolerance:
        return Verdict.UNCHANGED
    return Verdict.REGRESSED if worse_by > 0 else Verdict.IMPROVED
