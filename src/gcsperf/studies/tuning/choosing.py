"""Picks the best try and the front from all that were made. All of it is pure."""

import itertools
import statistics
from collections.abc import Sequence

from gcsperf.studies.tuning.tries import Limits, Try

LEAST_NOISE = 0.01  # The share of a time by which two estimates differ by chance, at the least.
FIRST_NOISE = 0.25  # The share of its computing by which a single estimate may be too high.
MEMORY_NOISE = 0.1
MEMORY_FLOOR = 4 * 2**20
MOST_FINALISTS = 4
MOST_IN_FRONT = 5


def finalists(tries: Sequence[Try], limits: Limits) -> list[Try]:
    """Returns the tries that could be the fastest if noise were taken out, the likeliest first."""
    allowed = sorted(filter(limits.allow, tries), key=lambda each: each.seconds)
    close = (each for each in allowed if each.seconds - _doubt(each) <= allowed[0].seconds)
    return list(close)[:MOST_FINALISTS]


def _doubt(one: Try) -> float:
    computing = one.seconds - one.bad_day_seconds - one.modelled_seconds
    return max(FIRST_NOISE * computing, LEAST_NOISE * one.seconds)


def best(tries: Sequence[Try], limits: Limits) -> Try | None:
    """Returns the cheapest of the tries that are within noise of the fastest, if any is allowed."""
    allowed = list(filter(limits.allow, tries))
    if not allowed:
        return None
    fastest = min(each.seconds for each in allowed)
    slowest = fastest + _noise(allowed, fastest)
    close = (each for each in allowed if each.seconds <= slowest)
    if allowed[0].idle_share is not None:  # All of these keep the accelerator as busy as it can be.
        return min(close, key=lambda each: (each.dollars, each.memory))
    return min(close, key=lambda each: (each.dollars, each.seconds, each.memory))


def _noise(tries: Sequence[Try], seconds: float) -> float:
    gaps = [each.noise_seconds for each in tries if each.noise_seconds]
    return max(statistics.median_low(gaps or [0]), LEAST_NOISE * seconds)


def front(tries: Sequence[Try], limits: Limits) -> list[Try]:
    """Returns a few tries that no other beats on time, dollars and memory together.

    The best comes first. Each further one is cheaper than all before it, or takes clearly less
    memory than they do.
    """
    first = best(tries, limits)
    if first is None:
        return []
    allowed = list(filter(limits.allow, tries))
    unbeaten = [one for one in allowed if not any(_beats(other, one) for other in allowed)]
    kept = [first]
    for one in sorted(unbeaten, key=lambda each: each.seconds):
        if all(one.dollars < each.dollars or _is_leaner(one, each) for each in kept):
            kept.append(one)
    if len(kept) <= MOST_IN_FRONT:
        return kept
    ends = (min(kept, key=lambda each: each.dollars), min(kept, key=lambda each: each.memory))
    shown = [first, *ends, *(each for each in kept if each is not first and each not in ends)]
    return [each for each in kept if each in shown[:MOST_IN_FRONT]]


def _beats(one: Try, other: Try) -> bool:
    own, theirs = ((each.seconds, each.dollars, each.memory) for each in (one, other))
    return own != theirs and all(a <= b for a, b in zip(own, theirs, strict=True))


def _is_leaner(one: Try, other: Try) -> bool:
    return one.memory < (1 - MEMORY_NOISE) * other.memory - MEMORY_FLOOR


def has_effect(name: str, tries: Sequence[Try]) -> bool | None:
    """Returns whether a setting changed anything, or None if no two tries differ in it alone."""
    pairs = [
        (one, other)
        for one, other in itertools.combinations(tries, 2)
        if one.settings | {name: ""} == other.settings | {name: ""}
        if not (one.failure and other.failure)
    ]
    return any(_differ(*pair) for pair in pairs) if pairs else None


def _differ(one: Try, other: Try) -> bool:
    if one.failure or other.failure:
        return True
    modelled = abs(one.modelled_seconds - other.modelled_seconds)
    return (
        one.requests != other.requests
        or one.dollars != other.dollars
        or abs(one.bytes - other.bytes) > LEAST_NOISE * one.bytes
        or modelled > LEAST_NOISE * one.modelled_seconds
        or abs(one.seconds - other.seconds) > 2 * max(_doubt(one), _doubt(other))
        or _is_leaner(one, other)
        or _is_leaner(other, one)
    )
