"""What the one rule for portable figures promises, on samples that arrive one trial at a time."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gcsperf.gate.rules import samples

levels = st.integers(1, 10_000)
tolerances = st.integers(0, 200)
rises = st.integers(1, 10_000)


def decide(before, after, tolerance):
    """Gives each trial the seed that the gate would: a run cycles through its baseline's."""
    old = [samples.Value(amount, seed) for seed, amount in enumerate(before)]
    new = [samples.Value(amount, at % len(before)) for at, amount in enumerate(after)]
    return samples.decide(old, new, tolerance)


def gate(before, trials, tolerance=0):
    """Takes trials as the gate does, until the rule wants no more. Returns them too."""
    after = []
    for value in trials:
        after.append(value)
        decision = decide(before, after, tolerance)
        if not decision.wants_more:
            return decision.verdict, after
    raise AssertionError("the trials ran out")


@pytest.mark.parametrize(
    ("before", "pattern", "verdict", "trials"),
    [
        ([1, 1, 1], [1], "unchanged", 1),
        ([1, 1, 1], [30], "regressed", 3),
        ([1, 1, 1], [30, 30, 1], "regressed", 4),
        ([1, 1, 1], [30, 1, 1], "regressed", 7),
        ([1, 1, 1], [30, *[1] * 8], "inconclusive", 9),
        ([1, 10, 1], [5], "regressed", 3),
        ([1, 10, 1], [10, 1, 1], "unchanged", 3),
        ([5, 5, 5], [1], "improved", 3),
    ],
)
def test_known_answers(before, pattern, verdict, trials):
    found, after = gate(before, itertools.cycle(pattern))
    assert (found, len(after)) == (verdict, trials)


def test_a_stored_run_is_judged_on_the_trials_that_it_has():
    assert decide([1, 1, 1], [30, 30, 1], 0).verdict == "regressed"


@given(st.lists(levels, min_size=1, max_size=9), tolerances)
def test_a_run_that_repeats_its_baseline_is_unchanged(before, tolerance):
    verdict, after = gate(before, itertools.cycle(before), tolerance)
    assert verdict == "unchanged"
    assert len(after) <= (len(before) if len(set(before)) > 1 else 1)


@given(levels, tolerances, rises, levels, st.integers(0, 2))
def test_one_odd_trial_in_a_baseline_hides_no_rise(level, tolerance, rise, odd, place):
    risen = level + tolerance + rise
    before = [level] * 3
    before[place] = level + tolerance + odd
    assert decide(before, [risen] * 3, tolerance).verdict == "regressed"


@given(levels, tolerances, rises, st.lists(st.booleans(), min_size=9, max_size=9))
def test_a_trial_far_beyond_the_limit_is_never_thrown_away(level, tolerance, rise, are_slow):
    slow = level + samples.MOST_TRIALS * tolerance + rise
    trials = [slow, *(slow if is_slow else level for is_slow in are_slow)]
    verdict, after = gate([level] * 3, trials, tolerance)
    assert verdict == ("regressed" if after.count(slow) >= 3 else "inconclusive")


@given(levels, tolerances, st.lists(st.floats(-1, 1), min_size=9, max_size=9))
def test_changes_within_the_tolerance_pass(level, tolerance, shares):
    trials = [level + int(share * tolerance) for share in shares]
    assert gate([level] * 3, trials, tolerance)[0] == "unchanged"


@given(st.lists(levels, min_size=9, max_size=9, unique=True), rises)
def test_a_rise_shows_through_any_wavering_that_follows_the_seed(before, rise):
    assert gate(before, [value + rise for value in before])[0] == "regressed"


@given(st.lists(levels, min_size=1, max_size=9), st.lists(levels, min_size=9, max_size=9))
def test_every_doubt_ends(before, trials):
    assert len(gate(before, trials)[1]) <= samples.MOST_TRIALS


@pytest.mark.parametrize(("factor", "least", "most"), [(1, 0, 10), (2, 990, 1000)])
def test_luck_is_rarely_red_and_a_doubling_through_it_is(factor, least, most):
    luck = random.Random(0)

    def trial():
        return 57 + sum(luck.uniform(0, 100) for _ in range(3)) / 3

    verdicts = [
        gate([trial() for _ in range(9)], (factor * trial() for _ in range(9)), 2)[0]
        for _ in range(1000)
    ]
    assert least <= verdicts.count("regressed") <= most
