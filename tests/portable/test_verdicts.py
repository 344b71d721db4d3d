"""What the gate makes of the portable figures."""

import json

import pytest
from msgspec.structs import replace

from gcsperf.gate import effort
from gcsperf.report import table, terminal
from gcsperf.results import reading, writing
from gcsperf.results.record import Portable
from gcsperf.runner.measured import Pass
from tests.builders import clocked, concluded, row, run


def against(old, new, **fields):
    return concluded([run(*old, timings=False, speed=1)], run(*new, timings=False, **fields))


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ({"download": 2, "ranged": 1}, {"download": 3, "ranged": 2}, "regressed"),
        ({"stat": 100, "list": 100}, {"stat": 200, "list": 200}, "regressed"),
        ({"stat": 100}, {"stat": 101}, "regressed"),
        ({"stat": [100, 103, 100]}, {"stat": 106}, "unchanged"),
        ({"stat": [100, 103, 100]}, {"stat": 107}, "regressed"),
        ({"stat": 100}, {"stat": [101, 101, 100]}, "unchanged"),
        ({}, {"modelled_time": 1.019}, "unchanged"),
        ({}, {"modelled_time": 1.021}, "regressed"),
        ({}, {"modelled_time": 1.09, "threshold": 0.1}, "unchanged"),
        ({}, {"modelled_time": 1.01, "threshold": 0.005}, "regressed"),
        ({}, {"modelled_time": 0.9}, "improved"),
        ({}, {"modelled_time": 1.5, "retries": 1}, "inconclusive"),
        ({}, {"serial_requests": 2}, "regressed"),
        ({}, {"connections": 2}, "unchanged"),
        ({}, {"connections": 3}, "regressed"),
        ({}, {"threads_left": 1}, "regressed"),
        ({}, {"portable_memory": 119e6}, "unchanged"),
        ({}, {"portable_memory": 121e6}, "regressed"),
        ({}, {"modelled_time": 0.5, "download": 9, "connections": 9}, "improved"),
        ({}, {"modelled_time": 0.99, "download": 9}, "regressed"),
        ({}, {"modelled_time": 0.5, "download": 9, "portable_memory": 200e6}, "regressed"),
        ({}, {"modelled_time": 0.5, "descriptors_left": 1}, "regressed"),
    ],
)
def test_verdicts(old, new, verdict):
    assert against([clocked(**old)], [clocked(**new)]).judgements[0].verdict == verdict


def test_a_trade_is_shown_with_its_cost_and_covers_the_tests_parts():
    def test(**figures):
        part = clocked(portable_memory=None, **figures | {"modelled_time": 0.1})
        return [clocked(**figures), replace(part, name=f"{part.name}:part")]

    conclusion = against(test(), test(modelled_time=0.5, upload=101, bytes_down=2**30))
    assert [judgement.verdict for judgement in conclusion.judgements] == ["improved", "unchanged"]
    assert terminal.reasons(conclusion.judgements[0]) == [
        "modelled time 1.00 s -> 500 ms",
        "in exchange: uploads 1 -> 101, downloaded 0 B -> 1.00 GiB; 1,000 rounds cost $0.50 more "
        "in requests, and $120.00 more if reads leave Google Cloud",
    ]


def test_a_baseline_with_modelled_time_needs_it_unless_this_kind_of_run_has_none():
    bare = clocked(modelled_time=None, serial_requests=None, connections=None)
    spun = replace(bare, portable=replace(bare.portable, unclocked="a thread spun"))
    conclusion = against([clocked()], [spun])
    assert conclusion.exit_code == 4
    assert "has modelled time, and it has none (a thread spun)" in conclusion.problems[0]
    launched = replace(bare, portable=replace(bare.portable, network="", unclocked="a launcher"))
    conclusion = against([clocked()], [launched])
    assert conclusion.exit_code == 0
    assert conclusion.warnings == ["1 row(s) have no modelled time: a launcher"]
    assert table.cells(conclusion.judgements[0], conclusion.run)[table.BASIS] == "counts, resources"


@pytest.mark.parametrize(
    ("old", "why", "basis"),
    [
        (row(upload=1), "the baseline lacks them", "counts"),
        (clocked(network="lan"), "modelled the network lan, not gcs", "counts, resources"),
    ],
)
def test_unchanged_covers_only_what_was_compared(old, why, basis):
    conclusion = against([old], [clocked(modelled_time=9)])
    assert table.cells(conclusion.judgements[0], conclusion.run)[table.BASIS] == basis
    assert "not compared on modelled time" in conclusion.warnings[0]
    assert why in conclusion.warnings[0]


def test_the_table_names_the_model_the_waste_and_the_figure_that_failed():
    new = replace(clocked(modelled_time=2, bytes_down=200), payload=100)
    assert [line.split() for line in table.lines(against([clocked()], [new]))[::2]] == [
        ["row", "modelled", "serial", "requests", "moved", "verdict", "rests", "on"],
        ["test_a", "2.00", "s", "1", "1", "2.0x", "REGRESSED", "modelled", "time"],
    ]


@pytest.mark.parametrize(
    ("cpu", "speed", "is_warned"), [(4, 1, True), (4, 2, False), (2, 0.5, True)]
)
def test_cpu_time_that_tripled_after_the_probe_is_a_warning(cpu, speed, is_warned):
    conclusion = against([clocked()], [clocked(cpu=cpu)], speed=speed)
    assert conclusion.exit_code == 0
    assert any("times its baseline's CPU time" in each for each in conclusion.warnings) == is_warned


@pytest.mark.parametrize(("seconds", "trials"), [(1, 1), (0.5, 2), (2, 3)])
def test_only_a_change_is_looked_at_again(seconds, trials):
    def is_enough(taken):
        judgements = against([clocked()], [clocked(modelled_time=[seconds] * taken)]).judgements
        return effort.next_trial(judgements, effort.Aim()) is not Pass.PORTABLE

    assert next(filter(is_enough, range(1, 9))) == trials


@pytest.mark.parametrize("timed", [(), row().trials])
def test_the_file_holds_modelled_time_apart_from_measured(timed):
    original = replace(clocked(modelled_time=7, serial_requests=3), trials=timed)
    entry = json.loads(json.dumps(writing.encode_row(original)))
    assert entry["extra_info"]["gcsperf"]["modelled"] == {"seconds": 7, "serial_requests": 3}
    assert entry["stats"]["median"] < 2
    assert reading.decode_row(entry) == original
    assert (
        reading.decode_row(json.loads(json.dumps(writing.encode_row(row())))).portable == Portable()
    )
