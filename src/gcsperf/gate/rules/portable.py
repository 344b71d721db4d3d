"""Applies the one rule in `samples.py` to a figure: finds its two samples and its tolerance."""

import statistics

from gcsperf.base import units
from gcsperf.declarations.figure import Figure, Tolerance
from gcsperf.gate.comparison import Comparison
from gcsperf.gate.outcomes import Outcome, Verdict, worsening
from gcsperf.gate.results.record import Row
from gcsperf.gate.row_times import split_estimate, whole_time
from gcsperf.gate.rules import samples
from gcsperf.gate.rules.samples import Value
from gcsperf.measure.figures import estimated, modelled

# A change in a figure that has a price must be worth this share of the row's time, unless half
# of the figure's own share is smaller still.
SHARE_OF_TIME = 0.02
# By this many CPU seconds the instrument may be off in a block, however many calls are in it.
BLOCK_ERROR = 0.005
ROUNDING = 1 + 1e-9


def judge(comparison: Comparison) -> Outcome:
    figure = comparison.figure
    old, new = comparison.old, comparison.new
    # A cost that comes every third round weighs more in three rounds than in two.
    rounds = min(row.rounds_of(figure) for row in (old, new))
    declared = figure.tolerance if comparison.are_alike else figure.otherwise
    assert declared is not None
    if figure.of_rounds == "least":
        return _judge_computing(comparison, declared, rounds)
    before, after = (_sample(row, figure, rounds) for row in (old, new))
    allowed = tolerance(figure, declared, old, new.portable.threshold)
    worse_before, worse_after = (
        [Value(worsening(figure, amount), seed) for amount, seed in side]
        for side in (before, after)
    )
    verdict, wants_more, caveat = samples.decide(worse_before, worse_after, allowed)
    if figure.of_rounds == "lasting" and verdict is not Verdict.UNCHANGED:
        wants_more = wants_more or not any(new.is_long(trial) for trial in new.portable.trials)
    if verdict is Verdict.REGRESSED and figure is modelled.TIME and new.portable.faults:
        earlier = {seed: amount for amount, seed in before}
        worst = max(after, key=lambda each: each.amount - earlier.get(each.seed, 0))
        caveat = f"most with seed {worst.seed}"
    wavering = ""
    of_trials = old.of_each_trial(figure, rounds)
    if samples.wavers(of_trials, allowed):
        least, most = (units.value(each, figure.unit) for each in (min(of_trials), max(of_trials)))
        wavering = f"its baseline wavers, with {figure.title} from {least} to {most}"
    usual = statistics.fmean(of_trials) if wavering else statistics.median_low(of_trials)
    return Outcome(
        figure,
        verdict,
        usual,
        statistics.mean(new.of_each_trial(figure, rounds)),
        caveat=caveat,
        wants_more=wants_more,
        wavering=wavering,
        bound=allowed,
    )


def _sample(row: Row, figure: Figure, rounds: int) -> list[Value]:
    """Returns a value for each trial. On a bad day each round has a seed, and so a value."""
    if row.portable.faults and figure.depends_on in ("clock", "network"):
        first = int(row.portable.first_seed)
        of_rounds = (trial.values(figure.name)[:rounds] for trial in row.trials_with(figure))
        return [Value(each, seed) for own in of_rounds for seed, each in enumerate(own, first)]
    seeds = (trial.seed for trial in row.trials_with(figure))
    return list(map(Value, row.of_each_trial(figure, rounds), seeds))


def tolerance(figure: Figure, declared: Tolerance, old: Row, threshold: float | None) -> float:
    """Returns by how much the figure may differ from its value in the baseline's row."""
    threshold = threshold if figure.takes_threshold else None
    share = declared.share
    if threshold:  # It does not narrow the tolerance for runs that are not alike.
        share = threshold if declared is figure.rule else max(threshold, share)
    allowed = Tolerance(share, declared.amount).around(old.typical(figure) or 0)
    if figure.price:
        share_of_time = threshold or min(SHARE_OF_TIME, figure.tolerance.share / 2 or 1)
        allowed = max(allowed, share_of_time * whole_time(old) / figure.price)
    if figure.chance_part:
        allowed = max(allowed, old.typical_counts.get(figure.chance_part, 0))
    return allowed * ROUNDING


def wavers(figure: Figure, row: Row) -> bool:
    """Returns whether a row's own trials disagree on the figure."""
    values = row.of_each_trial(figure)
    if len(set(values)) < 2:
        return False
    return samples.wavers(values, tolerance(figure, figure.tolerance, row, row.portable.threshold))


def _judge_computing(comparison: Comparison, declared: Tolerance, rounds: int) -> Outcome:
    """Judges what computing adds to a time. The waiting in it is a figure of its own."""
    figure = comparison.figure
    old, new = (split_estimate(row, figure, rounds) for row in (comparison.old, comparison.new))
    share = declared.share
    if comparison.reference.took_turns and comparison.are_alike:
        share = estimated.SHARE_IN_TURNS
    calls = min(trial.calls for trial in comparison.old.trials_with(figure))
    worth_noticing = (comparison.new.portable.threshold or SHARE_OF_TIME) * (
        old.modelled + old.added
    )
    allowed = max(share * old.computing, declared.amount, worth_noticing, BLOCK_ERROR / calls)
    # The probe may excuse a change, and never makes one: it has noise of its own.
    slowness = _slowness(comparison.old, comparison.new)
    explained = (slowness - 1) * old.computing
    change = new.added - old.added
    if change > 0:
        change = max(change - max(explained, 0), 0) / max(slowness, 1)
    else:
        change = min(change - min(explained, 0), 0)
    trials = len(comparison.new.trials_with(figure))
    verdict, wants_more, _ = samples.decide_by_the_least(change, trials, allowed)
    return Outcome(
        figure,
        verdict,
        old.modelled + old.added,
        new.modelled + new.added,
        wants_more=wants_more,
        bound=allowed,
        # The true change lies in here. A fall by half of the computing is no luck.
        computing_interval=(change - allowed, change + min(allowed, old.computing / 2)),
        computing_change=new.computing - old.computing,
    )


def _slowness(old: Row, new: Row) -> float:
    """Returns how many times as long the probe took beside the run as beside the baseline."""
    before, after = (
        [probe for trial in row.portable.trials for probe in trial.probes] for row in (old, new)
    )
    return min(after) / min(before) if before and after else 1
