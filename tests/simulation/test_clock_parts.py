"""The parts of the virtual clock, each by itself."""

import contextlib
import subprocess
import sys
import time

import pytest

from gcsperf.service.request import Fault, Request
from gcsperf.simulation.clock.budget import EventBudget
from gcsperf.simulation.clock.estimate import Estimate
from gcsperf.simulation.clock.run_on import RunOn
from gcsperf.simulation.clock.timers import Timer, Timers
from gcsperf.simulation.clock.watcher import Watcher
from gcsperf.simulation.startup.gcsperf_hooks.table import RUNG, SLEEP, TICK, TIMEOUT, Table

CALLER = '["train.py:3", "", 0, 1, 0, 0, ""]'


def stat(name, **fields):
    return Request("stat", "any", name, identity=name, **fields)


def test_the_budget_of_events_ends_sleeps_polls_and_retries_but_not_progress():
    sleeps, polls, retries, progress = (EventBudget(10) for _ in range(4))
    for number in range(12):
        for budget in (sleeps, polls, progress):
            budget.count_timer(CALLER)
        polls.count_request(stat("done"))
        retries.count_request(stat("a", fault=Fault(status=503), caller=CALLER))
        progress.count_request(stat(str(number)))
    assert "with no request, last at train.py:3" in sleeps.failure
    assert "repeating the stat of any/done, last at train.py:3" in polls.failure
    assert "repeating the stat of any/a, last at train.py:3" in retries.failure
    assert progress.failure == ""


class Timeline:
    """Drives an Estimate as the clock does, with CPU times that the test chooses."""

    def __init__(self):
        self.used = []
        self.estimate = Estimate(lambda: self.used.pop() if self.used else {})

    def computes(self, **seconds):
        self.used.append({ord(process): each for process, each in seconds.items()})
        return self.estimate.now()

    def event(self, instant, ready):
        self.estimate.end_stretch(instant)
        self.estimate.begin_stretch(ready)

    def end(self):
        self.estimate.end_stretch(99)
        return self.estimate.furthest, self.estimate.computing


@pytest.mark.parametrize(("is_overlapped", "seconds"), [(True, 60), (False, 100)])
def test_computing_beside_a_request_is_hidden(is_overlapped, seconds):
    timeline = Timeline()
    sent = timeline.computes(a=10 if is_overlapped else 50)
    timeline.computes(a=40 if is_overlapped else 0)
    timeline.event(0, ready=sent + 50)
    assert timeline.end() == (seconds, 50)


def test_ranks_compute_side_by_side_and_wait_for_each_other_at_a_barrier():
    timeline = Timeline()
    timeline.event(0, ready=50)
    timeline.computes(a=30)
    timeline.event(50, ready=50)
    timeline.computes(b=10)
    timeline.event(50, ready=50)
    assert timeline.estimate.furthest == 80
    timeline.computes(a=1, b=2)
    assert timeline.end()[0] == 82


def timer(due, kind=TIMEOUT):
    return Timer(0, 1, 1, kind, 0, due, -1, True)


def test_after_a_block_timers_ring_until_the_store_is_silent():
    run_on = RunOn(block_ended=5, sleeps=[])
    assert run_on.reaches(timer(15), last_answer=0, is_answer_held=False)
    assert not run_on.reaches(timer(16), last_answer=0, is_answer_held=False)
    assert run_on.reaches(timer(64), last_answer=60, is_answer_held=False)
    assert not run_on.reaches(timer(66), last_answer=60, is_answer_held=False)
    assert RunOn(5, [timer(300, SLEEP)]).reaches(timer(300, SLEEP), 0, False)
    assert not RunOn(5, [timer(900, SLEEP)]).reaches(timer(900, SLEEP), 0, False)


def test_timers_start_afresh_with_a_block_and_a_tick_is_none(tmp_path):
    table = Table.create(str(tmp_path / "table"))
    for thread, (kind, seconds) in zip(
        table.threads, [(SLEEP, 3), (TICK, 1), (TIMEOUT, 2)], strict=False
    ):
        thread.kind, thread.duration, thread.deadline = kind, seconds * 10**9, 1
    table.threads_used = 3
    timers = Timers(table)
    timers.stop_the_time()
    timers.restart_waits()
    first = timers.earliest()
    assert (first.row, first.start, first.due) == (2, 0, 2)
    timers.ring(first.row)
    assert (table.threads[2].kind, timers.earliest().due) == (RUNG, 3)
    timers.publish(3600, last_span=7)
    timers.return_to_real_time()
    assert time.monotonic_ns() + table.offset >= table.now


def test_the_watcher_sees_a_grandchild_compute_and_sleep():
    child = "import sys, os, select\nprint(flush=True)"
    child += "\nwhile not select.select([0], [], [], 0)[0]: pass"
    child += "\nos.read(0, 1); os.read(0, 1)"
    parent = f"import subprocess, sys; input(); subprocess.run([sys.executable, '-c', {child!r}])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        subprocess.Popen([sys.executable, "-c", parent], **pipes) as process,
        contextlib.closing(Watcher([process.pid])) as watcher,
    ):
        process.stdin.write(b"\n")
        process.stdout.readline()
        assert not any(watcher.are_asleep() for _ in range(200))
        assert len(watcher.family) == 2
        process.stdin.write(b"x")
        give_up = time.monotonic() + 60
        while not watcher.are_asleep():
            assert time.monotonic() < give_up
