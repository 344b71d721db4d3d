"""Lets a figure rise if the row as a whole is no dearer, at the figures' prices."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gcsperf.gate.outcomes import Outcome, Verdict
from gcsperf.gate.verdicts import Judgement
from gcsperf.measure.figures import computing, estimated, modelled
from gcsperf.service.costs import CostModel
from gcsperf.service.request import KINDS

TRADED = "it is paid for"
_WAITING = (modelled.TIME, modelled.UNTIL_QUIET)


def allow(judgements: Sequence[Judgement]) -> list[Judgement]:
    """Returns the judgements with their trades made.

    The rows of a test share its counts, so its first row, which is the whole, decides on those.
    """
    allowed = []
    traded_counts: dict[str, set[str]] = {}
    for judgement in judgements:
        if judgement.verdict is Verdict.REGRESSED:
            judgement = _trading(judgement, _paid_for(judgement))
        traded = (each.figure for each in judgement.outcomes if each.passes_as == TRADED)
        counts = {figure.name for figure in traded if figure.unit != "s"}
        of_the_whole = traded_counts.setdefault(judgement.row.test, counts)
        allowed.append(_trading(judgement, lambda each: each.figure.name in of_the_whole))  # noqa: B023
    return allowed


def _paid_for(judgement: Judgement) -> Callable[[Outcome], bool]:
    """Returns a test of whether a figure's rise is paid for, in seconds or in dollars."""
    is_no_slower = seconds_added(judgement) < 0
    is_no_dearer = _has_no_added_request(judgement)

    def is_paid_for(outcome: Outcome) -> bool:
        if outcome.figure.name in KINDS:
            return is_no_dearer
        return bool(outcome.figure.price) and is_no_slower

    return is_paid_for


def seconds_added(judgement: Judgement) -> float:
    """Returns the sum of a row's changes at their prices.

    A fall counts only in the waiting and the computing, since the other figures are parts of those.
    Work that has only moved past the end of the block is no gain.
    """

    def worth(outcome: Outcome) -> float:
        if outcome.computing_interval:
            return outcome.computing_interval[0]
        return (outcome.new - outcome.old) * outcome.figure.price

    outcomes = judgement.outcomes
    waited = max((worth(each) for each in outcomes if each.figure in _WAITING), default=0)
    computed = sum(worth(each) for each in outcomes if each.figure in computing.COUNTED)
    # The counts miss native code, and price the rest only roughly. The estimate bounds them.
    if (estimate := judgement.on(estimated.TIME)) and estimate.computing_interval:
        least, most = estimate.computing_interval
        computed = min(max(computed, least), most)
    summed = (*_WAITING, *computing.COUNTED, estimated.TIME)
    others = (each for each in outcomes if each.figure not in summed and each.figure.price)
    return waited + computed + sum(max(worth(each), 0) for each in others)


def _has_no_added_request(judgement: Judgement) -> bool:
    """Returns whether requests have only changed their kind, at no higher price."""
    kinds = [each for each in judgement.outcomes if each.figure.name in KINDS]
    old = {each.figure.name: each.old for each in kinds}
    new = {each.figure.name: each.new for each in kinds}
    dollars = CostModel().dollars
    return sum(new.values()) <= sum(old.values()) and dollars(new) <= dollars(old)


def _trading(judgement: Judgement, is_paid_for: Callable[[Outcome], bool]) -> Judgement:
    def traded(outcome: Outcome) -> Outcome:
        if outcome.verdict is Verdict.REGRESSED and is_paid_for(outcome):
            return outcome.passing_as(TRADED)
        return outcome

    return replace(judgement, outcomes=tuple(map(traded, judgement.outcomes)))
