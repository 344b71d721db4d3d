"""A saved baseline, as its reviewer sees it."""

import difflib
import re
import shlex

import pytest
from msgspec.structs import replace

from gcsperf import cli
from gcsperf.report import review
from tests.builders import clocked, run

SOURCE = """
import os, time
from concurrent.futures import ThreadPoolExecutor
import pytest, requests
from gcsperf import clock

IS_SLOW = os.environ["SLOW"] == "bad"
SESSION = requests.Session()

def url(name):
    return f"{os.environ['STORAGE_EMULATOR_HOST']}/goog-gcsperf/{name}"

def save(name):
    SESSION.put(url(name), bytes(10**6))

def blocking_save(name):
    with ThreadPoolExecutor(1) as pool:
        save(name) if IS_SLOW else pool.submit(save, name)  # blocking_save
        clock.compute(0.5)

def deletes(name):
    SESSION.head(url(name))
    for number in range(8 * IS_SLOW):
        SESSION.delete(url(f"old{number}"))  # deletes

def poll(name):
    SESSION.head(url(name))
    time.sleep(1 if IS_SLOW else 0.1)  # poll

def work(rank, case):
    for round in rank.rounds():
        with round.timed():
            globals()[case](f"{round.folder.prefix}/checkpoint")

@pytest.mark.parametrize("case", ["blocking_save", "deletes", "poll"])
def test_case(measure, cpu_process, bucket, case):
    measure(work, on=cpu_process, bucket=bucket, rounds=1, case=case)
"""
WORDS = {
    "blocking_save": "a lost overlap",
    "deletes": "a new kind of request",
    "poll": "critical path",
}


def test_a_red_run_blames_the_changed_line_and_its_command_gives_a_diff_to_review(project):
    project.write(SOURCE)
    assert project.run("perf", "--perf-gate=portable", "--benchmark-save=base").ret == 0
    text = project.path / "baselines/baselines.txt"
    before = text.read_text().splitlines()
    red = project.run("perf", "--perf-gate=portable", "--benchmark-compare", slow="bad")
    red.assert_outcomes(failed=3)
    for case, words in WORDS.items():
        line = next(n for n, s in enumerate(SOURCE.splitlines(), 1) if s.endswith(f"# {case}"))
        said = " ".join(red.stdout.str().partition(f"test_case[{case}]\n")[2].split())
        assert re.search(r"[a-z ]+ at perf/test_x.py:\d+", said)[0].endswith(
            f"{words} at perf/test_x.py:{line}"
        )

    accept = next(line for line in red.outlines if line.startswith("accept:"))
    saved = project.run(*shlex.split(accept)[2:], slow="bad")
    assert saved.ret == 0
    saved.stdout.fnmatch_lines(["this baseline changes:", "REGRESSED *"])
    diff = difflib.unified_diff(before, text.read_text().splitlines(), n=0)
    added = [line for line in diff if line.startswith("+perf")]
    assert len(added) == 3
    assert "modelled time 129 ms to 1.03 s" in added[2]
    assert cli.main(["report", "-o", "report.html"]) == 0
    page = (project.path / "report.html").read_text()
    assert "<b>Accepted</b> in 0002_accepted" in page
    assert "network gcs (modelled) · ranks 1 " in page


def test_a_row_that_has_not_moved_keeps_its_line():
    first = run(clocked(bytecodes=1e6), timings=False)
    second = review.with_its_changes(run(clocked(bytecodes=1.01e6), timings=False), [first])
    assert second.changes == ()
    assert review.text_of([first, second]) == review.text_of([first])
    assert "test_a" not in review.text_of([first, run(retired=(first.rows[0].name,))])


@pytest.mark.parametrize(("size", "is_a_change"), [("quick", True), ("smoke", False)])
def test_other_work_is_a_change_only_where_it_replaces_a_row(size, is_a_change):
    first = run(replace(clocked(), work={"steps": 2}), timings=False, profile={"size": "quick"})
    second = run(replace(clocked(), work={"steps": 1}), timings=False, profile={"size": size})
    assert bool(review.with_its_changes(second, [first]).moves) == is_a_change
