"""Rows and runs with chosen figures."""

import random

from gcsperf.gate.conclusion import conclude
from gcsperf.gate.references import Baselines, Reference, Stored
from gcsperf.results import writing
from gcsperf.results.record import Identity, Row, Run, Trial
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


def row(taken=None, name="perf/test_x.py::test_a", work=None, identity=None, **figures):
    taken = taken or trials(**figures)
    stats = writing.summarize([time for trial in taken for time in trial.times])
    return Row(
        name,
        name,
        stats,
        work or {"ranks": 1},
        identity or Identity(2),
        trials=tuple(taken),
        stock={"name": name},
    )


def run(*rows, **fields):
    usual = {"format": 2, "kind": "baseline", "timings": True, "red": False, "machine": MACHINE}
    return Run(rows=rows, **usual | fields)


def judged(old, new, history=()):
    stored = Stored(old, run(old))
    references = {new.name: Reference(stored, stored, tuple(history))}
    return conclude(run(new, planned_rows=49), references).judgements[0]


def concluded(stored, new, *arguments, **options):
    """`new` against the `stored` runs, as the gate would choose among them."""
    return conclude(new, Baselines(stored, new).references(new.rows), *arguments, **options)
