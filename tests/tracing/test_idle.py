"""The accelerator's idle time, in programs whose answers are known. A request takes 40 ms."""

import json
import re
import subprocess
import sys
import time

import pytest

from gcsperf.tracing import idle
from gcsperf.tracing.idle import Idle
from gcsperf.tracing.spans import COMPUTE, Caller, Span, Trace

JOB = """
import os, sys, time, urllib.request
from concurrent.futures import ThreadPoolExecutor

def send(name, data=None):
    url = f"{os.environ['STORAGE_EMULATOR_HOST']}/corp/{name}"
    request = urllib.request.Request(url, data, method="PUT" if data else "GET")
    urllib.request.urlopen(request).read()

def save(step):
    for part in range(int(os.environ.get("PARTS", 5))):
        send(f"saves/{step}/{part}", b"x")

is_slow = os.environ.get("SLOW_RANK") and not os.fork()
os.environ["RANK"] = "1" if is_slow else "0"
send("data/a")
pool, saving = ThreadPoolExecutor(1), None
for step in range(1, 11):
    for _ in range(2 if is_slow else int(os.environ.get("READS", 0))):
        send("data/a")
    time.sleep(0.1)
    if step in (3, 6) and os.environ.get("SAVE") == "blocking":
        save(step)
    elif step in (3, 6) and os.environ.get("SAVE"):
        saving = pool.submit(save, step)
    elif saving and step in (5, 8):
        saving.result()
if os.environ.get("SLOW_RANK") and not is_slow:
    os.wait()
"""
OPTIONS = ("--perf-network=40ms,1000MB/s", "--from=data=gs://corp/data", "--step-time=0.1")


@pytest.fixture
def gcsperf(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a").write_text("a")

    def run(*words, program=JOB):
        (tmp_path / "job.py").write_text(program)
        command = [
            sys.executable,
            "-m",
            "gcsperf",
            *words,
            *OPTIONS,
            "--",
            sys.executable,
            "job.py",
        ]
        return subprocess.run(command, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("variables", "start", "data", "saves"),
    [
        pytest.param({"SAVE": "blocking"}, 0.04, 0, 0.4, id="a blocking save"),
        pytest.param({"SAVE": "async", "PARTS": "4"}, 0.04, 0, 0, id="a hidden save"),
        pytest.param({"SAVE": "async", "PARTS": "10"}, 0.04, 0, 0.4, id="half hidden"),
        pytest.param({"READS": "3"}, 0.16, 1.08, 0, id="a slow loader"),
        pytest.param({"SLOW_RANK": "1"}, 0.12, 0.72, 0, id="a slow rank"),
    ],
)
def test_known_answers(gcsperf, monkeypatch, tmp_path, variables, start, data, saves):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    done = gcsperf("trace", "--json=idle.json")
    found = json.loads((tmp_path / "idle.json").read_text())
    expected = {"start": start, "data": data, "saves": saves, "other": 0}
    assert (found["steps"], found["idle"]) == (10, pytest.approx(expected, abs=0.005))
    assert done.stderr.lstrip().startswith("the accelerator is idle")
    assert ("a blocking save" in done.stderr) == (variables.get("SAVE") == "blocking")


TORCH = """
import torch
from torch.utils.data import DataLoader
weight = torch.ones(1, requires_grad=True)
optimizer = torch.optim.SGD([weight], 0.1) if {has_an_optimizer} else None
for number, batch in enumerate(DataLoader(range(12)), 1):
    if number % 4 == 0:
        optimizer and optimizer.step()
        list(DataLoader(range(5)))
"""


@pytest.mark.parametrize(
    ("has_an_optimizer", "said"),
    [(True, "3 step(s) of 100 ms: each step of the"), (False, "12 step(s) of 100 ms: each batch")],
)
def test_validation_and_micro_batches_are_no_steps(gcsperf, has_an_optimizer, said):
    assert said in gcsperf("trace", program=TORCH.format(has_an_optimizer=has_an_optimizer)).stderr


@pytest.mark.parametrize(
    ("program", "said"), [("import absent", "did not run to its end"), ("", "no step was found")]
)
def test_a_script_that_crashes_or_has_no_step_gets_no_share(gcsperf, program, said):
    done = gcsperf("trace", program=program)
    assert said in done.stderr
    assert "accelerator is idle" not in done.stderr


def test_the_best_interval_loses_least():
    found = Idle(100, 10, 1, "", {"start": 60, "data": 0, "saves": 40, "other": 0}, {}, 2, 20)
    best = found.best_interval(8 * 3600)
    assert best == pytest.approx(1054, abs=1)
    losses = [found.share_lost(factor * best, 8 * 3600) for factor in (0.8, 1, 1.25)]
    assert min(losses) == losses[1]


def test_a_command_is_gated_in_a_row_for_each_kind(gcsperf, monkeypatch):
    monkeypatch.setenv("PARTS", "4")
    monkeypatch.setenv("SAVE", "async")
    assert gcsperf("run", "--benchmark-save=base").returncode == 0
    assert gcsperf("run", "--benchmark-compare").returncode == 0
    monkeypatch.setenv("SAVE", "blocking")
    done = gcsperf("run", "--benchmark-compare")
    reds = [line for line in done.stdout.splitlines() if line.startswith("REGRESSED")]
    assert done.returncode == 1
    assert [line.rpartition("job.py")[2] for line in reds] == ["", ":idle_saves"]


def test_the_further_steps_of_one_rank_are_no_idle_time():
    steps = (Span(COMPUTE, "", 0, n, n + 1, n or -1, status=200) for n in range(3))
    spans = [Span(COMPUTE, "", 1, 0, 1, status=200), *steps]
    found = idle.of(Trace(spans, [Caller(rank=0), Caller(rank=1)], seconds=3, network="gcs"))
    assert (found.steps, found.share) == (3, 0)


ENDS_WELL = """
import signal, sys
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
open("began", "w").close()
while True:
    pass
"""


def test_a_cancelled_script_is_not_saved_though_it_exits_with_0(tmp_path):
    command = [
        sys.executable,
        "-m",
        "gcsperf",
        "run",
        "--benchmark-save=base",
        "--",
        sys.executable,
    ]
    with subprocess.Popen([*command, "-c", ENDS_WELL], cwd=tmp_path) as process:
        while process.poll() is None and not (tmp_path / "began").exists():
            time.sleep(0.05)
        process.terminate()
        assert process.wait(120) == pytest.ExitCode.INTERRUPTED
    assert not list(tmp_path.glob("baselines/*/*.json"))


def test_idleness_has_its_price_and_the_best_interval_of_saves(gcsperf, monkeypatch):
    monkeypatch.setenv("SAVE", "blocking")
    said = gcsperf("trace", "--accelerator-price=$90", "--failure-every=8h").stderr
    # 0.4 s of the 1.4 s after the start, for 24 hours at $90.
    assert re.search(r"saves +400 ms +28% +\$617\.1\d a day +job\.py:\d+", said)
    assert "to lose least, save every 107 s" in said
