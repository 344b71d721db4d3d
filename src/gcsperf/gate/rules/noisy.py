"""Figures that scatter between trials, as peak memory does."""

import statistics

from gcsperf.declarations.figure import Figure, Noisy
from gcsperf.gate import constants, estimates
from gcsperf.gate.outcomes import Outcome, Verdict, beyond, worsening
from gcsperf.gate.rules.timed import undisturbed, usual_load
from gcsperf.results.record import Row


def judge(figure: Figure, rule: Noisy, old: Row, new: Row) -> Outcome:
    sides = [[t.values(figure.name) for t in row.trials_of(figure)] for row in (old, new)]
    # A leak adds up from round to round, so both sides are cut to the same rounds.
    rounds = min(len(values) for side in sides for values in side if values)
    means = [[statistics.fmean(values[:rounds]) for values in side if values] for side in sides]
    before, after = map(statistics.fmean, means)
    worse_by, tolerance = worsening(figure, after - before), rule.around(before)
    estimate = estimates.difference(means[0], means[1])
    if estimate is None:  # One trial a side shows nothing of the noise.
        if beyond(worse_by, tolerance) is Verdict.UNCHANGED:
            return Outcome(figure, Verdict.UNCHANGED, before, after)
        doubt = "one trial a side"
        return Outcome(figure, Verdict.INCONCLUSIVE, before, after, caveat=doubt, wants_more=True)
    margin = estimate.margin(constants.RISK)
    # How far threads overlap, and so a peak, changes with the load on the machine.
    is_busy = 2 * len(undisturbed(new.trials, usual_load(old))) < len(new.trials)
    verdict, caveat = Verdict.UNCHANGED, ""
    if worse_by > (margin + tolerance if is_busy else max(tolerance, margin)):
        verdict = Verdict.REGRESSED
    elif worse_by > tolerance:
        verdict, caveat = Verdict.INCONCLUSIVE, "the noise could explain it"
    elif worse_by < -(tolerance + margin):
        verdict = Verdict.IMPROVED
    wants_more = worse_by + estimate.reach > tolerance
    if is_busy or worse_by - margin > tolerance:
        wants_more = wants_more and len(means[1]) < constants.CONFIRMING
    return Outcome(figure, verdict, before, after, caveat=caveat, wants_more=wants_more)
