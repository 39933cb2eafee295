"""The ball of a user's own f-divergence. f becomes a convex polygon, whose worst case is the dual of Proposition 1.

For values z in [0, 1] and multipliers `level` and `tilt`, each outcome takes the ratio t = q / p that minimises
`f(t) - (level - tilt * z) * t`, which is a corner. One search brackets the level at which q sums to 1, and another the
tilt at which the divergence is the radius. Both mix the two ends of their bracket, which is what a kink calls for, and
stop on the duality gap.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from drmg.support import checks
from drmg.support.arrays import FloatArray
from drmg.support.jit import inner
from drmg.uncertainty import polygon
from drmg.uncertainty.base import UncertaintySet

#: The duality gap that is accepted, as a share of the values' range.
_GAP = 1e-10
#: Under a smooth f, the mass rises in stairs of about this height. A search ends once it has closed in on one.
_STAIR = 4e-5
#: For so many steps the search for the tilt trusts the divergence to be smooth.
_SECANT_STEPS = 5
_MAX_STEPS = 200
#: Newton's method gets so many steps, and ends with one that changes less than this share.
_NEWTON_STEPS, _SETTLED = 8, 3e-3
#: An index says where to search for a slope. For each sign it has 1,024 bins an octave, from 2**-24 to 2**16.
_BIN_BITS, _FIRST_BIN, _BINS = 42, (1023 - 24) << 10, 40 << 10
_INDEX_SIZE = 2 * _BINS + 1


class FDivergence(UncertaintySet):
    """The distributions q within the support of p that have `sum(p * f(q / p)) <= radius`.

    f is sampled once, into a polygon that lies above it by at most 1e-7 of its height over the tangent at 1, plus
    rounding. The set keeps the polygon and not f, so it can be pickled and saved whatever f is.

    Args:
        f: A convex function of one positive number, with `f(1) == 0`, and finite near 1. It may return `math.inf`, and
            need not work at 0.
        radius: At most 1e6: a number or an array, as for every set.
    """

    name = "f-divergence"
    respects_concave_order = True
    accuracy = 2e-10
    stored = ("ratios", "heights")
    max_radius = 1e6

    def __init__(self, f: Callable[[float], float], radius: ArrayLike) -> None:
        super().__init__(radius)
        self._set(table=_table(*polygon.corners_of(f)))

    @property
    def ratios(self) -> FloatArray:
        """Where the polygon has its corners, `(n,)`, ascending."""
        return self.table[_INDEX_SIZE::3]

    @property
    def heights(self) -> FloatArray:
        """f at the corners, less its tangent at 1, `(n,)`."""
        return self.table[_INDEX_SIZE + 1 :: 3]

    @staticmethod
    def worst_case(
        p: FloatArray, x: FloatArray, floor: float, radius: float, table: FloatArray, q: FloatArray
    ) -> float:
        """Solve the dual. NaN if an outcome is so rare that its ratio could run off the end of the polygon."""
        span = max(x[-1] - x[0], 1e-300)
        if len(p) > 1:
            for mass in p:
                if mass < table[-1]:
                    return math.nan
        for outcome in range(len(p)):  # the search needs no room, so q holds z until then
            q[outcome] = (x[outcome] - x[0]) / span
        problem = Problem(p, q, table[_INDEX_SIZE:], table[:_INDEX_SIZE])
        return x[0] + span * solve(problem, radius, q)

    def _divergence(self, q: FloatArray, p: FloatArray) -> FloatArray:
        ratios, heights = self.ratios, self.heights
        ratio = np.where(p > 0, q / p, 1.0)
        terms = p * np.interp(ratio, ratios, heights)
        # The margin lets rounding carry a ratio past the end of f's domain.
        below, above = ratio < ratios[0] * (1 - 1e-9), ratio > ratios[-1] * (1 + 1e-9)
        # Beyond the polygon f is at least as high as at its end, per unit of mass; and infinite if its domain ends.
        terms = np.where(above, q * (heights[-1] / ratios[-1]), terms)
        ends_below = ratios[0] > polygon.SMALLEST_RATIO and not _is_steep(ratios[0], heights[0])
        ends_above = ratios[-1] <= polygon.LARGEST_EDGE and not _is_steep(ratios[-1], heights[-1])
        infinite = below & (ends_below | (q == 0)) | above & ends_above | (below | above) & (terms > self.max_radius)
        unknown = (below | above) & ~infinite.any(axis=-1, keepdims=True)
        if unknown.any():
            index, limits = checks.first(unknown), f"{ratios[0]:g} to {ratios[-1]:g}"
            raise ValueError(f"q / p at {list(index)} is {ratio[index]:g}, but f is sampled only from {limits}")
        return np.where(infinite, math.inf, terms).sum(axis=-1)

    @classmethod
    def _rebuild(cls, record: Mapping[str, Any]) -> Self:
        ratios, heights = (checks.finite(key, record[key]) for key in cls.stored)
        if ratios.ndim != 1 or ratios.shape != heights.shape or not 3 <= ratios.size <= polygon.MAX_CORNERS + 2:
            shapes = f"{ratios.shape} and {heights.shape}"
            raise ValueError(f"ratios and heights must list the same 3 to {polygon.MAX_CORNERS:,} corners: {shapes}")
        ball = cls.__new__(cls)
        UncertaintySet.__init__(ball, record["radius"])
        ball._set(table=_table(ratios, heights))
        return ball

    def __repr__(self) -> str:
        return f"FDivergence(<f at {len(self.ratios):,} points>, {self._radius_text()})"


def _is_steep(ratio: float, height: float) -> bool:
    """Whether the polygon ends at this corner because no radius reaches further."""
    return height / max(ratio, 1.0) >= polygon.STEEP / 2


def _table(ratios: FloatArray, heights: FloatArray) -> FloatArray:
    """Check a polygon, and lay out its index and corners. In place of a last slope is the least mass it covers."""
    if not (0 <= ratios[0] < 1 < ratios[-1] and (np.diff(ratios) > 0).all()):
        raise ValueError(f"ratios must ascend from [0, 1) to above 1, not {ratios}")
    with np.errstate(over="ignore"):
        slopes = checks.finite("the slopes of f", polygon.slopes(ratios, heights))
    if (np.diff(slopes) < 0).any() or heights.min() < 0 or heights[ratios == 1].tolist() != [0]:
        raise ValueError(f"heights must be convex, with their minimum, 0, at the ratio 1, not {heights}")
    overflowed = ratios[-1] > polygon.LARGEST_EDGE and not _is_steep(ratios[-1], heights[-1])
    edges = ((_FIRST_BIN + np.arange(1, _BINS)) << _BIN_BITS).view(np.float64)
    index = np.searchsorted(slopes, np.concatenate([[-np.inf], -edges[::-1], [0.0], edges, [np.inf]]))
    return np.append(index, np.c_[ratios, heights, np.append(slopes, 1 / ratios[-1] if overflowed else 0.0)])


class Problem(NamedTuple):
    """One row, and a polygon whose minimum is 0 at 1."""

    p: FloatArray  # (k,)
    z: FloatArray  # (k,) ascending
    corners: FloatArray  # (3n,) each one's ratio, height and following slope, together so that one fetch brings all
    below: FloatArray  # how many slopes lie below each bin


class _Measure(NamedTuple):
    """The measure that one level gives at some tilt. Its mass is `1 + surplus`."""

    level: float
    surplus: float
    divergence: float
    mean: float


class _Distribution(NamedTuple):
    """A mix of the measures of two levels, with the weight `share` on the higher. At tilt 0 it is p."""

    tilt: float
    low_level: float
    high_level: float
    share: float
    divergence: float
    mean: float


@inner
def solve(problem: Problem, radius: float, q: FloatArray) -> float:
    """Fill q, `(k + 1,)`, with the worst distribution and return its mean of z; NaN if the gap does not close."""
    mean = 0.0
    for outcome in range(len(problem.p)):
        mean += problem.p[outcome] * problem.z[outcome]
    inside = _Distribution(0.0, 0.0, 0.0, 0.0, 0.0, mean)
    outside = _Distribution(math.inf, 0.0, 0.0, 0.0, math.inf, 0.0)  # of weight 0, until a real one is found
    (tilt, pivot, doubt), dual, earlier = _first_guess(problem, radius, mean), 0.0, inside
    for step in range(_MAX_STEPS):
        trial = _distribution(problem, tilt, pivot * tilt, doubt / 20 + tilt * _STAIR * 0.75)
        if math.isnan(trial.mean):
            break
        dual = max(dual, trial.mean + (trial.divergence - radius) / tilt)
        pivot = _mix(trial.low_level, trial.high_level, trial.share) / tilt
        inside, outside = (trial, outside) if trial.divergence <= radius else (inside, trial)
        share = (radius - inside.divergence) / (outside.divergence - inside.divergence)
        primal = inside.mean + share * (outside.mean - inside.mean)
        if primal - dual <= _GAP:
            for outcome in range(len(problem.p)):
                q[outcome] = (1 - share) * _mass(problem, inside, outcome) + share * _mass(problem, outside, outcome)
            q[len(problem.p)] = 0.0
            return primal
        aim = radius * (1 + math.copysign(3 * _STAIR, radius - trial.divergence))  # a little beyond, to close in
        tilt, earlier = _secant_tilt(earlier, trial, aim), trial
        if step >= _SECANT_STEPS or not inside.tilt < tilt < min(outside.tilt, 16 * trial.tilt):
            tilt = _next_tilt(inside, outside, radius, step)
        doubt = abs(tilt - earlier.tilt)
    return math.nan


@inner
def _first_guess(problem: Problem, radius: float, mean: float) -> tuple[float, float, float]:
    """A tilt, the level over it, and a doubt: by Newton's method in both, where f is smooth enough for that."""
    tilt = math.sqrt(radius)
    level, corners = mean * tilt, problem.corners
    for _ in range(_NEWTON_STEPS):
        weight = first = second = 0.0  # the moments of z, weighted by how fast each mass grows with its slope
        for outcome in range(len(problem.p)):
            at, z = _corner(problem, tilt, level, outcome), problem.z[outcome]
            if 0 < at < len(corners) - 3:
                growth = (
                    problem.p[outcome] * (corners[at + 3] - corners[at - 3]) / (corners[at + 2] - corners[at - 1]) / 2
                )
                weight, first, second = weight + growth, first + growth * z, second + growth * z * z
        trial, centre = _measure(problem, tilt, level), first / max(weight, 1e-300)
        divergence, rise = trial.divergence - trial.surplus * (level - tilt * centre), tilt * (second - first * centre)
        if not (divergence > 0 and 0 < rise < math.inf):
            break
        change = min(max(2 * (math.sqrt(radius * divergence) - divergence) / rise, -tilt / 2), 3 * tilt)
        shift = trial.surplus / weight
        tilt, level = tilt + change, level + change * centre - shift
        if abs(change) + abs(shift) < _SETTLED * tilt:
            return tilt, min(max(level / tilt, 0.0), 1.0), 0.0
    return 4 * math.sqrt(radius), mean, 4 * math.sqrt(radius)


@inner
def _secant_tilt(one: _Distribution, other: _Distribution, radius: float) -> float:
    """A smooth divergence grows like the square of the tilt."""
    first, second = math.sqrt(one.divergence), math.sqrt(other.divergence)
    return _mix(one.tilt, other.tilt, (math.sqrt(radius) - first) / (second - first)) if first != second else math.nan


@inner
def _next_tilt(inside: _Distribution, outside: _Distribution, radius: float, step: int) -> float:
    if outside.tilt == math.inf:
        return inside.tilt * max(1.5, min(1.1 * math.sqrt(radius / inside.divergence), 16.0 + 16.0**step))
    # The slope of the chord makes sure progress, and ends the search at a kink.
    chord = (outside.divergence - inside.divergence) / (inside.mean - outside.mean)
    if step % 3 == 2 and inside.tilt < chord < outside.tilt:
        return chord
    width, tilt = outside.tilt - inside.tilt, _secant_tilt(inside, outside, radius)
    if step % 3 == 2 or math.isnan(tilt):
        return inside.tilt + width / 2
    return min(max(tilt, inside.tilt + 1e-6 * width), outside.tilt - 1e-6 * width)


@inner
def _distribution(problem: Problem, tilt: float, guess: float, doubt: float) -> _Distribution:
    """The distribution that minimises `divergence + tilt * mean`. Its level may be within `doubt` of `guess`."""
    most = tilt * (1 + 1e-15)  # at level 0 no outcome gains mass, and here none loses any
    low, high = _measure(problem, tilt, max(guess - doubt, 0.0)), _measure(problem, tilt, min(guess + doubt, most))
    earlier, latest, stalled = low, high, False
    if low.surplus > 0:
        low, high = _measure(problem, tilt, 0.0), low
    elif high.surplus < 0:
        low, high = high, _measure(problem, tilt, most)
    for step in range(_MAX_STEPS):
        width, rise = high.level - low.level, high.surplus - low.surplus
        # The dual is concave in the level. Its tangents at the two ends cross here.
        crossing = (high.divergence - low.divergence + tilt * (high.mean - low.mean)) / rise
        crossing = min(crossing, high.level) if crossing > low.level else low.level
        # Each end is off by its surplus times its distance from there. A vast surplus would magnify rounding.
        gap = min(-low.surplus * (crossing - low.level), high.surplus * (high.level - crossing + 1e-14 * high.level))
        if gap <= tilt * (_GAP / 10):
            share = -low.surplus / rise if rise > 0 else 0.0
            divergence, mean = _mix(low.divergence, high.divergence, share), _mix(low.mean, high.mean, share)
            return _Distribution(tilt, low.level, high.level, share, divergence, mean)

        level = math.nan if stalled or rise < 10 * _STAIR else _interpolated_level(earlier, latest)
        if not low.level < level < high.level:
            level = crossing if step % 4 < 3 else math.nan  # the tangents cross at a kink, and else about midway
        trial = _measure(problem, tilt, level if low.level < level < high.level else low.level + width / 2)
        stalled = not abs(trial.surplus) < min(-low.surplus, high.surplus) / 2 + 2 * _STAIR
        earlier, latest = latest, trial
        low, high = (trial, high) if trial.surplus <= 0 else (low, trial)
    return _Distribution(tilt, 0.0, 0.0, 0.0, math.nan, math.nan)


@inner
def _interpolated_level(one: _Measure, other: _Measure) -> float:
    """Where the log of the mass would be 0 if it were linear in the level, as it is for KL; and a stair more."""
    first, second = math.log(max(1 + one.surplus, 1e-300)), math.log(max(1 + other.surplus, 1e-300))
    aim = -math.copysign(_STAIR, second)
    return _mix(one.level, other.level, (first - aim) / (first - second)) if first != second else math.nan


@inner(forceinline=True)
def _measure(problem: Problem, tilt: float, level: float) -> _Measure:
    surplus = divergence = mean = 0.0
    for outcome in range(len(problem.p)):
        at = np.uint64(_corner(problem, tilt, level, outcome))
        ratio, height = problem.corners[at], problem.corners[at + np.uint64(1)]
        surplus += problem.p[outcome] * (ratio - 1)
        divergence += problem.p[outcome] * height
        mean += problem.p[outcome] * ratio * problem.z[outcome]
    return _Measure(level, surplus, divergence, mean)


@inner
def _mass(problem: Problem, mix: _Distribution, outcome: int) -> float:
    if not 0 < mix.tilt < math.inf:
        return problem.p[outcome]
    low = problem.corners[_corner(problem, mix.tilt, mix.low_level, outcome)]
    high = problem.corners[_corner(problem, mix.tilt, mix.high_level, outcome)]
    return problem.p[outcome] * _mix(low, high, mix.share)


@inner(forceinline=True)
def _corner(problem: Problem, tilt: float, level: float, outcome: int) -> int:
    """Where in `corners` the first one stands after which the slope is at least `level - tilt * z`."""
    slope = level - tilt * problem.z[outcome]
    away = min(max(int(np.float64(abs(slope)).view(np.int64) >> _BIN_BITS) - _FIRST_BIN, 0), _BINS - 1)
    place = _BINS - 1 - away if slope < 0 else _BINS + away
    first = int(problem.below[np.uint64(place)])
    count = int(problem.below[np.uint64(place + 1)]) - first + 1
    while count > 1:
        half = count >> 1
        first += half * (problem.corners[np.uint64(3 * (first + half) - 1)] < slope)
        count -= half
    return 3 * first


@inner
def _mix(first: float, second: float, share: float) -> float:
    return first + share * (second - first)
