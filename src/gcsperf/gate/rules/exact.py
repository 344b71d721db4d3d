"""Exact figures, and those with a tolerance: the median round decides."""

import statistics

from gcsperf.declarations.figure import Figure, Tolerance
from gcsperf.gate.outcomes import Outcome, beyond, worsening
from gcsperf.results.record import Row


def judge(figure: Figure, old: Row, new: Row) -> Outcome:
    before, after = (statistics.median_low(row.values(figure)) for row in (old, new))
    tolerance = figure.rule.around(before) if isinstance(figure.rule, Tolerance) else 0
    return Outcome(figure, beyond(worsening(figure, after - before), tolerance), before, after)
