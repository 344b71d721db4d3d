"""Decides on trades: an exact figure may rise if the row as a whole got faster."""

from collections.abc import Sequence
from dataclasses import replace

from gcsperf.base import units
from gcsperf.declarations.figure import Figure
from gcsperf.gate.outcomes import Outcome, Verdict
from gcsperf.gate.rules import portable
from gcsperf.gate.verdicts import Judgement
from gcsperf.measure.figures import computing, estimated, memory, modelled

LEAST_GAIN = 0.1
# A count may grow this many times as much as the speed. At twice the speed, which is +100%, it
# may grow by 1,000%.
MOST_GROWTH = 10

_COUNTED = (computing.BYTECODES, computing.MEMORY_TRAFFIC)
_TIMES = (modelled.TIME, modelled.UNTIL_QUIET, modelled.FIRST_ROUND_TIME)


def allow(judgements: Sequence[Judgement]) -> list[Judgement]:
    """Returns the judgements with their trades made.

    The rows of a test share its counts, so its whole row decides for its parts too.
    """
    wholes = {
        each.row.test: _weigh_computing(each)
        for each in judgements
        if each.row.has(memory.PORTABLE)  # A part's row has no memory.
    }
    allowed = []
    for judgement in judgements:
        whole = wholes.get(judgement.row.test)
        is_whole = whole is not None and whole.row is judgement.row
        judgement = whole if whole and is_whole else judgement
        if whole and (gain := _gain(whole)):
            if not (objection := _objection(whole, gain)):
                traded = (*_COUNTED, *_TIMES) if is_whole and gain.figure is estimated.TIME else ()
                judgement = _trading(judgement, traded, with_requests=True)
            elif any(map(_is_tradable_rise, judgement.outcomes)):
                judgement = replace(judgement, no_trade=objection)
        allowed.append(judgement)
    return allowed


def _weigh_computing(whole: Judgement) -> Judgement:
    """Lets one kind of counted computing rise if the other kind fell by more.

    Memory traffic may also rise if the estimated time shows no sign of its cost.
    """
    baseline = whole.reference.portable
    bytecodes, traffic = whole.on(computing.BYTECODES), whole.on(computing.MEMORY_TRAFFIC)
    if not (baseline and bytecodes and traffic):
        return whole
    if (portable.counted_time(whole.row) or 0) <= (portable.counted_time(baseline.row) or 0):
        return _trading(whole, (computing.BYTECODES, computing.MEMORY_TRAFFIC))
    # Memory that is allocated and never touched costs nothing, whatever its price.
    time = whole.on(estimated.TIME)
    worth = (traffic.new - traffic.old) * computing.MEMORY_TRAFFIC.price
    if time and time.verdict is not Verdict.REGRESSED and worth > MOST_GROWTH * time.bound:
        return _trading(whole, (computing.MEMORY_TRAFFIC,))
    return whole


def _gain(whole: Judgement) -> Outcome | None:
    """Returns the time that fell, if one did. The modelled one is exact, and so is asked first."""
    fallen = (whole.on(modelled.TIME), whole.on(estimated.TIME))
    found = [time for time in fallen if time and time.verdict is Verdict.IMPROVED]
    return next((time for time in found if not _objection(whole, time)), next(iter(found), None))


def _objection(whole: Judgement, gain: Outcome) -> str:
    """Returns why the gain in time does not pay for the figures that rose, or "" if it does."""
    held = [memory.PORTABLE, *estimated.FIGURES, computing.SYNCS, computing.INSTRUCTIONS]
    for outcome in whole.outcomes:
        is_held = outcome.figure in held or (
            gain.figure is modelled.TIME and outcome.figure in _COUNTED
        )
        if is_held and outcome.verdict is Verdict.REGRESSED:
            return f"a trade must hold {outcome.figure.title}"
    # Work that has only moved past the end of the block is no gain.
    block, quiet = whole.on(modelled.TIME), whole.on(modelled.UNTIL_QUIET)
    behind = (quiet.old - block.old, quiet.new - block.new) if block and quiet else (0, 0)
    left = max(gain.new / gain.old, (gain.new + behind[1]) / (gain.old + behind[0]))
    if left > 1 - LEAST_GAIN + portable.ROUNDING:
        title = gain.figure.title if left == gain.new / gain.old else modelled.UNTIL_QUIET.title
        return (
            f"a trade must save {LEAST_GAIN:.0%} of the time, and {title} is {units.change(left)}"
        )
    for outcome in filter(_is_tradable_rise, whole.outcomes):
        # A count that was zero is taken to grow from the smallest amount that would matter.
        growth = outcome.new / max(outcome.old, outcome.figure.tolerance.amount, 1)
        if left and growth > (most := 1 + MOST_GROWTH * (1 / left - 1)):
            return (
                f"this gain in time pays for {units.change(most)} {outcome.figure.title}, "
                f"not {units.change(growth)}"
            )
    return ""


def _is_tradable_rise(outcome: Outcome) -> bool:
    return outcome.verdict is Verdict.REGRESSED and outcome.figure.is_tradable


def _trading(
    judgement: Judgement, figures: Sequence[Figure], with_requests: bool = False
) -> Judgement:
    """Returns the judgement with any rise in these figures marked as traded."""

    def traded(outcome: Outcome) -> Outcome:
        is_wanted = outcome.figure in figures or (with_requests and outcome.figure.is_tradable)
        if is_wanted and outcome.verdict is Verdict.REGRESSED:
            return replace(outcome, verdict=Verdict.UNCHANGED, wants_more=False, is_traded=True)
        return outcome

    return replace(judgement, outcomes=tuple(map(traded, judgement.outcomes)))
