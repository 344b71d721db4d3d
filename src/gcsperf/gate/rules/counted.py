"""Requests and bytes where a side counted them off the virtual clock, and so with races in them."""

import statistics
from collections.abc import Mapping, Sequence

from gcsperf.declarations.figure import Counted, Figure, Tolerance
from gcsperf.gate.outcomes import Outcome, Verdict, beyond
from gcsperf.results.record import Row

RANGED = Tolerance(0.02, 2)  # A prefetcher decides how many, by the clock.
MOST_RETRIED_ROUNDS = 6
NEAR = 4  # Times the tolerance.
FEWEST_ROUNDS_WHEN_NEAR = 3


def typical(rounds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The median round, of those without retries if there are any."""
    rounds = [counts for counts in rounds if not counts.get("retries")] or rounds
    kinds = dict.fromkeys(kind for counts in rounds for kind in counts)
    return {kind: statistics.median_low(c[kind] for c in rounds if kind in c) for kind in kinds}


def judge(figure: Figure, rule: Counted, old_row: Row, new_row: Row) -> Outcome:
    kind, old, new = figure.name, typical(old_row.counts), typical(new_row.counts)
    before, after, rounds = old.get(kind, 0), new.get(kind, 0), len(new_row.counts)
    growth, slack = after - before, rule.around(before)
    if kind in ("stat", "list"):  # Every race can lose its loser, however many there are.
        slack = max(slack, min(old.get("stat", 0), old.get("list", 0)))
    # Ranged reads may wander a little. A whole object is never read once more by chance.
    if kind == "download" and (old.get("ranged") or new.get("ranged")):
        whole_growth = growth - (new.get("ranged", 0) - old.get("ranged", 0))
        slack = 0 if growth * whole_growth > 0 else RANGED.around(before)
    verdict, caveat = beyond(growth, slack), ""
    # A retry resumes or repeats its request, which would be counted against the client.
    if verdict is not Verdict.UNCHANGED and (retries := new.get("retries")):
        size = max(before, 1) if figure.unit == "B" else 1
        if abs(growth) <= slack + retries * size:
            verdict, caveat = Verdict.INCONCLUSIVE, "every round had requests retried"
    wants_more = bool(caveat) and rounds < MOST_RETRIED_ROUNDS
    # A count that wanders is looked at again before it fails by a little.
    if verdict is Verdict.REGRESSED and growth <= NEAR * slack:
        wants_more = rounds < FEWEST_ROUNDS_WHEN_NEAR
    return Outcome(figure, verdict, before, after, caveat=caveat, wants_more=wants_more)
