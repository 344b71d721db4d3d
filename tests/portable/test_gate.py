"""Faults in a benchmark of one's own, none of which changes a request."""

import re

SOURCE = """
import os, tempfile, threading
from concurrent.futures import ThreadPoolExecutor
import pytest, requests

KEPT = []

def load(rank, case):
    fault = case if os.environ["SLOW"] == "bad" else None
    store, (bucket, name) = os.environ["STORAGE_EMULATOR_HOST"], vars(rank.folder).values()
    requests.post(f"{store}/upload/storage/v1/b/{bucket}/o?name={name}/a", bytes(5_000_000))
    for round in rank.rounds():
        with round.timed(), requests.Session() as session:
            get = requests.get if fault == "client" else session.get
            with ThreadPoolExecutor(2 if fault == "pool" else 4) as pool:
                parts = [each.content for each in pool.map(get, [f"{store}/{bucket}/{name}/a"] * 8)]
            whole = b"".join(parts) if fault == "copy" else None
            if fault == "thread":
                threading.Thread(target=threading.Event().wait, daemon=True).start()
            if fault == "descriptor":
                KEPT.append(open(os.devnull))
            if fault == "leak":
                KEPT.append(b"x" * 500_000)
            if fault == "sync":
                with tempfile.TemporaryFile() as file:
                    for _ in range(5):
                        os.fsync(file)
        del parts, whole

@pytest.mark.parametrize("case", "none pool client copy thread descriptor leak sync".split())
def test_load(measure, cpu_process, bucket, case):
    measure(load, on=cpu_process, bucket=bucket, rounds=1, case=case)
"""


def test_each_fails_on_its_own_figure_and_auto_takes_no_timed_trial(project):
    project.write(SOURCE)
    assert project.run("perf", "--perf-gate=portable", "--benchmark-save=base").ret == 0
    result = project.run("perf", "--benchmark-compare", "-v", slow="bad")
    result.assert_outcomes(passed=1, failed=7)
    result.stdout.fnmatch_lines(
        [
            "*none]  * 130 ms * 2 * 8 * unchanged  model, counts, resources, computing",
            "*pool]  * 259 ms * 4 * 8 * REGRESSED  modelled time, serial requests and *",
            "*client] * REGRESSED  new connections",
            "*copy] * REGRESSED  allocated and copied, portable memory",
            "*thread] * REGRESSED  threads left",
            "*descriptor] * REGRESSED  descriptors left",
            "*leak] * REGRESSED  memory kept",
            "*sync] * REGRESSED  calls of fsync*",
        ]
    )
    assert set(re.findall(r"(\w+) trial of", result.stderr.str())) == {"portable"}


NATIVE = """
import os

def search(rank):
    numbers = range(int(os.environ["SLOW"]))
    for round in rank.rounds():
        with round.timed():
            max(numbers)

def test_search(measure, cpu_process):
    measure(search, on=cpu_process, rounds=1)
"""


def test_estimated_time_sees_native_computing_that_no_count_does(project):
    project.pytester.makeconftest('pytest_plugins = ["gcsperf.fixtures"]')
    project.write(NATIVE)
    assert project.run("perf", "--perf-gate=portable", "--benchmark-save=base").ret == 0
    result = project.run("perf", "--benchmark-compare", slow=10_000_000)
    assert result.ret == 1
    result.stdout.fnmatch_lines([" test_search * REGRESSED  estimated time*"])
