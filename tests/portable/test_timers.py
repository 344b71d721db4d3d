"""Python's sleeps, timeouts and clocks on the virtual clock, with real threads and processes."""

import random
import threading
import time
from pathlib import Path

import pytest

from gcsperf.base.errors import WorkloadError
from gcsperf.measure.ranks.group import ProcessGroup
from tests.portable import waits
from tests.portable.workloads import read, write


def figure(measured, name, row=""):
    return measured.portable[row][0].values(name)


def test_known_answers(model):
    measured = model(waits.run, names=list(waits.EXPECTED))
    for name in ("modelled_time", "first_round_time"):
        found = {row: figure(measured, name, row)[0] for row in waits.EXPECTED}
        assert found == pytest.approx(waits.EXPECTED, abs=2e-5)


def line_with(comment):
    lines = Path(waits.__file__).read_text().splitlines()
    return f"tests/portable/waits.py:{next(n for n, s in enumerate(lines, 1) if comment in s)}"


@pytest.mark.parametrize(
    ("name", "line", "cost"),
    [
        ("sleeps_around_a_read", "time.sleep(0.3)", 0.3),
        ("asyncio_sleeps_and_timeouts", "asyncio.run(main())", 0.5),
    ],
)
def test_a_sleep_on_the_critical_path_is_a_finding(model, name, line, cost):
    (finding,) = model(waits.run, names=[name]).trace_shape.findings
    assert (finding.pattern, finding.cost) == ("sleeping", pytest.approx(cost, abs=1e-3))
    assert finding.place.split()[0] == line_with(line)


def test_a_heartbeat_has_spans_and_is_no_finding(model):
    measured = model(waits.run, names=["a_heartbeat_costs_nothing"])
    beats = [span for span in measured.trace.spans if span.kind == "sleep"]
    assert len(beats) == 13
    assert measured.trace.caller(beats[0]).site == line_with("has_ended.wait(0.03)")
    assert "sleeping" not in [finding.pattern for finding in measured.trace_shape.findings]


def test_the_clock_waits_for_another_server_and_only_the_estimate_has_that_time(model):
    measured = model(waits.run, names=["another_server"])
    assert figure(measured, "modelled_time")[0] < 0.01
    assert figure(measured, "estimated_time")[0] > 0.35


def test_spinning_on_the_clock_is_charged(model):
    measured = model(waits.run, names=["spins_on_the_clock"])
    assert figure(measured, "modelled_time") == (pytest.approx(0.5, rel=0.01),)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("unseen_wait", "a wait outside the clock ended after it had jumped"),
        ("unseen_wait_with_a_timeout", "a timeout rang while the program waited"),
    ],
)
def test_where_the_clock_cannot_tell_the_figure_is_absent(model, name, reason):
    measured = model(waits.run, counts_bytecodes=True, names=[name])
    assert reason in measured.unclocked
    assert figure(measured, "modelled_time") == ()


def test_a_program_that_sleeps_for_ever_is_stopped_at_its_line(model, monkeypatch):
    monkeypatch.setattr("gcsperf.measure.simulation.MOST_EVENTS", 100)
    line = line_with("This line sleeps for ever")
    with pytest.raises(WorkloadError, match=f"over 100 timers .* no request, last at {line};"):
        model(waits.run, names=["sleeps_for_ever"])


def beats_since_the_set_up(rank):
    write(place := rank.folder / "a", 1)

    def beat():
        while True:
            time.sleep(50)
            read(place)

    threading.Thread(target=beat, daemon=True).start()
    time.sleep(0.2)
    for round in rank.rounds():
        with round.timed():
            time.sleep(120)


def test_a_wait_from_before_the_block_starts_afresh_with_it(model):
    measured = model(beats_since_the_set_up)
    starts = [span.start for span in measured.trace.spans if span.is_request]
    assert starts[:2] == pytest.approx([50, 100.04])


def saves_later(rank, delay):
    for round in rank.rounds():
        place = round.folder / "a"
        saving = threading.Thread(target=lambda p=place: (time.sleep(delay), write(p, 2_000_000)))
        with round.timed():
            saving.start()
        saving.join()


@pytest.mark.parametrize("delay", [0.05, 300])
def test_work_that_outlives_the_block_is_seen(model, delay):
    measured = model(saves_later, delay=delay)
    assert figure(measured, "modelled_time") == (0,)
    assert figure(measured, "time_until_quiet") == (pytest.approx(delay + 0.05),)
    assert figure(measured, "upload") == (1,)


def draws(rank):
    import numpy

    for round in rank.rounds():
        with round.timed():
            drawn = {"random": random.random(), "numpy": numpy.random.random()}
        if round.is_warm_up:
            first = {f"first {name}": value for name, value in drawn.items()}
        round.report(**{f"{name} {rank.index}": value for name, value in (first | drawn).items()})
        round.report(hashed=hash("a") % 1000)


def test_each_rank_and_round_is_seeded_in_its_own_way_and_the_same_in_every_run(model):
    once, again = (model(draws, ProcessGroup(2, None)).typical_reported for _ in range(2))
    assert once == again
    assert len(set(once.values())) == len(once) == 9
