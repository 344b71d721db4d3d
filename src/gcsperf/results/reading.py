"""Reads a stored run, ours or plain, and refuses by name a file that cannot be trusted."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from gcsperf import parsing
from gcsperf.errors import UsageError
from gcsperf.results.record import Row, Run, Trial
from gcsperf.results.writing import FORMAT

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 64
LARGEST = 1e30  # Far above any time or count, and safe to square.

# pytest-benchmark names an autosave by commit and time.
AUTOSAVE = re.compile(r"\d+_\w+_\d{8}_\d{6}(_uncommitted-changes)?")
_REQUIRED = object()
_TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH}"


def read(path: Path) -> Run:
    try:
        with path.open("rb") as file:
            data = b"" if path.stat().st_size > MAX_BYTES else file.read(MAX_BYTES + 1)
        if max(path.stat().st_size, len(data)) > MAX_BYTES:
            raise ValueError(f"is over the limit of {MAX_BYTES >> 20} MiB")
        return decode(_parse(data), path)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    except ValueError as error:
        mend = "" if ";" in str(error) else "; restore it from git, or delete it and save again"
        raise UsageError(f"{path} {error}{mend}") from None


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
    if not isinstance(document, dict):
        raise ValueError("is not a pytest-benchmark file")
    level: list[Any] = [document]
    for _ in range(MAX_DEPTH):
        inside = (value.values() if isinstance(value, dict) else value for value in level)
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
    if level:
        raise ValueError(_TOO_DEEP)
    return document


def _get(parent: Any, key: str, kind: type, default: Any = _REQUIRED) -> Any:
    if not isinstance(parent, dict):
        raise ValueError(f"has {parent!r:.40} where an object with `{key}` belongs")
    value = parent.get(key)
    if value is None and default is not _REQUIRED:
        return default
    if value is None:
        raise ValueError(f"lacks `{key}`, so it is not a whole pytest-benchmark file")
    if not isinstance(value, kind):
        raise ValueError(f"has {value!r:.40} for `{key}`, which must be of type {kind.__name__}")
    return value


def _number(value: Any, what: str, zero: bool = False) -> Any:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not is_number or not 0 <= value <= LARGEST or (value == 0 and not zero):
        bound = "0 or more" if zero else "above 0"
        raise ValueError(f"has {value!r:.40} for {what}, which must be a finite number, {bound}")
    return value


def _optional(parent: dict[str, Any], key: str, zero: bool = True) -> Any:
    return None if parent.get(key) is None else _number(parent[key], f"`{key}`", zero)


def _texts(parent: dict[str, Any], key: str) -> tuple[str, ...]:
    return tuple(map(str, _get(parent, key, list, [])))


def _trial(trial: Any, row: str) -> Trial:
    def series(key: str, zero: bool) -> tuple[Any, ...]:
        return tuple(_number(v, f"`{key}` of {row}", zero) for v in _get(trial, key, list, []))

    times = series("times", zero=False)
    if not times:
        raise ValueError(f"has a trial of {row} without times")
    counts = _get(trial, "counts", list, [])
    for each in counts:
        for kind, value in _get({"counts": each}, "counts", dict).items():
            _number(value, f"`{kind}` of {row}", zero=True)
    return Trial(
        times=times,
        probes=series("probes", zero=False),
        cpu=series("cpu", zero=True),
        memory=series("memory", zero=True),
        device_memory=series("device_memory", zero=True),
        ranks=series("ranks", zero=True),
        counts=tuple(counts),
        others=_optional(trial, "others"),
    )


def decode_row(entry: Any) -> Row:
    name = _get(entry, "fullname", str)
    stats = _get(entry, "stats", dict)
    for key in ("mean", "median"):
        _number(stats.get(key), f"the {key} time of {name}")
    # A coarse timer can read 0 for a fast round.
    for key in ("min", "max", "q1", "q3", "stddev", "iqr", "rounds"):
        _number(stats.get(key), f"`{key}` of {name}", zero=True)
    for time in _get(stats, "data", list, []):
        if not isinstance(time, str):  # People cut this long list down to a remark.
            _number(time, f"a time of {name}", zero=True)
    extra_info = dict(_get(entry, "extra_info", dict, {}))
    ours = _get(extra_info, "gcsperf", dict, {})
    extra_info.pop("gcsperf", None)
    stock = {k: v for k, v in entry.items() if k not in ("fullname", "stats", "extra_info")}
    return Row(
        name=name,
        test=_get(ours, "test", str, name),
        stats=stats,
        trials=tuple(_trial(trial, name) for trial in _get(ours, "trials", list, [])),
        work=_get(ours, "work", dict, {}),
        threshold=_optional(ours, "threshold", zero=False),
        payload=_optional(ours, "payload"),
        figures=_get(ours, "figures", dict, {}),
        device=_get(ours, "device", str, ""),
        cpu_share=_optional(ours, "cpu_share"),
        stock=stock | ({"extra_info": extra_info} if extra_info else {}),
    )


def decode(document: Any, path: Path) -> Run:
    ours = _get(document, "gcsperf", dict, None)
    if ours is not None and _get(ours, "format", int) > FORMAT:
        raise ValueError(f"has format {ours['format']}, newer than {FORMAT}; upgrade gcsperf")
    rows = tuple(map(decode_row, _get(document, "benchmarks", list)))
    for name, times in Counter(row.name for row in rows).items():
        if times > 1:
            raise ValueError(f"has {times} rows named {name}")
    stock = {key: value for key, value in document.items() if key not in ("gcsperf", "benchmarks")}
    info = _get(document, "machine_info", dict, {})
    _get(document, "commit_info", dict, {})
    if ours is None:
        cpu = _get(info, "cpu", dict, {})
        machine = {"cpu": cpu.get("brand_raw") or cpu.get("brand"), "cores": cpu.get("count")}
        return Run(
            rows,
            is_baseline=not AUTOSAVE.fullmatch(path.stem),
            is_plain=True,
            machine={name: value for name, value in machine.items() if value},
            versions={"python": str(info["python_version"])} if "python_version" in info else {},
            stock=stock,
            path=path,
        )
    if _get(ours, "kind", str) not in ("baseline", "history"):
        raise ValueError(f"has the kind {ours['kind']!r:.40}, which must be baseline or history")
    return Run(
        rows,
        is_baseline=ours["kind"] == "baseline",
        has_timings=_get(ours, "timings", bool),
        is_red=_get(ours, "red", bool, False),
        is_plain=_get(ours, "plain", bool, False),
        reason=_get(ours, "reason", str, ""),
        changes=_texts(ours, "changes"),
        retired=_texts(ours, "retired"),
        machine=_get(ours, "machine", dict, {}),
        profile=_get(ours, "profile", dict, {}),
        versions=_get(ours, "versions", dict, {}),
        variables=_get(ours, "variables", dict, {}),
        workarounds=_texts(ours, "workarounds"),
        stock=stock,
        path=path,
    )
