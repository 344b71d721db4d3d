"""Says why one row has its verdict: what moved, its cause and its effect."""

import math

from gcsperf.base import units
from gcsperf.gate import trades
from gcsperf.gate.outcomes import Outcome, Verdict
from gcsperf.gate.verdicts import Judgement
from gcsperf.measure.figures import estimated, modelled
from gcsperf.report import effects, functions
from gcsperf.report.text import printable
from gcsperf.service.request import KINDS

MOST_LINES = 4  # With its heading, and a line on the rows that moved alike, a red takes six.
MOST_FIGURES = 4


def in_brief(judgement: Judgement) -> list[str]:
    """Returns what moved, its cause and its effect, in at most `MOST_LINES` lines."""
    if judgement.verdict is not Verdict.REGRESSED:
        return in_full(judgement)
    figures = _figures(judgement, MOST_FIGURES)
    effect = (f"effect  {line}" for line in effect_lines(judgement))
    return ["; ".join(figures), *_cause(judgement), *effect][:MOST_LINES]


def in_full(judgement: Judgement) -> list[str]:
    """Returns all that is known of why a row has its verdict."""
    row = judgement.row
    lines = [*_figures(judgement), *_cause(judgement)]
    lines += [f"effect  {line}" for line in effect_lines(judgement)]
    if why := row.portable.why_not_alone:
        lines.append(f"judged in the pass, as it fails alone ({why})")
    return lines


def _figures(judgement: Judgement, most: int | None = None) -> list[str]:
    lines = [judgement.obstacle, _time(judgement)]
    lines += [f"--benchmark-compare-fail: {why}" for why in judgement.failed_checks]
    phrases = list(map(phrase, moved(judgement)))
    more = [f"and {len(phrases) - most} more figure(s)"] if most and phrases[most:] else []
    lines.append(", ".join([*phrases[:most], *more]))
    traded = [each for each in judgement.outcomes if each.passes_as == trades.TRADED]
    if traded := [each for each in traded if not _is_echo(each, judgement)]:
        lines.append(f"in exchange: {', '.join(map(phrase, traded))}")
    if judgement.verdict is Verdict.REGRESSED and _is_faster(judgement):
        lines.append(f"its time fell, but {', '.join(_titles_of_worse(judgement))} rose")
    return list(filter(None, lines))


def _cause(judgement: Judgement) -> list[str]:
    cause = judgement.row.cause
    if not cause or judgement.verdict is not Verdict.REGRESSED:
        return []
    first, *others = map(printable, cause.lines)
    return [f"cause   {first}", *([f"        {' and '.join(others)}"] if others else [])]


def effect_lines(judgement: Judgement) -> list[str]:
    row = judgement.row
    lines = []
    if judgement.verdict is Verdict.REGRESSED:
        if _waits_more_than_it_computes(judgement):
            lines += _where(judgement) + functions.explain(judgement)
        else:
            lines += functions.explain(judgement) + _where(judgement)
        lines += _lost_overlap(judgement)
        lines += map(printable, row.growth)
    return lines


def _waits_more_than_it_computes(judgement: Judgement) -> bool:
    """Returns whether most of the added time is waiting. More requests also compute more."""
    waiting = judgement.on(modelled.TIME)
    if not waiting or waiting.verdict is not Verdict.REGRESSED:
        return False
    whole = judgement.on(estimated.TIME)
    return not whole or 2 * (waiting.new - waiting.old) > whole.new - whole.old


def _lost_overlap(judgement: Judgement) -> list[str]:
    """Returns a line if the estimate rose, though neither the waiting nor the computing did."""
    whole, waiting = judgement.on(estimated.TIME), judgement.on(modelled.TIME)
    if not (whole and waiting and whole.verdict is Verdict.REGRESSED):
        return []
    if 2 * (waiting.new - waiting.old + whole.computing_change) > whole.new - whole.old:
        return []
    most = max(judgement.row.functions, key=lambda function: function.cpu, default=None)
    where = f", most of it at {most.call_site or most.function}" if most else ""
    return [printable(f"a lost overlap: computing no longer runs beside the waiting{where}")]


def _is_faster(judgement: Judgement) -> bool:
    times = filter(None, [judgement.time, judgement.on(modelled.TIME)])
    return {time.verdict for time in times} - {Verdict.UNCHANGED} == {Verdict.IMPROVED}


def _titles_of_worse(judgement: Judgement) -> list[str]:
    worse = (each for each in judgement.outcomes if each.verdict is Verdict.REGRESSED)
    return [outcome.figure.title for outcome in worse] or ["--benchmark-compare-fail"]


def _time(judgement: Judgement) -> str:
    time = judgement.time
    trials = judgement.row.trials
    if not time or time.verdict is Verdict.UNJUDGED:  # The obstacle has said why.
        return ""
    if not (time.ratio and time.interval):
        return phrase(time)
    low, high = map(units.change, time.interval)
    # The change is at equal machine speed, so the two measured times may tell another story.
    is_adjusted = not math.isclose(time.ratio, time.new / time.old, rel_tol=0.1)
    adjusted = " at equal machine speed" if is_adjusted else ""
    of_trials = f", {len(trials)} trials" if trials else ""
    caveat = f"; {time.caveat}" if time.caveat else ""
    return (
        f"{units.seconds(time.old)} -> {units.seconds(time.new)}   "
        f"{units.change(time.ratio)}{adjusted} ({low} to {high}{of_trials}){caveat}"
    )


def moved(judgement: Judgement) -> list[Outcome]:
    """Returns the figures that changed, but for wall time and for those that only echo another."""
    found = [each for each in judgement.outcomes if each.verdict is not Verdict.UNCHANGED]
    return [each for each in found if each is not judgement.time and not _is_echo(each, judgement)]


def _is_echo(outcome: Outcome, judgement: Judgement) -> bool:
    """Returns whether a figure of the first round, or until quiet, moved as the rounds did."""
    if outcome.figure in (modelled.UNTIL_QUIET, modelled.FIRST_ROUND_TIME):
        usual = [judgement.on(modelled.TIME)]
    elif outcome.figure in functions.OF_LATER_ROUNDS:
        later = judgement.on(functions.OF_LATER_ROUNDS[outcome.figure])
        has_moved = later and (later.verdict, later.passes_as) == (
            outcome.verdict,
            outcome.passes_as,
        )
        return bool(has_moved)
    elif outcome.figure is modelled.FIRST_ROUND_REQUESTS:
        usual = [each for each in judgement.outcomes if each.figure.name in KINDS]
    else:
        return False
    change = sum(each.new - each.old for each in usual if each)
    return math.isclose(outcome.new - outcome.old, change, rel_tol=0.05)


def _where(judgement: Judgement) -> list[str]:
    """Returns what the traces tell of a regression. They know nothing of computing or memory."""
    worse = (each for each in judgement.outcomes if each.verdict is Verdict.REGRESSED)
    if not any(each.figure.group in ("time", "model", "counts") for each in worse):
        return []
    row = judgement.row
    baseline = judgement.reference.portable
    old = baseline.row if baseline else None
    first_round = judgement.on(modelled.FIRST_ROUND_TIME)
    is_worse = first_round and first_round.verdict is Verdict.REGRESSED
    if row.first_trace and is_worse and first_round in moved(judgement):
        first = (old.first_trace or old.trace) if old else None
        return [f"in the first round, {each}" for each in effects.explain(first, row.first_trace)]
    return effects.explain(old.trace if old else None, row.trace) if row.trace else []


def phrase(outcome: Outcome) -> str:
    old, new = (units.value(each, outcome.figure.unit) for each in (outcome.old, outcome.new))
    if old == new and outcome.old != outcome.new:  # Three digits would hide the change.
        old, new = (
            f"{each:,.9g} {outcome.figure.unit}".strip() for each in (outcome.old, outcome.new)
        )
    caveat = f" ({outcome.caveat})" if outcome.caveat else ""
    return f"{outcome.figure.title} {old} -> {new}{caveat}"
