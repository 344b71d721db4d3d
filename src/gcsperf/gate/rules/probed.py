"""CPU time, which differs with the machine and its load, so that only a gross rise tells."""

import dataclasses

from gcsperf.gate.comparison import Comparison
from gcsperf.gate.outcomes import Outcome, Verdict
from gcsperf.gate.rules import steady


def judge(comparison: Comparison) -> Outcome:
    old_run = comparison.baseline.run
    new_run = comparison.new_run
    slowness = 1.0
    # Sides that take turns share the machine, so the probe would only add its own noise.
    if not comparison.reference.took_turns and old_run.probe == new_run.probe:
        slowness = new_run.speed / old_run.speed if old_run.speed and new_run.speed else 1
    outcome = steady.within(steady.declared_tolerance(comparison), comparison, slowness)
    if outcome.verdict is Verdict.REGRESSED and not comparison.new.portable_model.counts_computing:
        doubt = "this baseline's model only warns of that"
        return dataclasses.replace(
            outcome, verdict=Verdict.INCONCLUSIVE, caveat=doubt, wants_more=False
        )
    return outcome
