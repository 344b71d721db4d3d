"""Builds the HTML report, which says what is red now, why, and since when.

Jinja2 escapes the text, and page.js draws the charts with Plotly.
"""

import importlib.util
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gcsperf.declarations.workload import Workload
from gcsperf.gate.outcomes import WORST_FIRST, Verdict
from gcsperf.gate.results.record import Row
from gcsperf.report import (
    change_points,
    page_rows,
    side_by_side,
    templates,
    trends,
)
from gcsperf.report.history import Entry, History
from gcsperf.report.trends import Setup, Trend

MOST_ACCEPTED = 5
_IN_THE_TITLE = ("backend", "size")


def render(history: History, workloads: Mapping[str, Workload]) -> str:
    setups = trends.setups(history)
    titles = _titles(setups)
    every = [(n, trend) for n, setup in enumerate(setups) for trend in setup.trends]
    tally = Counter(page_rows.verdict_of(trend) for _, trend in every)
    places = [{entry.path: place for place, entry in enumerate(each.entries)} for each in setups]

    def row(setup: int, trend: Trend) -> dict[str, Any]:
        found: dict[str, Any] = page_rows.of(trend, places[setup], setups[setup].entries[-1]) | {
            "setup": setup
        }
        if trend.is_red and setups[1:]:
            found["file"] += f" · {titles[setup]}"
        return found

    red = sorted((pair for pair in every if pair[1].is_red), key=lambda pair: pair[1].sort_key)
    red.sort(key=lambda pair: pair[1].red_since, reverse=True)
    unexplained = [
        f"{title}: the newest run went red; a test broke, or it was interrupted. See its log."
        for title, setup in zip(titles, setups, strict=True)
        if setup.entries[-1].run.broken or setup.entries[-1].run.is_cut_short
    ]
    return templates.render(
        "page.html",
        tally={name: tally[name] for name in (*WORST_FIRST, page_rows.ACCEPTED) if tally[name]},
        headline=_headline(tally),
        span=_span(history.entries),
        warnings=[*unexplained, *(f"Left out: {problem}" for problem in history.unreadable)],
        red=[row(*pair) for pair in red],
        runs=[_runs(setup.entries) for setup in setups],
        setups=[
            {
                "title": titles[number],
                "facts": _facts(setup),
                "accepted": _accepted(setup.entries),
                "rows": [row(number, trend) for trend in _calm(setup.trends)],
                "side_by_side": side_by_side.pictures(
                    [t.judgement.row for t in setup.trends], workloads
                ),
            }
            for number, setup in enumerate(setups)
        ],
        has_change_points=change_points.IS_AVAILABLE,
        plotly=_plotly(),
    )


def _calm(every: Sequence[Trend]) -> list[Trend]:
    """Returns the rows that are not red. Of one verdict, the costliest finding comes first."""

    def order(trend: Trend) -> tuple[object, ...]:
        trace = trend.judgement.row.trace
        return *trend.sort_key, -trace.findings[0].cost if trace and trace.findings else 0

    return sorted((trend for trend in every if not trend.is_red), key=order)


def _plotly() -> str:
    """Returns Plotly's JavaScript, or an empty string in the light install, which lacks it."""
    # Plotly's Python package is slow to import, and only its script is needed.
    spec = importlib.util.find_spec("plotly")
    if spec is None:
        return ""
    return (Path(str(spec.origin)).parent / "package_data/plotly.min.js").read_text("utf-8")


def _headline(tally: Counter[str]) -> str:
    if worse := tally[Verdict.REGRESSED]:
        return f"{worse} of {tally.total()} rows regressed"
    if unjudged := tally[Verdict.UNJUDGED]:
        return f"{unjudged} of {tally.total()} rows could not be judged"
    return (
        "No row regressed" if tally.total() > tally[Verdict.NEW] else "One run of each row so far"
    )


def _span(entries: Sequence[Entry]) -> str:
    """Returns the number of runs and their range of dates, in words."""
    days = dict.fromkeys(entry.run.date[:10] for entry in (entries[0], entries[-1]))
    return f"{len(entries):,} run{'s' if entries[1:] else ''}, {' to '.join(days)}"


def _titles(setups: Sequence[Setup]) -> list[str]:
    """Returns a title for each setup, with the options that tell it from those of its kind."""

    def kind_of(setup: Setup) -> list[str]:
        return [str(setup.options[name]) for name in _IN_THE_TITLE if name in setup.options]

    titles = []
    for setup in setups:
        alike = [other.options for other in setups if kind_of(other) == kind_of(setup)]
        own = (
            f"{name} {value}"
            for name, value in setup.options.items()
            if any(options.get(name) != value for options in alike)
        )
        titles.append(", ".join([*kind_of(setup), *own]) or "pytest-benchmark")
    return titles


def _facts(setup: Setup) -> str:
    """Returns a line on a setup's options, and on the machine of its newest run."""
    machine = setup.entries[-1].run.machine
    left_out = (*_IN_THE_TITLE, "accelerator", "device")
    options = {name: value for name, value in setup.options.items() if name not in left_out}
    options |= _as_the_rows_ran([trend.judgement.row for trend in setup.trends])
    facts = [
        machine.get("cpu"),
        machine.get("cores") and f"{machine['cores']} cores",
        machine.get("accelerators") and f"{machine['accelerators']} x {machine.get('accelerator')}",
        *(f"{name} {value}" for name, value in options.items() if value),
        _span(setup.entries),
    ]
    return " · ".join(map(str, filter(None, facts)))


def _accepted(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Returns the newest baselines that changed something, each with its reason."""
    return [
        {"name": each.name, "date": each.run.date[:10], "reason": each.run.reason, "moves": moves}
        for each in reversed(entries)
        if (moves := each.run.changes)
    ][:MOST_ACCEPTED]


def _runs(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Returns what a chart's horizontal axis says of each run."""
    steps = [[], *(trends.changes(*pair) for pair in itertools.pairwise(entries))]
    return [
        {
            "name": entry.name,
            "date": entry.run.date[:16].replace("T", " "),
            "changes": step,
            "commit": entry.run.commit,
        }
        for entry, step in zip(entries, steps, strict=True)
    ]


def _as_the_rows_ran(rows: Sequence[Row]) -> dict[str, str]:
    """Returns the networks and the numbers of ranks that the rows really used.

    A run's options would not do, because a test does not have to use them.
    """
    networks = {f"{row.portable.network} (modelled)" for row in rows if row.portable.is_clocked}
    networks |= {str(row.work["network"]) for row in rows if row.trials and "network" in row.work}
    ranks = sorted({row.work["ranks"] for row in rows if isinstance(row.work.get("ranks"), int)})
    return {"network": " and ".join(sorted(networks)), "ranks": " and ".join(map(str, ranks))}
