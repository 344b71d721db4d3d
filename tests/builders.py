"""Rows and runs with chosen figures."""

import random

from gcsperf.gate.references import Reference, Stored
from gcsperf.gate.verdicts import judge
from gcsperf.results import writing
from gcsperf.results.record import Row, Run, Trial
from gcsperf.store.kinds import empty_counts

MACHINE = {"cpu": "Some CPU", "cores": 2, "workers": 1}


def trials(seconds=1.0, count=8, noise=0.01, seed=0, probe=0.01, memory=100e6, others=0, **counts):
    rng = random.Random(seed)
    made = []
    for _ in range(count):
        level = seconds * rng.lognormvariate(0, noise)
        made.append(
            Trial(
                times=tuple(level * rng.lognormvariate(0, 0.005) for _ in range(3)),
                probes=tuple(probe * rng.lognormvariate(0, 0.005) for _ in range(3)),
                memory=tuple(int(memory + rng.gauss(0, 3e6)) for _ in range(3)),
                counts=(empty_counts() | counts,) * 3,
                others=others,
            )
        )
    return tuple(made)


def row(taken=None, name="perf/test_x.py::test_a", work=None, **figures):
    taken = taken or trials(**figures)
    stats = writing.summarize([time for trial in taken for time in trial.times])
    return Row(name, name, stats, tuple(taken), work or {"ranks": 1}, stock={"name": name})


def run(*rows, **fields):
    return Run(rows, **{"is_baseline": True, "machine": MACHINE} | fields)


def judged(old, new, history=()):
    stored = Stored(old, run(old))
    return judge(new, Reference(stored, stored, tuple(history)), rows=49)
