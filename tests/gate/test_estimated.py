"""The rule for estimated time, and the trades that it allows."""

import pytest

from gcsperf.gate import row_times, trades
from gcsperf.measure.figures.estimated import TIME
from gcsperf.report import reasons
from tests.builders import MACHINE, clocked, concluded, judged, run


def taking(cpu, waiting=1, hidden=0, **figures):
    """A row that computes for `cpu` seconds, in each trial, of which `hidden` overlap a wait."""
    each = cpu if isinstance(cpu, list) else [cpu]
    whole = [waiting + seconds - hidden for seconds in each]
    return clocked(modelled_time=waiting, cpu=each, estimated_time=whole, **figures)


def test_the_least_that_any_trial_gave_counts():
    row = clocked(estimated_time=[(1.1, 1.9), (1.7, 1.3)], cpu=[(0.2, 1), (0.8, 0.4)])
    assert row_times.split_estimate(row, TIME) == pytest.approx((1, 0.5, 0.6))
    assert row_times.split_estimate(row, TIME, rounds=1) == pytest.approx((1, 0.1, 0.2))
    assert (row_times.estimate(row), row_times.estimate(clocked())) == (pytest.approx(1.5), None)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        pytest.param(taking(1), taking(1.7), "unchanged", id="a busy host's 1.7 times"),
        pytest.param(taking(1), taking(1.76), "regressed", id="over three quarters more"),
        pytest.param(taking(1), taking(0.26), "unchanged", id="a fall within the tolerance"),
        pytest.param(taking(1), taking(0.24), "improved", id="a fall beyond it"),
        pytest.param(taking(0.001, 0), taking(0.005, 0), "unchanged", id="under 5 ms"),
        pytest.param(taking(0.001, 0), taking(0.007, 0), "regressed", id="over 5 ms"),
        pytest.param(taking(0.1, 100), taking(2, 100), "unchanged", id="under 2% of the time"),
        pytest.param(taking(0.1, 100), taking(2.2, 100), "regressed", id="over 2%"),
        pytest.param(taking(1), taking(2.9, threshold=1), "unchanged", id="a threshold"),
        pytest.param(taking(1), taking([9, 9, 1.2]), "unchanged", id="one calm trial clears it"),
        pytest.param(taking([1, 9, 9]), taking(2), "regressed", id="a noisy baseline"),
        pytest.param(taking(0.2, hidden=0.2), taking(0.9, hidden=0.9), "unchanged", id="hidden"),
        pytest.param(taking(0.9, hidden=0.9), taking(0.9), "regressed", id="a lost overlap"),
        pytest.param(taking(0.1), taking(0.14, 1.019), "unchanged", id="waiting that passed"),
    ],
)
def test_verdicts(old, new, verdict):
    assert judged(old, new).on(TIME).verdict == verdict


@pytest.mark.parametrize(
    ("cpu", "probe", "verdict"),
    [
        (2, 2, "unchanged"),
        (3.6, 2, "regressed"),
        (0.4, 0.4, "unchanged"),
        (1, 0.4, "unchanged"),
        (1, 3, "unchanged"),
    ],
)
def test_the_probe_may_excuse_a_change_and_never_makes_one(cpu, probe, verdict):
    assert judged(taking(1, probe=1), taking(cpu, probe=probe)).on(TIME).verdict == verdict


@pytest.mark.parametrize(
    ("cpu", "verdict"),
    [(2.9, "unchanged"), (3.1, "regressed"), (0.2, "unchanged")],
)
def test_on_another_processor_the_bounds_are_wider(cpu, verdict):
    elsewhere = run(taking(cpu), machine=MACHINE | {"cpu": "Another CPU"})
    assert concluded([run(taking(1))], elsewhere).judgements[0].on(TIME).verdict == verdict


@pytest.mark.parametrize(
    ("new", "wants_more"),
    [
        (taking(1), False),
        (taking([2] * 5), True),
        (taking([2] * 6), False),
    ],
)
def test_six_trials_confirm_a_rise_in_computing(new, wants_more):
    assert judged(taking(1), new).on(TIME).wants_more == wants_more


def test_a_part_that_was_given_a_plain_number_is_all_computing():
    def part(seconds):
        return clocked(modelled_time=None, estimated_time=seconds)

    verdicts = [judged(part(1), part(seconds)).verdict for seconds in (1.7, 1.8)]
    assert verdicts == ["unchanged", "regressed"]


def test_a_lost_overlap_is_named_and_more_computing_is_not_taken_for_one():
    old = taking(0.9, hidden=0.9)
    assert "a lost overlap" in reasons.in_full(judged(old, taking(0.9)))[-1]
    assert "a lost overlap" not in " ".join(reasons.in_full(judged(old, taking(2, hidden=0.9))))


USUAL = {"bytecodes": 1e7, "memory_traffic": 1e8, "syncs": 0, "download": 10}


def against_the_usual(cpu=1, **figures):
    return judged(taking(1, **USUAL), taking(cpu, **USUAL | figures))


@pytest.mark.parametrize(
    ("change", "traded"),
    [
        pytest.param({"cpu": 0.1, "bytecodes": 2e7}, {"bytecodes"}, id="from C to Python"),
        pytest.param({"cpu": 0.1, "waiting": 1.2}, {"modelled_time"}, id="to waiting"),
        pytest.param({"waiting": 0.8, "bytes_down": 1e7}, {"bytes_down"}, id="reading ahead"),
        pytest.param({"bytecodes": 2e6, "memory_traffic": 4e8}, {"memory_traffic"}, id="to C"),
        pytest.param({"download": 9, "stat": 1}, {"stat"}, id="another kind at the same price"),
    ],
)
def test_a_rise_that_is_paid_for_is_a_trade(change, traded):
    judgement = against_the_usual(**change)
    assert judgement.verdict in ("improved", "unchanged")
    assert {o.figure.name for o in judgement.outcomes if o.passes_as == trades.TRADED} == traded


@pytest.mark.parametrize(
    "change",
    [
        {"bytecodes": 2e7},
        {"cpu": 0.6, "bytecodes": 2e7},
        {"memory_traffic": 1e9},
        {"memory_traffic": 2e9},
        {"memory_traffic": 1e11},
        {"bytecodes": 9e6, "memory_traffic": 1e9},
        {"cpu": 0.1, "threads_left": 1},
        {"cpu": 0.1, "portable_memory": 2e8},
        {"waiting": 0.1, "download": 11},
        {"download": 9, "list": 1},
        {"waiting": 0.8, "bytes_down": 1e7, "cpu": 3},
    ],
    ids=str,
)
def test_any_other_rise_is_red(change):
    assert against_the_usual(**change).verdict == "regressed"
