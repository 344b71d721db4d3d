"""Requests and bytes. They are exact under the virtual clock, and off it they hold races."""

from collections.abc import Mapping
from dataclasses import replace

from gcsperf.declarations.figure import Counted
from gcsperf.gate.comparison import Comparison
from gcsperf.gate.outcomes import Outcome, Verdict, beyond
from gcsperf.gate.rules import steady

MOST_RETRIED_ROUNDS = 6
NEAR = 4  # Times the tolerance.
FEWEST_ROUNDS_WHEN_NEAR = 3
MOVED_BY_THE_MODEL = 0.1  # Other limits and timers settle a client's races in another way.


def judge(comparison: Comparison) -> Outcome:
    old = comparison.old.portable
    new = comparison.new.portable
    is_one_clock = (old.network, old.model) == (new.network, new.model)
    if old.is_clocked and new.is_clocked and is_one_clock and not comparison.has_retries:
        return steady.judge(comparison)
    outcome = _off_the_clock(comparison)
    if outcome.verdict is Verdict.REGRESSED and old.model != new.model:
        return _across_models(comparison, outcome)
    return outcome


def _across_models(comparison: Comparison, risen: Outcome) -> Outcome:
    """Only two stored runs can differ in their model. Upgrading gcsperf must not turn them red."""
    name = comparison.figure.name
    old = comparison.old.typical_counts
    new = comparison.new.typical_counts
    before = old.get(name, 0)
    growth = new.get(name, 0) - before
    if name == "stat":  # Model 1 kept clients from asking for the bucket's layout.
        growth -= new.get("layout_lookups", 0)
    assert isinstance(comparison.figure.rule, Counted)
    if growth <= _slack(name, comparison.figure.rule, old, new):
        return replace(risen, verdict=Verdict.UNCHANGED, wants_more=False)
    if growth <= MOVED_BY_THE_MODEL * before:
        caveat = "the runs are of different versions of the model"
        return replace(risen, verdict=Verdict.INCONCLUSIVE, caveat=caveat, wants_more=False)
    return risen


def _off_the_clock(comparison: Comparison) -> Outcome:
    figure = comparison.figure
    assert isinstance(figure.rule, Counted)
    old = comparison.old.typical_counts
    new = comparison.new.typical_counts
    before = old.get(figure.name, 0)
    after = new.get(figure.name, 0)
    growth = after - before
    slack = _slack(figure.name, figure.rule, old, new)
    verdict = beyond(growth, slack)
    rounds = len(comparison.new.counts)
    # A retry resumes or repeats its request, which would be counted against the client.
    if verdict is not Verdict.UNCHANGED and (retries := new.get("retries")):
        size = max(before, 1) if figure.unit == "B" else 1
        if abs(growth) <= slack + retries * size:
            return Outcome(
                figure,
                Verdict.INCONCLUSIVE,
                before,
                after,
                caveat="every round had requests retried",
                wants_more=rounds < MOST_RETRIED_ROUNDS,
            )
    # A count that wanders is looked at again before it fails by a little.
    is_near = verdict is Verdict.REGRESSED and growth <= NEAR * slack
    wants_more = is_near and rounds < FEWEST_ROUNDS_WHEN_NEAR
    return Outcome(figure, verdict, before, after, wants_more=wants_more)


def _slack(name: str, rule: Counted, old: Mapping[str, float], new: Mapping[str, float]) -> float:
    before = old.get(name, 0)
    if rule.if_ranged and (old.get("ranged") or new.get("ranged")):
        growth = new.get(name, 0) - before
        growth_of_whole_reads = growth - (new.get("ranged", 0) - old.get("ranged", 0))
        # A whole object is never read once more by chance.
        return 0 if growth * growth_of_whole_reads > 0 else rule.if_ranged.around(before)
    races = min(before, old.get(rule.raced_with, 0))  # Each may lose its loser.
    return max(rule.off_the_clock.around(before), races)
