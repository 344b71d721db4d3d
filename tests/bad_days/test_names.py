"""How a bad day is asked for, and how its rows are judged. No process is started."""

import pytest
from msgspec.structs import replace

from gcsperf import UsageError
from gcsperf.declarations.options import load_options
from gcsperf.report import reasons
from gcsperf.service import faults
from tests.builders import clocked, judged


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("ERRORS", "errors"),
        ("stalls:seconds=20", "stalls"),
        ("stalls:seconds=5, share=10%", "stalls:share=0.1,seconds=5"),
        ("throttled,rate=2.5", "throttled:rate=2.5"),
    ],
)
def test_one_bad_day_has_one_name(text, canonical):
    assert str(faults.parse(text)) == canonical
    assert faults.parse(canonical) == faults.parse(text)


def test_a_figure_belongs_to_the_name_before_it():
    found = faults.split("errors,stalls:seconds=5,share=0.5,tails:p99=3,throttled")
    assert found == ["errors", "stalls:seconds=5,share=0.5", "tails:p99=3", "throttled"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"faults": "fog"}, "choose from errors, tails, stalls, throttled"),
        ({"faults": "tails:share=1"}, "tails has no figure share; choose from p99, seeds, seed"),
        ({"faults": "errors:share=2"}, "share must be from 0.001 to 1"),
        ({"faults": "stalls:seconds=nan"}, "seconds must be a finite number"),
        ({"faults": "errors,tails"}, "mark the test with"),
        ({"faults": "errors", "backend": "gcs"}, "needs a local store"),
    ],
)
def test_bad_input(tmp_path, flags, said):
    with pytest.raises(UsageError, match=said):
        load_options(flags, {}, tmp_path)


def on_a_bad_day(*seconds):
    row = clocked(modelled_time=[seconds] * 3, retries=4)
    return replace(row, portable=replace(row.portable, faults="stalls", first_seed=1))


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        ((2, 3, 2, 3, 2), "unchanged"),
        ((3, 2, 3, 2, 2), "unchanged"),
        ((2, 3, 21, 3, 2), "regressed"),
        ((4, 6, 4, 6, 1.9), "regressed"),
        ((3, 2, 3, 2, 3), "inconclusive"),
        ((1, 2, 1, 2, 1), "improved"),
    ],
)
def test_rounds_are_judged_in_pairs_by_seed(new, verdict):
    assert judged(on_a_bad_day(2, 3, 2, 3, 2), on_a_bad_day(*new)).verdict == verdict


def test_a_red_row_names_its_worst_seed():
    judgement = judged(on_a_bad_day(2, 3, 2), on_a_bad_day(2, 3, 21))
    assert "most with seed 3" in " ".join(reasons.in_full(judgement))
