import pytest
from msgspec.structs import replace

from gcsperf import Exact, Figure, Noisy, Tolerance
from gcsperf.gate.conclusion import Events, conclude
from gcsperf.gate.results.record import Portable
from gcsperf.report.ending import Ending
from tests.builders import NO_COUNTS, changed, concluded, row, run, trials

A, B, C, D = (row(name=f"{name}.py::test_{name}", upload=2) for name in "abcd")
DOUBTFUL = row(name=D.name, upload=2, seconds=1.5, others=0.5)
SLOW = row(name=A.name, upload=2, seconds=2)
NEW = row(name="new.py::test_new")
STORED = [run(A, B, C, D)]


@pytest.mark.parametrize(
    ("rows", "events", "auto", "strict"),
    [
        ([A], Events(), 0, 0),
        ([], Events(), 4, 4),
        ([NEW], Events(), 4, 4),
        ([A, NEW], Events(), 0, 4),
        ([A], Events(gone=[B]), 0, 4),
        ([A], Events(inapplicable=[B]), 0, 4),
        ([A, replace(NEW, name="b.py::test_renamed")], Events(gone=[B]), 4, 4),
        ([A, B, C, DOUBTFUL], Events(), 0, 0),
        ([A, B, DOUBTFUL], Events(), 0, 4),
        ([NEW, SLOW], Events(), 1, 1),
        ([A], Events(unmeasured=[B]), 4, 4),
        ([A], Events(errors=["objects were left"]), 1, 1),
        ([A], Events(refusals=["it was not saved"]), 4, 4),
        ([SLOW], Events(refusals=["it was not saved"]), 1, 1),
        ([SLOW], Events(status=2), 2, 2),
    ],
)
def test_exit_codes(rows, events, auto, strict):
    codes = [concluded(STORED, run(*rows), events, each).exit_code for each in (False, True)]
    assert codes == [auto, strict]


def test_a_run_in_which_a_test_broke_or_that_timer_rang_amid_computing_does_not_pass():
    assert concluded(STORED, run(A, broken=("test_b",))).exit_code == 1
    assert concluded(STORED, run(A, is_cut_short=True)).exit_code == 4


def test_strict_needs_timings():
    codes = [concluded([run(A, timings=False)], run(A), strict=s).exit_code for s in (False, True)]
    assert codes == [0, 4]


def test_with_no_references_nothing_is_judged():
    conclusion = conclude(run(SLOW), None)
    assert (conclusion.exit_code, conclusion.is_compared) == (0, False)


def without(old, **fields):
    return row([changed(trial, **fields) for trial in old.trials], old.name)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (replace(A, work={"ranks": 2}), "other work (ranks 1 -> 2)"),
        (replace(A, identity=replace(A.identity, version=2)), "the workload's version 1 -> 2"),
        (without(A, **dict.fromkeys(NO_COUNTS, ())), "has requests, and it has none"),
        (row(name=A.name, upload=0), "has requests, and it has none"),
        (without(A, memory=()), "has peak memory, and it has none"),
        (
            replace(A, trials=(), portable=Portable()),
            "has requests and peak memory, and it has none",
        ),
    ],
)
def test_a_row_that_stops_measuring_the_same_cannot_be_judged_until_accepted(other, reason):
    conclusion = concluded(STORED, run(other, B))
    assert (conclusion.exit_code, conclusion.judgements[0].verdict) == (4, "unjudged")
    assert reason in conclusion.problems[0]
    assert "--benchmark-save" in conclusion.problems[0]
    assert concluded([*STORED, run(other)], run(other, B)).exit_code == 0


def test_a_failed_stock_check_is_a_regression():
    assert concluded(STORED, run(A), checks=[lambda new, old: "too slow"]).exit_code == 1


def having(*values):
    taken = trials(count=len(values))
    return row([changed(t, own=(v,)) for t, v in zip(taken, values, strict=True)])


@pytest.mark.parametrize(
    ("declared", "old", "new", "verdict"),
    [
        ({"rule": Exact()}, [5], [6], "regressed"),
        ({"rule": Exact(), "worse": "lower"}, [5], [6], "improved"),
        ({"rule": Tolerance(0.1), "worse": "lower"}, [-100], [-109], "unchanged"),
        ({"rule": Tolerance(0.1), "worse": "lower"}, [-100], [-111], "regressed"),
        ({"rule": Tolerance(0.1, 20)}, [100], [120], "unchanged"),
        ({"rule": Noisy(0.1)}, [99, 100, 101] * 2, [129, 131] * 2, "regressed"),
        ({"rule": Noisy(0.1)}, [60, 100, 140] * 2, [90, 170] * 2, "inconclusive"),
        ({"rule": Noisy(0.1)}, [100], [130], "regressed"),
    ],
)
def test_a_declared_figure_is_judged_by_its_rule(declared, old, new, verdict):
    figures = (Figure("own", **declared),)
    old, new = (run(having(*values), figures=figures, timings=False) for values in (old, new))
    assert concluded([old], new).judgements[0].verdict == verdict


def test_a_figure_that_holds_on_one_machine_is_not_compared_on_another_and_says_so():
    figures = (Figure("own", portable=False),)
    old = run(having(5, 5), figures=figures, machine={"cpu": "Another"})
    conclusion = concluded([old], run(having(6, 6), figures=figures))
    assert conclusion.exit_code == 0
    assert any("not compared on time, peak memory, own" in line for line in conclusion.warnings)


def test_a_figure_whose_package_is_gone_is_missed():
    old = run(having(5, 5), figures=(Figure("own"),))
    assert "has own, and it has none" in concluded([old], run(row())).problems[0]


def test_a_green_run_ends_with_its_table_and_one_line():
    events = Events(notes=["data is synthetic"])
    green = concluded([run(A, B)], run(A, B), events=events)
    brief = Ending.of(green, is_brief=True)
    assert brief.lines[-2] == ""
    assert brief.lines[-1].startswith("0 regressed, 0 improved, 2 unchanged")
    red = Ending.of(concluded([run(A, B)], run(SLOW, B), events=events), is_brief=True)
    for text in (brief.summary, "\n".join(Ending.of(green).lines), "\n".join(red.lines)):
        assert "data is synthetic" in text
        assert "changed since the baseline" in text


def test_a_green_run_keeps_its_warnings():
    green = concluded([run(A, B)], run(A, B), events=Events(warnings=["2 tests were not gated"]))
    assert "2 tests were not gated" in Ending.of(green, is_brief=True).lines
