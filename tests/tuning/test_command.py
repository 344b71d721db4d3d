"""`gcsperf tune`, over real commands and tests."""

import concurrent.futures.process  # noqa: F401  (pytester would unload it after each test.)
import json
import signal
import subprocess
import sys
import time

import pytest

from gcsperf import cli
from gcsperf.declarations.options import Options
from gcsperf.measure.command import Command
from gcsperf.studies.tuning.programs import CommandLine
from tests.browser import browsing

ODD = "<img src=x>$(touch owned) ';"
WRITE = """
import http.client, os, sys, threading
from concurrent.futures import ThreadPoolExecutor

def put(number):
    link = http.client.HTTPConnection(os.environ["STORAGE_EMULATOR_HOST"].removeprefix("http://"))
    link.request("PUT", f"/shared/{number}", b"x")
    link.getresponse().read()

def write(threads):
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(put, range(8)))
"""
PROGRAM = f"""
print(os.environ.get("THREADS"), file=open("ran", "a"))
if sys.argv[1] == "hangs":
    threading.Event().wait()
assert sys.argv[1] == {ODD!r}, "a bad mode"
write(int(os.environ.get("THREADS", 1)))
"""
TESTS = """
import pytest

@pytest.mark.parametrize("threads", [1, 2])
def test_write(benchmark, threads):
    benchmark(write, threads)
"""


@pytest.fixture
def folder(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.path / "cache"))
    (project.path / "write.py").write_text(WRITE + PROGRAM)
    return project.path


def tune(folder, *arguments):
    assert cli.main(["tune", "--json=out.json", *arguments]) == 0
    return json.loads((folder / "out.json").read_text())


def test_the_best_of_a_command_and_what_went_wrong_beside_it(folder, capsys):
    vary = ["--vary=THREADS=1,8", f"--vary=MODE={ODD},other", "--vary=IDLE=a,b"]
    command = ["--", sys.executable, "write.py", "{MODE}"]
    found = tune(folder, *vary, "--runs-a-month=1000", "-o", "out.html", *command)
    said = " ".join(capsys.readouterr().out.split())
    assert found["best"]["settings"]["THREADS"] == "8"
    assert found["best"]["modelled_seconds"] == pytest.approx(
        found["today"]["modelled_seconds"] / 8
    )
    assert found["best"]["dollars_a_month"] == pytest.approx(8 * 0.005)
    assert "export THREADS=8" in said
    assert "IDLE changed nothing" in said
    assert "and 3 more: it exited with 1: AssertionError: a bad mode" in said
    assert not (folder / "owned").exists()
    with browsing(folder / "out.html") as page:
        assert page.locator("img").count() == 0
        assert page.locator("circle.best").count() == 2
        assert ODD in page.locator("table").first.inner_text()


@pytest.mark.nightly
def test_a_setting_that_hangs_is_never_the_best(folder):
    vary = [f"--vary=MODE={ODD},hangs", "--perf-timeout=10"]
    found = tune(folder, *vary, "--", sys.executable, "write.py", "{MODE}")
    passed, hung = (each["failure"] for each in found["tried"])
    assert (passed, hung.partition(":")[0]) == ("", "the program has hung")


def test_a_parameter_of_a_test(folder, project):
    project.write(WRITE + TESTS)
    found = tune(folder, "--vary=threads=8", "perf")
    assert found["best"]["settings"] == {"threads": "8"}
    assert found["today"]["modelled_seconds"] == pytest.approx(
        8 * found["best"]["modelled_seconds"]
    )


@pytest.mark.nightly
def test_an_interrupted_search_is_resumed(folder, capsys):
    words = ["--vary=THREADS=1..8", "--", sys.executable, "write.py", ODD]
    process = subprocess.Popen([sys.executable, "-m", "gcsperf", "tune", *words])
    while sum(path.read_text().count("\n") for path in folder.glob("cache/**/*.jsonl")) < 3:
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 2
    assert len(tune(folder, *words)["tried"]) == 9
    assert "resuming after" in capsys.readouterr().err
    assert (folder / "ran").read_text().split().count("1") == 1
    assert not list(folder.glob("cache/**/*.jsonl"))


def test_a_real_bucket_is_used_only_after_its_cost_is_agreed(folder, serve, capsys):
    admin = serve()
    real = ["--vary=THREADS=8", "--perf-backend=gcs", f"--perf-endpoint={admin.endpoint}"]
    command = ["--", sys.executable, "write.py", ODD]
    assert tune(folder, *real, *command)["best"]["measured_seconds"] is None
    assert "2 run(s) on the real bucket will cost about $0.0001" in capsys.readouterr().out
    assert admin.call("GET", "/storage/v1/b/shared/o").json().get("items") is None
    tune(folder, *real, "--yes", *command)
    assert len(admin.call("GET", "/storage/v1/b/shared/o").json()["items"]) == 8


@pytest.mark.nightly
def test_it_finds_the_prefetchers_switch_by_itself(folder):
    found = tune(folder, "perf/test_lightning_checkpoint.py", "-k", "test_load and gcsfs")
    assert found["best"]["settings"]["USE_EXPERIMENTAL_ADAPTIVE_PREFETCHING"] == "false"


def test_the_memory_of_a_command_is_that_of_all_its_processes(folder):
    (folder / "hold.py").write_text(
        "import os, time\nos.fork(), os.fork()\nheld = b'x' * 150_000_000\ntime.sleep(1)\n"
        "try:\n    os.wait(), os.wait()\nexcept ChildProcessError:\n    pass"
    )
    tried = CommandLine(Command([sys.executable, "hold.py"])).run({}, Options(), 60).result
    assert tried.memory > 590_000_000
