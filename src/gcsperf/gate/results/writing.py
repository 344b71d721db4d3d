"""Writes a run as an ordinary pytest-benchmark JSON file."""

import json
import os
import re
import statistics
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from gcsperf.gate.results import brief, trial_layout
from gcsperf.gate.results.record import BENCHMARK, BLOCK, MODEL, Row
from gcsperf.gate.results.run import Run
from gcsperf.measure.figures import modelled

WIDTH = 180
_NOT_FOR_REVIEW = ("row", "machine_info")  # A row of zeros, and pytest-benchmark's long list.


def summarize(times: Sequence[float]) -> dict[str, Any]:
    """Returns the statistics that pytest-benchmark keeps, computed as it does."""
    mean = statistics.fmean(times)
    size = len(times)
    stddev = statistics.stdev(times) if size > 1 else 0
    q1, q3 = (_quantile(sorted(times), share) for share in (0.25, 0.75))
    low = q1 - 1.5 * (q3 - q1)
    high = q3 + 1.5 * (q3 - q1)
    beyond_stddev = len([t for t in times if size > 1 and not mean - stddev <= t <= mean + stddev])
    beyond_iqr = len([t for t in times if not low <= t <= high])
    return {
        "min": min(times),
        "max": max(times),
        "mean": mean,
        "stddev": stddev,
        "rounds": size,
        "median": statistics.median(times),
        "iqr": q3 - q1,
        "q1": q1,
        "q3": q3,
        "iqr_outliers": beyond_iqr,
        "stddev_outliers": beyond_stddev,
        "outliers": f"{beyond_stddev};{beyond_iqr}",
        "ld15iqr": min(time for time in times if time >= low),
        "hd15iqr": max(time for time in times if time <= high),
        "ops": size / sum(times),
        "total": sum(times),
        "data": list(times),
        "iterations": 1,
    }


def _quantile(ordered: Sequence[float], share: float) -> float:
    """Returns Hazen's quantile. To import NumPy for it would slow every run."""
    below, between = divmod(max(len(ordered) * share - 0.5, 0), 1)
    low, high = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
    return low + (high - low) * between


def encode_row(row: Row) -> dict[str, Any]:
    portable = replace(row.portable, trials=(), in_the_pass=None)
    without_trials = replace(row, trials=(), instruction_trials=(), portable=portable)
    ours = msgspec.to_builtins(replace(without_trials, stats={}, benchmark_fields={}))
    del ours["name"], ours["stats"]
    ours.pop("portable", None)
    if times := row.rank_times:
        ours["slowest_rank"] = times.index(max(times))
    if (seconds := row.typical(modelled.TIME)) is not None:
        serial = row.typical(modelled.SERIAL_REQUESTS)
        ours["modelled"] = {"seconds": seconds, "serial_requests": serial}
    if row.portable.trials:
        ours["portable"] = msgspec.to_builtins(portable)
    if row.portable.trials and row.trials:
        ours["portable"]["trials"] = trial_layout.write(row.portable.trials)
    if row.instruction_trials:
        ours["instruction_trials"] = trial_layout.write(row.instruction_trials)
    if row.is_ordinary_test and not row.portable.faults:
        first, *others = row.portable.trials
        ours["trials"] = trial_layout.write((first,))
        if others:
            ours["other_trials"] = [brief.changes(first, other) for other in others]
        if row.portable.in_the_pass:
            ours["in_the_pass"] = brief.changes(first, row.portable.in_the_pass)
    elif not row.is_plain:
        ours["trials"] = trial_layout.write(row.trials or row.portable.trials)
    if ours["test"] == row.name and row.is_ordinary_test:
        del ours["test"]
    extra_info = {**row.benchmark_fields.get("extra_info", {}), "gcsperf": ours}
    return {
        "fullname": row.name,
        **row.benchmark_fields,
        "stats": row.stats,
        "extra_info": extra_info,
    }


def encode(run: Run) -> dict[str, Any]:
    ours = msgspec.to_builtins(replace(run, rows=(), benchmark_fields={}, path=None))
    zeros = [row for row in run.rows if is_stored_as_zeros(row)]
    if zeros:
        stats = summarize([1e-6])
        nameless = ((row.name, replace(brief.as_zeros(row), stats=stats)) for row in zeros)
        ours["zeros"] = brief.grouped((name, encode_row(row)) for name, row in nameless)
    entries = [
        encode_row(
            brief.for_a_baseline(row)
            if run.is_baseline and row.is_ordinary_test and row.model == MODEL
            else row
        )
        for row in run.rows
        if not is_stored_as_zeros(row)
    ]
    return {"gcsperf": ours, **run.benchmark_fields, "benchmarks": entries}


def is_stored_as_zeros(row: Row) -> bool:
    return row.is_all_zeros and row.model == MODEL and row.name == row.test


def jsonable(value: Any) -> Any:
    """Returns a value as JSON would give it back. Objects that JSON lacks become text."""
    text = json.dumps(value, default=lambda o: f"<{type(o).__name__}>", skipkeys=True)
    return json.loads(text, parse_constant=str)


def _layout(value: Any, indent: str = "") -> str:
    """Returns JSON with each short value on one line, so that a reviewer can read a diff of it."""
    flat = json.dumps(value)
    if len(flat) + len(indent) <= WIDTH or not isinstance(value, dict | list):
        return flat
    inner = indent + " "
    if isinstance(value, dict):
        items = [
            f"{inner}{json.dumps(key)}: "
            + (_on_one_line(each) if key in _NOT_FOR_REVIEW else _layout(each, inner))
            for key, each in value.items()
        ]
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if all(isinstance(item, int | float) or _is_a_word(item) for item in value):
        return flat
    lines = (_on_one_line(item) if _is_ordinary(item) else _layout(item, inner) for item in value)
    return "[\n" + ",\n".join(inner + line for line in lines) + f"\n{indent}]"


def _is_a_word(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[\w.-]+", value))


def _is_ordinary(entry: Any) -> bool:
    """Returns whether a value is the entry of an ordinary test."""
    try:
        return entry["extra_info"]["gcsperf"]["work"][BLOCK] != BENCHMARK  # type: ignore[no-any-return]
    except (KeyError, TypeError):
        return False


def _on_one_line(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def write(path: Path, document: dict[str, Any]) -> None:
    """Writes the file so that a reader sees the whole of it or none."""
    text = _layout(jsonable(document)) + "\n"
    if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
        path.write_text(text, encoding="ascii")
        return
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("w", encoding="ascii") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
