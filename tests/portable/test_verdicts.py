"""What the gate makes of the portable figures."""

import json

import pytest
from msgspec.structs import replace

from gcsperf.gate import effort
from gcsperf.gate.results import reading, writing
from gcsperf.report import reasons, table
from tests.builders import clocked, concluded, judged, row, run


def against(old, new):
    return concluded([run(*old, timings=False)], run(*new, timings=False))


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ({"download": 2, "ranged": 1}, {"download": 3, "ranged": 2}, "regressed"),
        ({"stat": 100, "list": 100}, {"stat": 200, "list": 200}, "regressed"),
        ({"stat": 100}, {"stat": 101}, "regressed"),
        ({"stat": [100, 103, 100]}, {"stat": 102}, "regressed"),
        ({"stat": [100, 103, 100]}, {"stat": 106}, "regressed"),
        ({"stat": 100}, {"stat": [101, 101, 100]}, "regressed"),
        ({}, {"modelled_time": 1.019}, "unchanged"),
        ({}, {"modelled_time": 1.021}, "regressed"),
        ({}, {"modelled_time": 1.09, "threshold": 0.1}, "unchanged"),
        ({}, {"modelled_time": 1.01, "threshold": 0.005}, "regressed"),
        ({}, {"modelled_time": 0.9}, "improved"),
        ({}, {"modelled_time": 1.5, "retries": 1}, "regressed"),
        ({}, {"serial_requests": 2}, "regressed"),
        ({}, {"connections": 2}, "unchanged"),
        ({}, {"connections": 3}, "regressed"),
        ({}, {"threads_left": 1}, "regressed"),
        ({}, {"portable_memory": 119e6}, "unchanged"),
        ({}, {"portable_memory": 121e6}, "regressed"),
        ({}, {"modelled_time": 0.5, "connections": 3}, "improved"),
        ({}, {"modelled_time": 0.5, "download": 9}, "regressed"),
        ({"bytes_up": 2765}, {"bytes_up": 4096}, "unchanged"),
        ({}, {"modelled_time": 0.99, "download": 9}, "regressed"),
        ({}, {"modelled_time": 0.5, "download": 9, "portable_memory": 200e6}, "regressed"),
        ({}, {"modelled_time": 0.5, "descriptors_left": 1}, "regressed"),
        ({"time_until_quiet": 1}, {"modelled_time": 0.1, "time_until_quiet": 1}, "improved"),
        (
            {"time_until_quiet": 1},
            {"modelled_time": 0.1, "time_until_quiet": 1, "upload": 2},
            "regressed",
        ),
        ({"modelled_time": (1, 1, 1)}, {"modelled_time": (1, 1.1, 1)}, "regressed"),
        ({"modelled_time": (1, 4, 1)}, {"modelled_time": (1, 4)}, "unchanged"),
        ({"portable_memory": (1e8, 1e8)}, {"portable_memory": (1e8, 1.3e8)}, "regressed"),
        ({"memory_kept": 4000}, {"memory_kept": 200_000}, "regressed"),
        ({"memory_kept": 4000}, {"memory_kept": 100_000}, "unchanged"),
        ({"memory_kept": (9e5, 1e4, 1e4)}, {"memory_kept": (14.6e6, 1e4, 1e4)}, "unchanged"),
        ({"memory_kept": (9e5, 1e4, 1e4)}, {"memory_kept": (9e5, 1e6, 1e6)}, "regressed"),
        ({"modelled_time": 1.6}, {"modelled_time": 1.61}, "unchanged"),
    ],
)
def test_verdicts(old, new, verdict):
    assert against([clocked(**old)], [clocked(**new)]).judgements[0].verdict == verdict


def test_a_trade_is_shown_and_covers_the_tests_parts():
    def test(**figures):
        part = clocked(portable_memory=None, **figures | {"modelled_time": 0.1})
        return [clocked(**figures), replace(part, name=f"{part.name}:part")]

    conclusion = against(
        test(bytes_down=2**24),
        test(modelled_time=0.5, bytes_down=2**25),
    )
    assert [judgement.verdict for judgement in conclusion.judgements] == ["improved", "unchanged"]
    assert reasons.in_full(conclusion.judgements[0]) == [
        "modelled time 1.00 s -> 500 ms",
        "in exchange: downloaded 16.0 MiB -> 32.0 MiB",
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
    assert conclusion.warnings == [
        "1 row(s) not compared on modelled time, serial requests, new connections: "
        "this kind of run has no virtual clock",
        "1 row(s) have no modelled time: a launcher",
    ]
    assert table.cells(conclusion.judgements[0], conclusion.run)[table.BASIS].startswith("counts")


def test_unchanged_covers_only_what_was_compared():
    conclusion = against([row(upload=1)], [clocked(modelled_time=9)])
    assert table.cells(conclusion.judgements[0], conclusion.run)[table.BASIS] == "counts"
    assert any("not compared on modelled time" in warning for warning in conclusion.warnings)


def test_a_wavering_baseline_is_named_and_one_odd_trial_is_no_wavering():
    new = [clocked(modelled_time=[0.17] * 3)]
    wavering = against([clocked(modelled_time=[0.057, 0.114, 0.085])], new)
    assert wavering.judgements[0].verdict == "inconclusive"
    assert wavering.warnings == [
        "perf/test_x.py::test_a: its baseline wavers, with modelled time from 57.0 ms to 114 ms"
    ]
    odd = against([clocked(modelled_time=[0.057, 0.114, 0.057])], new)
    assert (odd.judgements[0].verdict, odd.warnings) == ("regressed", [])


def test_the_table_names_the_model_the_waste_and_the_figure_that_failed():
    new = replace(clocked(modelled_time=2, bytes_down=200), payload=100)
    assert [line.split() for line in table.lines(against([clocked()], [new]))[::2]] == [
        ["row", "modelled", "serial", "requests", "moved", "verdict", "rests", "on"],
        ["test_a", "2.00", "s", "1", "1", "2.0x", "REGRESSED", "modelled", "time"],
    ]


def trials_taken(budget, modelled_time=1, cpu=0.1, bytecodes=1e7):
    """Returns how many trials the gate asks for, if all of them give these figures."""

    def measured(count, modelled_time, cpu, bytecodes):
        return clocked(
            modelled_time=[modelled_time] * count,
            bytecodes=bytecodes,
            cpu=cpu,
            estimated_time=modelled_time + cpu,
        )

    old = measured(3, 1, 0.1, 1e7)
    taken, judgements = 0, []
    while effort.next_trial(judgements, budget):
        taken += 1
        assert taken < 40
        judgements = against([old], [measured(taken, modelled_time, cpu, bytecodes)]).judgements
    return taken


@pytest.mark.parametrize(
    ("change", "trials"),
    [
        ({}, 1),
        ({"modelled_time": 0.5}, 3),
        ({"modelled_time": 2}, 3),
        ({"bytecodes": 2e7}, 3),
        ({"cpu": 0.3}, 6),
    ],
)
def test_only_a_change_is_looked_at_again(change, trials):
    assert trials_taken(effort.TrialBudget(), **change) == trials


def test_a_save_takes_three_trials():
    assert trials_taken(effort.TrialBudget(is_baseline=True)) == 3


@pytest.mark.parametrize("timed", [(), row().trials])
def test_the_file_holds_modelled_time_apart_from_measured(timed):
    original = replace(clocked(modelled_time=7, serial_requests=3), trials=timed)
    entry = json.loads(json.dumps(writing.encode_row(original)))
    assert entry["extra_info"]["gcsperf"]["modelled"] == {"seconds": 7, "serial_requests": 3}
    assert entry["stats"]["median"] < 2
    assert reading.decode_row(entry) == original


@pytest.mark.parametrize(
    ("left", "verdict"), [((0, 0, 0, 0, 0, 1), "unchanged"), ((0, 0, 1, 0, 0, 1), "regressed")]
)
def test_one_more_pooled_connection_is_no_leak_and_one_in_every_third_round_is(left, verdict):
    old = clocked(descriptors_left=[(0,) * 6] * 3)
    assert judged(old, clocked(descriptors_left=[left] * 3)).verdict == verdict
