"""How much slower, and how sure. docs/gate.md explains the model and measures it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gcsperf.results.record import Trial

RED_RUNS = 1 / 40
FEWEST_ROWS = 25  # A run of a few rows is held to the standard of a whole suite.

# Trials taken back to back share the machine's mood, so two runs differ by more than their
# trials predict. A row whose trials scatter by more than STEADY, after the probe, depends on
# something that the probe does not see, and that is what drifts.
STEADY = 0.04
LEAST_DRIFT = 0.005
MOST_DRIFT = 0.06
# A slope that held within each run need not hold between them, by about this share of it.
UNSEEN = 0.2
PROBE_NOISE = 0.05  # How far the probe scatters between trials on a machine of one speed.
JITTER_SECONDS = 0.0005  # The scheduler's own, which dwarfs the rest in a very short row.
HISTORY_NEEDED = 8


@dataclass(frozen=True)
class Estimate:
    """A difference, its standard error, and the degrees of freedom behind that."""

    value: float
    error: float
    freedom: int

    def margin(self, risk: float) -> float:
        """One-sided: chance alone exceeds it with probability `risk`."""
        from scipy.special import stdtrit  # Slow to import, and exact figures do without.

        return float(stdtrit(self.freedom, 1 - risk)) * self.error


def risk_for(rows: int) -> float:
    return RED_RUNS / max(rows, FEWEST_ROWS)


def slowdown(
    old: Sequence[Trial], new: Sequence[Trial], drift: float | None = 0, use_probe: bool = True
) -> Estimate | None:
    """The log of new over old time at equal machine speed. None with too few trials to tell.

    `drift` is the least to allow for, or None where the sides took turns and it cancels.
    """
    freedom = len(old) + len(new) - 3
    if freedom < 1:
        return None
    use_probe = use_probe and all(trial.probes for trial in (*old, *new))
    time_shift, time_spread = _split(*([_log_mean(t.times) for t in side] for side in (old, new)))
    probe_shift, probe_spread = _split(
        *([_log_mean(t.probes) if use_probe else 0 for t in side] for side in (old, new))
    )
    leverage = float(probe_spread @ probe_spread)
    fitted = float(probe_spread @ time_spread) / leverage if leverage > 1e-12 else 0
    variance = max(float(np.sum((time_spread - fitted * probe_spread) ** 2)) / freedom, 1e-12)

    # The probe's own noise flattens the fit. Only its spread beyond that tells of the slope.
    real_share = max(1 - freedom * PROBE_NOISE**2 / max(leverage, 1e-12), 1e-6)
    fitted, leverage = fitted / real_share, leverage * real_share**2

    # The slope lies between 0 and the row's share of computing. The trials narrow that as far
    # as they can, and what they leave open widens the error, which speaks against an alarm.
    ceiling = max(computing_share((*old, *new)), 0.01)
    prior_weight, data_weight = 12 / ceiling**2, leverage / variance
    weight = prior_weight + data_weight
    slope = min(max((fitted * data_weight + ceiling / 2 * prior_weight) / weight, 0), ceiling)

    expected = min(max(2 * (math.sqrt(variance) - STEADY), LEAST_DRIFT), MOST_DRIFT)
    unseen = 0 if drift is None else UNSEEN * slope * probe_shift
    drift = LEAST_DRIFT if drift is None else max(drift, expected)
    typical = math.exp(np.mean([_log_mean(trial.times) for trial in old]))
    error = math.sqrt(
        variance * (1 / len(old) + 1 / len(new))
        + probe_shift**2 / weight
        + unseen**2
        + drift**2
        + min(JITTER_SECONDS / typical, 0.15) ** 2
    )
    return Estimate(time_shift - slope * probe_shift, error, freedom)


def growth(old: Sequence[Sequence[float]], new: Sequence[Sequence[float]]) -> Estimate | None:
    """Each side has the values of each of its trials."""
    # A leak adds up from round to round, so both sides are cut to the same rounds.
    rounds = min(map(len, (*old, *new)), default=0)
    sides = [[float(np.mean(values[:rounds])) for values in side] for side in (old, new)]
    freedom = len(sides[0]) + len(sides[1]) - 2
    if not all(sides) or freedom < 1:
        return None
    shift, spread = _split(*sides)
    variance = float(spread @ spread) / freedom
    return Estimate(shift, math.sqrt(variance * (1 / len(sides[0]) + 1 / len(sides[1]))), freedom)


def drift_between(old: Sequence[Trial], history: Sequence[Sequence[Trial]]) -> float:
    """How far earlier runs strayed from one to the next, beyond what their trials explain.

    Steps are taken about their median, so that neither a creep nor one jump passes for noise.
    """
    estimates = [found for trials in history if (found := slowdown(old, trials))]
    if len(estimates) < HISTORY_NEEDED:
        return 0
    steps = np.diff([estimate.value for estimate in estimates])
    seen = 1.4826 * float(np.median(np.abs(steps - np.median(steps)))) / math.sqrt(2)
    explained = float(np.median([estimate.error for estimate in estimates]))
    return math.sqrt(max(seen**2 - explained**2, 0))


def computing_share(trials: Sequence[Trial]) -> float:
    """CPU time over elapsed time, at most 1, and 1 where it was not measured."""
    if not all(trial.cpu for trial in trials):
        return 1
    return min(sum(sum(t.cpu) for t in trials) / sum(sum(t.times) for t in trials), 1)


def _log_mean(values: Sequence[float]) -> float:
    return sum(map(math.log, values)) / len(values)


def _split(old: Sequence[float], new: Sequence[float]) -> tuple[float, np.ndarray]:
    """The difference of two sides' means, and each value's distance from its own side's."""
    means = sum(old) / len(old), sum(new) / len(new)
    return means[1] - means[0], np.array([v - means[0] for v in old] + [v - means[1] for v in new])
