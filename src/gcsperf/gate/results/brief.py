"""How a file keeps ordinary tests brief, since a suite may have thousands.

A row has its first trial in full, and of each other trial only what differs from that. Rows of
zeros that are alike in all else share one entry, which lists their names.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from gcsperf.gate.results.record import Row, TrialRecord, Value
from gcsperf.tracing.shape import Shape

MOST_STEPS = 3

Changes = dict[str, Value | None]
"""The values that differ from the first trial's. A part's key is `part/figure`. None removes."""

_OF_THE_MACHINE = ("time", "cpu", "estimated_time", "delayed_time")
_OF_COMPUTING = ("bytecodes", "memory_traffic", "syncs", "portable_memory", *_OF_THE_MACHINE)


def changes(first: TrialRecord, other: TrialRecord) -> Changes:
    before, after = _flat(first), _flat(other)
    keys = sorted(before.keys() | after.keys())
    return {key: after.get(key) for key in keys if before.get(key) != after.get(key)}


def changed(first: TrialRecord, given: Any) -> TrialRecord:
    """Returns the trial that differs from the first by the `given` changes."""
    figures: dict[str, tuple[Value, ...]] = {}
    parts: dict[str, dict[str, Value]] = {}
    for key, value in (_flat(first) | msgspec.convert(given, Changes)).items():
        part, _, name = key.rpartition("/")
        if value is not None and part:
            parts.setdefault(part, {})[name] = value
        elif value is not None:
            figures[name] = (value,)
    probes = [figures.pop(name)[0] for name in sorted(figures) if name.startswith("probe ")]
    (seed,) = figures.pop("seed")
    return TrialRecord(figures, tuple(probes), seed=int(seed), parts=parts)


def _flat(trial: TrialRecord) -> Changes:
    flat: Changes = {name: values[0] for name, values in trial.figures.items()}
    for part, figures in trial.parts.items():
        flat |= {f"{part}/{name}": value for name, value in figures.items()}
    flat["seed"] = trial.seed
    return flat | {f"probe {number}": each for number, each in enumerate(trial.probes)}


def for_a_baseline(row: Row) -> Row:
    """Returns an ordinary test's row with only what a later run is compared with."""
    trace = row.trace
    if trace:
        path = tuple(replace(step, outer="", example="") for step in trace.path[:MOST_STEPS])
        is_whole = trace.has_every_step and len(path) == len(trace.path)
        trace = Shape(
            trace.seconds,
            trace.is_modelled,
            reads=trace.reads,
            writes=trace.writes,
            in_flight=trace.in_flight,
            path=path,
            has_every_step=is_whole,
        )
    stats = {
        name: float(f"{value:.3g}") if isinstance(value, float) else value
        for name, value in row.stats.items()
    }
    fields = {name: value for name, value in row.benchmark_fields.items() if name != "options"}
    return replace(
        row, trace=trace, functions=(), stats=stats, benchmark_fields=fields | {"options": {}}
    )


def as_zeros(row: Row) -> Row:
    """Returns a row of zeros without its name, and without the figures that it is not gated on."""

    def bare(trial: TrialRecord) -> TrialRecord:
        figures = {
            name: values for name, values in trial.figures.items() if name not in _OF_COMPUTING
        }
        parts = {
            part: exact
            for part, own in trial.parts.items()
            if (exact := {name: value for name, value in own.items() if name not in _OF_COMPUTING})
        }
        return TrialRecord({**figures, "time": (1e-6,)}, parts=parts)

    portable = row.portable
    in_the_pass = portable.in_the_pass and bare(portable.in_the_pass)
    portable = replace(portable, trials=(bare(portable.trials[0]),), in_the_pass=in_the_pass)
    return Row("", "", {}, row.work, row.identity, model=row.model, portable=portable)


def grouped(entries: Iterable[tuple[str, Mapping[str, Any]]]) -> list[dict[str, Any]]:
    """Returns one entry for each group of named entries that are equal."""
    groups: dict[str, dict[str, Any]] = {}
    for name, entry in entries:
        groups.setdefault(json.dumps(entry), {"row": entry, "names": []})["names"].append(name)
    return list(groups.values())


def named(row: Row, names: Sequence[str]) -> list[Row]:
    """Returns a copy of a row of zeros under each name."""
    return [
        replace(row, name=name, test=name, benchmark_fields={"name": name.rpartition("::")[2]})
        for name in names
    ]
