"""What a reader should know of a run, though it changes no verdict."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from gcsperf.gate import verdicts
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.rules import timed
from gcsperf.gate.verdicts import Judgement
from gcsperf.results.record import Row, Run

SAVE = "--benchmark-save=NAME"
CPU_GROWTH = 3  # Machines differ by less, once the probe is allowed for.
LEAST_CPU_GROWTH = 0.2  # Seconds.


def of_comparison(run: Run, judgements: Sequence[Judgement]) -> Iterator[str]:
    compared = [judgement for judgement in judgements if judgement.outcomes]
    for why, rows in Counter(judgement.reference.why_untimed for judgement in judgements).items():
        if why:
            yield f"{rows} row(s) not compared on timings: {why}"
    if weak := [j.time for j in compared if j.time and _has_a_plain_side(j)]:
        yield f"{len(weak)} plain row(s) have {max(outcome.caveat for outcome in weak)}"
    for lack, rows in Counter(_lack(run, judgement) for judgement in compared).items():
        if lack:
            yield f"{rows} row(s) not compared on {lack}"
    for judgement in compared:
        if growth := _cpu_growth(run, judgement):
            yield f"{judgement.row.name} used {growth:.1f} times its baseline's CPU time"
    if all(judgement.reference.took_turns for judgement in judgements):
        return  # The sides took turns, and there is no baseline to save.
    if any(judgement.verdict is Verdict.IMPROVED for judgement in judgements):
        yield "save a new baseline for the improved rows: a stale one hides the next regression"
    if run.timings and any(not judgement.time for judgement in compared):
        yield f"to gate wall time on this machine too, run once with {SAVE}"


def _has_a_plain_side(judgement: Judgement) -> bool:
    stored = judgement.reference.timed
    return judgement.row.is_plain or bool(stored and stored.row.is_plain)


def _lack(run: Run, judgement: Judgement) -> str:
    """The figures that the row has, and that went unjudged."""
    row, stored = judgement.row, judgement.reference.portable
    judged = {outcome.figure.name for outcome in judgement.outcomes}
    wanted = (f for f in verdicts.figures_of(run) if f.portable or f in run.figures)
    titles = [f.title for f in wanted if f.name not in judged and row.values(f)]
    if not titles:
        return ""
    old, new = stored.row.portable.network if stored else "", row.portable.network
    why = f"modelled the network {old}, not {new}" if old and new and old != new else "lacks them"
    return f"{', '.join(titles)}: the baseline {why}; save one with {SAVE}"


def _cpu_growth(run: Run, judgement: Judgement) -> float | None:
    """The model takes computing as free, so without timings this is the only sign of more."""
    stored = judgement.reference.portable
    if judgement.time or not (stored and stored.run.speed and run.speed):
        return None
    before, after = _cpu(stored.row), _cpu(judgement.row)
    if not before or not after or stored.run.probe != run.probe:
        return None
    before *= run.speed / stored.run.speed
    return after / before if after > max(CPU_GROWTH * before, before + LEAST_CPU_GROWTH) else None


def _cpu(row: Row) -> float | None:
    seconds = [value for trial in row.portable.trials for value in trial.cpu]
    return statistics.median(seconds) if seconds else None


def of_run(run: Run, broken: Sequence[str]) -> Iterator[str]:
    for why, rows in Counter(row.portable.unclocked for row in run.rows).items():
        if why:
            yield f"{rows} row(s) have no modelled time: {why}"
    for test in dict.fromkeys(row.test for row in run.rows if row.is_silent):
        yield f"{test} has a bucket and made no request; its client may have gone elsewhere"
    busy = [row for row in run.rows if 2 * len(timed.undisturbed(row.trials)) < len(row.trials)]
    if busy and run.timings:
        advice = "; save again when it is idle, as this baseline is slow" if run.reason else ""
        yield f"something else was using this machine during {len(busy)} row(s){advice}"
    if broken:
        yield f"{len(broken)} test(s) broke and have no row, such as {broken[0]}"
