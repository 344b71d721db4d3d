"""A project that has never heard of gcsperf: it has no conftest, and its warnings are errors."""

import json
import socket
import sys

import pytest

from gcsperf import cli

TESTS = """
import os, pathlib, subprocess, sys, urllib.request, warnings
import pytest

URL = f"http://localhost:{os.environ['PORT']}/any/name"


def test_store(worker_id):
    print("PRINTED on", worker_id)
    for _ in range(int(os.environ.get("WRITES", 1))):
        urllib.request.urlopen(urllib.request.Request(URL, b"x", method="PUT")).close()
    read = f"import urllib.request as r; assert r.urlopen({URL!r}).read() == b'x'"
    subprocess.run([sys.executable, "-c", read], check=True)


def test_cleans_up(benchmark):
    os.mkdir("scratch")
    benchmark(sum, range(1000))
    os.rmdir("scratch")


@pytest.mark.filterwarnings("always")
def test_warns():
    warnings.warn("it is said", DeprecationWarning)


@pytest.mark.perf_bucket_type("hns")
def test_folders():
    layout = os.environ["STORAGE_EMULATOR_HOST"] + "/storage/v1/b/any/storageLayout"
    with urllib.request.urlopen(layout) as answer:
        assert b'"enabled": true' in answer.read()


def test_left_out():
    raise AssertionError
"""


@pytest.fixture
def port(monkeypatch):
    """A port that nothing listens on, and that nothing else can take."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PORT", str(held.getsockname()[1]))
        yield held.getsockname()[1]


@pytest.fixture
def run(pytester):
    pytester.makeini("[pytest]\nfilterwarnings = error\n")
    pytester.makepyfile(test_it=TESTS)
    pytester.run("git", "init", "-q")
    return lambda *words: pytester.run(sys.executable, "-m", "pytest", "-q", *words)


def test_it_saves_passes_and_goes_red_with_its_saved_selection(run, port, pytester, monkeypatch):
    assert cli.main(["init"]) == 0
    selection = ("-k", "not left_out", "--perf-tests", f"--perf-emulator={port}")
    result = run(*selection, "--perf-gate=portable", "-s", "--benchmark-save=base")
    result.assert_outcomes(passed=4, deselected=1, warnings=1)
    assert result.stdout.str().count("PRINTED on master") == 1
    (baseline,) = pytester.path.glob("baselines/*/*.json")
    rows = [row["name"] for row in json.loads(baseline.read_text())["benchmarks"]]
    assert {"test_store", "test_cleans_up", "test_folders"} <= set(rows)

    gate = ("@baselines/selection.txt", "--perf-gate=portable", "--benchmark-compare")
    result = run(*gate, "-n1", "-rP", "--benchmark-columns=min")
    assert result.ret == 0
    assert "PRINTED on gw0" in result.stdout.str()
    assert "Name (time in" not in result.stdout.str()
    monkeypatch.setenv("WRITES", "2")
    result = run(*gate)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["REGRESSED *test_store"])


def test_a_closed_port_is_told_of_the_option(run, port):
    result = run("--perf-tests", "--perf-gate=portable", "-k", "test_store")
    result.assert_outcomes(failed=1, deselected=4)
    assert f"add --perf-emulator={port}" in " ".join(result.stdout.str().split())


def test_a_run_that_does_not_ask_imports_nothing_of_it(pytester):
    pytester.makepyfile(
        """
        import sys
        def test_it():
            assert sys.modules.keys() & {"gcsperf", "pytest_gcsperf"} == {"pytest_gcsperf"}
        """
    )
    pytester.run(sys.executable, "-m", "pytest").assert_outcomes(passed=1)
