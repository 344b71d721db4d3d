import json
import os
import subprocess
import sys

import pytest

from gcsperf.base.errors import UsageError
from gcsperf.cli import main
from gcsperf.cli.accept import matches
from gcsperf.gate.references import Baselines
from gcsperf.gate.results import writing
from gcsperf.gate.results.storage import Storage
from tests.builders import row, run

A, B = "perf/test_x.py::test_load[gcsfs]", "perf/test_x.py::test_load[dataflux]"


@pytest.fixture(autouse=True)
def storage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    storage = Storage(tmp_path / "baselines")
    fine = row(name=B, noise=0)
    before = row(name=A, seconds=0.31, noise=0, download=12, bytes_down=79e6)
    after = row(name=A, seconds=1.24, noise=0, count=6, download=637, bytes_down=79e6)
    storage.save("base", writing.encode(run(before, fine, versions={"gcsfs": "2026.7.0"})))
    night = run(after, fine, versions={"gcsfs": "2026.8.0"}, kind="history", red=True)
    writing.write(tmp_path / "night.json", writing.encode(night))
    return storage


def test_compare_says_what_how_much_how_sure_and_what_changed(capsys):
    assert main(["compare", "1", "night.json"]) == 1
    assert capsys.readouterr().out.splitlines() == [
        "row                     time  change (interval)  requests  verdict    rests on",
        "perf/test_x.py",
        " test_load[gcsfs]     1.24 s  4.0x (4.0x, 4.0x)       637  REGRESSED  time, downloads",
        " test_load[dataflux]  999 ms  +0% (+0%, +0%)            0  unchanged  time, counts",
        "",
        "REGRESSED  perf/test_x.py::test_load[gcsfs]",
        "           310 ms -> 1.24 s   4.0x (4.0x to 4.0x, 6 trials); downloads 12 -> 637",
        "changed since the baseline 0001_base: gcsfs 2026.7.0 -> 2026.8.0",
        "1 regressed, 0 improved, 1 unchanged, 0 inconclusive, 0 new; "
        "compared: 2 on timings, 0 on modelled time",
    ]


@pytest.mark.parametrize("stored", ["unversioned", "unknown", None])
def test_a_run_from_outside_a_repository_has_an_unknown_commit(tmp_path, capsys, stored):
    for name, commit in (("outside", stored), ("inside", "a4d8" * 10)):
        made = run(row(), benchmark_fields={"commit_info": {"id": commit}})
        writing.write(tmp_path / f"{name}.json", writing.encode(made))
    assert main(["compare", "outside.json", "inside.json"]) == 0
    assert "baseline outside: commit unknown -> a4d8a4d8\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("compare 1 night.json --perf-summary=out.md", 1),
        ("compare 1 night.json --perf-summary=/dev/stdout", 1),
        ("compare --help", 0),
    ],
)
def test_a_reader_that_leaves_changes_neither_the_verdict_nor_the_summary(
    tmp_path, arguments, code
):
    gone, pipe = os.pipe()
    os.close(gone)
    command = [sys.executable, "-m", "gcsperf", *arguments.split()]
    with open(pipe, "w") as stdout:
        result = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (code, "")
    assert "out.md" not in arguments or "1 of 2 rows regressed" in (tmp_path / "out.md").read_text()


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    writing.write(tmp_path / "other.json", writing.encode(run(row(name="Moë"))))
    command = [sys.executable, "-m", "gcsperf", "compare", "other.json", "other.json"]
    result = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True
    )
    assert (result.returncode, rb"Mo\xeb" in result.stdout) == (0, True)


def test_compare_with_no_row_in_common_cannot_judge(tmp_path):
    writing.write(tmp_path / "other.json", writing.encode(run(row(name="other"))))
    assert main(["compare", "base", "other.json"]) == 4


def test_plain_files_compare_and_the_verdict_says_how_weak_it_is(tmp_path, capsys):
    for name, seconds in (("old", 1), ("new", 3)):
        entry = {"fullname": "t.py::test", "stats": writing.summarize([seconds, seconds * 1.01])}
        entry["stats"]["data"] = ["left out"]
        (tmp_path / f"{name}.json").write_text(json.dumps({"benchmarks": [entry]}))
    assert main(["compare", "old.json", "old.json"]) == 0
    assert "weak evidence" in capsys.readouterr().out
    assert main(["compare", "old.json", "new.json"]) == 1
    assert main(["compare", "old.json", "new.json", "--perf-threshold=300%"]) == 0


def test_accept_moves_only_the_chosen_rows_and_says_why(storage):
    assert main(["accept", "night.json", "-k", "gcsfs", "--reason", "Prefetching: a/b"]) == 0
    base, accepted = storage.load()
    assert accepted.path.name == "0002_Prefetching-a-b.json"
    assert "downloads 12 -> 637" in "".join(accepted.path.read_text().splitlines()[:12])
    baselines = Baselines([base, accepted], run())
    assert baselines.reference(row(name=A)).timed.run is accepted
    assert baselines.reference(row(name=B)).timed.run is base


@pytest.mark.parametrize(
    "arguments",
    [
        ["accept", "night.json"],
        ["accept", "night.json", "--reason", " "],
        ["accept", "night.json", "--reason", "x", "-k", "nothing"],
        ["compare", "1", "absent.json"],
        ["compare", "1", "1", "--perf-threshold=10"],
        ["frobnicate"],
    ],
)
def test_wrong_usage_is_one_line_and_changes_nothing(arguments, storage, capsys):
    assert main(arguments) == 4
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert len(storage.paths()) == 1


def test_keyword_expressions():
    assert matches("LOAD and (gcsfs or x) and not dataflux", A)
    assert not matches("load and not test_load[gcsfs]", A)
    assert matches("test[a=1,b]", "x.py::test[a=1,b]")
    for bad in ("load gcsfs", "load and", "__import__('os')", "()"):
        with pytest.raises(UsageError):
            matches(bad, A)


def test_they_import_no_framework():
    code = (
        "import sys; from gcsperf.cli import main; main(['compare', '1', 'night.json']);"
        "main(['accept', 'night.json', '--reason=x']);"
        "sys.exit(bool({'torch', 'jax', 'lightning', 'pytest'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
