"""What release 1's users have: a program, and the runs that release 1 stored for it."""

import json
import shutil
from pathlib import Path

import pytest

from tests import warm

PROGRAM = Path(__file__).with_name("program")


@pytest.fixture
def program(pytester):
    shutil.copytree(PROGRAM, pytester.path, dirs_exist_ok=True)
    return pytester


def as_if_saved_here(program):
    assert warm.run(program, "-k", "plain", "--benchmark-json=here.json").ret == 0
    machine = json.loads((program.path / "here.json").read_text())["gcsperf"]["machine"]
    for path in program.path.glob("baselines/*/*.json"):
        run = json.loads(path.read_text())
        run["gcsperf"]["machine"] = {key: machine[key] for key in run["gcsperf"]["machine"]}
        path.write_text(json.dumps(run))


def test_it_passes_unedited_and_its_timing_baseline_gates_every_row(program, monkeypatch):
    as_if_saved_here(program)
    options = ("--benchmark-compare", "--perf-trials=2")
    result = warm.run(program, *options, "--benchmark-json=new.json")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["0 regressed, *, 0 new", "compared: 7 on timings*"])
    old, new = (
        json.loads(path.read_text())["benchmarks"]
        for path in (min(program.path.glob("baselines/*/*.json")), program.path / "new.json")
    )
    assert [row["fullname"] for row in new] == [row["fullname"] for row in old]
    # Scripts read these files too, so each key that release 1 wrote is where it was.
    before, after = (rows[0]["extra_info"]["gcsperf"] for rows in (old, new))
    assert before.keys() <= after.keys()
    assert before["trials"][0].keys() <= after["trials"][0].keys()
    assert (after["work"], after["figures"]) == (before["work"], {"memory": 1, "tags": 3})
    assert after["trials"][0]["counts"][0]["upload"] == 1

    monkeypatch.setenv("SECONDS_TAKEN", "100")
    result = warm.run(program, *options, "-k", "test_copy")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["REGRESSED  test_public_names.py::test_copy:fixed"])


def test_its_commands_keep_their_flags_and_exit_codes(program):
    for command, code in (
        ("compare 1 2 --perf-gate=counts --perf-threshold=5% --perf-summary=out.md", 0),
        ("compare base red.json --benchmark-storage=baselines", 1),
        ("compare 1 absent", 4),
        ("accept red.json -k copy --reason two-uploads", 0),
        ("compare 3 red.json", 0),
        ("report baselines -o report.html", 0),
        ("settings --markdown", 0),
    ):
        assert program.run("gcsperf", *command.split()).ret == code, command
