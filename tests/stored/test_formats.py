"""A run of any format opens whole, and is never compared with a run of another model."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from gcsperf import cli
from gcsperf.gate.results import brief, reading, writing
from gcsperf.gate.results.storage import Storage

HERE = Path(__file__).parent
MODELS = {"format1": 1, "format2": 1, "format3": 2, "format4": 3}
PROGRAM = """
import pathlib

def work(rank):
    pathlib.Path("ran").touch()
    for round in rank.rounds():
        with round.timed():
            pass

def {test}(measure, cpu_process, bucket):
    measure(work, on=cpu_process, bucket=bucket, rounds=1)
"""


@pytest.fixture(params=MODELS)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return HERE / f"{request.param}.json"


def entries_in(path):
    return json.loads(path.read_text())["benchmarks"]


def names_in(path):
    return [entry["fullname"] for entry in entries_in(path)]


def as_a_baseline(path, root):
    (folder := root / "baselines/any").mkdir(parents=True)
    shutil.copy(path, folder / "0001_base.json")


def test_it_keeps_its_model_and_its_trials_when_written_again(stored):
    run = reading.read(stored)
    assert {row.model for row in run.rows if not row.is_plain} == {MODELS[stored.stem]}
    for entry, row in zip(entries_in(stored), run.rows, strict=True):
        trials = entry["extra_info"]["gcsperf"].get("trials", [])
        kept = row.trials or row.portable.trials
        assert [list(trial.times) for trial in kept] == [each["times"] for each in trials]
    assert reading.decode(writing.jsonable(writing.encode(run))) == replace(run, path=None)


def test_report_shows_every_row(stored, tmp_path):
    as_a_baseline(stored, tmp_path)
    assert cli.main(["report", "-o", "report.html"]) == 0
    page = Path("report.html").read_text()
    assert [name for name in names_in(stored) if name.partition("::")[2] not in page] == []


def test_compare_with_itself_judges_every_row(stored, capsys):
    assert cli.main(["compare", str(stored), str(stored)]) == 0
    said = capsys.readouterr().out
    assert f"0 improved, {len(names_in(stored))} unchanged" in said
    assert "not compared" not in said


def test_accept_takes_every_row(stored, tmp_path):
    assert cli.main(["accept", str(stored), "--reason=kept"]) == 0
    (accepted,) = Storage(tmp_path / "baselines").load()
    assert [row.name for row in accepted.rows] == names_in(stored)
    for row, original in zip(accepted.rows, reading.read(stored).rows, strict=True):
        assert row in (original, brief.for_a_baseline(original))


def test_format_1s_rows_get_their_workload_and_its_profile_keeps_only_a_depth_that_was_set():
    document = json.loads((HERE / "format1.json").read_text())
    assert not {"layers", "lightning.layers"} & reading.decode(document).profile.keys()
    document["gcsperf"]["profile"]["layers"] = "(3, 4)"
    document["benchmarks"][0]["fullname"] = "perf/test_ddp_training.py::test_train"
    run = reading.decode(document)
    assert (run.profile["lightning.layers"], run.rows[0].identity.workload) == ("(3, 4)", "ddp")


def test_a_profile_of_format_3_names_the_function_that_grew_in_lines(tmp_path, capsys, monkeypatch):
    document = json.loads((HERE / "format3.json").read_text())
    row = document["benchmarks"][0]["extra_info"]["gcsperf"]
    for name, lines in (("old", 100_000), ("new", 900_000)):
        row["functions"] = [["a.py:1 pack", "a.py:9", lines, 0, 0, 0]]
        for trial in row["portable"]["trials"]:
            trial["figures"]["python_lines"] = [lines]
        (tmp_path / f"{name}.json").write_text(json.dumps(document))
    assert cli.main(["compare", str(tmp_path / "old.json"), str(tmp_path / "new.json")]) == 1
    assert "Python lines in a.py:1 pack: 100,000 -> 900,000" in capsys.readouterr().out

    as_a_baseline(tmp_path / "new.json", tmp_path)
    monkeypatch.chdir(tmp_path)
    assert cli.main(["report", "-o", "report.html"]) == 0
    assert "Python lines" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("name", "test"),
    [
        ("format1", "test_public_names.py::test_torch_ranks"),
        ("format2", "test_release_2.py::test_prepared"),
        ("format3", "test_small.py::test_save"),
        ("format4", "test_small.py::test_save"),
    ],
    ids=list(MODELS),
)
def test_a_live_comparison_stops_before_it_measures_and_its_command_mends_that(project, name, test):
    as_a_baseline(HERE / f"{name}.json", project.path)
    file, _, function = test.partition("::")
    (project.path / file).write_text(PROGRAM.format(test=function))
    comparing = (file, "--perf-gate=portable", "--benchmark-compare")
    refused = project.run(*comparing)
    assert refused.ret == 4
    assert not (project.path / "ran").exists()
    why, _, command = refused.stderr.str().partition("save a new one: pytest ")
    assert f"0001_base.json was measured by model {MODELS[name]}" in why

    assert project.run(*shlex.split(command)).ret == 0
    assert (project.path / "ran").exists()
    result = project.run(*comparing)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*compared: 0 on timings, 1 on modelled time"])
