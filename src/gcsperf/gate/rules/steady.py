"""Figures of the portable pass. Most repeat exactly, and a baseline's trials show which wander."""

import statistics

from gcsperf.declarations.figure import Figure, Tolerance
from gcsperf.gate.outcomes import Outcome, Verdict
from gcsperf.results.record import Row

BASELINE_TRIALS = 3
# A race can go the rare way once. What is worse must be so this many times out of as many.
CONFIRMATIONS = {Verdict.REGRESSED: 3, Verdict.IMPROVED: 2}


def judge(figure: Figure, tolerance: Tolerance, old: Row, new: Row) -> Outcome:
    before, after = (_of_each_trial(figure, row) for row in (old, new))
    low, high = min(before), max(before)
    tolerance = Tolerance(max(tolerance.share, new.portable.races), tolerance.amount)
    verdict = Verdict.UNCHANGED
    if min(after) > high + max(high - low, tolerance.around(high)):
        verdict = Verdict.REGRESSED
    elif max(after) < low - max(high - low, tolerance.around(low)):
        verdict = Verdict.IMPROVED
    wants_more = len(after) < CONFIRMATIONS.get(verdict, 0)
    typical = map(statistics.median_low, (before, after))
    return Outcome(figure, verdict, next(typical), next(typical), wants_more=wants_more)


def _of_each_trial(figure: Figure, row: Row) -> list[float]:
    rounds = (trial.values(figure.name) for trial in row.trials_of(figure))
    return [statistics.median_low(values) for values in rounds if values]
