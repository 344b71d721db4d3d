"""Decides which kind of trial a test needs next, and why. Only doubt earns more than one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gcsperf.declarations.figure import Figure
from gcsperf.gate import constants
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.results.record import Row
from gcsperf.gate.rules import portable, samples, timed
from gcsperf.gate.verdicts import Judgement
from gcsperf.measure import TrialKind, figures

# A baseline takes this many portable trials. With three, one odd trial stands out.
PORTABLE_BASELINE_TRIALS = 3
# An ordinary test has one round, so it takes one trial to count bytecodes and one at full speed.
TRIALS_ALONE = 2


@dataclass(frozen=True)
class TrialBudget:
    """Holds what the options say about the number of trials."""

    fewest_timed: int = 0
    is_baseline: bool = False
    most: int | None = None
    """The value of --perf-trials."""
    counts_instructions: bool = False


class Wanted(NamedTuple):
    """The next trial, and the reason for it."""

    kind: TrialKind
    why: str = ""
    is_long: bool = False
    """Whether it is to have enough rounds to tell a leak from a pool that fills."""


def baseline_trials(row: Row) -> int:
    """Returns how many timed trials a baseline needs. Only the computing in a row scatters."""
    return max(math.ceil(constants.BASELINE_TRIALS * row.computing), 2)


def next_trial(judgements: Sequence[Judgement], budget: TrialBudget) -> Wanted | None:
    """Returns the next trial, given the test's rows so far, the whole row first."""
    if not judgements:
        return Wanted(TrialKind.PORTABLE)
    row = judgements[0].row
    if row.portable.is_only_the_pass:
        why = _why_alone(judgements[0], budget)
        return Wanted(TrialKind.PORTABLE, why) if why else None
    is_paired = judgements[0].reference.took_turns
    most = budget.most or (constants.MOST_PAIRS if is_paired else constants.MOST_TRIALS)
    doubts = _doubts(judgements, budget)
    of_a_baseline = "for the baseline" if budget.is_baseline else ""
    if not row.trials:
        taken = len(row.portable.trials)
        if taken < _fewest_portable(judgements, budget):
            return Wanted(TrialKind.PORTABLE, doubts.get(TrialKind.PORTABLE, of_a_baseline))
        if TrialKind.PORTABLE in doubts and taken < most:
            outcomes = judgements[0].outcomes
            is_long = any(
                each.wants_more and each.figure.of_rounds == "lasting" for each in outcomes
            )
            return Wanted(TrialKind.PORTABLE, doubts[TrialKind.PORTABLE], is_long)
    if budget.counts_instructions and not row.growth and _gates_computing(row):
        taken = len(row.instruction_trials)
        fewest = PORTABLE_BASELINE_TRIALS if budget.is_baseline else 1
        if taken < fewest or (TrialKind.INSTRUCTIONS in doubts and taken < most):
            return Wanted(TrialKind.INSTRUCTIONS, doubts.get(TrialKind.INSTRUCTIONS, of_a_baseline))
    if not budget.fewest_timed or row.is_only_modelled:
        return None
    taken = len(row.trials)
    is_short = taken < min(budget.fewest_timed, most)
    if (
        is_short
        or (TrialKind.TIMED in doubts and taken < most)
        or _baseline_needs_more(row, budget)
    ):
        return Wanted(TrialKind.TIMED, doubts.get(TrialKind.TIMED, of_a_baseline))
    return None


def _gates_computing(row: Row) -> bool:
    return not row.is_ordinary_test or (row.has_requests and not row.is_shared)


def _why_alone(judgement: Judgement, budget: TrialBudget) -> str:
    """Returns why a row of the pass must run alone. It is empty if the pass has settled it."""
    row = judgement.row
    baseline = judgement.reference.portable
    if row.portable.why_not_alone:
        return ""
    if budget.is_baseline:
        return "for the baseline"
    if baseline and baseline.row.portable.why_not_alone:
        return ""
    if baseline and baseline.row.portable.is_only_the_pass and not judgement.reference.took_turns:
        return ""
    if budget.counts_instructions and _gates_computing(row):
        return "for its instructions"
    if baseline and not baseline.row.as_in_the_pass():
        return "its baseline was in no pass"
    moved = (each for each in judgement.outcomes if each.verdict is not Verdict.UNCHANGED)
    if differing := next(moved, None):
        return f"{differing.figure.title} differed in the pass"
    return "it lost a figure in the pass" if baseline and judgement.obstacle else ""


def _fewest_portable(judgements: Sequence[Judgement], budget: TrialBudget) -> int:
    row = judgements[0].row
    fewest = PORTABLE_BASELINE_TRIALS if budget.is_baseline else 1
    if row.is_ordinary_test:
        fewest = 1 if row.is_all_zeros or row.portable.faults else TRIALS_ALONE
    if budget.fewest_timed or any(judgement.outcomes for judgement in judgements):
        return fewest
    return max(fewest, budget.most or 0)  # Nothing else is measured, so --perf-trials means these.


def _doubts(judgements: Sequence[Judgement], budget: TrialBudget) -> dict[TrialKind, str]:
    """Returns the kinds of trial that could change a verdict or steady a baseline, and why."""
    doubts: dict[TrialKind, str] = {}
    for judgement in judgements:
        for outcome in () if judgement.is_settled_red else judgement.outcomes:
            if outcome.wants_more:
                doubts.setdefault(_pass_of(outcome.figure), f"{outcome.figure.title} is in doubt")
        for figure in figures.BUILT_IN if budget.is_baseline else ():
            is_exact = figure.portable and figure.of_rounds != "least"
            has_room = 1 < len(judgement.row.of_each_trial(figure)) < samples.MOST_TRIALS
            if is_exact and has_room and portable.wavers(figure, judgement.row):
                doubts.setdefault(_pass_of(figure), f"{figure.title} wavers")
    return doubts


def _pass_of(figure: Figure) -> TrialKind:
    if figure.depends_on == "build":
        return TrialKind.INSTRUCTIONS
    return TrialKind.PORTABLE if figure.portable else TrialKind.TIMED


def _baseline_needs_more(row: Row, budget: TrialBudget) -> bool:
    """Returns whether a new baseline needs another timed trial.

    A disturbed trial is repeated, but only a few times, since the machine may stay busy.
    """
    wanted = max(baseline_trials(row), budget.most or 0)
    calm = len(timed.undisturbed(row.trials))
    return (
        budget.is_baseline and calm < wanted and len(row.trials) < wanted + min(calm, wanted // 2)
    )
