"""Work that moves between a test, its fixtures and the rows that it shares."""

import pytest
from msgspec.structs import replace

from gcsperf.gate.results.record import BLOCK, CALL, FIXTURE, SHARED, TEST
from tests.builders import clocked, concluded, run


def ordinary(name, downloads, parts=None, kind=TEST, **fields):
    """A row with that many downloads in each of its trials, and with those in its parts."""
    row = clocked(download=downloads)
    trials = tuple(
        replace(trial, parts={part: {"download": each[n]} for part, each in (parts or {}).items()})
        for n, trial in enumerate(row.portable.trials)
    )
    portable = replace(row.portable, trials=trials)
    return replace(row, name=name, test=name, work={BLOCK: kind}, portable=portable, **fields)


def verdicts(old, new):
    conclusion = concluded([run(*old)], run(*new))
    return {each.row.short_name: each.verdict for each in conclusion.judgements}


def fixture(name, downloads, file="t.py"):
    return ordinary(f"{file}::{name}", [downloads], kind=FIXTURE)


@pytest.mark.parametrize(
    ("new_fixtures", "verdict"),
    [
        ([], "unchanged"),
        ([fixture("added", 5)], "regressed"),
        ([fixture("added", 5, "conftest.py")], "regressed"),
        ([fixture("added", 5, "other.py"), ordinary("other.py::other", [1])], "unchanged"),
    ],
)
def test_work_that_went_into_a_new_fixture_excuses_no_rise_in_another(new_fixtures, verdict):
    old = [ordinary("t.py::test", [6], {SHARED: [1]}), fixture("wide", 1)]
    new = [ordinary("t.py::test", [1], {SHARED: [6]}), fixture("wide", 6), *new_fixtures]
    found = verdicts(old, new)
    assert (found["test"], found["wide"]) == ("unchanged", verdict)


@pytest.mark.parametrize(
    ("call", "own", "verdict"), [(10, 9, "unchanged"), (19, 1, "inconclusive")]
)
def test_an_edited_fixture_excuses_no_doubt_about_the_call(call, own, verdict):
    wavering = [6, 10, 14]
    parts = {CALL: wavering, "own": [1, 1, 1]}
    old = ordinary("t.py::test", [each + 1 for each in wavering], parts, sources={"own": "a"})
    new = ordinary("t.py::test", [call + own], {CALL: [call], "own": [own]}, sources={"own": "b"})
    assert verdicts([old], [new]) == {"test": verdict}


@pytest.mark.parametrize(("python", "verdict"), [("3.11.9", "regressed"), ("3.13.0", "unchanged")])
def test_new_imports_count_only_on_the_baselines_python(python, verdict):
    old = run(ordinary("t.py::test", [1]), modules=("json",), versions={"python": "3.11.1"})
    new = run(ordinary("t.py::test", [1], imports={"heavy": 2.0}), versions={"python": python})
    assert concluded([old], new).judgements[0].verdict == verdict
