from pathlib import Path

import pytest
from msgspec.structs import replace

from gcsperf.gate import preflight
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.references import Baselines, Reference, oldest_first
from gcsperf.gate.results import writing
from gcsperf.gate.results.record import MODEL, Identity
from gcsperf.gate.results.storage import Storage
from gcsperf.report import history, trends
from tests.builders import MACHINE, clocked, concluded, row, run

LAPTOP = MACHINE | {"cpu": "Another CPU"}


def test_counts_come_from_the_newest_baseline_and_timings_from_this_machines():
    here, laptop, untimed = run(row()), run(row(), machine=LAPTOP), run(row(), timings=False)
    reference = Baselines([here, laptop, untimed], run()).reference(row())
    assert reference.portable.run is untimed
    assert reference.timed.run is here


def test_a_baseline_of_an_older_model_is_outdated_until_one_of_the_same_work_replaces_it():
    def saved(backend, model):
        return run(replace(clocked(model=model), work={"backend": backend}), timings=False)

    def outdated(*stored):
        work = {row().test: {"backend": "fake-gcs"}}
        return [each.run for each in preflight.outdated(run(), Baselines(stored, run()), work)]

    old = saved("fake-gcs", MODEL - 1)
    assert outdated(old, saved("embedded", MODEL)) == [old]
    assert outdated(old, saved("fake-gcs", MODEL)) == []
    assert outdated(saved("embedded", MODEL - 1)) == []


def test_a_portable_baseline_does_not_replace_an_older_models_timings():
    old, new = run(replace(row(), model=MODEL - 1)), run(clocked(), timings=False)
    for now, needed in ((run(), [old]), (run(timings=False), []), (run(machine=LAPTOP), [])):
        found = preflight.outdated(now, Baselines([old, new], now), {row().test: {}})
        assert [each.run for each in found] == needed


def test_history_does_not_move_the_reference_and_a_red_run_is_no_noise():
    base, green = run(row()), run(row(seconds=2), kind="history")
    red = run(row(seconds=3), kind="history", red=True)
    reference = Baselines([base, green, red], run()).reference(row())
    assert reference.timed.run is base
    assert reference.history == green.rows


def test_five_autosaved_runs_each_8_percent_slower_end_red():
    runs, codes = [run(row())], []
    for night in range(1, 6):
        codes.append(concluded(runs, run(row(seconds=1.08**night))).exit_code)
        runs.append(run(row(seconds=1.08**night), kind="history", red=bool(codes[-1])))
    assert codes == [0, 1, 1, 1, 1]


def test_other_work_or_another_machine_is_named():
    other_work = Baselines([run(row())], run()).reference(row(work={"ranks": 4}))
    assert other_work == Reference(other_work=("ranks 1 -> 4",))
    elsewhere = Baselines([run(row())], run(machine=LAPTOP)).reference(row())
    assert "cpu Some CPU -> Another CPU" in elsewhere.why_untimed


def test_a_cpu_quota_makes_another_machine():
    limited = run(machine=MACHINE | {"cpu_quota": 0.5})
    assert "cpu_quota unset -> 0.5" in Baselines([run(row())], limited).reference(row()).why_untimed


def test_another_probe_adjusts_no_time():
    old, new = run(row(probe=0.01)), row(probe=0.02)
    assert concluded([old], run(new)).judgements[0].time.ratio < 0.9
    assert concluded([old], run(new, probe=2)).judgements[0].time.ratio == pytest.approx(1)


def test_a_retired_row_is_not_expected():
    runs = [run(row(name="a"), row(name="b")), run(row(name="c"), retired=("a",))]
    assert [s.row.name for s in Baselines(runs, run()).expected({})] == ["b", "c"]


def test_only_its_own_workloads_settings_decide_whether_a_row_is_expected():
    stored = run(row(name="a", identity=Identity("one")), row(name="b"))
    assert [s.row.name for s in Baselines([stored], run()).expected({"one.size": "2"})] == ["b"]


@pytest.mark.parametrize(
    ("days", "order"),
    [
        pytest.param({"1_a": 1, "2_a": 2, "1_b": 3}, ["1_a", "2_a", "1_b"], id="merged later"),
        pytest.param({"1_a": 2, "2_a": 3, "1_b": 1}, ["1_b", "1_a", "2_a"], id="merged earlier"),
        pytest.param({"1_a": 9, "2_a": 2, "3_a": 1}, ["1_a", "2_a", "3_a"], id="wrong clocks"),
    ],
)
def test_which_baseline_is_the_newest(days, order):
    runs = [
        run(path=Path(name), benchmark_fields={"datetime": f"2026-12-0{d}"})
        for name, d in days.items()
    ]
    assert [each.path.name for each in oldest_first(runs)] == order


@pytest.mark.parametrize(("uploads", "verdict"), [(9, Verdict.UNCHANGED), (10, Verdict.REGRESSED)])
def test_after_branches_merge_the_gate_and_the_report_agree(tmp_path, uploads, verdict):
    saves = {"0001_a": 5, "0002_a": 6, "0001_b": 9, "0003_night": uploads}
    for day, (name, count) in enumerate(saves.items(), 1):
        kind = "history" if "night" in name else "baseline"
        made = run(row(upload=count), kind=kind, benchmark_fields={"datetime": f"2026-12-0{day}"})
        writing.write(tmp_path / f"{name}.json", writing.encode(made))
    *stored, night = Storage(tmp_path).load()
    (setup,) = trends.setups(history.load(tmp_path))
    assert concluded(stored, night).judgements[0].verdict is verdict
    assert setup.trends[0].judgement.verdict is verdict


@pytest.mark.parametrize(
    ("stored", "work", "needs", "message"),
    [
        ([], {}, "", "holds no baseline"),
        ([run(row(name="other"))], {}, "", "no baseline has any"),
        ([run(row())], {"ranks": 2}, "", "other work (ranks 1 -> 2)"),
        ([run(row(), machine=MACHINE | {"workers": 2})], {}, "", "saved with 2 worker(s)"),
        ([run(row(), machine=LAPTOP)], {}, "strict", "strict needs a timing baseline"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_it_is_measured(stored, work, needs, message):
    assert message in preflight.refusal(run(), Baselines(stored, run()), {row().test: work}, needs)


def test_a_name_selects_only_baselines(tmp_path):
    storage = Storage(tmp_path)
    for saved in (run(clocked()), run(clocked(upload=2), kind="history", red=True)):
        storage.save("base", writing.encode(saved))
    assert [each.path.name for each in storage.pick_baselines("base")] == ["0001_base.json"]
    assert [each.red for each in storage.pick_baselines("0002")] == [True]
