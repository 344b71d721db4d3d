"""Where a row's history moved to a new level. Each step of a creep may pass the gate."""

import importlib.util
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

FEWEST_RUNS = 3  # On each level: one slow night is no change.
LEAST_NOISE = 0.002  # Modelled time has none.
LEAST_CHANGE = 0.02
PENALTY = 6  # Three times the Bayesian criterion's, since the noise is itself estimated.
IS_AVAILABLE = importlib.util.find_spec("ruptures") is not None  # It has no build for Python 3.14.


@dataclass(frozen=True)
class ChangePoint:
    last_before: int
    first_after: int
    before: float
    after: float


def find(values: Sequence[float | None]) -> list[ChangePoint]:
    """By PELT, on the logarithms. A run without the figure is None."""
    known = {place: value for place, value in enumerate(values) if value and value > 0}
    places = list(known)
    logs = np.log(list(known.values()))
    if not IS_AVAILABLE or len(logs) < 2 * FEWEST_RUNS or np.ptp(logs) < LEAST_CHANGE:
        return []
    import ruptures
    from scipy.ndimage import median_filter

    # From the usual step between two runs, so that a jump does not pass for noise.
    noise = max(float(np.median(np.abs(np.diff(logs)))), LEAST_NOISE)
    search = ruptures.KernelCPD("linear", min_size=FEWEST_RUNS)
    calm = median_filter(logs, size=3, mode="mirror")
    ends = search.fit_predict(calm[:, None], pen=PENALTY * noise**2 * math.log(len(logs)))
    levels = [math.exp(np.median(logs[a:b])) for a, b in itertools.pairwise([0, *ends])]
    found = []
    level = levels[0]
    for end, after in zip(ends, levels[1:], strict=False):
        if abs(math.log(after / level)) >= LEAST_CHANGE:  # Smaller steps add up until they are.
            found.append(ChangePoint(places[end - 1], places[end], level, after))
            level = after
    return found
