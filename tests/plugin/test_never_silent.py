"""Each way in which pytest-benchmark alone exits 0 on a threefold slowdown."""

import shutil
from xml.etree import ElementTree

import pytest

from tests.conftest import SUITE

COMPARE = ("perf", "--benchmark-compare")


def refused(result, message):
    assert result.ret == 4
    assert message in " ".join(result.errlines + result.outlines)
    assert "trial 1" not in result.stdout.str()


def test_unchanged_code_passes(gated):
    result = gated.run(*COMPARE)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["compared: 4 on timings, 0 on counts alone"])


def test_bare_compare_fails_the_test_and_reaches_junit(gated):
    gated.write(SUITE + "\ndef test_c(measure):\n    raise OSError\n")
    result = gated.run(*COMPARE, "--junitxml=out.xml", slow=3)
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        [
            "REGRESSED  perf/test_x.py::test_a:work",
            "*1.00 s -> 3.01 s   3.0x (*x to *x, * trials)",
            "rerun:   pytest perf/test_x.py::test_a --benchmark-compare",
        ]
    )
    table = result.stdout.str().partition("= gcsperf =")[2].partition("short test summary")[0]
    assert max(map(len, table.splitlines())) <= 100
    kinds = {
        case.get("name"): case.find("properties/property").get("value")
        for case in ElementTree.parse(gated.path / "out.xml").iter("testcase")
        if case.find("failure") is not None
    }
    assert kinds == {"test_a": "regression", "test_b": "regression", "test_c": "broken"}


def test_the_path_taken_as_the_options_value(gated):
    refused(gated.run("--benchmark-compare", "perf/", slow=3), "put the path first")


def test_xdist_against_a_serial_baseline(gated):
    refused(gated.run(*COMPARE, "-n", "2", slow=3), "saved with 1 worker(s) and this run has 2")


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
    result.stdout.fnmatch_lines(["*2 new, 2 missing", "CANNOT JUDGE:*test_b*is gone*"])
    assert gated.run("perf", "-k", "renamed", "--benchmark-save=renamed").ret == 0
    assert "missing" not in gated.run(*COMPARE).stdout.str()


def test_a_renamed_file(gated):
    (gated.path / "perf/test_x.py").rename(gated.path / "perf/test_y.py")
    gated.write(SUITE.partition("def test_b")[0])
    assert gated.run("perf/test_x.py", "--benchmark-save=kept").ret == 0
    assert gated.run("perf/test_y.py", "--benchmark-save=moved").ret == 0
    (gated.path / "perf/test_y.py").rename(gated.path / "perf/test_z.py")
    result = gated.run(*COMPARE)
    assert result.ret == 4
    result.stdout.fnmatch_lines(["*4 new, 4 missing"])


def test_no_baseline(project):
    refused(project.run(*COMPARE, slow=3), "holds no baseline")


@pytest.mark.parametrize("option", ["--benchmark-disable", "--benchmark-skip"])
def test_measuring_switched_off(gated, option):
    refused(gated.run(*COMPARE, option, slow=3), f"{option} measures nothing")


def test_nothing_selected(gated):
    refused(gated.run(*COMPARE, "-k", "nothing"), "no benchmark is selected")


def test_every_test_skipped(gated):
    gated.write(SUITE + "\npytestmark = pytest.mark.skip\n")
    result = gated.run(*COMPARE, slow=3)
    assert result.ret == 4
    result.stdout.fnmatch_lines(["*4 missing", "CANNOT JUDGE: nothing was compared*"])


def test_a_run_from_another_directory(gated, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert gated.run(gated.path / "perf", "--benchmark-compare", slow=3).ret == 1
    assert not list(tmp_path.iterdir())


def test_a_compare_after_a_save_of_one_test(gated):
    assert gated.run("perf", "-k", "test_a", "--benchmark-save=a", slow=3).ret == 0
    result = gated.run(*COMPARE, slow=3)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["REGRESSED  perf/test_x.py::test_b:work"])


@pytest.mark.parametrize(
    "saving", [["--benchmark-autosave"], ["--benchmark-compare", "--benchmark-save=red"]]
)
def test_a_compare_after_a_regressed_run_was_saved(gated, saving):
    gated.run("perf", "-k", "test_a", *saving, slow=3)
    assert gated.newest()["gcsperf"]["kind"] == "history"
    assert gated.run(*COMPARE, "-k", "test_a", slow=3).ret == 1
    assert gated.run("perf", "-k", "test_a", "--benchmark-compare=0002", slow=3).ret == 0


def test_five_autosaved_runs_each_8_percent_slower_end_red(gated):
    command = (*COMPARE, "-k", "test_a", "--benchmark-autosave", "--perf-trials=4")
    codes = [gated.run(*command, slow=1.08**night).ret for night in range(1, 6)]
    assert (codes[0], codes[-1], len(gated.saved())) == (0, 1, 6)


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
    assert gated.run(*COMPARE, "--perf-gate=strict", "-k", "test_a", "--perf-trials=2").ret != 1
    gated.write(SUITE.partition("def test_b")[0])
    result = gated.run(*COMPARE, "--perf-gate=strict")
    assert result.ret == 4
    result.stdout.fnmatch_lines(["CANNOT JUDGE: strict: 2 row(s) are missing"])


def test_a_marker_sets_one_tests_threshold(gated):
    gated.write(SUITE.replace("def test_b", '@pytest.mark.perf_threshold("300%")\ndef test_b'))
    gated.run(*COMPARE, slow=3).assert_outcomes(passed=1, failed=1)
