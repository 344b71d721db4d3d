"""Which functions grew, for a row that computes more."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gcsperf.base import units
from gcsperf.declarations.figure import Figure
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.results.run import Run
from gcsperf.gate.verdicts import Judgement, figures_of
from gcsperf.measure.figures import computing, estimated
from gcsperf.report.text import printable
from gcsperf.tracing import profile
from gcsperf.tracing.profile import FunctionCost

MOST_NAMED = 2
MOST_DRAWN = 6
LEAST_SHARE = 0.1  # Of the figure's whole rise.

_CPU_TIME = Figure("cpu", "s", label="CPU time", by_function="cpu")
OF_LATER_ROUNDS = {
    estimated.FIRST_ROUND_TIME: estimated.TIME,
    estimated.COUNTED_CPU_TIME: estimated.TIME,
}
"""For each figure of the first round's computing, the same figure of the later rounds."""


@dataclass(frozen=True)
class Change:
    """How much one function computed in the baseline and in the run."""

    function: FunctionCost
    before: float
    after: float
    is_bound: bool
    """Whether `before` is only an upper bound, as the baseline kept only its largest functions."""

    @property
    def growth(self) -> float:
        return self.after - (0 if self.is_bound else self.before)


def changes(
    figure: Figure, old: Sequence[FunctionCost], new: Sequence[FunctionCost]
) -> list[Change]:
    """Returns the change in each of the new functions, the one that grew most first."""
    measure = figure.by_function
    known = {each.identity: getattr(each, measure) for each in profile.largest(old, measure)}
    # A function may have been kept for another measure, so the smallest tells too little.
    ranked = sorted(known.values(), reverse=True)
    bound = ranked[min(len(old) // len(profile.MEASURES), len(ranked) - 1)] if ranked else 0
    found = [
        Change(
            each,
            known.get(each.identity, bound),
            getattr(each, measure),
            each.identity not in known,
        )
        for each in profile.largest(new, measure)
    ]
    return sorted(found, key=lambda each: -each.growth)


def explain(judgement: Judgement) -> list[str]:
    """Returns a line for each function that grew. One that did in several figures has one line."""
    lines: dict[str, str] = {}
    worse = [each.figure for each in judgement.outcomes if each.verdict is Verdict.REGRESSED]
    # Counting slows Python, and so inflates its CPU time. Exact figures therefore come first.
    for outcome in sorted(judgement.outcomes, key=lambda each: each.figure.of_rounds == "least"):
        figure = OF_LATER_ROUNDS.get(outcome.figure, outcome.figure)
        is_first_round = figure is not outcome.figure
        baseline = judgement.reference.baseline_for(outcome.figure)
        if not (figure.by_function and outcome.figure in worse and baseline):
            continue
        if (is_first_round and figure in worse) or not baseline.row.functions:
            continue
        old, new = baseline.row.functions, judgement.row.functions
        rise = outcome.new - outcome.old
        if figure.of_rounds == "least" and 2 * outcome.computing_change < rise:
            continue  # It is the waiting that grew.
        every = [each for each in changes(figure, old, new) if each.growth > 0]
        is_in_its_unit = figure is not computing.SYNCS
        grown = [each for each in every if is_in_its_unit and each.growth > LEAST_SHARE * rise]
        grown = grown or every[:1]  # Many small functions may add up, as in an import.
        for each in grown[:MOST_NAMED]:
            lines.setdefault(each.function.identity, _describe(figure, each))
    return list(map(printable, lines.values()))


def pictures(judgement: Judgement, run: Run) -> list[dict[str, Any]]:
    """Returns the report's bars: the largest changes in each figure that moved, or in bytecodes."""
    moved = [each.figure for each in judgement.outcomes if each.verdict is not Verdict.UNCHANGED]
    drawable = [
        figure
        for figure in figures_of(run)
        if figure.by_function and figure not in OF_LATER_ROUNDS and judgement.row.has(figure)
    ]
    usual = [figure for figure in drawable if figure.by_function == "bytecodes"]
    found = []
    for figure in [each for each in drawable if each in moved] or usual:
        baseline = judgement.reference.baseline_for(figure)
        old = baseline.row.functions if baseline else ()
        shown = changes(figure, old, judgement.row.functions)[:MOST_DRAWN]
        figure = _as_measured(figure)
        bars = [
            {
                "function": each.function.function,
                "call_site": each.function.call_site,
                "before": 0 if each.is_bound else each.before,
                "after": each.after,
                "before_text": "" if each.is_bound else units.value(each.before, figure.unit),
                "after_text": units.value(each.after, figure.unit),
            }
            for each in shown
        ]
        if bars:
            found.append({"title": figure.title, "has_before": bool(old), "bars": bars})
    return found


def _as_measured(figure: Figure) -> Figure:
    """Returns the figure in whose name and unit a function's share of that figure is given."""
    return _CPU_TIME if figure.by_function == "cpu" else figure


def _describe(figure: Figure, change: Change) -> str:
    figure = _as_measured(figure)
    before = units.value(change.before, figure.unit)
    if change.is_bound:
        is_telling = 0 < change.before < change.after / 2
        before = f"at most {before}" if is_telling else "not among the largest"
    function = change.function
    reached = f", from {function.call_site}" if function.call_site else ""
    after = units.value(change.after, figure.unit)
    return f"{figure.title} in {function.function}: {before} -> {after}{reached}"
