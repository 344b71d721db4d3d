"""What the gate can say about one figure of one row."""

import enum
from dataclasses import dataclass

from gcsperf.declarations.figure import Figure


class Verdict(enum.StrEnum):
    """Worst first."""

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
    figure: Figure
    verdict: Verdict
    old: float
    new: float
    ratio: float | None = None
    """For a time: new over old, at equal machine speed."""
    interval: tuple[float, float] | None = None
    caveat: str = ""
    wants_more: bool = False
    """Another trial could change the verdict."""
    is_traded: bool = False
    """It rose, and bought modelled time."""
    wavering: str = ""
    """If the baseline's trials differ by more than the tolerance: how, and the real limit."""


def worsening(figure: Figure, growth: float) -> float:
    return growth if figure.worse == "higher" else -growth


def beyond(worse_by: float, tolerance: float) -> Verdict:
    if abs(worse_by) <= tolerance:
        return Verdict.UNCHANGED
    return Verdict.REGRESSED if worse_by > 0 else Verdict.IMPROVED
