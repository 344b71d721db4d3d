import importlib.util

import pytest

from gcsperf.base.errors import UsageError
from gcsperf.studies.sides import overlays
from gcsperf.studies.sides.side import Side
from tests.experiments.conftest import write_wheel


@pytest.mark.nightly
def test_equal_sides_take_turns_and_nothing_is_found(gcsperf, project):
    result = gcsperf("ab", "--a", "loader==1 SIDE=A", "--b", "loader==1 SIDE=B", "perf")
    assert result.ret == 0
    assert (project.path / "turns").read_text().startswith("AB" + "ABBAABBA")
    result.stdout.fnmatch_lines(["0 regressed*compared: 2 on timings*"])
    assert not importlib.util.find_spec("loader")


def test_a_slowdown_of_15_percent_is_caught(gcsperf, project):
    sides = ("--a=loader==1", "--b=loader==2 FACTOR=1.15")
    result = gcsperf("ab", *sides, "perf", "--perf-summary=out/ab.md")
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        [
            "REGRESSED  perf/test_x.py::test_load:work",
            "A: the ranks imported loader 1 from an overlay",
            "B: the ranks imported loader 2 from an overlay",
        ]
    )
    assert "1 of 2 rows regressed" in (project.path / "out/ab.md").read_text()


@pytest.mark.nightly
def test_a_patched_wheel_with_the_same_version_is_another_side(gcsperf, tmp_path):
    wheel = write_wheel(tmp_path, "6", "REQUESTS, SECONDS = 1, 1")
    result = gcsperf("ab", "--a=loader==6", f"--b={wheel}", "perf", "--perf-gate=portable")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["IMPROVED *", "*lists 40 -> 1"])


def test_a_side_whose_package_is_hidden_is_refused(gcsperf, project):
    (project.path / "perf/loader.py").write_text("REQUESTS, SECONDS = 1, 1")
    result = gcsperf("ab", "--a=loader==1", "--b=loader==6", "perf", "--perf-gate=portable")
    assert result.ret == 4
    result.stderr.fnmatch_lines(["ERROR: A imported *perf/loader.py in place of loader 1*"])


@pytest.mark.nightly
def test_a_broken_side_fails(gcsperf):
    result = gcsperf("ab", "--a=loader==1", "--b=loader==3", "perf")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["ERROR: B: *ImportError: a broken release"])


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        (["--b=loader==99"], "ERROR: loader==99 does not install: No matching distribution*"),
        (["--b=./absent"], "ERROR: ./absent does not exist*"),
        (["--b=--index-url=x"], "ERROR: a side takes only --perf-*"),
        (["--b=$(reboot)"], "ERROR: '$(reboot)' is no installed package, and no git ref*"),
        (["--b=steps=0"], "ERROR: B: --perf-set steps=0: must be at least 1*"),
        (["-k", "absent"], "ERROR: no benchmark is selected*"),
        (["--benchmark-save=x"], "ERROR: A: sides are measured and compared with each other*"),
    ],
)
def test_bad_input_is_said_in_one_line(gcsperf, arguments, line):
    result = gcsperf("ab", "perf", *arguments)
    assert (result.ret, len(result.errlines)) == (4, 1)
    result.stderr.fnmatch_lines([line])


def test_the_words_of_a_side():
    side = Side.parse("A", "X_1='a b' lightning.steps=3 --perf-network=none")
    assert side.variables == {"X_1": "a b"}
    assert side.options == ("--perf-set=lightning.steps=3", "--perf-network=none")


def test_the_modules_of_a_namespace_package():
    assert "google.cloud.storage" in overlays.modules_of(Side("A").package("google-cloud-storage"))


@pytest.mark.nightly
def test_neither_a_sides_packages_nor_its_variables_reach_the_store(gcsperf, tmp_path):
    wheel = write_wheel(tmp_path, "1", "raise ImportError", name="google_crc32c")
    (tmp_path / "aiohttp.py").write_text("raise ImportError")
    side = f"--b=loader==1 {wheel} PYTHONPATH={tmp_path}"
    result = gcsperf("ab", "--a=loader==1", side, "perf", "--perf-gate=portable")
    # The store needs both, and started. Only the ranks were told of them, and never looked.
    result.stderr.fnmatch_lines(["ERROR: no selected test imported google-crc32c on *"])


def test_a_failed_build_gives_its_own_reason(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    (tmp_path / "backend.py").write_text(
        "def build_wheel(*arguments, **options):\n    raise SystemExit('error: two top packages')"
    )
    with pytest.raises(UsageError, match=r"no wheel could be made of .*: error: two top packages$"):
        overlays.prepare([str(tmp_path)])
