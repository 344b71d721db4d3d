"""Plain pytest-benchmark tests, with no edit."""

import json

import pytest

BENCHMARKS = """
import os, pytest, loader

@pytest.fixture
def stored():
    loader.write("a", b"data")
    return "a"

def test_read(benchmark, stored):
    benchmark.extra_info["mine"] = 1
    assert benchmark(loader.read, stored) == b"data"
    assert benchmark.stats.stats.mean > 0

@pytest.mark.benchmark(group="small", min_rounds=50)
def test_tiny(benchmark):
    benchmark(lambda: [n for n in range(int(os.environ.get("ITEMS", 10)))])

def test_only_once(benchmark, stored):
    delete = lambda: loader.call("DELETE", "/any-name/a").raise_for_status()
    benchmark.pedantic(delete, rounds=1)

def test_every_call_is_made(benchmark):
    made, undone = [], []
    setup = lambda: ((len(made),), {})
    benchmark.pedantic(made.append, setup=setup, teardown=undone.append, rounds=6, warmup_rounds=1)
    assert made == undone == list(range(7))
"""
GATE = ("--perf-gate=portable", "-q")


def test_they_get_the_portable_gate_and_a_planted_sleep_is_red_at_its_line(repository, monkeypatch):
    repository.write("test_it.py", BENCHMARKS)
    repository.pytest(*GATE, "--benchmark-save=base").assert_outcomes(passed=4)
    (saved,) = repository.path.glob("baselines/*/*.json")
    read, tiny, *_ = json.loads(saved.read_text())["benchmarks"]
    assert (read["extra_info"]["mine"], tiny["group"]) == (1, "small")
    assert read["extra_info"]["gcsperf"]["modelled"]["serial_requests"] == 1

    repository.change("def read(name):\n", "def read(name):\n    time.sleep(0.5)\n")
    monkeypatch.setenv("ITEMS", "940")
    result = repository.pytest(*GATE, "--benchmark-compare")
    assert result.ret == 1
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["REGRESSED *test_read", "*modelled time 40.4 ms -> 540 ms*"])
    result.stdout.fnmatch_lines(["*at loader.py:16*", "REGRESSED *test_tiny", "*bytecodes*"])


@pytest.mark.nightly
def test_against_a_commit_they_take_turns_and_a_function_that_none_ran_is_named(repository):
    repository.write("test_it.py", BENCHMARKS)
    repository.commit("Benchmark")
    repository.change("def read(name):\n", "def read(name):\n    time.sleep(0.5)\n")
    library = repository.path / "loader.py"
    library.write_text(library.read_text().replace("return 1", "return 2"))
    result = repository.pytest(*GATE, "--perf-against=main", "-k", "test_read")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*at loader.py:16*", "no measured block ran 1 changed function*"])
    assert "loader.py:20 unused" in " ".join(result.stdout.str().split())


def test_wall_time_has_trials_and_a_fast_function_is_called_many_times_in_each(repository):
    repository.write("test_it.py", BENCHMARKS)
    result = repository.pytest("-k", "tiny or once", "--benchmark-json=run.json")
    result.assert_outcomes(passed=2)
    tiny, once = json.loads((repository.path / "run.json").read_text())["benchmarks"]
    rounds = [[len(t["times"]) for t in b["extra_info"]["gcsperf"]["trials"]] for b in (tiny, once)]
    assert rounds == [[3, 3], [1, 1]]
    assert once["extra_info"]["gcsperf"]["trials"][0]["counts"][0]["delete"] == 1


TROUBLE = """
import time, pytest, loader
import pytest
from unittest import mock

def test_leaves_an_object():
    if "STORAGE_EMULATOR_HOST" in loader.os.environ:
        loader.write("left", b"over")

def test_needs_it(benchmark):
    assert benchmark(loader.read, "left") == b"over"

def test_wrong(benchmark):
    assert benchmark(int) == 1

def test_skips(benchmark):
    pytest.skip("not today")

def test_mocks_the_clock(benchmark):
    with mock.patch("time.monotonic", lambda: 5.0), mock.patch("time.perf_counter", lambda: 5.0):
        benchmark(int)
"""


def test_one_that_fails_alone_keeps_its_own_result_and_is_named(repository):
    repository.write("test_it.py", TROUBLE)
    result = repository.pytest("-q", "--perf-trials=1")
    result.assert_outcomes(passed=3, failed=1, skipped=1)
    result.stdout.fnmatch_lines(["E * assert 0 == 1", " test_mocks_the_clock *"])
    said = " ".join(result.stdout.str().split())
    assert "not gated, as it fails in a process of its own (Assert" in said
    assert "test_it.py::test_needs_it" in said


def test_one_that_runs_only_once_still_gets_every_seed_of_a_bad_day(repository):
    repository.write(
        "test_it.py",
        "import loader\n"
        "def test_once(benchmark):\n"
        "    benchmark.pedantic(loader.write, ('a', b''), rounds=1)\n",
    )
    result = repository.pytest("--perf-faults=tails:seeds=3", "--benchmark-json=run.json")
    assert result.ret == 0
    (row,) = json.loads((repository.path / "run.json").read_text())["benchmarks"]
    assert len(set(row["extra_info"]["gcsperf"]["trials"][0]["figures"]["modelled_time"])) == 3
