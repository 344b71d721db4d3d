"""Gives each row of a history its newest verdict, and the run at which it moved."""

import dataclasses
import functools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gcsperf.declarations.figure import Figure
from gcsperf.gate import verdicts
from gcsperf.gate.conclusion import conclude
from gcsperf.gate.outcomes import WORST_FIRST, Outcome, Verdict
from gcsperf.gate.references import HISTORY_KEPT, Baselines, relevant
from gcsperf.gate.results import reading, work
from gcsperf.gate.results.run import Run
from gcsperf.measure.figures import TIME, modelled
from gcsperf.report import change_points
from gcsperf.report.change_points import ChangePoint
from gcsperf.report.history import Entry, History, Point

MOST_CHANGES = 4


@dataclass(frozen=True)
class Trend:
    """A trend holds a row's newest verdict, and its history."""

    judgement: verdicts.Judgement
    entries: list[Entry]
    """The runs that have this row, with the work that it has now."""
    baseline: Entry | None
    since: int | None
    """For a row that has moved: which of `entries` it moved at."""
    reds: list[bool]
    """For each of `entries`, whether the row regressed in a run that went red."""

    @functools.cached_property
    def points(self) -> list[Point]:
        """The row in each of its runs. A wall time is kept only from the newest run's machine."""
        machine = self.entries[-1].run.machine
        return [
            point
            if entry.run.machine == machine
            else point._replace(time=None, low=None, high=None)
            for entry in self.entries
            for point in [entry.points[self.judgement.row.name]]
        ]

    @property
    def is_red(self) -> bool:
        is_bad = self.judgement.verdict in (Verdict.REGRESSED, Verdict.UNJUDGED)
        return is_bad and not self.entries[-1].run.is_baseline

    @property
    def red_since(self) -> str:
        """The date of the run at which the row moved, or else of its newest run."""
        return self.entries[-1 if self.since is None else self.since].run.date

    @functools.cached_property
    def change_points(self) -> dict[Figure, list[ChangePoint]]:
        points = self.points
        name = modelled.TIME.name
        return {
            TIME: change_points.find([point.time for point in points]),
            modelled.TIME: change_points.find([point.figures.get(name) for point in points]),
        }

    @property
    def sort_key(self) -> tuple[int, float]:
        """The key that puts the worst news first."""
        moved = _largest_move(self.judgement)
        return WORST_FIRST.index(self.judgement.verdict), -_size(moved) if moved else 0


@dataclass(frozen=True)
class Setup:
    """A setup holds the rows that were run with one set of options, on whichever machine."""

    options: Mapping[str, Any]
    entries: list[Entry]
    trends: list[Trend]


def setups(history: History) -> list[Setup]:
    """Returns the setups, the one that was run last first."""
    # By the options that bear on a row: the runs, each with the names of its rows that had them.
    groups: dict[str, dict[Entry, set[str]]] = defaultdict(lambda: defaultdict(set))
    for entry in history.entries:
        device = {"device": entry.run.machine.get("accelerator")}
        keys: dict[str, str] = {}
        for name, point in entry.points.items():
            if (workload := point.row.identity.workload) not in keys:
                options = relevant(entry.run.profile, point.row) | device
                keys[workload] = json.dumps({k: v for k, v in options.items() if v}, sort_keys=True)
            groups[keys[workload]][entry].add(name)
    read = functools.lru_cache(4 * HISTORY_KEPT)(reading.read)
    found = []
    for key, rows in groups.items():
        entries = list(rows)
        newest = {name: entry for entry in entries for name in rows[entry]}
        trends = []
        reds: set[tuple[Entry, str]] = set()
        for place, entry in enumerate(entries):
            ending = {name for name in rows[entry] if newest[name] is entry}
            if not (names := rows[entry] if entry.run.red else ending):
                continue
            ending.difference_update(*(later.run.retired for later in entries[place + 1 :]))
            before = history.entries[: history.entries.index(entry)]
            for judgement in _judged(entry, names, entries[:place], before, read):
                if entry.run.red and judgement.verdict is Verdict.REGRESSED:
                    reds.add((entry, judgement.row.name))
                if judgement.row.name in ending:
                    trends.append(_trend(judgement, entries[: place + 1], before, reds))
        found.append(
            Setup(json.loads(key), entries, sorted(trends, key=lambda trend: trend.sort_key))
        )
    return sorted(found, key=lambda setup: setup.entries[-1].run.date, reverse=True)


def changes(old: Entry, new: Entry) -> list[str]:
    """Returns the first few versions and variables that differ between two runs.

    A run lists the packages that its tests imported, so one that only one run has is no change.
    """
    shared = sorted(old.run.versions.keys() & new.run.versions.keys())
    versions = ({name: each.run.versions[name] for name in shared} for each in (old, new))
    found = work.differences(old.run.variables, new.run.variables) + work.differences(*versions)
    more = len(found) - MOST_CHANGES
    return [*found[:MOST_CHANGES], f"{more} more"] if more > 1 else found


def _judged(
    newest: Entry,
    names: set[str],
    of_the_setup: Sequence[Entry],
    before: Sequence[Entry],
    read: Callable[[Path], Run],
) -> Sequence[verdicts.Judgement]:
    """Returns the judgements of those rows of `newest`, as that run would have given them.

    So only the runs `before` it count. Those `of_the_setup` are the rows' history.
    """
    whole = read(newest.path)
    rows = tuple(row for row in whole.rows if row.name in names)
    run = replace(whole, rows=rows)
    earlier = [entry for entry in of_the_setup if names & entry.points.keys()]
    saved = [entry for entry in before if entry.run.is_baseline and names & entry.points.keys()]
    green = [e for e in earlier if not (e.run.is_baseline or e.run.red)][-HISTORY_KEPT:]
    runs = [read(entry.path) for entry in (*saved, *green)]
    if earlier and not saved:
        runs.append(replace(read(earlier[0].path), kind="baseline"))
    references = Baselines(runs, run).references(rows)
    if run.is_baseline:  # Saving it accepted its work.
        references = {n: dataclasses.replace(r, other_work=()) for n, r in references.items()}
    return conclude(run, references).judgements


def _trend(
    judgement: verdicts.Judgement,
    of_the_setup: Sequence[Entry],
    before: Sequence[Entry],
    reds: Container[tuple[Entry, str]],
) -> Trend:
    row = judgement.row
    stored = judgement.reference.timed or judgement.reference.portable
    entries = [
        entry
        for entry in of_the_setup
        if (point := entry.points.get(row.name)) and not work.changes(point.row, row)
    ]
    baseline = next((each for each in before if stored and each.path == stored.run.path), None)
    was_red = [(entry, row.name) in reds for entry in entries]
    trend = Trend(judgement, entries, baseline, None, was_red)
    if moved := _largest_move(judgement):
        return dataclasses.replace(trend, since=_since(trend.points, moved))
    return trend


def _largest_move(judgement: verdicts.Judgement) -> Outcome | None:
    if judgement.verdict not in (Verdict.REGRESSED, Verdict.IMPROVED):
        return None
    moved = (each for each in judgement.outcomes if each.verdict is judgement.verdict)
    return max(moved, key=_size, default=None)


def _size(outcome: Outcome) -> float:
    # From no request to six is not an endless factor.
    few = 0 if outcome.figure.unit == "s" else 10
    return _distance(outcome.old + few, outcome.new + few)


def _since(points: Sequence[Point], outcome: Outcome) -> int:
    """Returns the first of the latest runs that are all nearer the new figure than the old."""
    first = len(points) - 1
    for index in reversed(range(first)):
        point = points[index]
        value = point.time if outcome.figure is TIME else point.figures.get(outcome.figure.name)
        if value is None:
            continue
        if _distance(value, outcome.old) < _distance(value, outcome.new):
            break
        first = index
    return first


def _distance(one: float, other: float) -> float:
    return abs(math.log((abs(one) + 1e-9) / (abs(other) + 1e-9)))
