"""Python lines and memory touched, with real ranks, and the rules that judge them."""

import multiprocessing
import threading

import pytest
from msgspec.structs import replace

from gcsperf.report import terminal
from gcsperf.tracing import shape
from gcsperf.tracing.profile import FunctionCost
from tests.builders import clocked, in_series, judged

MIB = 2**20


def count_to(number):
    for _ in range(number):
        pass


def compute(rank, where):
    for round in rank.rounds():
        with round.timed():
            if where == "main":
                count_to(50_000)
            else:
                kind = (
                    threading.Thread
                    if where == "thread"
                    else multiprocessing.get_context("fork").Process
                )
                worker = kind(target=count_to, args=(50_000,))
                worker.start()
                worker.join()


@pytest.mark.parametrize("where", ["main", "thread", "child"])
def test_lines_are_counted_wherever_they_run(model, where):
    measured = model(compute, where=where)
    assert measured.portable[""][0].values("python_lines")[0] == pytest.approx(100_000, rel=0.02)
    largest = max(measured.functions, key=lambda function: function.lines)
    assert largest.function.endswith(
        f"test_computing.py:{count_to.__code__.co_firstlineno} count_to"
    )


def copy(rank, copies):
    data = bytes(range(256)) * (8 * MIB // 256)
    for round in rank.rounds():
        with round.timed():
            for _ in range(copies):
                bytearray(data)


def test_memory_touched_sees_a_copy_that_does_not_raise_the_peak(model):
    once, often = (model(copy, copies=copies).portable[""][0] for copies in (1, 5))
    more = often.values("memory_touched")[0] - once.values("memory_touched")[0]
    assert more == pytest.approx(4 * 8 * MIB, rel=0.05)
    assert often.values("portable_memory")[0] == pytest.approx(8 * MIB, abs=2 * MIB)


@pytest.mark.parametrize(
    ("waiting", "lines", "verdict"),
    [
        (0.1, 1.03e6, "unchanged"),
        (0.1, 1.06e6, "regressed"),
        (10, 1.06e6, "unchanged"),
        (10, 4e6, "regressed"),
    ],
)
def test_a_rise_in_lines_must_be_worth_some_of_the_rows_time(waiting, lines, verdict):
    old = clocked(modelled_time=waiting, python_lines=[1e6] * 3)
    assert judged(old, clocked(modelled_time=waiting, python_lines=[lines] * 3)).verdict == verdict


@pytest.mark.parametrize(("mib", "verdict"), [(3.5, "unchanged"), (6.5, "regressed")])
def test_pages_that_the_forkserver_may_account_for_fail_no_small_row(mib, verdict):
    old = clocked(modelled_time=0, memory_touched=[2.2 * MIB] * 3)
    assert judged(old, clocked(modelled_time=0, memory_touched=[mib * MIB] * 3)).verdict == verdict


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (0.2, [0.7, 0.7, 0.7], "regressed"),
        (0.2, [0.7, 0.5, 0.7], "unchanged"),
        (0.01, [0.1] * 3, "unchanged"),
    ],
)
def test_cpu_time_must_triple_in_every_trial(before, after, verdict):
    assert judged(clocked(cpu=[before] * 3), clocked(cpu=after)).verdict == verdict


def test_a_trade_must_hold_the_computing():
    old = clocked(modelled_time=1, upload=1, python_lines=[1e6] * 3)
    new = clocked(modelled_time=0.5, upload=2, python_lines=[5e6] * 3)
    assert "a trade must hold Python lines" in " ".join(terminal.reasons(judged(old, new)))


@pytest.mark.parametrize(("waiting", "first"), [(30, "train.py:3"), (1.1, "parse")])
def test_the_larger_cause_is_named_first(waiting, first):
    def made(seconds, lines, reads):
        found = clocked(modelled_time=seconds, python_lines=[lines] * 3)
        functions = (FunctionCost("a.py:1 parse", "", lines=lines),)
        return replace(found, functions=functions, trace=shape.brief(in_series(reads)))

    said = terminal.reasons(judged(made(1, 1e6, 1), made(waiting, 9e6, 20)))
    named = [name for line in said for name in ("train.py:3", "parse") if name in line]
    assert (named[0], set(named)) == (first, {"train.py:3", "parse"})
