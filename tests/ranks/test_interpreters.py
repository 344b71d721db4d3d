"""The interpreter that ranks are forked from."""

import pytest

from tests.conftest import CONFTEST

SOURCE = """
import os, time

def work(rank):
    for round in rank.rounds():
        with round.timed():
            began = time.process_time()
            while time.process_time() < began + 0.05:
                pass
    with open("parents", "a") as file:
        print(os.getppid(), file=file)

def test_it(measure, single_process):
    measure(work, on=single_process, rounds=1)
"""


@pytest.mark.parametrize(("share", "interpreters"), [(0, 3), (1, 1)])
def test_above_a_share_of_computing_each_timed_trial_gets_its_own(project, share, interpreters):
    project.pytester.makeconftest(f"{CONFTEST}constants.MOSTLY_COMPUTING = {share}")
    project.write(SOURCE)
    assert project.run("perf", "--perf-trials=3").ret == 0
    parents = (project.path / "parents").read_text().split()
    assert len(set(parents[-3:])) == interpreters
