"""Builds the data that page.js draws for a row: each gated figure's history, and rank times."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gcsperf.base import units
from gcsperf.gate import verdicts
from gcsperf.gate.constants import DEFAULT_THRESHOLD
from gcsperf.gate.outcomes import Verdict, worsening
from gcsperf.gate.results.record import Row
from gcsperf.measure import figures
from gcsperf.measure.figures import modelled
from gcsperf.report.trends import Trend
from gcsperf.service.request import KINDS


def of_row(trend: Trend, places: dict[Path, int]) -> dict[str, Any]:
    """Returns the chart data of one row. `places` gives each run's position on the x axis."""
    judgement = trend.judgement
    points = trend.points
    run = trend.entries[-1].run
    row = judgement.row
    reference = judgement.reference
    usual = trend.baseline.points[row.name] if trend.baseline else None
    before = reference.portable.row if reference.portable else None
    moved = (f.figure for f in judgement.outcomes if f.verdict is not Verdict.UNCHANGED)
    first = dict.fromkeys((modelled.TIME, *run.figures, *moved))
    at = [places[entry.path] for entry in trend.entries]
    marks = {
        figure.name: [at[point.first_after] for point in found]
        for figure, found in trend.change_points.items()
    }
    return {
        "at": at,
        "reds": list(_reds(trend)),
        **{key: [_short(getattr(p, key)) for p in points] for key in ("time", "low", "high")},
        "marks": marks[figures.TIME.name],
        "requests": [_requests(point.figures) for point in points],
        "baseline": usual
        and {
            "band": [usual.low, usual.time, usual.high] if reference.timed else None,
            "requests": _requests(usual.figures),
        },
        "ranks": [reference.timed.row.rank_times if reference.timed else [], row.rank_times],
        "figures": [
            {
                "title": figure.title.capitalize(),
                "unit": f" {figure.unit}".rstrip(),
                "values": [point.figures.get(figure.name) for point in points],
                "baseline": usual and usual.figures.get(figure.name),
                "marks": marks.get(figure.name, []),
                "is_first": figure in first,
            }
            for figure in dict.fromkeys((*first, *verdicts.figures_of(run)))
            if figure is not figures.TIME and any(p.figures.get(figure.name) for p in points)
        ],
        # For a row with a trace, the page shows the distribution of read sizes instead.
        "reads": [] if row.trace else list(map(_reads, (before, row))),
    }


def _reds(trend: Trend) -> Iterator[bool]:
    """Yields for each run whether it went red with this row worse than its baseline then."""
    usual = trend.points[0]
    for entry, point in zip(trend.entries, trend.points, strict=True):
        usual = point if entry.run.is_baseline else usual
        is_slower = point.time and usual.time and point.time > (1 + DEFAULT_THRESHOLD) * usual.time
        pairs = (
            (figure, usual.figures[figure.name], point.figures[figure.name])
            for figure in verdicts.figures_of(entry.run)
            if figure.name in usual.figures and figure.name in point.figures
        )
        is_worse = any(
            worsening(figure, new - old) > figure.tolerance.around(old)
            for figure, old, new in pairs
        )
        yield entry.run.red and bool(is_slower or is_worse)


def _short(value: float | None) -> float | None:
    """Returns the value rounded to four significant digits."""
    return value and float(f"{value:.4g}")


def _requests(counts: dict[str, float]) -> float | None:
    return sum(counts.get(kind, 0) for kind in KINDS) if "download" in counts else None


def _reads(row: Row | None) -> dict[str, Any] | None:
    typical = row.typical_counts if row else {}
    if not (typical.get("download") and typical.get("bytes_down")):
        return None
    count = typical["download"]
    return {"count": count, "text": f"{count:,} x {units.size(typical['bytes_down'] / count)}"}
