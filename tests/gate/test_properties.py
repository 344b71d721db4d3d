"""The five properties of the one rule, over whole rows."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.builders import clocked, concluded, judged, run

USUAL = {
    "modelled_time": 1.0,
    "cpu": 0.5,
    "bytecodes": 1e7,
    "memory_traffic": 1e8,
    "bytes_down": 1e7,
    "syncs": 10,
    "download": 10,
    "stat": 10,
    "connections": 4,
    "portable_memory": 1e8,
}
TIMES = ("modelled_time", "cpu", "bytecodes", "memory_traffic", "bytes_down")

factors = st.sampled_from([0.1, 0.5, 1, 1.01, 1.5, 2, 10, 20])
changes = st.dictionaries(st.sampled_from(sorted(USUAL)), factors, max_size=3)
many = settings(max_examples=150)


def row(*of_trials, calls=1):
    """Returns a row with a trial for each dictionary of factors."""
    values = {
        name: [usual * each.get(name, 1) for each in of_trials] for name, usual in USUAL.items()
    }
    estimates = [sum(pair) for pair in zip(values["modelled_time"], values["cpu"], strict=True)]
    made = clocked(**values, estimated_time=estimates)
    trials = tuple(replace(trial, calls=calls) for trial in made.portable.trials)
    return replace(made, portable=replace(made.portable, trials=trials))


@many
@given(changes, st.sampled_from(sorted(USUAL)), st.sampled_from([1.1, 2, 10, 1000]))
def test_more_of_anything_never_clears_a_red(change, name, factor):
    old = row({}, {}, {})
    more = change | {name: change.get(name, 1) * factor}
    before, after = (judged(old, row(*[each] * 6)).verdict for each in (change, more))
    assert before != "regressed" or after == "regressed"


@many
@given(st.lists(changes, min_size=3, max_size=4), changes, st.randoms())
def test_the_order_of_a_baselines_trials_is_no_matter(trials, change, random):
    new = row(*[change] * 3)
    shuffled = random.sample(trials, len(trials))
    assert judged(row(*trials), new).verdict == judged(row(*shuffled), new).verdict


@given(st.floats(0.01, 100), st.floats(0.01, 100))
def test_a_time_with_the_clock_is_never_set_against_one_without(delayed, modelled):
    old = clocked(modelled_time=None, serial_requests=None, connections=None, delayed_time=delayed)
    old = replace(old, portable=replace(old.portable, unclocked="a thread spun"))
    new = clocked(modelled_time=modelled, estimated_time=modelled + 0.1, cpu=0.1)
    (judgement,) = concluded([run(old)], run(new)).judgements
    assert judgement.verdict != "improved"
    assert not [each for each in judgement.outcomes if each.figure.unit == "s"]


@many
@given(st.dictionaries(st.sampled_from(TIMES), factors, max_size=2), st.integers(-5, 2))
def test_scaling_every_cost_changes_no_verdict(change, exponent):
    def verdict(scale):
        """Returns the verdict. A function that is faster than 20 ms is called for that long."""
        calls = max(round(0.02 / scale), 1)
        fixed = {"syncs": 0, "download": 0, "stat": 0, "connections": 0}
        old = dict.fromkeys(TIMES, scale) | fixed
        new = old | {name: scale * factor for name, factor in change.items()}
        return judged(row(*[old] * 3, calls=calls), row(*[new] * 6, calls=calls)).verdict

    assert verdict(10.0**exponent) == verdict(1)


@many
@given(st.lists(st.floats(1, 1.7), min_size=6, max_size=6), st.floats(1, 1.7))
def test_a_busy_hosts_cpu_time_makes_no_red(slowness, of_the_baseline):
    old = row(*[{"cpu": of_the_baseline}] * 3)
    assert judged(old, row(*({"cpu": each} for each in slowness))).verdict == "unchanged"
