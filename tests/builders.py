"""Rows and runs with chosen figures."""

import random

from msgspec.structs import replace

from gcsperf.gate.conclusion import conclude
from gcsperf.gate.references import Baselines, Reference, Stored
from gcsperf.results import writing
from gcsperf.results.record import Identity, Portable, Row, Run, Trial
from gcsperf.store.kinds import empty_counts
from gcsperf.store.spans import Caller, Span, Trace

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


def clocked(network="gcs", threshold=None, cpu=1, **given):
    """A row of the portable pass. A list gives a value for each trial, and None leaves it out."""
    values = {"modelled_time": 1, "serial_requests": 1, "connections": 1, "portable_memory": 100e6}
    values |= {"threads_left": 0, "descriptors_left": 0} | empty_counts() | {"upload": 1} | given
    taken = []
    for number in range(max(len(v) if isinstance(v, list) else 1 for v in values.values())):
        own = {k: v[number] if isinstance(v, list) else v for k, v in values.items()}
        counts = {kind: own.pop(kind) for kind in empty_counts()}
        figures = {name: (value,) for name, value in own.items() if value is not None}
        taken.append(Trial((1.0,), cpu=(cpu,), counts=(counts,), figures=figures))
    portable = Portable(tuple(taken), network, threshold=threshold)
    return replace(row(), trials=(), portable=portable)


def run(*rows, **fields):
    usual = {"format": 2, "kind": "baseline", "timings": True, "red": False, "machine": MACHINE}
    return Run(rows=rows, **usual | fields)


def judged(old, new, history=()):
    stored = Stored(old, run(old))
    references = {new.name: Reference(stored, stored, tuple(history))}
    return conclude(run(new), references).judgements[0]


def concluded(stored, new, *arguments, **options):
    """`new` against the `stored` runs, as the gate would choose among them."""
    return conclude(new, Baselines(stored, new).references(new.rows), *arguments, **options)


def in_series(reads, site="train.py:3", size=10**8):
    """The trace of one object that is read in equal parts, each in 50 ms."""
    part = size // reads
    spans = [
        Span("download", "any/model", 0, n / 20, (n + 1) / 20, n - 1, part, n * part, size, 206)
        for n in range(reads)
    ]
    return Trace(spans, [Caller(site, "torch.load")], {"download": reads}, reads / 20, "gcs")
