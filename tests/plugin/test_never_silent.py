"""Each way in which pytest-benchmark alone exits 0 on a threefold slowdown."""

import re
import shutil
from xml.etree import ElementTree

import pytest

from gcsperf import cli
from tests.cases import nightly
from tests.conftest import CONFTEST, SUITE

MARKABLE = f"import pytest\n{SUITE}"

COMPARE = ("perf", "--benchmark-compare")


def refused(result, message):
    assert result.ret == 4
    assert message in " ".join(result.errlines + result.outlines)
    assert not re.search(r"\d+ (passed|failed)", result.stdout.str())


def test_unchanged_code_passes(gated):
    result = gated.run(*COMPARE)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*compared: 4 on timings, 4 on modelled time"])


@pytest.mark.parametrize("calms", [True, False])
def test_a_large_suspect_on_a_busy_machine_is_retried_at_the_end(gated, calms):
    (gated.path / "busy").touch()
    load = "import os; combining.others = lambda *_: 0.5 if os.path.exists('busy') else 0"
    gated.pytester.makeconftest(CONFTEST + load)
    gated.write(SUITE + f"\ndef test_last():\n    {calms} and os.remove('busy')")
    result = gated.run(*COMPARE, "-k", "not test_b", "-v", slow=2.6)
    assert len(re.findall("::test_a (PASSED|FAILED)", result.stdout.str())) == 2
    last = result.stdout.str().partition("= gcsperf =")[2].partition("\n=")[0].splitlines()[-1]
    if calms:
        assert (result.ret, last[:7]) == (1, "accept:")
    else:
        assert result.ret == 0
        assert last.startswith("STILL IN DOUBT: perf/test_x.py::test_a:work measured 2.6x")


def test_bare_compare_fails_the_test_and_reaches_junit(gated):
    gated.write(SUITE + "\ndef test_c(measure):\n    raise OSError\n")
    result = gated.run(*COMPARE, "--junitxml=out.xml", slow=3)
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        [
            "REGRESSED  perf/test_x.py::test_a:work",
            "*1.00 s -> 3.00 s   3.0x (*x to *x, * trials)",
            "rerun:   pytest perf/test_x.py::test_a --benchmark-compare",
            "accept:  pytest perf/test_x.py::test_a perf/test_x.py::test_b --benchmark-save=*",
        ]
    )
    table = result.stdout.str().partition("= gcsperf =")[2].partition("short test summary")[0]
    assert max(map(len, table.splitlines())) <= 110
    kinds = {
        case.get("name"): case.find("properties/property").get("value")
        for case in ElementTree.parse(gated.path / "out.xml").iter("testcase")
        if case.find("failure") is not None
    }
    assert kinds == {"test_a": "regression", "test_b": "regression", "test_c": "broken"}


def test_the_path_taken_as_the_options_value(gated):
    refused(gated.run("--benchmark-compare", "perf/", slow=3), "put the path first")


@pytest.mark.nightly
def test_xdist_against_a_serial_baseline(gated):
    refused(gated.run(*COMPARE, "-n", "2", slow=3), "saved with 1 worker(s) and this run has 2")


@pytest.mark.nightly
def test_xdist_measures_and_gates(project):
    assert project.run("perf", "-n", "2", "--benchmark-only", "--benchmark-save=two").ret == 0
    assert len(project.saved()) == 1
    assert len(project.newest()["benchmarks"]) == 4
    result = project.run(*COMPARE, "-n", "2", slow=3)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["2 regressed, *"])


def test_a_renamed_test_until_it_is_saved(gated):
    gated.write(SUITE.replace("test_b", "test_renamed"))
    refused(gated.run(*COMPARE, "-k", "renamed", slow=3), "no baseline has any")
    result = gated.run(*COMPARE)
    assert result.ret == 4
    result.stdout.fnmatch_lines(["*2 new, 2 missing;*", "CANNOT JUDGE:*test_b*is gone*"])
    assert gated.run("perf", "-k", "renamed", "--benchmark-save=renamed").ret == 0
    assert "missing" not in gated.run(*COMPARE).stdout.str()


@pytest.mark.nightly
def test_a_renamed_file(gated):
    (gated.path / "perf/test_x.py").rename(gated.path / "perf/test_y.py")
    gated.write(SUITE.partition("def test_b")[0])
    assert gated.run("perf/test_x.py", "--benchmark-save=kept").ret == 0
    assert gated.run("perf/test_y.py", "--benchmark-save=moved").ret == 0
    (gated.path / "perf/test_y.py").rename(gated.path / "perf/test_z.py")
    result = gated.run(*COMPARE)
    assert result.ret == 4
    result.stdout.fnmatch_lines(["*4 new, 4 missing;*"])


def test_no_baseline(project):
    refused(project.run(*COMPARE, slow=3), "holds no baseline")


@pytest.mark.parametrize("option", ["--benchmark-disable", "--benchmark-skip"])
def test_measuring_switched_off(gated, option):
    refused(gated.run(*COMPARE, option, slow=3), f"{option} measures nothing")


def test_nothing_selected(gated):
    refused(gated.run(*COMPARE, "-k", "nothing"), "no benchmark is selected")


def test_every_test_skipped(gated):
    gated.write(MARKABLE + "\npytestmark = pytest.mark.skip\n")
    result = gated.run(*COMPARE, slow=3)
    assert result.ret == 4
    result.stdout.fnmatch_lines(["*4 unjudged;*", "CANNOT JUDGE: *gave no row*"])


def test_a_run_from_another_directory(gated, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    result = gated.run(gated.path / "perf", "--benchmark-compare", slow=3)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["rerun:   pytest ../*/perf/test_x.py::test_a --benchmark-compare"])
    assert not list(tmp_path.iterdir())


def test_a_compare_after_a_save_of_one_test(gated):
    assert gated.run("perf", "-k", "test_a", "--benchmark-save=a", slow=3).ret == 0
    result = gated.run(*COMPARE, slow=3)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["REGRESSED  perf/test_x.py::test_b:work"])


@pytest.mark.parametrize(
    "saving", [["--benchmark-autosave"], nightly(["--benchmark-compare", "--benchmark-save=red"])]
)
def test_a_compare_after_a_regressed_run_was_saved(gated, saving):
    gated.run("perf", "-k", "test_a", *saving, slow=3)
    assert gated.newest()["gcsperf"]["kind"] == "history"
    assert gated.run(*COMPARE, "-k", "test_a", slow=3).ret == 1
    assert gated.run("perf", "-k", "test_a", "--benchmark-compare=0002", slow=3).ret == 0


def test_a_corrupt_newest_baseline(gated):
    good = gated.saved()[0]
    good.with_name("0002_cut.json").write_text(good.read_text()[:500])
    refused(gated.run(*COMPARE, slow=3), "0002_cut.json is truncated")


def test_a_test_that_fails_after_measuring_is_not_saved(project):
    project.write(SUITE + "    assert False\n")
    assert project.run("perf", "--benchmark-save=base").ret == 1
    saved = project.newest()
    assert {row["name"] for row in saved["benchmarks"]} == {"test_a:block", "test_a:work"}
    assert saved["gcsperf"]["kind"] == "history"


def test_storage_elsewhere_from_a_host_with_another_name(gated, tmp_path):
    path = gated.saved()[0]
    path.write_text(path.read_text().replace('"node": ""', '"node": "another"'))
    shutil.move(gated.path / "baselines", tmp_path / "kept")
    assert gated.run(*COMPARE, f"--benchmark-storage={tmp_path / 'kept'}", slow=3).ret == 1


def test_strict_needs_every_row(gated):
    assert gated.run(*COMPARE, "--perf-gate=strict", "-k", "test_a", "--perf-trials=2").ret == 0
    gated.write(SUITE.partition("def test_b")[0])
    result = gated.run(*COMPARE, "--perf-gate=strict")
    assert result.ret == 4
    result.stdout.fnmatch_lines(["CANNOT JUDGE: strict: 2 row(s) are missing"])


def test_a_marker_sets_one_tests_threshold(gated):
    gated.write(MARKABLE.replace("def test_b", '@pytest.mark.perf_threshold("300%")\ndef test_b'))
    gated.run(*COMPARE, slow=3).assert_outcomes(passed=1, failed=1)


def properties(project):
    cases = ElementTree.parse(project.path / "out.xml").iter("testcase")
    return {case.get("name"): [p.get("value") for p in case.iter("property")] for case in cases}


def test_a_row_that_keeps_its_name_while_its_work_changes(project):
    source = SUITE.replace("def work(rank)", "def work(rank, size=0)")
    project.write(source.replace("rounds=1)\n\n", "rounds=1, size=1)\n\n"))
    assert project.run("perf", "--benchmark-save=base").ret == 0
    project.write(source.replace("rounds=1)\n\n", "rounds=1, size=2)\n\n"))
    result = project.run(*COMPARE, "--junitxml=out.xml")
    assert result.ret == 4
    result.stdout.fnmatch_lines(["CANNOT JUDGE: *test_a*other work (size 1 -> 2)*", "accept: *"])
    assert properties(project) == {"test_a": ["unjudged"], "test_b": []}
    assert project.run("perf", "-k", "test_a", "--benchmark-save=larger").ret == 0
    assert project.run(*COMPARE).ret == 0


@pytest.mark.nightly
def test_a_test_that_fails_once_and_then_passes_keeps_its_row(project):
    project.write(SUITE + "    assert os.environ.get('AGAIN') or os.environ.update(AGAIN='1')\n")
    assert project.run("perf", "--reruns=1", "--benchmark-save=base").ret == 0
    assert len(project.newest()["benchmarks"]) == 4
    result = project.run(*COMPARE, "--reruns=1", "--junitxml=out.xml")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*compared: 4 on timings*", "*2 passed, 1 rerun*"])


@pytest.mark.parametrize(
    ("strict", "slow", "line"), [(False, 3, "2 regressed*"), (True, 1, "*broke*")]
)
def test_an_xfail_mark_leaves_the_outcome_the_table_and_the_exit_code_agreed(
    gated, strict, slow, line
):
    gated.write(MARKABLE + f"\npytestmark = pytest.mark.xfail(strict={strict})\n")
    result = gated.run(*COMPARE, slow=slow)
    assert result.ret == 1
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines([line])


def test_a_variable_for_another_program_stops_only_a_run_that_reads_it(gated, monkeypatch):
    monkeypatch.setenv("MAX_STEPS", "auto")
    monkeypatch.setenv("MAX_EPOCHS", "1")
    gated.write(SUITE.partition("def test_b")[0])
    result = gated.run(*COMPARE)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*2 missing;*"])
    gated.write(MARKABLE + "\npytestmark = pytest.mark.workload('fsdp')\n")
    refused(gated.run(*COMPARE), "MAX_STEPS=auto: must be a whole number")


def test_a_setting_that_no_selected_test_has_is_warned_of(project):
    result = project.run("perf", "-k", "test_a", "--perf-set=layers=12")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["--perf-set layers has no effect: no selected test has that*"])


def test_v_shows_each_trial_and_a_comparison_takes_one_of_each_kind(gated):
    result = gated.run(*COMPARE, "-k", "test_a", "-v")
    kinds = re.findall(r"studies.trials: (\w+) trial of 1 rank\(s\) begins", result.stderr.str())
    assert kinds[:2] == ["portable", "timed"]


def test_a_test_that_asks_for_measure_by_name_keeps_its_row(gated):
    by_name = 'test_b(request, single_process):\n    request.getfixturevalue("meas" + "ure"[:9])('
    gated.write(SUITE.replace("test_b(measure, single_process):\n    measure(", by_name))
    result = gated.run(*COMPARE, slow=3)
    result.stdout.fnmatch_lines(["REGRESSED  perf/test_x.py::test_b:work"])


@pytest.mark.parametrize("arguments", ["measure", ""])
def test_a_test_that_stops_measuring(gated, arguments):
    gated.write(SUITE.partition("def test_b")[0] + f"def test_b({arguments}):\n    pass")
    result = gated.run(*COMPARE, "--perf-gate=portable")
    assert result.ret == 4
    result.stdout.fnmatch_lines(["CANNOT JUDGE: *test_b*has stopped calling*"])


def test_compare_does_not_pass_a_stored_run_in_which_a_test_broke(gated):
    gated.write(SUITE + "    assert False\n")
    assert gated.run("perf", "--perf-gate=portable", "--benchmark-json=run.json").ret == 1
    assert cli.main(["compare", "1", "run.json"]) == 1
