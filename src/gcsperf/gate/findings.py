"""What the gate can say about one figure of one row."""

import enum
from dataclasses import dataclass


class Verdict(enum.StrEnum):
    REGRESSED = "regressed"
    IMPROVED = "improved"
    UNCHANGED = "unchanged"
    INCONCLUSIVE = "inconclusive"
    NEW = "new"
    MISSING = "missing"


WORST_FIRST = (
    Verdict.REGRESSED,
    Verdict.MISSING,
    Verdict.INCONCLUSIVE,
    Verdict.IMPROVED,
    Verdict.NEW,
    Verdict.UNCHANGED,
)


@dataclass(frozen=True)
class Finding:
    figure: str
    """`time`, `memory`, `device_memory`, or the name of a count."""
    verdict: Verdict
    old: float
    new: float
    ratio: float | None = None
    """For a time: new over old, at equal machine speed."""
    interval: tuple[float, float] | None = None
    caveat: str = ""
    wants_more: bool = False
    """Another trial could change the verdict."""
