"""Bytecodes and memory traffic, with real ranks, and the rules that judge them."""

import multiprocessing
import threading
import time

import pytest
from msgspec.structs import replace

from gcsperf.report import reasons
from gcsperf.simulation.clock.virtual import PREEMPT_AFTER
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
def test_bytecodes_are_counted_wherever_they_run(model, where):
    measured = model(compute, counts_bytecodes=True, where=where)
    # A turn of the loop takes the next number, stores it, and jumps back. `pass` may count too.
    (counted,) = measured.portable[""][0].values("bytecodes")
    assert 3 * 50_000 <= counted <= 4.2 * 50_000
    largest = max(measured.functions, key=lambda function: function.bytecodes)
    assert largest.function.endswith(
        f"test_computing.py:{count_to.__code__.co_firstlineno} count_to"
    )


def copy(rank, copies):
    data = bytes(range(256)) * (8 * MIB // 256)
    for round in rank.rounds():
        with round.timed():
            for _ in range(copies):
                bytearray(data)


def test_memory_traffic_sees_a_copy_that_does_not_raise_the_peak(model):
    once, often = (model(copy, copies=copies).portable[""][0] for copies in (1, 5))
    more = often.values("memory_traffic")[0] - once.values("memory_traffic")[0]
    assert more == pytest.approx(4 * 2 * 8 * MIB, rel=0.05)  # Each is allocated, and copied.
    assert often.values("portable_memory")[0] == pytest.approx(8 * MIB, abs=2 * MIB)


@pytest.mark.parametrize(
    ("waiting", "bytecodes", "verdict"),
    [
        (0.1, 5.15e6, "unchanged"),
        (0.1, 5.3e6, "regressed"),
        (10, 5.3e6, "unchanged"),
        (10, 20e6, "regressed"),
    ],
)
def test_a_rise_in_bytecodes_must_be_worth_some_of_the_rows_time(waiting, bytecodes, verdict):
    old, new = (clocked(modelled_time=waiting, bytecodes=[each] * 3) for each in (5e6, bytecodes))
    assert judged(old, new).verdict == verdict


@pytest.mark.parametrize(("mib", "verdict"), [(2.05, "unchanged"), (3.5, "regressed")])
def test_no_floor_hides_a_small_rows_memory_traffic(mib, verdict):
    old = clocked(modelled_time=0, memory_traffic=[2 * MIB] * 3)
    assert judged(old, clocked(modelled_time=0, memory_traffic=[mib * MIB] * 3)).verdict == verdict


@pytest.mark.parametrize(("waiting", "first"), [(30, "train.py:3"), (1.1, "parse")])
def test_the_larger_cause_is_named_first(waiting, first):
    def made(seconds, bytecodes, reads):
        cpu = bytecodes * 20e-9
        found = clocked(
            modelled_time=seconds, bytecodes=[bytecodes] * 3, cpu=cpu, estimated_time=seconds + cpu
        )
        functions = (FunctionCost("a.py:1 parse", "", bytecodes),)
        return replace(found, functions=functions, trace=shape.brief(in_series(reads)))

    said = reasons.in_full(judged(made(1, 5_000_000, 1), made(waiting, 45_000_000, 20)))
    named = [name for line in said for name in ("train.py:3", "parse") if name in line]
    assert (named[0], set(named)) == (first, {"train.py:3", "parse"})


def beside_a_heartbeat(rank):
    def beat():
        while not done.wait(0.05):
            pass

    for round in rank.rounds():
        done = threading.Event()
        with round.timed():
            threading.Thread(target=beat).start()
            count_to(50_000)
            until = time.thread_time() + (0 if round.is_warm_up else PREEMPT_AFTER + 0.3)
            while time.thread_time() < until:
                max(range(1_000_000))
            done.set()


def test_a_timer_that_rings_amid_computing_costs_no_count(model):
    (trial,) = model(beside_a_heartbeat, counts_bytecodes=True).portable[""]
    assert trial.values("bytecodes")[0] > 3 * 50_000


def killed_at_a_deadline(rank):
    for round in rank.rounds():
        with round.timed():
            child = multiprocessing.get_context("fork").Process(target=count_to, args=(10**12,))
            if not round.is_warm_up:
                child.start()
                child.join(0.1)
                child.kill()
                child.join()


def test_how_far_a_child_got_before_its_deadline_is_not_counted(model):
    (trial,) = model(killed_at_a_deadline, counts_bytecodes=True).portable[""]
    assert 0 < trial.values("bytecodes")[0] < 50_000
