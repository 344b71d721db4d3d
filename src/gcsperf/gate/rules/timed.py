"""Wall time, which compares only on one kind of machine."""

import math
import statistics
from collections.abc import Sequence

from gcsperf.figures import TIME
from gcsperf.gate import estimates
from gcsperf.gate.outcomes import Outcome, Verdict
from gcsperf.results.record import Row, Trial

FIRST_TRIALS = 2
SECOND_LOOK = 6
MOST_TRIALS = 16
BASELINE_TRIALS = 8

BUSY = 0.15  # Of the usable cores, taken by other processes.
CONTENTION = 8  # A row that only computes may take this many times `others` longer.
BEYOND_DRIFT = math.log(1.3)  # A slowdown surely above this needs no further trials.
TOO_WIDE = math.log(1.6)  # A run that could hide this much has not shown a row unchanged.
CORE_SPEEDS = 1.7  # A shared core's two speeds are up to this far apart.


def undisturbed(trials: Sequence[Trial], usual: float = 0) -> list[Trial]:
    return [trial for trial in trials if (trial.others or 0) <= usual + BUSY]


def usual_load(old: Row) -> float:
    """A machine that is always shared is judged against that."""
    return statistics.median_low(trial.others or 0 for trial in old.trials)


def judge(
    old: Row, new: Row, threshold: float, rows: int, history: Sequence[Row] | None = ()
) -> Outcome:
    """`history` tells how runs drift. It is None where the two sides' trials took turns."""
    if not old.trials or not new.trials:
        return _judge_plain(old, new, threshold)
    usual = usual_load(old)
    reference, calm = undisturbed(old.trials, usual), undisturbed(new.trials, usual)
    is_busy = len(calm) < min(FIRST_TRIALS, len(new.trials))
    trials = new.trials if is_busy else calm
    earlier = [kept for row in history or () if (kept := undisturbed(row.trials, usual))]
    drift = None if history is None else estimates.drift_between(reference, earlier)
    # Contention slows the probe by another factor than the row, so it is no guide then.
    estimate = estimates.slowdown(reference, trials, drift, use_probe=not is_busy)
    if estimate is None:
        typical = _typical(reference), _typical(trials)
        return Outcome(
            TIME, Verdict.INCONCLUSIVE, *typical, caveat="too few trials", wants_more=True
        )
    change, limit = estimate.value, math.log1p(threshold)
    margin = estimate.margin(estimates.risk_for(rows))
    is_wide = estimate.margin(0.05) > max(TOO_WIDE, 2 * limit)
    verdict, caveat = Verdict.UNCHANGED, ""
    if change > max(limit, margin):
        verdict = Verdict.REGRESSED
    elif change > limit:
        verdict, caveat = Verdict.INCONCLUSIVE, "the noise could explain it"
    elif change < -max(limit, margin):
        verdict = Verdict.IMPROVED
    elif is_wide:
        verdict, caveat = Verdict.INCONCLUSIVE, "too noisy to tell"

    if change - margin > max(limit, 0 if history is None else BEYOND_DRIFT):
        wants_more = len(trials) < 2 * FIRST_TRIALS
    elif history is None and verdict is Verdict.REGRESSED:  # There is no mood to wait out.
        wants_more = len(trials) < SECOND_LOOK
    else:
        is_near = change > limit / 2 or is_wide
        wants_more = change > limit * 0.8 or (is_near and len(trials) < SECOND_LOOK)

    if is_busy:
        others = statistics.mean(trial.others or 0 for trial in trials)
        excuse = math.log1p(CONTENTION * others * estimates.computing_share(trials))
        if change > limit and change - margin <= limit + excuse:
            verdict = Verdict.INCONCLUSIVE
            caveat = f"other processes used {others:.0%} of the CPU"
        # One more try, and more only while there is a sign of calm.
        wants_more = wants_more and len(trials) <= FIRST_TRIALS + 2 * len(calm)
    return Outcome(
        TIME,
        verdict,
        _typical(reference),
        _typical(trials),
        ratio=math.exp(change),
        interval=(math.exp(change - margin), math.exp(min(change + margin, 99))),
        caveat=caveat,
        wants_more=wants_more,
    )


def _judge_plain(old: Row, new: Row, threshold: float) -> Outcome:
    """One process a side shows nothing of the noise between processes, so assume the worst."""
    share = max(1 if row.cpu_share is None else row.cpu_share for row in (old, new))
    noise = CORE_SPEEDS**share
    before, after = old.stats, new.stats
    ratio = after["median"] / before["median"]
    # From the middle halves of the rounds, taken as far apart and as close as they go.
    low = min(after["q1"] / max(before["q3"], before["median"]), ratio) / noise
    high = max(after["q3"] / (before["q1"] or before["median"]), ratio) * noise
    verdict = Verdict.UNCHANGED
    if ratio > 1 + threshold:
        verdict = Verdict.REGRESSED if ratio > noise and low * noise > 1 else Verdict.INCONCLUSIVE
    elif 1 / ratio > max(1 + threshold, noise) and high / noise < 1:
        verdict = Verdict.IMPROVED
    caveat = (
        "weak evidence, with no trials or probe: "
        f"only a slowdown over {max(noise, 1 + threshold):.2g}x can fail"
    )
    return Outcome(TIME, verdict, before["median"], after["median"], ratio, (low, high), caveat)


def _typical(trials: Sequence[Trial]) -> float:
    return statistics.median(time for trial in trials for time in trial.times)
