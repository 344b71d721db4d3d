"""Finds the fewest changes that explain a rise, in few experiments. Changes are numbers here."""

import functools
from collections.abc import Callable
from typing import NamedTuple

Experiment = Callable[[frozenset[int]], float | None]
"""Runs the old code with those changes, and returns the share of the rise that it has.

It returns None if that code does not run.
"""

MOST_TOGETHER = 4


class Proof(NamedTuple):
    changes: frozenset[int]
    share_left: float
    """The share of the rise that is left with them undone."""


def prove(
    count: int, experiment: Experiment, slack: float, most: int = MOST_TOGETHER
) -> Proof | None:
    """Returns changes that bring the whole rise by themselves, and whose undoing takes it away.

    All the changes together are known to bring it. A share within `slack` of 0 or 1 counts as that.
    Where each of several is enough by itself, they are all named, up to `most`.
    """
    everything = frozenset(range(count))
    share = functools.cache(lambda kept: 1.0 if kept == everything else experiment(kept))

    def has_the_rise(kept: frozenset[int]) -> bool:
        return (share(kept) or 0) >= 1 - slack

    found: frozenset[int] = frozenset()
    candidates = count
    while candidates and len(found) < most and not (found and has_the_rise(found)):
        candidates = _last_needed(candidates, found, share, slack)
        found |= {candidates}
    if not (found and has_the_rise(found)):
        return None
    # Some may have been found only because the code does not run without them.
    for number in sorted(found, reverse=True)[:-1]:
        if has_the_rise(found - {number}):
            found -= {number}
    separable = frozenset(each for each in found if share(everything - {each}) is not None)
    left = share(everything - separable)
    if left is not None and left <= slack:
        return Proof(separable, left)
    left = share(everything - found)
    if left is not None and left >= 1 - slack and (others := sorted(everything - found)):
        # Another change brings the same rise, so look for it with these undone.
        rest = prove(
            len(others),
            lambda kept: share(frozenset(others[n] for n in kept)),
            slack,
            most - len(found),
        )
        return rest and Proof(found.union(others[n] for n in rest.changes), rest.share_left)
    if left is None:  # Other changes need these. Without any change, the rise must be gone too.
        left = share(frozenset())
    return Proof(found, left) if left is not None and left <= slack else None


def _last_needed(count: int, found: frozenset[int], share: Experiment, slack: float) -> int:
    """Returns the change at which the first `count`, added in turn to `found`, bring the rise."""
    without, having = 0, count
    while having - without > 1:
        middle = (without + having) // 2
        # Where the code does not run, a change's other half is most likely beside it.
        nearby = (each for each in (middle, middle + 1, middle - 1) if without < each < having)
        runs = (each for each in nearby if share(found.union(range(each))) is not None)
        middle = next(runs, middle)
        if (share(found.union(range(middle))) or 0) >= 1 - slack:
            having = middle
        else:
            without = middle
    return having - 1
