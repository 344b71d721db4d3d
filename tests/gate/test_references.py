import pytest

from gcsperf.gate.outcome import Outcome
from gcsperf.gate.references import Baselines, Reference
from gcsperf.gate.verdicts import Judgement, missing
from tests.builders import MACHINE, judged, row, run

LAPTOP = MACHINE | {"cpu": "Another CPU"}


def test_counts_come_from_the_newest_baseline_and_timings_from_this_machines():
    here, laptop, counts_only = (
        run(row()),
        run(row(), machine=LAPTOP),
        run(row(), has_timings=False),
    )
    reference = Baselines([here, laptop, counts_only], MACHINE).reference(row())
    assert reference.counts.run is counts_only
    assert reference.timings.run is here


def test_history_does_not_move_the_reference_and_a_red_run_is_no_noise():
    base, green = run(row()), run(row(seconds=2), is_baseline=False)
    red = run(row(seconds=3), is_baseline=False, is_red=True)
    reference = Baselines([base, green, red], MACHINE).reference(row())
    assert reference.timings.run is base
    assert reference.history == green.rows


def test_other_work_or_another_machine_is_named():
    other_work = Baselines([run(row())], MACHINE).reference(row(work={"ranks": 4}))
    assert other_work == Reference(why_not="its baseline did other work (ranks 1 -> 4)")
    assert "cpu Some CPU -> Another CPU" in Baselines([run(row())], LAPTOP).reference(row()).why_not


def test_a_retired_row_is_not_expected():
    runs = [run(row(name="a"), row(name="b")), run(row(name="c"), retired=("a",))]
    assert [s.row.name for s in Baselines(runs, MACHINE).expected({})] == ["b", "c"]


FINE = judged(row(), row())
NEW = Judgement(row(), Reference())
DOUBTFUL = judged(row(), row(seconds=1.5, others=0.5))
COUNTS_ONLY = Judgement(row(), FINE.reference, FINE.findings[2:])


@pytest.mark.parametrize(
    ("judgements", "auto", "strict"),
    [
        ([FINE], 0, 0),
        ([], 4, 4),
        ([NEW], 4, 4),
        ([FINE, NEW], 0, 4),
        ([FINE, missing(row())], 0, 4),
        ([FINE, COUNTS_ONLY], 0, 4),
        ([FINE, FINE, FINE, DOUBTFUL], 0, 0),
        ([FINE, FINE, DOUBTFUL], 0, 4),
        ([NEW, judged(row(), row(seconds=2))], 1, 1),
    ],
)
def test_exit_codes(judgements, auto, strict):
    assert (Outcome(judgements).exit_code, Outcome(judgements, True).exit_code) == (auto, strict)
