"""Builds the data that page.js draws for a row: each gated figure's history, and rank times."""

from pathlib import Path
from typing import Any

from gcsperf.gate import verdicts
from gcsperf.measure import figures
from gcsperf.measure.figures import modelled
from gcsperf.report import reasons
from gcsperf.report.trends import Trend
from gcsperf.service import counting

MOST_AT_FIRST = 2  # The figures that have moved and are drawn at once. The others are a click away.


def of_row(trend: Trend, places: dict[Path, int]) -> dict[str, Any]:
    """Returns the chart data of one row. `places` gives each run's position on the x axis."""
    judgement = trend.judgement
    points = trend.points
    run = trend.entries[-1].run
    row = judgement.row
    reference = judgement.reference
    usual = trend.baseline.points[row.name] if trend.baseline else None
    moved = [each.figure for each in reasons.moved(judgement)[:MOST_AT_FIRST]]
    first = dict.fromkeys((modelled.TIME, *run.figures, *moved))
    at = [places[entry.path] for entry in trend.entries]
    marks = {
        figure.name: [at[point.first_after] for point in found]
        for figure, found in trend.change_points.items()
    }
    return {
        "at": at,
        "reds": trend.reds,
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
    }


def _short(value: float | None) -> float | None:
    """Returns the value rounded to four significant digits."""
    return value and float(f"{value:.4g}")


def _requests(counts: dict[str, float]) -> float | None:
    return counting.requests(counts) if "download" in counts else None
