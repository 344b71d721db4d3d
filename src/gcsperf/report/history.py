"""A folder of runs, cut down to a few figures for each row of each, so that thousands fit."""

import json
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from gcsperf.errors import UsageError
from gcsperf.gate import counts
from gcsperf.results import reading, storage
from gcsperf.results.record import Row, Run

WORTH_A_POOL = 40  # Files.


class Point(NamedTuple):
    work: str
    time: float
    low: float
    high: float
    figures: dict[str, float]
    """Its counts and its peak memory, under the names that findings give them."""


@dataclass(frozen=True)
class Entry:
    path: Path
    run: Run
    """Without its rows."""
    points: dict[str, Point]

    @property
    def name(self) -> str:
        """An autosave's number, without the commit and the time that follow it."""
        stem = self.path.stem
        return f"run {stem.partition('_')[0]}" if reading.AUTOSAVE.fullmatch(stem) else stem

    @property
    def date(self) -> str:
        return str(self.run.stock.get("datetime") or "")


@dataclass(frozen=True)
class History:
    entries: list[Entry]
    """Oldest first."""
    unreadable: list[str]


def load(folder: Path) -> History:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder; name the one that holds the runs")
    paths = sorted(folder.rglob("*.json"))
    if len(paths) < WORTH_A_POOL:
        results = list(map(_read, paths))
    else:
        with ProcessPoolExecutor(min(len(paths) // WORTH_A_POOL + 1, 4)) as pool:
            results = list(pool.map(_read, paths, chunksize=8))
    entries = [result for result in results if isinstance(result, Entry)]
    # The page is passed around, so it holds no path of this machine.
    unreadable = [r.removeprefix(f"{folder}/") for r in results if isinstance(r, str)]
    if not entries:
        why = f" ({unreadable[0]})" if unreadable else ""
        raise UsageError(f"{folder} holds no run{why}; keep some with --benchmark-autosave")
    return History(sorted(entries, key=lambda e: (e.date, storage.number_of(e.path))), unreadable)


def _read(path: Path) -> Entry | str:
    try:
        run = reading.read(path)
    except UsageError as error:
        return str(error)
    stock = {key: run.stock.get(key) for key in ("datetime", "commit_info")}
    points = {row.name: _point(row) for row in run.rows}
    return Entry(path, replace(run, rows=(), stock=stock), points)


def _point(row: Row) -> Point:
    medians = [statistics.median(trial.times) for trial in row.trials]
    if len(medians) < 2:
        medians = [row.stats["q1"], row.stats["q3"]]
    figures: dict[str, float] = dict(counts.typical(row.counts))
    for figure in ("memory", "device_memory"):
        if peaks := [peak for trial in row.trials for peak in getattr(trial, figure)]:
            figures[figure] = sum(peaks) / len(peaks)
    # Equal texts become one object, which is then sent and held once.
    work = sys.intern(json.dumps(row.work, sort_keys=True))
    return Point(work, row.stats["median"], min(medians), max(medians), figures)
