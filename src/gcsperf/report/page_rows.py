"""What the HTML report shows of one row."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gcsperf.base import units
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.results.run import commit_change
from gcsperf.report import (
    charts,
    functions,
    reasons,
    table,
    traces,
    trends,
)
from gcsperf.report.history import Entry
from gcsperf.report.trends import Trend

ACCEPTED = "accepted"


def verdict_of(trend: Trend) -> str:
    """Returns a row's verdict. A row that has been saved as the baseline is not red any more."""
    verdict = trend.judgement.verdict
    is_saved = verdict in (Verdict.REGRESSED, Verdict.UNJUDGED) and not trend.is_red
    return ACCEPTED if is_saved else verdict


def of(trend: Trend, places: dict[Path, int], newest: Entry) -> dict[str, Any]:
    judgement = trend.judgement
    row = trend.judgement.row
    cells = table.cells(judgement, trend.entries[-1].run)
    stored = judgement.reference.portable
    has_moved = judgement.verdict is not Verdict.UNCHANGED
    return {
        "name": row.short_name,
        "file": row.file,
        "verdict": verdict_of(trend),
        "time": cells["time"],
        "modelled": cells["modelled"],
        "requests": cells["requests"],
        "change": cells[table.CHANGE] or cells[table.BASIS],
        "is_red": trend.is_red,
        "findings": _findings(trend),
        "since": _since(trend),
        "reasons": reasons.in_full(judgement),
        "notes": _notes(trend, newest),
        "chart": charts.of_row(trend, places),
        "change_points": list(_change_points(trend)),
        "before": stored.row.trace if stored and has_moved else None,
        "now": row.trace,
        "functions": functions.pictures(judgement, trend.entries[-1].run),
    }


def _findings(trend: Trend) -> list[str]:
    """Returns the finding that is stored with a row, and its fix.

    A regressed row has none, since its fix is to undo its cause.
    """
    shape = trend.judgement.row.trace
    if not shape or trend.judgement.verdict is Verdict.REGRESSED:
        return []
    # The trace is of one round, and a row's time is of them all. A share holds beside either.
    lines = []
    for finding in shape.findings:
        where = finding.place or traces.NO_SITE
        share = f"{finding.cost / shape.seconds:.0%}" if shape.seconds else "all"
        cost = f"{share} of" if finding.is_priced else f"about {share} on top of"
        lines.append(f"{finding.pattern} at {where}: {cost} its slowest round")
        lines += [f"fix: {finding.fix}"] if finding.fix else []
    return lines


def _since(trend: Trend) -> str:
    """Returns a line on the run at which a row moved, and on what changed in that run."""
    if trend.since is None:
        return ""
    first = trend.entries[trend.since]
    previous = trend.entries[trend.since - 1] if trend.since else trend.baseline
    steps = (
        [*trends.changes(previous, first), *commit_change(previous.run, first.run)]
        if previous
        else []
    )
    changed = ", ".join(steps)
    return (
        f"Since {first.name} ({first.run.date[:10]}): {changed or 'no version or commit changed'}"
    )


def _change_points(trend: Trend) -> Iterator[str]:
    for figure, points in trend.change_points.items():
        for point in points:
            old = trend.entries[point.last_before]
            new = trend.entries[point.first_after]
            changed = trends.changes(old, new) + commit_change(old.run, new.run)
            yield (
                f"Change point at {new.name} ({new.run.date[:10]}): {figure.title} "
                f"{units.seconds(point.before)} -> {units.seconds(point.after)}, "
                f"{units.change(point.after / point.before)}; "
                f"{', '.join(changed) or 'no version or commit changed'}"
            )


def _notes(trend: Trend, newest: Entry) -> list[str]:
    last = trend.entries[-1]
    baseline = trend.baseline
    notes = [f"Shown: {last.name}"]
    if baseline:
        kind = "the baseline" if baseline.run.is_baseline else "the oldest run (none is a baseline)"
        notes = [f"Shown: {last.name}, against {kind} {baseline.name}"]
    if last is not newest:
        notes.append("the newest run does not have this row")
    if last.run.is_baseline:
        notes.append("this run is now the baseline")
    notes += filter(None, [trend.judgement.reference.why_untimed])
    if (device := trend.judgement.row.device) not in ("", "cpu"):
        notes.append(f"on {device}")
    return notes
