"""Fits a curve from a small family to a figure's values at a few sizes."""

import enum
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Term(NamedTuple):
    """Represents the size raised to a power, optionally multiplied by the size's logarithm.

    Terms sort by how fast they grow.
    """

    power: float
    has_logarithm: bool = False

    def at(self, size: float) -> float:
        return float(size**self.power * (math.log2(size) if self.has_logarithm else 1))

    @property
    def order(self) -> float:
        """Returns the term as the one number that a baseline stores.

        `units.order` turns that number into words.
        """
        return self.power + 0.1 * self.has_logarithm


INVERSE = Term(-1)
CONSTANT = Term(0)
LOGARITHM = Term(0, has_logarithm=True)
ROOT = Term(0.5)
LINEAR = Term(1)
N_LOG_N = Term(1, has_logarithm=True)
SQUARE = Term(2)
CUBE = Term(3)

# Each list has its simplest curves first. The rare curves are tried only as exact fits, because
# noise makes them impossible to tell from the usual ones.
_USUAL = [
    *([term] for term in (CONSTANT, INVERSE, LINEAR, SQUARE)),
    *([CONSTANT, term] for term in (LINEAR, INVERSE, LOGARITHM, SQUARE)),
]
_RARE = [[INVERSE, LINEAR], [CUBE], *([CONSTANT, term] for term in (N_LOG_N, ROOT, CUBE))]
_PARABOLA = [CONSTANT, LINEAR, SQUARE]
EXACT = 1e-9
RISE_NOISE = 0.03

Sum = dict[Term, float]
"""A curve, given as the coefficient of each of its terms."""


class Basis(enum.Enum):
    """Says how well a curve fits the points that were measured."""

    EXACT = "it goes through every point"
    CLOSE = "it goes through every point within the figure's noise"
    ROUGH = "the points rise or fall, in steps or along no curve of the family"
    NONE = "the points rise and fall, or rise faster than any curve"


class Estimate(NamedTuple):
    """Holds a predicted value and the range that it may lie in."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Curve:
    """Holds the best fit to a figure's points, and the other fits that they allow."""

    best: Sum
    basis: Basis
    rivals: Sequence[Sum] = ()
    """The other curves that the points allow. They give an estimate its range."""

    def at(self, size: float) -> Estimate:
        values = [max(value_of(each, size), 0) for each in (self.best, *self.rivals)]
        return Estimate(values[0], min(values), max(values))

    @property
    def leading_term(self) -> Term:
        """Returns the fastest-growing term that has a positive coefficient."""
        return max((term for term, weight in self.best.items() if weight > 0), default=CONSTANT)


def value_of(terms: Sum, size: float) -> float:
    return sum(weight * term.at(size) for term, weight in terms.items())


def fit(
    sizes: Sequence[float],
    values: Sequence[float],
    noise: float = 0,
    floor: float = 0,
    minds_small_rises: bool = False,
) -> Curve:
    """Returns the simplest curve that fits `values` at `sizes`, preferring an exact fit.

    A value may be off by the fraction `noise` of itself, plus the absolute amount `floor`. With
    `minds_small_rises`, a steady rise counts as growth even where it is within that noise.

    A curve counts only if it meets more points than it has coefficients. A parabola through three
    points has no point to spare, so its coefficients must be round numbers, as those of a count
    are.
    """
    if min(values) == max(values):
        return Curve({CONSTANT: values[0]}, Basis.EXACT)
    exact = list(_that_meet_every_point(_USUAL, sizes, values, EXACT))[:1]
    exact = exact or list(_that_meet_every_point([[N_LOG_N]], sizes, values, EXACT))
    parabola = _parabola(sizes, values)
    if parabola and _is_exact(parabola, sizes, values):
        exact.append(parabola)
    exact += _that_meet_every_point(_RARE, sizes, values, EXACT)
    if exact:
        return Curve(exact[0], Basis.EXACT, exact[1:])

    is_rising = all(before < after for before, after in itertools.pairwise(values))
    if is_rising and minds_small_rises:
        rise = (values[-1] - values[0]) * RISE_NOISE
        for close in _that_meet_every_point(
            _USUAL, sizes, values, 0, min(rise, noise * values[-1])
        ):
            return Curve(close, Basis.CLOSE, [_through([*close], sizes[-2:], values[-2:])])
    for close in _that_meet_every_point(_USUAL, sizes, values, noise, floor):
        # The rival has the same terms, fitted to the two largest points alone.
        return Curve(close, Basis.CLOSE, [_through([*close], sizes[-2:], values[-2:])])
    if parabola and len(sizes) > 3 and _meets(parabola, sizes, values, max(noise, 0.01), floor):
        return Curve(parabola, Basis.CLOSE, [_through(_PARABOLA, sizes[-3:], values[-3:])])
    return _rough(sizes, values, parabola, noise * max(values) + floor)


def _that_meet_every_point(
    family: Sequence[Sequence[Term]],
    sizes: Sequence[float],
    values: Sequence[float],
    noise: float,
    floor: float = 0,
) -> Iterator[Sum]:
    """Yields each curve of `family` that passes every point within the tolerance."""
    for terms in family:
        found = _through(terms, sizes, values)
        # A curve that falls without limit would soon predict negative values.
        is_bounded = all(weight >= 0 for term, weight in found.items() if term > CONSTANT)
        is_bounded &= INVERSE not in found or found.get(CONSTANT, 0) >= 0
        if is_bounded and _meets(found, sizes, values, noise, floor):
            yield found


def _through(terms: Sequence[Term], sizes: Sequence[float], values: Sequence[float]) -> Sum:
    """Returns the least-squares fit of `terms`, minimizing relative and not absolute errors."""
    import numpy as np  # Every run imports this module, and few fit a curve.

    scales = np.maximum(np.abs(values), 1e-3 * max(values) or 1)
    columns = np.array([[term.at(size) for term in terms] for size in sizes]) / scales[:, None]
    lengths = np.linalg.norm(columns, axis=0)
    weights = np.linalg.lstsq(columns / lengths, values / scales, rcond=None)[0] / lengths
    return dict(zip(terms, map(float, weights), strict=True))


def _meets(
    terms: Sum, sizes: Sequence[float], values: Sequence[float], noise: float, floor: float = 0
) -> bool:
    floor += EXACT * max(values)
    pairs = zip(sizes, values, strict=True)
    return all(abs(value_of(terms, size) - value) <= noise * value + floor for size, value in pairs)


def _parabola(sizes: Sequence[float], values: Sequence[float]) -> Sum | None:
    """Returns the fitted parabola if it bends upwards and rises from the first point on."""
    found = _through(_PARABOLA, sizes, values)
    bend = found[SQUARE] * sizes[-1] ** 2
    is_rising = found[LINEAR] + 2 * found[SQUARE] * sizes[0] >= 0
    return found if bend > 1e-6 * max(values) and is_rising else None


def _is_exact(parabola: Sum, sizes: Sequence[float], values: Sequence[float]) -> bool:
    """Returns whether the parabola fits exactly.

    Some parabola passes through any three points, so with only three its coefficients must be round
    numbers.
    """
    if len(sizes) > 3:
        return _meets(parabola, sizes, values, EXACT)
    # Times are counted in the largest step that they have in common, such as one sleep.
    is_count = all(float(value).is_integer() for value in values)
    step = 1 if is_count else math.gcd(*(round(value * 1e6) for value in values)) / 1e6 or 1
    # Coefficients may be halves, as in n(n - 1) / 2.
    doubled = [2 * weight / step for weight in parabola.values()]
    return all(abs(weight - round(weight)) < 1e-4 for weight in doubled) and doubled[-1] > 0.5


def _rough(
    sizes: Sequence[float], values: Sequence[float], parabola: Sum | None, slack: float
) -> Curve:
    """Returns a curve for points that no curve of the family fits.

    The curve continues the trend of the last two points, or stays level if the points both rise and
    fall. Its rivals cover what else may follow.
    """
    steps = [after - before for before, after in itertools.pairwise(values)]
    level = {CONSTANT: values[-1]}
    if max(steps) <= slack:
        falling = _through([CONSTANT, INVERSE], sizes[-2:], values[-2:])
        shrinking = {INVERSE: values[-1] * sizes[-1]}
        return Curve(
            falling if falling[CONSTANT] >= 0 else shrinking, Basis.ROUGH, [level, shrinking]
        )
    in_proportion = {LINEAR: max(values) / sizes[-1]}
    if min(steps) < -slack:
        return Curve(level, Basis.NONE, [{CONSTANT: min(values)}, in_proportion])

    line = _through([CONSTANT, LINEAR], sizes[-2:], values[-2:])
    if parabola:
        return Curve(line, Basis.ROUGH, [parabola])
    is_explosive = values[-2] > 0 and values[-1] / values[-2] > (sizes[-1] / sizes[-2]) ** 3
    overall = _through([CONSTANT, LINEAR], [sizes[0], sizes[-1]], [values[0], values[-1]])
    rivals = [level, overall]
    if line[LINEAR] > overall[LINEAR]:
        rivals.append(_through([CONSTANT, SQUARE], sizes[-2:], values[-2:]))
    return Curve(line, Basis.NONE if is_explosive else Basis.ROUGH, rivals)
