"""From a history to what a reader wants of each row: its verdict, and since when."""

import functools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gcsperf.gate import verdicts
from gcsperf.gate.findings import WORST_FIRST, Finding, Verdict
from gcsperf.gate.references import HISTORY_KEPT, Baselines, Reference
from gcsperf.report.history import Entry, History, Point
from gcsperf.results import identity, reading
from gcsperf.results.record import Row, Run


@dataclass(frozen=True)
class Trend:
    judgement: verdicts.Judgement
    entries: list[Entry]
    """The runs that have this row, with the work that it has now."""
    baseline: Entry | None
    since: int | None
    """For a row that has moved: which of `entries` it moved at."""

    @property
    def points(self) -> list[Point]:
        return [entry.points[self.judgement.row.name] for entry in self.entries]

    @property
    def rank(self) -> tuple[int, float]:
        """Worst news first."""
        moved = _largest_move(self.judgement)
        return WORST_FIRST.index(self.judgement.verdict), -_size(moved) if moved else 0


@dataclass(frozen=True)
class Setup:
    """The runs of one machine with one set of options, whose times can stand on one axis."""

    entries: list[Entry]
    trends: list[Trend]


def setups(history: History) -> list[Setup]:
    groups: dict[str, list[Entry]] = defaultdict(list)
    for entry in history.entries:
        if entry.points:
            name = json.dumps([entry.run.machine, entry.run.profile], sort_keys=True)
            groups[name].append(entry)
    read = functools.lru_cache(2 * HISTORY_KEPT)(reading.read)
    found = []
    for entries in groups.values():
        names = dict.fromkeys(name for entry in reversed(entries) for name in entry.points)
        trends = (_trend(name, entries, history.entries, read) for name in names)
        found.append(Setup(entries, sorted(filter(None, trends), key=lambda trend: trend.rank)))
    found.sort(key=lambda setup: setup.entries[-1].date, reverse=True)
    calm = WORST_FIRST.index(Verdict.IMPROVED)
    return sorted(found, key=lambda setup: min([calm, *(t.rank[0] for t in setup.trends)]))


def changes(old: Entry, new: Entry) -> list[str]:
    before, after = ({**entry.run.versions, **entry.run.variables} for entry in (old, new))
    return identity.differences(before, after)


def _trend(
    name: str, setup: Sequence[Entry], everything: Sequence[Entry], read: Callable[[Path], Run]
) -> Trend | None:
    entries = [entry for entry in setup if name in entry.points]
    newest = entries[-1]
    if any(name in entry.run.retired and entry.date > newest.date for entry in setup):
        return None

    def is_alike(entry: Entry) -> bool:
        return name in entry.points and entry.points[name].work == newest.points[name].work

    def row_of(entry: Entry) -> Row:
        return next(row for row in read(entry.path).rows if row.name == name)

    entries = list(filter(is_alike, entries))
    # The two that the gate would take: the newest for counts, and this machine's for timings.
    saved = [e for e in everything if e.run.is_baseline and e is not newest and is_alike(e)]
    timed = [e for e in saved if e.run.has_timings and e.run.machine == newest.run.machine]
    chosen = [*timed[-1:], *saved[-1:]] or entries[:-1][:1]
    row, reference = row_of(newest), Reference()
    if chosen:
        use_timings = newest.run.has_timings
        runs = [read(entry.path) for entry in chosen]
        found = Baselines(runs, newest.run.machine, True, use_timings).reference(row)
        green = [e for e in entries[:-1] if not (e.run.is_baseline or e.run.is_red)]
        earlier = tuple(map(row_of, green[-HISTORY_KEPT:]))
        reference = Reference(found.counts, found.timings, earlier, found.why_not)
    judgement = verdicts.judge(row, reference, len(newest.points))
    moved = _largest_move(judgement)
    since = _since([entry.points[name] for entry in entries], moved) if moved else None
    return Trend(judgement, entries, chosen[0] if chosen else None, since)


def _largest_move(judgement: verdicts.Judgement) -> Finding | None:
    if judgement.verdict not in (Verdict.REGRESSED, Verdict.IMPROVED):
        return None
    return max((f for f in judgement.findings if f.verdict is judgement.verdict), key=_size)


def _size(finding: Finding) -> float:
    few = 0 if finding.figure == "time" else 10  # From no request to six is not an endless factor.
    return _distance(finding.old + few, finding.new + few)


def _since(points: Sequence[Point], finding: Finding) -> int:
    """The first of the latest runs that are all nearer the new figure than the old."""
    for index in reversed(range(len(points) - 1)):
        point = points[index]
        value = point.time if finding.figure == "time" else point.figures.get(finding.figure, 0)
        if _distance(value, finding.old) < _distance(value, finding.new):
            return index + 1
    return 0


def _distance(one: float, other: float) -> float:
    return abs(math.log((one + 1e-9) / (other + 1e-9)))
