"""Estimates how much slower a row is, and how sure that is. docs/gate.md explains the model."""

import dataclasses
import itertools
import math
import operator
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from gcsperf.gate import constants, student
from gcsperf.gate.results.record import TrialRecord

# The chance in each tail of the printed interval, which makes it the usual 95% interval.
SHOWN = 0.025


@dataclass(frozen=True)
class Estimate:
    """Holds a difference, its standard error, and the degrees of freedom of that error."""

    value: float
    error: float
    freedom: float
    reach: float = 0
    """How far more trials might yet move the value."""
    slack: float = 0
    """How far the value may be off, however many trials there are."""

    def margin(self, risk: float) -> float:
        """Returns the one-sided margin that noise exceeds with chance `risk`, by Student's t."""
        return student.quantile(int(self.freedom), 1 - risk) * self.error + self.slack


def difference(old: Sequence[float], new: Sequence[float], drift: float = 0) -> Estimate | None:
    """Returns the difference between two samples' means, with their scatter pooled.

    Returns None if there are too few values to estimate the scatter.
    """
    freedom = len(old) + len(new) - 2
    if not (old and new) or freedom < 1:
        return None
    scatter = math.sqrt(sum(each**2 for each in _spread(old, new)) / freedom)
    error = scatter * math.sqrt(1 / len(old) + 1 / len(new) + drift**2)
    shift = statistics.fmean(new) - statistics.fmean(old)
    return Estimate(shift, error, freedom, reach=scatter / math.sqrt(len(new)))


def paired(
    old: Sequence[TrialRecord], new: Sequence[TrialRecord], computing: float
) -> Estimate | None:
    """Returns the mean log of new over old time, taken pair by pair.

    Whatever slowed both trials of a pair cancels out.
    """
    if len(new) < 2:
        return None
    slope, _ = _slope(old, new, computing)
    ratios = list(map(operator.sub, _levels(new, slope), _levels(old, slope)))
    error = statistics.stdev(ratios) / math.sqrt(len(ratios))
    found = Estimate(statistics.fmean(ratios), error, len(ratios) - 1)
    return dataclasses.replace(found, reach=found.margin(SHOWN))


def unpaired(
    old: Sequence[TrialRecord], new: Sequence[TrialRecord], computing: float, seen_drift: float = 0
) -> Estimate | None:
    """Returns the log of new over old time between two runs, corrected to equal machine speed."""
    if not (old and new):
        return None
    # A trial's later rounds may be slower or faster than its first, so both get the same ones.
    rounds = min(len(trial.times) for trial in (*old, *new))
    old = [trial.first_rounds(rounds) for trial in old]
    new = [trial.first_rounds(rounds) for trial in new]
    slope, doubt = _slope(old, new, computing)
    found = difference(_levels(old, slope), _levels(new, slope), constants.DRIFT)
    if found is None:
        return None
    slack = 0.0
    if doubt:
        before, after = (statistics.fmean(_log_mean(t.probes) for t in side) for side in (old, new))
        slack = doubt * abs(after - before)
    return dataclasses.replace(found, error=max(found.error, seen_drift), slack=slack)


def drift_between(
    old: Sequence[TrialRecord], history: Sequence[Sequence[TrialRecord]], computing: float
) -> float:
    """Returns how far the time of earlier runs drifted from one run to the next.

    Steps are taken about their median, so that neither a creep nor one jump passes for noise.
    """
    runs = [found for trials in history if (found := unpaired(old, trials, computing))]
    steps = [after.value - before.value for before, after in itertools.pairwise(runs)]
    if not steps[2:]:  # With fewer than three steps, a median cannot ignore one jump.
        return 0
    deviations = [abs(step - statistics.median(steps)) for step in steps]
    return statistics.median(deviations) / statistics.NormalDist().inv_cdf(0.75)


def _slope(
    old: Sequence[TrialRecord], new: Sequence[TrialRecord], computing: float
) -> tuple[float, float]:
    """Returns how closely the row's time follows the probe's, and how far that slope may be off."""
    if not all(trial.probes for trial in (*old, *new)):
        return 0, 0
    times = _spread(*([_log_mean(t.times) for t in side] for side in (old, new)))
    probes = _spread(*([_log_mean(t.probes) for t in side] for side in (old, new)))
    # No slope can be fitted. Waiting does not follow the probe and computing may, so take the
    # middle.
    if len(times) < 4 or _are_zeros(probes):
        return computing / 2, computing / 2
    if _are_zeros(times):
        return 0, 0
    # Both have the mean 0, so the line of least squares goes through the origin.
    of_probes, of_times = (sum(each**2 for each in values) for values in (probes, times))
    fitted = sum(map(operator.mul, probes, times)) / of_probes
    variance = max(of_times / of_probes - fitted**2, 0) / (len(times) - 2)
    # The probe's own noise flattens the fit, so the true slope may be steeper. It cannot exceed the
    # row's share of computing, or the ratio of the row's scatter to the probe's.
    most = min(computing, math.sqrt(of_times / of_probes))
    slope = min(max(fitted, 0), most)
    return slope, min(most - slope + math.sqrt(variance), computing)


def _are_zeros(values: Sequence[float]) -> bool:
    return all(abs(value) <= 1e-8 for value in values)


def _spread(*sides: Sequence[float]) -> list[float]:
    """Returns each value's distance from the mean of its own side."""
    means = map(statistics.fmean, sides)
    return [value - mean for side, mean in zip(sides, means, strict=True) for value in side]


def _levels(trials: Sequence[TrialRecord], slope: float) -> list[float]:
    """Returns each trial's mean log time, less the part that its probe explains."""
    return [_log_mean(t.times) - (slope * _log_mean(t.probes) if slope else 0) for t in trials]


def _log_mean(values: Sequence[float]) -> float:
    return sum(map(math.log, values)) / len(values)
