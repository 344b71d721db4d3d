"""The one rule for portable figures, as a function of two small samples.

Higher is worse. Every test here is of means, counts or least values, and every allowance comes from
the baseline alone. So the order of the values is no matter, and a higher one never makes a pass.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gcsperf.gate import student
from gcsperf.gate.constants import RISK
from gcsperf.gate.outcomes import Verdict

CONFIRMING = 3  # The trials that must be beyond the limit, since a race can go the rare way once.
MOST_TRIALS = 9  # Where a doubt is given up. A baseline that wavers gets as many.


class Value(NamedTuple):
    """What one trial gave, or on a bad day one round."""

    amount: float
    seed: int = 0


Sample = Sequence[Value]


class Decision(NamedTuple):
    verdict: Verdict
    wants_more: bool = False
    """Whether another trial could change the verdict."""
    doubt: str = ""


def amounts(sample: Sample) -> list[float]:
    return [each.amount for each in sample]


def wavers(before: Sequence[float], tolerance: float) -> bool:
    """Returns whether a baseline's values disagree, apart from one odd value."""
    ordered = sorted(before)
    without_one = (ordered[:-1], ordered[1:]) if len(ordered) >= CONFIRMING else (ordered,)
    return all(others[-1] - others[0] > tolerance for others in without_one)


def decide(before: Sample, after: Sample, tolerance: float) -> Decision:
    """Compares a run's sample with its baseline's."""
    if wavers(amounts(before), tolerance):
        return _against_wavering(before, after, tolerance)
    level = statistics.median(amounts(before))
    changes = [amount - level for amount in amounts(after)]
    change = statistics.fmean(changes)
    may_go_on = len(after) < MOST_TRIALS
    over = sum(each > tolerance for each in changes)
    under = sum(each < -tolerance for each in changes)
    if change > tolerance and (over >= CONFIRMING or 2 * over > len(changes)):
        return Decision(Verdict.REGRESSED, over < CONFIRMING and may_go_on)
    if change > tolerance:
        if change <= statistics.fmean(each - level for each in amounts(before)) + tolerance:
            return Decision(Verdict.UNCHANGED)  # The baseline's own odd value has come again.
        return Decision(Verdict.INCONCLUSIVE, may_go_on, f"in {over} trial(s) of {len(changes)}")
    if change < -tolerance and 2 * under > len(changes):
        return Decision(Verdict.IMPROVED, under < CONFIRMING and may_go_on)
    return Decision(Verdict.UNCHANGED)


def _against_wavering(before: Sample, after: Sample, tolerance: float) -> Decision:
    """Decides where chance or the seed moves the figure.

    A change counts if it is beyond the baseline's scatter, or if the seeds agree on it.
    """
    old, new = _by_seed(before), _by_seed(after)
    seeds = old.keys() & new.keys() or {0}
    changes = [_mean(new, seed, after) - _mean(old, seed, before) for seed in seeds]
    change = statistics.fmean(changes)
    is_repeated = min(map(len, old.values())) > 1
    follows_the_seed = is_repeated and not any(wavers(each, tolerance) for each in old.values())
    has_every_seed = seeds == old.keys()
    error = statistics.stdev(amounts(before)) * math.sqrt(1 / len(before) + 1 / len(after))
    scatter = student.quantile(len(before) - 1, 1 - RISK) * error
    wants_more = len(after) < max(len(before), MOST_TRIALS)
    for sign, verdict in ((1, Verdict.REGRESSED), (-1, Verdict.IMPROVED)):
        moves = [sign * each for each in changes]
        is_of_most = follows_the_seed or 2 * sum(each > tolerance for each in moves) > MOST_TRIALS
        do_seeds_agree = has_every_seed and min(moves) >= -tolerance and is_of_most
        if sign * change > tolerance and (sign * change > scatter or do_seeds_agree):
            return Decision(verdict, wants_more)
    if change > tolerance:
        return Decision(Verdict.INCONCLUSIVE, wants_more and not follows_the_seed, "it may be luck")
    return Decision(
        Verdict.UNCHANGED, len(before) >= CONFIRMING and not has_every_seed and wants_more
    )


def _by_seed(sample: Sample) -> dict[int, list[float]]:
    found = defaultdict(list)
    for amount, seed in sample:
        found[seed].append(amount)
    return found


def _mean(by_seed: dict[int, list[float]], seed: int, whole: Sample) -> float:
    return statistics.fmean(by_seed.get(seed) or amounts(whole))


def decide_by_the_least(change: float, trials: int, tolerance: float) -> Decision:
    """Decides on the change in the least of some times, which noise can only lengthen.

    More trials can therefore clear a false alarm, and never a true one.
    """
    if change > tolerance:
        return Decision(Verdict.REGRESSED, trials < 2 * CONFIRMING)
    return Decision(Verdict.IMPROVED if change < -tolerance else Verdict.UNCHANGED)
