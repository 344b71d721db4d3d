"""Which kind of trial a test needs next, if any. Only a suspect gets more than the first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gcsperf.gate import constants
from gcsperf.gate.rules import steady, timed
from gcsperf.gate.verdicts import Judgement
from gcsperf.results.record import Row
from gcsperf.runner.measured import Pass


@dataclass(frozen=True)
class Aim:
    timed_trials: int = 0
    """The fewest."""
    is_baseline: bool = False
    most: int | None = None
    """--perf-trials."""


def baseline_trials(row: Row) -> int:
    """Waiting takes the same time in every trial. Only the computing scatters."""
    return max(math.ceil(constants.BASELINE_TRIALS * row.computing), 2)


def next_trial(judgements: Sequence[Judgement], aim: Aim) -> Pass | None:
    if not judgements:
        return Pass.PORTABLE
    row, is_paired = judgements[0].row, judgements[0].reference.took_turns
    most = aim.most or (constants.MOST_PAIRS if is_paired else constants.MOST_TRIALS)
    open_outcomes = [
        f for j in judgements if not j.is_settled_red for f in j.outcomes if f.wants_more
    ]
    portable = len(row.portable.trials)
    fewest = steady.BASELINE_TRIALS if aim.is_baseline else 1
    if not aim.timed_trials and not any(judgement.outcomes for judgement in judgements):
        fewest = max(fewest, aim.most or 0)
    if row.trials:  # The portable pass comes first, and is over.
        fewest = 0
    if portable < fewest or (0 < portable < most and any(f.figure.portable for f in open_outcomes)):
        return Pass.PORTABLE
    if not aim.timed_trials:
        return None
    taken = len(row.trials)
    if aim.is_baseline:
        # A disturbed trial is repeated, but a machine that stays busy is not waited for.
        wanted, calm = max(baseline_trials(row), aim.most or 0), len(timed.undisturbed(row.trials))
        if calm < wanted and taken < wanted + min(calm, wanted // 2):
            return Pass.TIMED
    is_open = any(not outcome.figure.portable for outcome in open_outcomes)
    return Pass.TIMED if taken < min(aim.timed_trials, most) or (is_open and taken < most) else None
