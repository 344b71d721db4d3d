"""Applies the one rule in `samples.py` to a figure: finds its two samples and its tolerance."""

import math
import statistics

from gcsperf.base import units
from gcsperf.declarations.figure import Figure, Tolerance
from gcsperf.gate.comparison import Comparison
from gcsperf.gate.outcomes import Outcome, Verdict, worsening
from gcsperf.gate.results.record import Row
from gcsperf.gate.rules import samples
from gcsperf.measure.figures import computing, modelled

# A change in a figure that has a price must be worth this many seconds, and this share of the
# row's time, unless the figure's own share is smaller still.
LEAST_WORTH = 1e-3
SHARE_OF_TIME = 0.02
LEAST_WORTH_OF_A_TINY_ROW = 1e-5  # A row that takes under LEAST_WORTH need only double.
ROUNDING = 1e-9
STANDARD_ERRORS = 3  # Of a bad day's seeds, by which its mean may move by luck.


def judge(comparison: Comparison) -> Outcome:
    figure = comparison.figure
    # A cost that comes every third round weighs more in three rounds than in two.
    rounds = min(row.rounds_of(figure) for row in (comparison.old, comparison.new))
    before = comparison.old.of_each_trial(figure, rounds)
    after = comparison.new.of_each_trial(figure, rounds)
    declared = figure.tolerance if comparison.are_alike else figure.otherwise
    assert declared is not None
    allowed = tolerance(figure, declared, comparison.old, comparison.new.portable.threshold)
    luck, worst_seed = _luck(comparison, allowed)
    worse_before, worse_after = (
        [worsening(figure, each) for each in side] for side in (before, after)
    )
    verdict, wants_more, caveat = samples.decide(worse_before, worse_after, allowed, luck)
    by_retries = _by_retries(comparison)
    change = statistics.fmean(after) - statistics.fmean(before)
    if verdict is not Verdict.UNCHANGED and by_retries and abs(change) <= allowed + by_retries:
        verdict, wants_more, caveat = (
            Verdict.INCONCLUSIVE,
            len(after) < len(before),
            "requests were retried",
        )
    elif verdict is Verdict.REGRESSED and figure is modelled.TIME and worst_seed is not None:
        caveat = f"most with seed {worst_seed}"
    old = statistics.median_low(before)
    new = statistics.median_low(after)
    if verdict is not Verdict.UNCHANGED and abs(new - old) <= allowed:  # Only some trials moved.
        new = statistics.fmean(after)
    wavering = ""
    if samples.wavers(before, allowed):
        least, most = (units.value(each, figure.unit) for each in (min(before), max(before)))
        wavering = f"its baseline wavers, with {figure.title} from {least} to {most}"
    return Outcome(
        figure,
        verdict,
        old,
        new,
        caveat=caveat,
        wants_more=wants_more,
        wavering=wavering,
        bound=allowed,
    )


def tolerance(figure: Figure, declared: Tolerance, old: Row, threshold: float | None) -> float:
    """Returns by how much the figure may differ from its value in the baseline's row."""
    threshold = threshold if figure.takes_threshold else None
    share = declared.share
    if threshold:  # It does not narrow the tolerance for runs that are not alike.
        share = threshold if declared is figure.rule else max(threshold, share)
    allowed = Tolerance(share, declared.amount).around(old.typical(figure) or 0)
    if figure.price:
        share_of_time = threshold or min(SHARE_OF_TIME, figure.tolerance.share / 2 or math.inf)
        whole = whole_time(old)
        least = min(LEAST_WORTH, max(whole, LEAST_WORTH_OF_A_TINY_ROW))
        allowed = max(allowed, max(share_of_time * whole, least) / figure.price)
    return max(allowed, old.typical_counts.get(figure.chance_part, 0)) + ROUNDING


def wavers(figure: Figure, row: Row) -> bool:
    """Returns whether a row's own trials disagree on the figure."""
    values = row.of_each_trial(figure)
    allowed = tolerance(figure, figure.tolerance, row, row.portable.threshold)
    return bool(values) and samples.wavers(values, allowed)


def whole_time(row: Row) -> float:
    """Returns a row's waiting and its computing together."""
    waiting = row.typical(modelled.TIME)
    if waiting is None and any(row.typical_counts.values()):
        return float(row.stats["median"])  # With no virtual clock, only the stopwatch knows.
    return (waiting or 0) + (counted_time(row) or 0)


def counted_time(row: Row) -> float | None:
    """Returns what a row's counted computing is worth, or None if none was counted."""
    counted = (computing.BYTECODES, computing.MEMORY_TRAFFIC, computing.SYNCS)
    amounts = {figure: row.typical(figure) for figure in counted}
    worth = [amount * figure.price for figure, amount in amounts.items() if amount is not None]
    return sum(worth) if worth else None


def _by_retries(comparison: Comparison) -> float:
    """Returns how far the figure may have moved as requests failed by chance in every round."""
    figure = comparison.figure
    if comparison.new.portable.faults or figure.depends_on not in ("clock", "network"):
        return 0  # A bad day's failures follow from its seeds.
    retries = max(row.typical_counts.get("retries", 0) for row in (comparison.old, comparison.new))
    # A retry may repeat a request and all the bytes, and may wait for any time before that.
    each = {"s": math.inf, "B": comparison.old.typical(figure) or 1}.get(figure.unit, 1)
    return retries and retries * each


def _luck(comparison: Comparison, allowed: float) -> tuple[float, int | None]:
    """Returns how far a bad day's mean may move by luck, and the seed that rose most.

    Each of its rounds has a seed. If none goes against the others, no luck is in the change.
    """
    if not comparison.new.portable.faults:
        return 0, None
    old, new = (_by_seed(row, comparison.figure) for row in (comparison.old, comparison.new))
    changes = [after - before for before, after in zip(old, new, strict=False)]
    worst_seed = int(comparison.new.portable.first_seed) + changes.index(max(changes))
    negligible = max(allowed, abs(statistics.fmean(changes)) / len(changes))
    if min(changes) >= -negligible or max(changes) <= negligible:
        return 0, worst_seed
    return STANDARD_ERRORS * statistics.stdev(changes) / math.sqrt(len(changes)), worst_seed


def _by_seed(row: Row, figure: Figure) -> list[float]:
    of_trials = filter(None, (trial.values(figure.name) for trial in row.trials_of(figure)))
    return [statistics.median_low(values) for values in zip(*of_trials, strict=False)]
