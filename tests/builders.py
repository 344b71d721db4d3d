"""Rows and runs with chosen figures."""

import random

from msgspec.structs import replace

from gcsperf.gate.conclusion import conclude
from gcsperf.gate.references import Baselines, Reference, Stored
from gcsperf.gate.results import writing
from gcsperf.gate.results.record import MODEL, Identity, Portable, Row, TrialRecord
from gcsperf.gate.results.run import FORMAT, Run
from gcsperf.service.request import KINDS
from gcsperf.tracing.spans import Caller, Span, Trace

NO_COUNTS = dict.fromkeys((*KINDS, "ranged", "retries", "bytes_up", "bytes_down"), 0)
MACHINE = {"cpu": "Some CPU", "cores": 2, "workers": 1}


def trial(times, probes=(), others=None, **figures):
    """A figure that is given as one number has that value in every round."""
    values = {k: v if isinstance(v, tuple) else (v,) * len(times) for k, v in figures.items()}
    return TrialRecord({"time": tuple(times), **values}, tuple(probes), others)


def changed(old, **figures):
    """A trial with other figures. An empty tuple removes one."""
    merged = old.figures | figures
    return replace(old, figures={name: values for name, values in merged.items() if values})


def trials(seconds=1.0, count=8, noise=0.01, seed=0, probe=0.01, memory=100e6, others=0, **counts):
    rng = random.Random(seed)
    made = []
    for _ in range(count):
        level = seconds * rng.lognormvariate(0, noise)
        times = [level * rng.lognormvariate(0, 0.005) for _ in range(3)]
        probes = [probe * rng.lognormvariate(0, 0.005) for _ in range(3)]
        peaks = tuple(int(memory + rng.gauss(0, 3e6)) for _ in range(3))
        made.append(trial(times, probes, others, memory=peaks, **NO_COUNTS | counts))
    return tuple(made)


def row(taken=None, name="perf/test_x.py::test_a", work=None, identity=None, **figures):
    """A timed row. Its portable pass had no virtual clock, and saw what the timed trials did."""
    taken = taken or trials(**figures)
    stats = writing.summarize([time for trial in taken for time in trial.times])
    return Row(
        name,
        name,
        stats,
        work or {"ranks": 1},
        identity or Identity(),
        trials=tuple(taken),
        model=MODEL,
        portable=Portable(tuple(taken)),
        benchmark_fields={"name": name},
    )


def clocked(network="gcs", threshold=None, model=MODEL, probe=None, **given):
    """A row of the portable pass.

    A list gives a value for each trial, a tuple one for each round, and None leaves it out.
    """
    values = {"modelled_time": 1, "serial_requests": 1, "connections": 1, "portable_memory": 100e6}
    values |= {"threads_left": 0, "descriptors_left": 0, **NO_COUNTS, "upload": 1}
    values |= given
    taken = []
    for number in range(max(len(v) if isinstance(v, list) else 1 for v in values.values())):
        own = {k: v[number] if isinstance(v, list) else v for k, v in values.items()}
        rounds = max(len(v) if isinstance(v, tuple) else 1 for v in own.values())
        present = {name: value for name, value in own.items() if value is not None}
        taken.append(trial([1.0] * rounds, [probe] if probe else [], **present))
    portable = Portable(tuple(taken), network, threshold=threshold)
    return replace(row(), trials=(), model=model, portable=portable)


def run(*rows, **fields):
    usual = {"kind": "baseline", "timings": True, "red": False, "machine": MACHINE}
    return Run(format=FORMAT, rows=rows, **usual | fields)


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
