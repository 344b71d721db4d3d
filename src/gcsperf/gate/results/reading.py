"""Reads a stored run, ours or plain, and refuses by name a file that cannot be trusted."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from gcsperf.base import parsing
from gcsperf.base.errors import UsageError
from gcsperf.gate.results import brief, migration, trial_layout
from gcsperf.gate.results.record import Amount, Positive, Row
from gcsperf.gate.results.run import FORMAT, Run

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 64

# pytest-benchmark names an autosave by commit and time.
AUTOSAVE = re.compile(r"\d+_\w+_\d{8}_\d{6}(_uncommitted-changes)?")
_TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH}"
_RESTORE = "; restore it from git, or delete it and save again"

Table = dict[str, Any]


class _Stats(msgspec.Struct):
    mean: Positive
    median: Positive
    min: Amount  # A coarse timer can read 0 for a fast round.
    max: Amount
    q1: Amount
    q3: Amount
    stddev: Amount
    iqr: Amount
    rounds: Amount
    data: list[Amount | str] | None = None  # People cut this long list down to a remark.


class _Entry(msgspec.Struct):
    fullname: str
    stats: _Stats
    extra_info: Table | None = None


class _Zeros(msgspec.Struct):
    row: Table
    names: list[str]


class _File(msgspec.Struct):
    benchmarks: list[Table]
    gcsperf: Table | None = None
    machine_info: Table | None = None
    commit_info: Table | None = None


def read(path: Path) -> Run:
    try:
        with path.open("rb") as file:
            data = (
                b""
                if path.stat().st_size > MAX_BYTES
                else parsing.read_at_most(file, MAX_BYTES + 1)
            )
        if max(path.stat().st_size, len(data)) > MAX_BYTES:
            raise ValueError(f"is over the limit of {MAX_BYTES >> 20} MiB")
        return decode(_parse(data), path)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is no whole run ({error}){_RESTORE}") from None
    except ValueError as error:
        fix = "" if ";" in str(error) else _RESTORE
        raise UsageError(f"{path} {error}{fix}") from None


def _parse(data: bytes) -> Any:
    try:
        text = parsing.decode(data)
    except UnicodeError:
        raise ValueError("is not UTF-8 or UTF-16 text") from None
    if text.startswith("version https://git-lfs"):
        raise ValueError("is a Git LFS pointer; run `git lfs pull`")
    if not text.strip():
        raise ValueError("is empty")
    try:
        document = json.loads(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        if re.search(r"^(<{7}|>{7})( |\r?$)", text, re.MULTILINE):
            raise ValueError("holds merge-conflict markers; keep one side whole") from None
        is_cut = error.pos >= len(text.rstrip()) or not text.rstrip().endswith("}")
        what = "is truncated" if is_cut and text.lstrip().startswith("{") else "is not valid JSON"
        raise ValueError(f"{what} ({error.msg}, line {error.lineno})") from None
    level: list[Any] = [[document]]
    for _ in range(MAX_DEPTH + 1):
        inside = (value.values() if isinstance(value, dict) else value for value in level)
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
    if level:
        raise ValueError(_TOO_DEEP)
    return document


def decode_row(entry: Table) -> Row:
    try:
        checked = msgspec.convert(entry, _Entry)
        extra_info = dict(checked.extra_info or {})
        ours = _without_nulls(extra_info.pop("gcsperf", None))
        portable = _without_nulls(ours.get("portable"))
        timed_trials = ours.pop("trials", ())
        instruction_trials = trial_layout.read(ours.pop("instruction_trials", ()))
        portable_trials = portable.pop("trials", None)
        other_trials = msgspec.convert(ours.pop("other_trials", []), list[Table])
        in_the_pass = ours.pop("in_the_pass", None)
        # A row without timed trials has those of its portable pass in their place.
        if "portable" in ours and portable_trials is None:
            portable_trials = timed_trials
            timed_trials = ()
        others = {key: entry[key] for key in entry if key not in _Entry.__struct_fields__}
        if extra_info:
            others["extra_info"] = extra_info
        given = {"name": checked.fullname, "stats": entry["stats"], "benchmark_fields": others}
        fields = {"test": checked.fullname, **ours, **given, "portable": portable}
        row = msgspec.convert(fields, Row, str_keys=True)
        whole_pass = replace(row.portable, trials=trial_layout.read(portable_trials or ()))
        for first in whole_pass.trials[:1]:
            whole_pass = replace(
                whole_pass,
                trials=(*whole_pass.trials, *(brief.changed(first, each) for each in other_trials)),
                in_the_pass=None if in_the_pass is None else brief.changed(first, in_the_pass),
            )
        row = replace(row, trials=trial_layout.read(timed_trials), portable=whole_pass)
        return replace(row, instruction_trials=instruction_trials)
    except msgspec.ValidationError as error:
        raise msgspec.ValidationError(f"in {entry.get('fullname', 'a row')}: {error}") from None


def decode(document: Any, path: Path | None = None) -> Run:
    file = msgspec.convert(document, _File)
    ours = _without_nulls(file.gcsperf)
    if (written := msgspec.convert(ours.get("format", 0), int)) > FORMAT:
        raise ValueError(f"has format {written}, newer than {FORMAT}; upgrade gcsperf")
    rows = tuple(map(decode_row, file.benchmarks))
    for zeros in msgspec.convert(ours.pop("zeros", []), list[_Zeros]):
        rows += tuple(brief.named(decode_row(zeros.row), zeros.names))
    for name, times in Counter(row.name for row in rows).items():
        if times > 1:
            raise ValueError(f"has {times} rows named {name}")
    if file.gcsperf is None:
        ours = _of_plain_file(file.machine_info or {}, path)
    others = {key: value for key, value in document.items() if key not in ("gcsperf", "benchmarks")}
    run = msgspec.convert({"red": False, **ours}, Run)
    run = replace(run, rows=rows, benchmark_fields=others, path=path)
    passes = {entry["fullname"]: _portable_pass_in(entry) for entry in file.benchmarks}
    return migration.upgrade(run, passes)


def _portable_pass_in(entry: Table) -> Table:
    ours = _without_nulls(_without_nulls(entry.get("extra_info")).get("gcsperf"))
    return _without_nulls(ours.get("portable"))


def _of_plain_file(info: Table, path: Path | None) -> Table:
    cpu = _without_nulls(info.get("cpu"))
    machine = {"cpu": cpu.get("brand_raw") or cpu.get("brand"), "cores": cpu.get("count")}
    return {
        "format": FORMAT,
        "kind": "history" if path and AUTOSAVE.fullmatch(path.stem) else "baseline",
        "timings": True,
        "plain": True,
        "machine": {name: value for name, value in machine.items() if value},
        "versions": {"python": str(info["python_version"])} if "python_version" in info else {},
    }


def _without_nulls(table: object) -> Table:
    return {k: v for k, v in msgspec.convert(table or {}, Table).items() if v is not None}
