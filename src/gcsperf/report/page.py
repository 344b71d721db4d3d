"""The HTML report. Jinja2 escapes the text, and page.js draws the charts with Plotly."""

import importlib.util
import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from gcsperf.gate import counts
from gcsperf.gate.findings import WORST_FIRST, Verdict
from gcsperf.report import terminal, trends, units
from gcsperf.report.history import Entry, History
from gcsperf.report.trends import Setup, Trend
from gcsperf.results.record import Row
from gcsperf.store.kinds import KINDS

# A title, and the words that tell a pair's two rows apart.
PAIRS = (
    ("Dataflux beside gcsfs", ("[dataflux-", "[gcsfs-"), ("Dataflux", "gcsfs")),
    ("Sync beside async", ("-sync]", "-async]"), ("sync", "async")),
)
OPEN_AT_FIRST = 3


def render(history: History) -> str:
    setups = trends.setups(history)
    tally = Counter(trend.judgement.verdict for setup in setups for trend in setup.trends)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template("page.html").render(
        tally={verdict: tally[verdict] for verdict in WORST_FIRST if tally[verdict]},
        headline=_headline(tally),
        span=_span(history.entries),
        unreadable=history.unreadable,
        setups=[_setup(setup) for setup in setups],
        plotly=_plotly(),
    )


def _plotly() -> str:
    spec = importlib.util.find_spec("plotly")  # Its Python side is slow to import, and not needed.
    assert spec is not None
    return (Path(str(spec.origin)).parent / "package_data/plotly.min.js").read_text("utf-8")


def _headline(tally: Counter[Verdict]) -> str:
    if worse := tally[Verdict.REGRESSED]:
        return f"{worse} of {tally.total()} rows regressed"
    return "No row regressed" if tally.total() > tally[Verdict.NEW] else "Nothing to compare yet"


def _span(entries: Sequence[Entry]) -> str:
    days = dict.fromkeys(entry.date[:10] for entry in (entries[0], entries[-1]))
    return f"{len(entries):,} run{'s' * (len(entries) > 1)}, {' to '.join(days)}"


def _setup(setup: Setup) -> dict[str, Any]:
    entries, newest = setup.entries, setup.entries[-1]
    profile, machine = dict(newest.run.profile), newest.run.machine
    words = [str(profile.pop(key)) for key in ("backend", "size") if key in profile]
    profile = {
        name: value for name, value in profile.items() if name not in ("layers", "accelerator")
    }
    facts = [machine.get("cpu"), machine.get("cores") and f"{machine['cores']} cores"]
    facts += [
        machine.get("accelerators") and f"{machine['accelerators']} x {machine.get('accelerator')}"
    ]
    facts += [f"{name} {value}" for name, value in profile.items()]
    steps = [[], *(trends.changes(*pair) for pair in itertools.pairwise(entries))]
    places = {entry.path: place for place, entry in enumerate(entries)}
    is_explained = any(trend.judgement.verdict is Verdict.REGRESSED for trend in setup.trends)
    return {
        "title": ", ".join(words) or "pytest-benchmark",
        "facts": " · ".join(map(str, filter(None, [*facts, _span(entries)]))),
        "is_red": newest.run.is_red and not is_explained,
        "runs": [
            {"name": entry.name, "date": entry.date[:16].replace("T", " "), "changes": step}
            for entry, step in zip(entries, steps, strict=True)
        ],
        "rows": [_row(trend, places, newest, n) for n, trend in enumerate(setup.trends)],
        "pairs": list(filter(None, (_pairs(setup.trends, *pair) for pair in PAIRS))),
    }


def _row(trend: Trend, places: dict[Path, int], newest: Entry, position: int) -> dict[str, Any]:
    judgement, points = trend.judgement, trend.points
    row, reference = judgement.row, judgement.reference
    time, _, requests, change, _ = terminal.cells(judgement)
    usual = trend.baseline.points[row.name] if trend.baseline else None
    before = reference.counts.row if reference.counts else None
    chart = {
        "at": [places[entry.path] for entry in trend.entries],
        **{key: [_short(getattr(p, key)) for p in points] for key in ("time", "low", "high")},
        "requests": [_requests(point.figures) for point in points],
        "baseline": usual
        and {
            "band": [usual.low, usual.time, usual.high] if reference.timings else None,
            "requests": _requests(usual.figures),
        },
        "ranks": [reference.timings.row.rank_times if reference.timings else [], row.rank_times],
        "reads": [_mean_read(before), _mean_read(row)],
    }
    return {
        "name": row.short_name,
        "file": row.file,
        "verdict": judgement.verdict,
        "time": time,
        "requests": requests,
        "change": change,
        "is_open": judgement.verdict is Verdict.REGRESSED and position < OPEN_AT_FIRST,
        "since": _since(trend),
        "reasons": terminal.reasons(judgement),
        "notes": _notes(trend, newest),
        "chart": chart,
    }


def _since(trend: Trend) -> str:
    if trend.since is None:
        return ""
    first = trend.entries[trend.since]
    previous = trend.entries[trend.since - 1] if trend.since else trend.baseline
    changed = ", ".join(trends.changes(previous, first) if previous else ())
    commits = [
        str((e.run.stock["commit_info"] or {}).get("id"))[:8] for e in (previous or first, first)
    ]
    if not changed and commits[0] != commits[1]:
        changed = f"commit {commits[0]} -> {commits[1]}"
    return f"Since {first.name} ({first.date[:10]}): {changed or 'no version changed'}"


def _notes(trend: Trend, newest: Entry) -> list[str]:
    last, baseline = trend.entries[-1], trend.baseline
    notes = [f"Shown: {last.name}"]
    if baseline:
        kind = "the baseline" if baseline.run.is_baseline else "the oldest run (none is a baseline)"
        notes = [f"Shown: {last.name}, against {kind} {baseline.name}"]
    notes += ["the newest run does not have this row"] * (last is not newest)
    notes += ["this run is now the baseline"] * last.run.is_baseline
    notes += filter(None, [trend.judgement.reference.why_not])
    if (device := trend.judgement.row.device) not in ("", "cpu"):
        notes.append(f"on {device}")
    return notes


def _short(value: float) -> float:
    return float(f"{value:.4g}")


def _requests(figures: dict[str, float]) -> float | None:
    return sum(figures.get(kind, 0) for kind in KINDS) if "download" in figures else None


def _mean_read(row: Row | None) -> dict[str, Any] | None:
    typical = counts.typical(row.counts) if row else {}
    if not (typical.get("download") and typical.get("bytes_down")):
        return None
    size = typical["bytes_down"] / typical["download"]
    return {"size": size, "text": f"{typical['download']:,} x {units.size(size)}"}


def _pairs(
    all_trends: Sequence[Trend], title: str, words: tuple[str, str], names: tuple[str, str]
) -> dict[str, Any] | None:
    rows = {trend.judgement.row.name: trend.judgement.row for trend in all_trends}
    found = []
    for name, row in sorted(rows.items()):
        if words[0] in name and (other := rows.get(name.replace(*words))):
            times = [each.stats["median"] for each in (row, other)]
            marker = "".join(c for c in words[0] if c in "[]")
            workload = Path(row.file).stem.removeprefix("test_").partition("_")[0]
            label = f"{workload} {row.short_name.replace(words[0], marker).removeprefix('test_')}"
            found.append({"label": label, "times": times, "texts": list(map(units.seconds, times))})
    return {"title": title, "names": names, "rows": found} if found else None
