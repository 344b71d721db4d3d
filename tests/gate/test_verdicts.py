import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

from gcsperf.gate import effort, estimates
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.results.record import Portable
from gcsperf.gate.rules import timed
from gcsperf.report import terminal
from tests.builders import changed, clocked, concluded, judged, row, run, trial, trials

SEVERITY = [Verdict.IMPROVED, Verdict.UNCHANGED, Verdict.INCONCLUSIVE, Verdict.REGRESSED]

rounds = st.tuples(*[st.floats(1e-4, 100)] * 2)
wild = st.lists(
    st.builds(trial, times=rounds, probes=rounds, others=st.floats(0, 1)), min_size=2, max_size=9
)
tame = st.builds(
    trials, count=st.integers(2, 16), noise=st.floats(0, 0.2), seed=st.integers(0, 999)
).map(lambda taken: [trial(t.times, t.probes, t.others) for t in taken])


def scaled(taken, factor):
    return [changed(t, time=tuple(s * factor for s in t.times)) for t in taken]


def plain(taken, cpu_share=None):
    return replace(row(taken), trials=(), portable=Portable(), cpu_share=cpu_share)


@given(wild | tame, st.sampled_from([row, plain]))
def test_a_run_never_regresses_against_itself(taken, make):
    assert judged(make(taken), make(taken)).verdict is not Verdict.REGRESSED


@given(
    wild | tame, wild | tame, st.floats(0.5, 2), st.floats(1.001, 3), st.sampled_from([row, plain])
)
def test_slower_never_gets_a_better_verdict(old, new, factor, further, make):
    fast, slow = (judged(make(old), make(scaled(new, f))) for f in (factor, factor * further))
    assert SEVERITY.index(slow.verdict) >= SEVERITY.index(fast.verdict)


@pytest.mark.parametrize(
    ("seconds", "noise", "verdict"),
    [
        (1.0, 0.01, Verdict.UNCHANGED),
        (1.07, 0.01, Verdict.UNCHANGED),
        (1.15, 0.01, Verdict.REGRESSED),
        (0.8, 0.01, Verdict.IMPROVED),
        (1.25, 0.15, Verdict.INCONCLUSIVE),
        (3.0, 0.15, Verdict.REGRESSED),
        (1.0, 1.0, Verdict.INCONCLUSIVE),
    ],
)
def test_time_verdicts(seconds, noise, verdict):
    assert judged(row(noise=noise), row(seconds=seconds, noise=noise)).verdict is verdict


def test_the_estimates_are_students():
    old, new = ([trial(t.times) for t in trials(100, seed=seed)] for seed in (1, 2))
    before, after = ([sum(map(math.log, t.times)) / 3 for t in side] for side in (old, new))
    for ours, scipys in (
        (estimates.difference(before, after), stats.ttest_ind(after, before)),
        (estimates.paired(old, new, 1), stats.ttest_rel(after, before)),
    ):
        interval = ours.value - ours.margin(0.025), ours.value + ours.margin(0.025)
        assert interval == pytest.approx(tuple(scipys.confidence_interval(0.95)))


def test_pairs_show_what_the_machines_drift_hides_between_runs():
    old = trials(count=16, noise=0.3)
    new = [scaled([t], 1.15 + 0.01 * (-1) ** n)[0] for n, t in enumerate(old)]
    assert judged(row(old), row(new)).verdict is Verdict.INCONCLUSIVE
    assert timed.judge_pairs(row(old), row(new), 0.1).verdict is Verdict.REGRESSED


@pytest.mark.parametrize(
    ("slowdown", "scatter", "verdict"),
    [(1.09, 0.1, "inconclusive"), (1.09, 0.001, "unchanged"), (1.03, 0.2, "unchanged")],
)
def test_a_sure_slowdown_that_may_be_over_the_threshold_is_not_unchanged(
    slowdown, scatter, verdict
):
    old = trials(count=32)
    new = [scaled([t], slowdown + scatter * (-1) ** n)[0] for n, t in enumerate(old)]
    assert timed.judge_pairs(row(old), row(new), 0.1).verdict == verdict


def test_equal_times_beside_a_wandering_probe_have_an_interval():
    same = row([changed(t, time=(1.0,)) for t in trials()])
    assert judged(same, same).time.interval == (1, 1)


def test_a_baseline_with_more_rounds_is_compared_on_the_same_ones():
    old = [changed(t, time=(t.times[0], 0.5, 0.5)) for t in trials()]
    new = [changed(t, time=t.times[:1]) for t in trials(seed=1)]
    assert judged(row(old), row(new)).verdict is Verdict.UNCHANGED


def on_a_core(speeds, slope, slowdown=1.0):
    rng = random.Random(len(speeds))
    times = (slowdown * speed**slope * rng.lognormvariate(0, 0.01) for speed in speeds)
    return row([trial((t,), (0.01 * s,)) for t, s in zip(times, speeds, strict=True)])


def test_a_slower_core_is_no_regression_and_hides_none():
    old = on_a_core([1, 1.6, 1, 1, 1.3, 1, 1.6, 1], slope=1)
    assert judged(old, on_a_core([1.6] * 4, slope=1)).verdict is Verdict.UNCHANGED
    assert judged(old, on_a_core([1] * 4, slope=1, slowdown=1.2)).verdict is Verdict.REGRESSED


@pytest.mark.parametrize(("slope", "speed"), [(1, 1.6), (0, 1 / 1.6)])
def test_a_slope_that_the_trials_cannot_tell_raises_no_alarm(slope, speed):
    verdict = judged(on_a_core([1] * 8, slope), on_a_core([speed] * 4, slope)).verdict
    assert verdict is Verdict.INCONCLUSIVE


def test_a_busy_machine_is_named_instead_of_raising_an_alarm():
    time = judged(row(), row(seconds=1.8, others=0.45)).time
    assert (time.verdict, time.caveat) == ("inconclusive", "other processes used 45% of the CPU")
    assert judged(row(), row(seconds=9, others=0.45)).verdict is Verdict.REGRESSED


def test_disturbed_trials_are_set_aside():
    mixed = row((*trials(2, count=2, others=0.5), *trials(count=3)))
    assert judged(row(), mixed).verdict is Verdict.UNCHANGED


def test_history_that_wanders_widens_the_interval_and_history_that_creeps_does_not():
    rng = random.Random(1)
    wandering = [row(seconds=rng.lognormvariate(0, 0.1), seed=n) for n in range(20)]
    creeping = [row(seconds=1.08**n, seed=n) for n in range(20)]
    assert judged(row(), row(seconds=1.15), wandering).verdict is Verdict.INCONCLUSIVE
    assert judged(row(), row(seconds=1.15), creeping).verdict is Verdict.REGRESSED


@pytest.mark.parametrize(
    ("seconds", "noise", "expected"),
    [(1, 0.01, 1), (1.105, 0.01, 16), (1.2, 0.1, 16), (3, 0.01, 4)],
)
def test_only_a_suspect_gets_more_trials(seconds, noise, expected):
    taken, old = 1, row(noise=noise)
    while effort.next_trial(
        [judged(old, row(seconds=seconds, count=taken, noise=noise))], effort.TrialBudget(1)
    ):
        taken += 1
    assert taken == expected


@pytest.mark.parametrize(("cpu", "expected"), [(0.01, 2), (0.3, 3), (0.95, 8), (2, 8)])
def test_a_row_that_waits_needs_few_trials_in_its_baseline(cpu, expected):
    assert effort.baseline_trials(replace(clocked(cpu=cpu), trials=trials())) == expected


def test_a_large_suspect_on_a_busy_machine_is_the_last_line():
    base = [run(row())]
    busy, slight = (concluded(base, run(row(seconds=s, others=0.45))) for s in (2.6, 1.105))
    assert (busy.exit_code, terminal.doubts(slight)) == (0, [])
    assert terminal.doubts(busy) == [
        "STILL IN DOUBT: perf/test_x.py::test_a measured 2.6x; other processes used 45% of the "
        "CPU. Run it on an idle machine"
    ]


def test_a_baseline_repeats_disturbed_trials_but_not_for_ever():
    def wants_more(new, most=None):
        return effort.next_trial([judged(new, new)], effort.TrialBudget(2, True, most))

    assert wants_more(row(count=7), most=3)
    assert wants_more(row((*trials(count=7), *trials(count=1, others=1))))
    assert not wants_more(row(others=1))


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ({"upload": 4}, {"upload": 5}, "regressed"),
        ({"download": 20}, {"download": 21}, "regressed"),
        ({"download": 600, "ranged": 600}, {"download": 612, "ranged": 612}, "unchanged"),
        ({"download": 600, "ranged": 600}, {"download": 613, "ranged": 613}, "regressed"),
        ({"download": 600, "ranged": 600}, {"download": 12, "ranged": 12}, "improved"),
        ({"stat": 4}, {"stat": 9}, "unchanged"),
        ({"stat": 4}, {"stat": 10}, "regressed"),
        ({"list": 40}, {"list": 51}, "regressed"),
        ({"bytes_up": 10**8}, {"bytes_up": 102 * 10**6}, "regressed"),
        ({"download": 8, "bytes_down": 18e6}, {"download": 136, "bytes_down": 8e6}, "regressed"),
        ({"upload": 4}, {"upload": 4, "retries": 3}, "unchanged"),
        ({"upload": 4}, {"upload": 5, "retries": 1}, "regressed"),
        ({"upload": 4}, {"upload": 50, "retries": 1}, "regressed"),
        ({"memory": 100e6}, {"memory": 115e6}, "unchanged"),
        ({"memory": 100e6}, {"memory": 140e6}, "regressed"),
        ({"memory": 1000e6}, {"memory": 1080e6}, "unchanged"),
    ],
)
def test_counts_off_the_virtual_clock_and_memory(old, new, verdict):
    assert judged(row(**old), row(**new)).verdict == verdict


@pytest.mark.parametrize(
    ("factor", "cpu_share", "verdict"),
    [
        (1.05, None, "unchanged"),
        (1.5, None, "inconclusive"),
        (2, None, "regressed"),
        (1.2, 0, "regressed"),
    ],
)
def test_plain_rows_get_a_weak_verdict(factor, cpu_share, verdict):
    time = judged(plain(trials(), cpu_share), plain(trials(factor), cpu_share)).time
    assert time.verdict == verdict
    assert "weak evidence" in time.caveat


def recorded(times, probes):
    pairs = zip(times.split(), probes.split(), strict=True)
    return row([trial((float(time) / 1e3,), (float(probe) / 1e3,)) for time, probe in pairs])


def test_the_probe_alone_raises_no_alarm_on_a_row_that_took_no_longer():
    """Milliseconds of an unchanged DDP epoch and its probe. The baseline met a slow machine."""
    old = recorded(
        "136.6 120.2 127.0 121.3 130.1 124.8 147.3 160.8",
        "12.07 11.45 13.03 11.89 12.39 12.65 15.19 16.45",
    )
    new = recorded(
        "127.3 127.6 129.5 126.6 130.2 128.4 130.9 122.2 "
        "129.0 129.3 130.8 127.9 127.9 125.6 126.5 128.7",
        "10.78 11.4 10.7 10.73 10.52 10.6 11.04 10.23 "
        "10.43 10.78 10.68 10.39 11.06 10.64 10.45 10.65",
    )
    assert judged(old, new).verdict is Verdict.INCONCLUSIVE


def test_a_row_that_may_have_followed_a_noisy_probe_raises_no_alarm():
    """Milliseconds of an unchanged DDP job and its probe, both 12% slower in the later run."""
    old = recorded("729 707 710 713 749 786 743 733", "3.36 3.25 2.98 3.31 3.14 3.57 3.4 3.2")
    new = recorded(
        "827 827 848 851 838 840 942 818 828 797 812 808 789 856 816 802",
        "3.41 3.41 3.77 3.97 3.54 3.64 3.49 3.87 3.69 3.58 3.7 3.97 3.8 3.76 3.81 3.45",
    )
    assert judged(old, new).verdict is Verdict.INCONCLUSIVE


@pytest.mark.parametrize(
    ("pairs", "slowdown", "verdict"),
    [(1, 20, "unjudged"), (2, 20, "unjudged"), (4, 20, "regressed"), (1, 1.2, "inconclusive")],
)
def test_too_few_pairs_do_not_pass_a_gross_slowdown(pairs, slowdown, verdict):
    old, new = row(count=pairs), row(count=pairs, seconds=slowdown, seed=1, noise=0.1)
    assert timed.judge_pairs(old, new, 0.1).verdict == verdict


@pytest.mark.parametrize(("copies", "verdict"), [(1, "unchanged"), (2, "regressed")])
def test_a_download_may_be_copied_once_more_by_chance_but_not_into_new_memory(copies, verdict):
    old, new = (
        clocked(download=1, bytes_down=170e6, memory_traffic=[850e6 + added * 170e6] * 3)
        for added in (0, copies)
    )
    assert judged(old, new).verdict == verdict
