"""One pass over a session: no work falls between its rows, and its order is no matter."""

import json
import shutil

import pytest

GATE = ("--perf-cause=no", "--perf-tests", "--perf-gate=portable", "-q")
TESTS = """
import functools, os, signal, time, unittest
import pytest
import loader

CHANGE = os.environ.get("CHANGE", "")


def read(times=1):
    for _ in range(times):
        loader.read("a")


def more_if(change):
    return 4 if change in CHANGE else 1


cached = functools.cache(read)
read(more_if("import"))


@pytest.fixture
def own():
    read(more_if("fixture"))
    yield
    read(more_if("teardown"))


@pytest.fixture(scope="module")
def wide():
    read(more_if("wide"))


@pytest.fixture
def lends():
    read(0 if "moved" in CHANGE else 2)


def test_own(own):
    read()


def test_wide(wide):
    read()


def test_moved(lends):
    read(3 if "moved" in CHANGE else 1)


def test_warms():
    cached()


def test_is_warmed():
    if "killed" in CHANGE:
        os.kill(os.getpid(), signal.SIGKILL)
    cached()


def test_nothing():
    read(1 if "begins" in CHANGE else 0)


class Old(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        time.sleep(more_if("class"))

    def test_last(self):
        read()
"""


@pytest.fixture(scope="module")
def saved_once(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "baselines"


@pytest.fixture
def gate(repository, monkeypatch, saved_once):
    repository.write("test_it.py", TESTS)
    if not saved_once.exists():
        saving = ("--benchmark-save=base", f"--benchmark-storage={saved_once}")
        assert repository.pytest(*GATE, *saving).ret == 0
    shutil.copytree(saved_once, repository.path / "baselines")

    def run(change, *arguments):
        monkeypatch.setenv("CHANGE", change)
        return repository.pytest(*GATE, *arguments)

    return run


def reds(result):
    lines = (line for line in result.outlines if line.startswith("FAILED "))
    return {line.removeprefix("FAILED test_it.py::").partition(" - ")[0] for line in lines}


def test_work_around_a_call_is_red_and_work_that_moves_is_not(gate):
    result = gate("import teardown wide begins class moved", "--benchmark-compare")
    assert result.ret == 1
    named = " ".join(sorted(reds(result)))
    for row in ("<import>", "test_own", "<fixture wide>", "test_nothing", "Old"):
        assert row in named
    assert not {"test_moved", "test_warms", "test_is_warmed", "test_wide"} & reds(result)


def test_order_and_selection_change_no_verdict_and_a_kill_retires_no_row(gate, repository):
    names = ("Old", "test_is_warmed", "test_warms", "test_own")
    backwards = [f"test_it.py::{name}" for name in names]
    for arguments in (backwards, ["-k", "is_warmed"]):
        assert gate("", *arguments, "--benchmark-compare").ret == 0

    killed = gate("killed", "--benchmark-save=later")
    assert killed.ret != 0
    assert "SIGKILL" in killed.stdout.str()
    killed.assert_outcomes(passed=6, failed=1)
    result = gate("", "--benchmark-compare", "--benchmark-json=run.json")
    result.stdout.fnmatch_lines(["0 regressed, 0 improved, * unchanged, 0 inconclusive, 0 new*"])
    rows = json.loads((repository.path / "run.json").read_text())["benchmarks"]
    assert "test_own" in [row["name"] for row in rows]
