"""Figures that scatter between trials, as peak memory does."""

import statistics

from gcsperf.declarations.figure import Figure, Noisy
from gcsperf.gate import estimates
from gcsperf.gate.outcomes import Outcome, Verdict, beyond, worsening
from gcsperf.gate.rules.timed import FIRST_TRIALS, SECOND_LOOK, undisturbed, usual_load
from gcsperf.results.record import Row


def judge(figure: Figure, rule: Noisy, old: Row, new: Row, rows: int) -> Outcome:
    sides = [[t.values(figure.name) for t in row.trials_of(figure)] for row in (old, new)]
    sides = [list(filter(None, side)) for side in sides]
    before, after = (statistics.fmean(map(statistics.fmean, side)) for side in sides)
    tolerance = rule.around(before)
    estimate = estimates.growth(*sides)
    if estimate is None:  # One trial a side shows nothing of the noise.
        verdict = beyond(worsening(figure, after - before), tolerance)
        if verdict is Verdict.UNCHANGED:
            return Outcome(figure, verdict, before, after)
        doubt = "one trial a side"
        return Outcome(figure, Verdict.INCONCLUSIVE, before, after, caveat=doubt, wants_more=True)
    worse_by, margin = worsening(figure, estimate.value), estimate.margin(estimates.risk_for(rows))
    # How far threads overlap, and so a peak, changes with the load on the machine.
    is_busy = 2 * len(undisturbed(new.trials, usual_load(old))) < len(new.trials)
    verdict, caveat = Verdict.UNCHANGED, ""
    if worse_by > (margin + tolerance if is_busy else max(tolerance, margin)):
        verdict = Verdict.REGRESSED
    elif worse_by > tolerance:
        verdict, caveat = Verdict.INCONCLUSIVE, "the noise could explain it"
    elif worse_by < -(tolerance + margin):
        verdict = Verdict.IMPROVED
    if worse_by - margin > tolerance:
        wants_more = len(sides[1]) < 2 * FIRST_TRIALS
    else:
        is_near = worse_by > tolerance / 2 and len(sides[1]) < SECOND_LOOK
        wants_more = (worse_by > tolerance or is_near) and not is_busy
    after = before + estimate.value
    return Outcome(figure, verdict, before, after, caveat=caveat, wants_more=wants_more)
