"""Requests and bytes. Each is judged alone, so fewer bytes never excuse more requests."""

import statistics
from collections.abc import Mapping, Sequence

from gcsperf.gate.findings import Finding, Verdict

Counts = Mapping[str, int]

# The larger of an amount and a share of the baseline. A count not named here must be exact.
TOLERANCES = {
    "ranged": (2, 0.02),  # gcsfs's prefetcher decides how many, by the clock.
    "stat": (5, 0.25),  # gcsfs races a stat against a list, and cancels the loser.
    "list": (5, 0.25),
    "bytes_up": (1024, 0.01),  # Checkpoints hold their own path.
    "bytes_down": (1024, 0.01),
}
MOST_RETRIED_ROUNDS = 6
NEAR = 4  # Times the tolerance.
FEWEST_ROUNDS_WHEN_NEAR = 3


def typical(rounds: Sequence[Counts]) -> dict[str, int]:
    """The median round, of those without retries if there are any."""
    rounds = [counts for counts in rounds if not counts.get("retries")] or rounds
    kinds = dict.fromkeys(kind for counts in rounds for kind in counts)
    return {kind: statistics.median_low(c[kind] for c in rounds if kind in c) for kind in kinds}


def judge_counts(old_rounds: Sequence[Counts], new_rounds: Sequence[Counts]) -> list[Finding]:
    old, new = typical(old_rounds), typical(new_rounds)
    findings = []
    for kind in (kind for kind in old if kind in new and kind not in ("retries", "ranged")):
        growth = new[kind] - old[kind]
        slack = _slack(kind, old[kind])
        if kind in ("stat", "list"):  # Every race can lose its loser, however many there are.
            slack = max(slack, min(old.get("stat", 0), old.get("list", 0)))
        # Ranged reads may wander a little. A whole object is never read once more by chance.
        if kind == "download" and (old.get("ranged") or new.get("ranged")):
            whole_growth = growth - (new.get("ranged", 0) - old.get("ranged", 0))
            is_only_whole = whole_growth and growth * whole_growth > 0
            slack = 0 if is_only_whole else _slack("ranged", old[kind])
        verdict = Verdict.UNCHANGED
        if abs(growth) > slack:
            verdict = Verdict.REGRESSED if growth > 0 else Verdict.IMPROVED
        caveat = ""
        # A retry resumes or repeats its request, which would be counted against the client.
        if verdict is not Verdict.UNCHANGED and (retries := new.get("retries")):
            size = 1 if not kind.startswith("bytes") else max(old[kind], 1)
            if abs(growth) <= slack + retries * size:
                verdict, caveat = Verdict.INCONCLUSIVE, "every round had requests retried"
        wants_more = bool(caveat) and len(new_rounds) < MOST_RETRIED_ROUNDS
        # A count that wanders is looked at again before it fails by a little.
        if verdict is Verdict.REGRESSED and growth <= NEAR * slack:
            wants_more = len(new_rounds) < FEWEST_ROUNDS_WHEN_NEAR
        findings.append(
            Finding(kind, verdict, old[kind], new[kind], caveat=caveat, wants_more=wants_more)
        )
    return findings


def _slack(kind: str, baseline: int) -> float:
    amount, share = TOLERANCES.get(kind, (0, 0))
    return max(amount, share * baseline)
