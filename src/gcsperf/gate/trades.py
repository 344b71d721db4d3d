"""More requests or bytes are no regression where they buy modelled time and cost no memory."""

from collections.abc import Sequence
from dataclasses import replace

from gcsperf import figures
from gcsperf.figures import modelled, resources
from gcsperf.gate.outcomes import Outcome, Verdict
from gcsperf.gate.verdicts import Judgement

_TRADABLE = (*figures.counts.FIGURES, modelled.SERIAL_REQUESTS, resources.CONNECTIONS)


def allow(judgements: Sequence[Judgement]) -> list[Judgement]:
    """The rows of a test share its counts, so its whole row decides for its parts too."""
    trading = {judgement.row.test for judgement in judgements if _is_trading(judgement)}
    return [
        replace(j, outcomes=tuple(map(_traded, j.outcomes))) if j.row.test in trading else j
        for j in judgements
    ]


def _is_trading(judgement: Judgement) -> bool:
    time, memory = judgement.on(modelled.TIME), judgement.on(resources.MEMORY)
    if not (time and memory):  # Only a whole row has memory.
        return False
    return time.verdict is Verdict.IMPROVED and memory.verdict is not Verdict.REGRESSED


def _traded(outcome: Outcome) -> Outcome:
    if outcome.verdict is Verdict.REGRESSED and outcome.figure in _TRADABLE:
        return replace(outcome, verdict=Verdict.UNCHANGED, wants_more=False, is_traded=True)
    return outcome
