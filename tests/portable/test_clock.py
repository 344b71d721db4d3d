"""The virtual clock, with real threads and sockets."""

import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gcsperf.base import units
from gcsperf.clock import Seconds
from gcsperf.measure.children import most_at_once
from gcsperf.measure.ranks.group import ProcessGroup
from tests.portable import workloads


def answer(measured, row=""):
    figures = measured.portable[row][0].figures
    return figures["modelled_time"][0], figures["serial_requests"][0]


@pytest.mark.parametrize(
    ("count", "size", "at_once", "expected"),
    [
        (10, 1, 1, (0.4, 10)),
        (10, 1, 4, (0.12, 3)),
        (10, 1, 10, (0.04, 1)),
        (3, 10**7, 1, (0.27, 3)),
    ],
)
def test_known_answers(model, count, size, at_once, expected):
    assert answer(model(workloads.reads, count=count, size=size, at_once=at_once)) == expected


def test_ranks_share_one_clock(model):
    measured = model(workloads.reads, ProcessGroup(3, None), count=2, size=1, at_once=1)
    assert answer(measured) == (0.08, 2)


@st.composite
def graphs(draw):
    work = st.integers(0, 30).map(lambda n: n * 200_000) | st.integers(1, 90).map(lambda n: n / 1e3)
    work |= st.integers(1, 90).map(lambda n: f"{n / 1e3}")
    return [
        (draw(work), sorted(draw(st.sets(st.integers(0, number - 1)))) if number else [])
        for number in range(draw(st.integers(1, 12)))
    ]


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(graphs())
def test_a_random_graph_takes_as_long_as_its_critical_path(model, nodes):
    spans = []  # In whole milliseconds.
    for size, needs in nodes:
        start = max((spans[n][1] for n in needs), default=0)
        is_request = isinstance(size, int)
        length = 40 + size // 200_000 if is_request else round(float(size) * 1e3)
        spans.append((start, start + length, is_request))
    chains = {}
    for start, end, _ in sorted(span for span in spans if span[2]):
        before = max((n for ended, n in chains.items() if ended <= start), default=0)
        chains[end] = max(chains.get(end, 0), before + 1)
    expected = (max(end for _, end, _ in spans) / 1e3, max(chains.values(), default=0))
    assert answer(model(workloads.graph, nodes=nodes)) == expected


def test_declared_compute_hides_a_save_and_only_the_clocks_own_readings_are_modelled(model):
    measured = model(workloads.overlap)
    assert (answer(measured, "whole")[0], answer(measured, "blocked")[0]) == (0.14, 0.04)
    (by_hand,) = measured.portable["by hand"]
    assert (by_hand.values("modelled_time"), by_hand.values("estimated_time")) == (
        (),
        by_hand.times,
    )
    assert measured.reported == {"cpus": [8]}


def test_in_a_timed_trial_declared_compute_really_sleeps(run_trial):
    (trial,) = run_trial(workloads.overlap).trials["whole"]
    assert trial.times[0] >= 0.1
    assert "modelled_time" not in trial.figures


def test_seconds_carry_both_clocks():
    assert 1 - sum([Seconds(3, 1), Seconds(1, 1)]) / 2 == Seconds(-1, 0)
    assert Seconds(3, 1) - Seconds(1) == Seconds(2)


@pytest.mark.parametrize(
    ("how", "deadline", "reason"),
    [
        ("spins", 20, "a thread did not sleep for "),
        ("retries", 600, "a client timed out by the real clock"),
        ("raises", 600, "a client timed out by the real clock"),
    ],
)
def test_what_the_clock_cannot_model_leaves_it_absent_with_the_reason(model, how, deadline, reason):
    measured = model(workloads.disturbed, counts_bytecodes=True, deadline=deadline, how=how)
    (trial,) = measured.portable[""]
    assert measured.unclocked.startswith(reason)
    assert not {"modelled_time", "serial_requests", "connections"} & trial.figures.keys()
    assert trial.counts[0]["download"] >= 1


def test_the_same_work_has_the_same_time_in_a_benchmark_and_under_trace(model, pytestconfig):
    seconds, _ = answer(model(workloads.timing, function=workloads.sleep_in_a_default_pool))
    program = "from tests.portable import workloads; workloads.sleep_in_a_default_pool()"
    command = [sys.executable, "-m", "gcsperf", "trace", "--", sys.executable, "-c", program]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert seconds > 0.1
    assert f"modelled time on gcs: {units.seconds(seconds)}" in done.stderr


def test_a_workers_memory_counts(model):
    small, large = (
        model(workloads.with_worker, size=size).portable[""][0].figures["portable_memory"][0]
        for size in (1, 100_000_000)
    )
    assert large - small == pytest.approx(100e6, rel=0.1)


@pytest.mark.parametrize(
    ("lives", "most"),
    [
        pytest.param([], 0, id="none"),
        pytest.param([(0, 1, 5), (2, 3, 7)], 7, id="one after another"),
        pytest.param([(0, 1, 5), (1, 2, 7)], 7, id="one begins as the other ends"),
        pytest.param([(0, 2, 5), (1, 3, 7)], 12, id="overlapping"),
        pytest.param([(4, 5, 2), (0, float("inf"), 5), (1, 2, 7)], 12, id="one lives on"),
    ],
)
def test_childrens_memory_adds_up_only_while_they_live_together(lives, most):
    assert most_at_once(lives) == most
