"""Loads a folder of runs, keeping only a few figures per row so that thousands fit in memory."""

import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gcsperf.base.errors import UsageError
from gcsperf.gate import verdicts
from gcsperf.gate.results import reading
from gcsperf.gate.results.record import Row
from gcsperf.gate.results.run import Run

WORTH_A_POOL = 40  # With at least this many files, reading them in a process pool pays off.


class Point(NamedTuple):
    """Holds the few figures that the history keeps for one row of one run."""

    row: Row
    """A copy of the row that keeps only its work and its identity."""
    time: float | None
    """The row's median time, or None if it was not timed."""
    low: float | None
    high: float | None
    figures: dict[str, float]
    """The typical value of each of the row's other figures."""


@dataclass(frozen=True, eq=False)
class Entry:
    """Holds one run of the history, with a point for each of its rows."""

    path: Path
    run: Run
    """The run with its rows removed."""
    points: dict[str, Point]

    @property
    def name(self) -> str:
        """Returns the run's name for display, which comes from its file's name.

        For an autosave it has only the number, without the commit and the time that follow it.
        """
        stem = self.path.stem
        return f"run {stem.partition('_')[0]}" if reading.AUTOSAVE.fullmatch(stem) else stem


@dataclass(frozen=True)
class History:
    """Holds the runs in a folder, and a message for each file that could not be read."""

    entries: list[Entry]
    """The runs, oldest first."""
    unreadable: list[str]


def load(folder: Path) -> History:
    """Returns the history of all the runs at any depth under `folder`."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder; name the one that holds the runs")
    paths = sorted(folder.rglob("*.json"))
    if len(paths) < WORTH_A_POOL:
        results = list(map(_read, paths))
    else:
        with ProcessPoolExecutor(min(len(paths) // WORTH_A_POOL + 1, 4)) as pool:
            results = list(pool.map(_read, paths, chunksize=8))
    entries = [result for result in results if isinstance(result, Entry)]
    # People share the page, so it must hold no path from this machine.
    unreadable = [r.removeprefix(f"{folder}/") for r in results if isinstance(r, str)]
    if not entries:
        why = f" ({unreadable[0]})" if unreadable else ""
        raise UsageError(f"{folder} holds no run{why}; keep some with --benchmark-autosave")
    return History(sorted(entries, key=lambda e: (e.run.date, e.run.number)), unreadable)


def _read(path: Path) -> Entry | str:
    """Returns the entry for a run's file, or the reason that the file cannot be read."""
    try:
        run = reading.read(path)
    except UsageError as error:
        return str(error)
    others = {key: run.benchmark_fields.get(key) for key in ("datetime", "commit_info")}
    points = {row.name: _point(row, run) for row in run.rows}
    return Entry(path, replace(run, rows=(), benchmark_fields=others), points)


def _point(row: Row, run: Run) -> Point:
    medians = [statistics.median(trial.times) for trial in row.trials]
    if len(medians) < 2:
        medians = [row.stats["q1"], row.stats["q3"]]
    figures = row.typical_counts
    for figure in verdicts.figures_of(run):
        if figure.name not in figures and (value := row.typical(figure)) is not None:
            figures[figure.name] = value
    # Interning makes equal names one object, which is then pickled and held only once.
    work = {sys.intern(name): value for name, value in row.work.items()}
    known = Row("", "", {}, work, row.identity, model=row.model)
    if not (row.trials or row.is_plain):
        return Point(known, None, None, None, figures)
    return Point(known, row.stats["median"], min(medians), max(medians), figures)
