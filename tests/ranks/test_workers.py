import multiprocessing
import os

import psutil

from gcsperf.measure import TrialKind


def ask_a_worker(rank):
    for round in rank.rounds():
        with round.timed(), multiprocessing.get_context("forkserver").Pool(1) as pool:
            server = psutil.Process(pool.apply(os.getppid))
            # A fork keeps its parent's command line, and a new interpreter has its own.
            is_fork = server.cmdline() == psutil.Process().cmdline()
        round.report(is_fork=is_fork)


def test_in_the_portable_pass_workers_come_from_a_fork_of_their_rank(run_trial):
    assert run_trial(ask_a_worker, kind=TrialKind.PORTABLE).reported == {"is_fork": [1]}
