"""Exact figures, and those with a tolerance: the median round decides."""

import statistics

from gcsperf.declarations.figure import Tolerance
from gcsperf.gate.comparison import Comparison
from gcsperf.gate.outcomes import Outcome, beyond, worsening


def judge(comparison: Comparison) -> Outcome:
    figure = comparison.figure
    before = statistics.median_low(comparison.old.values(figure))
    after = statistics.median_low(comparison.new.values(figure))
    tolerance = figure.rule.around(before) if isinstance(figure.rule, Tolerance) else 0
    return Outcome(figure, beyond(worsening(figure, after - before), tolerance), before, after)
