"""The table of rows: its cells, which the terminal, Markdown and HTML share, and its layout."""

from gcsperf.base import units
from gcsperf.declarations.figure import Figure
from gcsperf.gate import row_times
from gcsperf.gate.conclusion import Conclusion
from gcsperf.gate.outcomes import WORST_FIRST, Verdict
from gcsperf.gate.results.record import Row
from gcsperf.gate.results.run import Run
from gcsperf.gate.verdicts import Judgement
from gcsperf.measure.figures import growth, modelled
from gcsperf.report.text import layout
from gcsperf.service import counting

MOST_TESTS = 20
WASTEFUL = 1.3  # Bytes moved, over useful bytes.
CHANGE = "change (interval)"
VERDICT = "verdict"
BASIS = "rests on"
WORDS = (CHANGE, VERDICT, BASIS)


def cells(judgement: Judgement, run: Run) -> dict[str, str]:
    """Returns a row's cells by heading. A figure that the row does not have is left empty."""
    row = judgement.row
    time = row.stats.get("median") if row.trials or row.is_plain else None
    # The pass counts bytecodes, which slows Python too much for an estimate.
    estimate = None if row.portable.is_only_the_pass else row_times.estimate(row)
    computed = row_times.counted_time(row) if estimate is None else None
    counts = row.typical_counts
    moved = counts.get("bytes_up", 0) + counts.get("bytes_down", 0)
    waste = moved / row.payload if row.payload else 0
    found = {
        "time": units.seconds(time) if time else "",
        "MB/s": f"{row.payload / time / 1e6:.0f}" if row.payload and time else "",
        CHANGE: _change(judgement),
        "modelled": _typical(row, modelled.TIME),
        "estimated": "" if estimate is None else units.value(estimate, "s"),
        "predicted": _typical(row, growth.TIME),
        "computing": "" if computed is None else units.value(computed, "s"),
        "serial": _typical(row, modelled.SERIAL_REQUESTS),
        "requests": "" if (total := requests(row)) is None else f"{total:.0f}",
        "moved": f"{waste:.1f}x" if waste >= WASTEFUL else "",
        **{figure.title: _typical(row, figure) for figure in run.figures},
    }
    if judgement.is_missing:
        found = dict.fromkeys(found, "")
    is_red = judgement.verdict in (Verdict.REGRESSED, Verdict.UNJUDGED)
    verdict = judgement.verdict.upper() if is_red else judgement.verdict
    return found | {VERDICT: verdict, BASIS: _basis(judgement)}


def _typical(row: Row, figure: Figure) -> str:
    return "" if (value := row.typical(figure)) is None else units.value(value, figure.unit)


def _basis(judgement: Judgement) -> str:
    """Returns the figures that decided a verdict, or for `unchanged` the groups compared."""
    verdict = judgement.verdict
    outcomes = judgement.outcomes
    if verdict is not Verdict.UNCHANGED:
        titles = [outcome.figure.title for outcome in outcomes if outcome.verdict is verdict]
        titles += ["--benchmark-compare-fail" for _ in judgement.failed_checks[:1]]
        return ", ".join(titles[:2]) + (f" and {len(titles) - 2} more" if titles[2:] else "")
    return ", ".join(dict.fromkeys(each.figure.group or each.figure.title for each in outcomes))


def requests(row: Row) -> float | None:
    typical = row.typical_counts
    return counting.requests(typical) if typical else None


def _change(judgement: Judgement) -> str:
    time = judgement.time
    if time is None or time.ratio is None or time.interval is None:
        return ""
    low, high = map(units.change, time.interval)
    return f"{units.change(time.ratio)} ({low}, {high})"


def shown(conclusion: Conclusion) -> list[Judgement]:
    """Returns the rows to show. Of many ordinary tests those are only the first few that moved."""
    judgements = [each for each in conclusion.judgements if not _is_quietly_zeros(each)]
    tests = [each for each in judgements if each.row.is_ordinary_test]
    if len(tests) <= MOST_TESTS:
        return list(judgements)
    quiet = (Verdict.UNCHANGED, Verdict.NEW, Verdict.MISSING)
    moved = (each for each in tests if each.verdict not in quiet)
    worst = sorted(moved, key=lambda each: WORST_FIRST.index(each.verdict))[:MOST_TESTS]
    return [each for each in judgements if not each.row.is_ordinary_test] + worst


def _is_quietly_zeros(judgement: Judgement) -> bool:
    return judgement.row.is_all_zeros and judgement.verdict in (Verdict.UNCHANGED, Verdict.NEW)


def left_out(conclusion: Conclusion) -> list[str]:
    """Returns a line for each kind of row that the table leaves out."""
    zeros = sum(map(_is_quietly_zeros, conclusion.judgements))
    others = len(conclusion.judgements) - len(shown(conclusion)) - zeros
    lines = {
        f"{others:,} rows of ordinary tests are left out of the table": others,
        f"{zeros:,} row(s) have no request and no wait; their computing is not gated": zeros,
    }
    return [line for line, count in lines.items() if count]


def headings(conclusion: Conclusion) -> list[str]:
    """Returns the headings that some row has something under."""
    rows = [cells(judgement, conclusion.run) for judgement in shown(conclusion)]
    used = [name for name in next(iter(rows), ()) if any(row[name] for row in rows)]
    return [name for name in used if conclusion.is_compared or name != VERDICT]


def lines(conclusion: Conclusion) -> list[str]:
    columns = headings(conclusion)
    hosts = conclusion.run.machine.get("hosts")
    rows = [["row", *columns]]
    file = ""
    for judgement in sorted(shown(conclusion), key=lambda judgement: judgement.row.file):
        row = judgement.row
        found = cells(judgement, conclusion.run)
        if file != (file := row.file):
            rows.append([file])
        rows.append([f" {row.short_name}", *(found[name] for name in columns)])
        if isinstance(hosts, int) and hosts > 1 and row.rank_times and not judgement.is_missing:
            rows.append([f"   {_slowest_rank(row, hosts)}"])
    numeric = [place for place, name in enumerate(columns, 1) if name not in WORDS]
    return (layout(rows, numeric) if rows[1:] else []) + left_out(conclusion)


def _slowest_rank(row: Row, hosts: int) -> str:
    times = row.rank_times
    rank = times.index(max(times))
    host = f" on host {rank * hosts // len(times)}" if hosts > 1 else ""
    slowest = units.seconds(max(times))
    fastest = units.seconds(min(times))
    return f"slowest: rank {rank}{host}, {slowest}; the fastest took {fastest}"
