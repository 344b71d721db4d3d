"""A run as an ordinary pytest-benchmark JSON file."""

import dataclasses
import json
import os
import statistics
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gcsperf.results.record import Row, Run

FORMAT = 1
WIDTH = 180


def summarize(times: Sequence[float]) -> dict[str, Any]:
    """The statistics that pytest-benchmark keeps, computed as it does."""
    mean, size = statistics.fmean(times), len(times)
    stddev = statistics.stdev(times) if size > 1 else 0
    q1, q3 = map(float, np.quantile(times, [0.25, 0.75], method="hazen"))
    low, high = q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)
    beyond_stddev = sum(not mean - stddev <= time <= mean + stddev for time in times) * (size > 1)
    beyond_iqr = sum(not low <= time <= high for time in times)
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


def encode_row(row: Row) -> dict[str, Any]:
    trials = [_present(dataclasses.asdict(trial)) for trial in row.trials]
    ours = {
        "test": row.test,
        "work": row.work,
        "threshold": row.threshold,
        "payload": row.payload,
        "figures": row.figures,
        "device": row.device,
        "slowest_rank": int(np.argmax(row.rank_times)) if row.rank_times else None,
        "cpu_share": row.cpu_share,
        "trials": trials,
    }
    extra_info = {**row.stock.get("extra_info", {}), "gcsperf": _present(ours)}
    return {"fullname": row.name, **row.stock, "stats": row.stats, "extra_info": extra_info}


def encode(run: Run) -> dict[str, Any]:
    ours = {
        "format": FORMAT,
        "kind": "baseline" if run.is_baseline else "history",
        "reason": run.reason,
        "changes": run.changes,
        "retired": run.retired,
        "timings": run.has_timings,
        "red": run.is_red,
        "plain": run.is_plain or None,
        "machine": run.machine,
        "profile": run.profile,
        "versions": run.versions,
        "variables": run.variables,
        "workarounds": run.workarounds,
    }
    return {"gcsperf": _present(ours), **run.stock, "benchmarks": list(map(encode_row, run.rows))}


def _present(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "", (), [], {})}


def jsonable(value: Any) -> Any:
    """Through JSON and back. A test's parameters may be any objects, so those become text."""
    text = json.dumps(value, default=lambda o: f"<{type(o).__name__}>", skipkeys=True)
    return json.loads(text, parse_constant=str)


def _layout(value: Any, indent: str = "") -> str:
    """JSON with each short value on one line, so that a reviewer can read a diff of it."""
    flat = json.dumps(value)
    if len(flat) + len(indent) <= WIDTH or not isinstance(value, dict | list):
        return flat
    inner = indent + " "
    if isinstance(value, dict):
        items = [f"{inner}{json.dumps(k)}: {_layout(v, inner)}" for k, v in value.items()]
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if all(isinstance(item, int | float) for item in value):
        return flat
    return "[\n" + ",\n".join(inner + _layout(item, inner) for item in value) + f"\n{indent}]"


def write(path: Path, document: dict[str, Any]) -> None:
    """A reader sees the whole file or none of it."""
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
