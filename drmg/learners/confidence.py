"""The confidence set of one row, and the distributions that bound every member of it.

docs/proof.md proves each function under the step that its docstring names.
"""

import math

from drmg.learners.counts import NONE, Seen
from drmg.support.arrays import FloatArray, IntArray
from drmg.support.jit import inner

#: The weights, in visits, that the predictors of step 1 give to the true distribution. Each serves a range of counts.
PRIOR_WEIGHTS = (0.5, 8.0, 128.0, 2048.0)


def evidence_needed(num_rows: int, delta: float) -> float:
    """The log-likelihood ratio that, with probability `1 - delta`, no predictor of any row ever reaches."""
    return math.log(max(num_rows, 1) * len(PRIOR_WEIGHTS)) - math.log(delta)


@inner
def confidence_radius(seen: Seen, row: int, outcomes: int, evidence: float) -> float:
    """The d with KL(frequencies, true distribution) <= d, leaving out each outcome's first sample. Steps 1 and 2."""
    repeats = seen.visits[row] - outcomes
    radius = math.inf
    if repeats > 0:
        for weight in PRIOR_WEIGHTS:
            growth = math.log1p(repeats / weight)
            cost = _log_normalisers(seen, row, outcomes, weight) - ((weight + repeats) * growth - repeats)
            radius = min(radius, max(evidence + cost, 0.0) / (repeats - weight * growth))
    return radius


@inner
def _log_normalisers(seen: Seen, row: int, outcomes: int, weight: float) -> float:
    """Sum over visits t > 1 `log((weight + t - 1 - known / 2) / weight)`, with `known` outcomes seen before t."""
    until, slot = seen.visits[row], seen.newest[row]
    total = (1 - until) * math.log(weight)
    while slot != NONE:
        since = seen.first_visit[slot]
        total += math.lgamma(weight + until - outcomes / 2) - math.lgamma(weight + since - outcomes / 2)
        until, slot, outcomes = since, seen.older[slot], outcomes - 1
    return total


@inner
def is_complete(outcomes: int, radius: float, min_probability: float) -> bool:
    """Whether a row can have no outcome beyond those seen. Step 3."""
    return (outcomes + 1) * min_probability > 1 + 1e-9 or -math.expm1(-radius) < min_probability


@inner(forceinline=True)
def mean_shift(reach: float, variance: float, radius: float) -> float:
    """How far a mean can move within the confidence set, toward a limit that is `reach` away. Step 4."""
    if reach <= 0 or radius == math.inf:
        return reach
    skew = 2 / 3 * radius * (reach - variance / reach)
    spread = 2 * radius * variance
    root = math.sqrt(skew * skew + (1 + radius) * spread)
    return min(reach, (skew + root) / (1 + radius) if skew >= 0 else spread / (root - skew))


@inner
def bounding_distribution(
    p: FloatArray, x: FloatArray, count: int, radius: float, upper: bool, shortfall: FloatArray, corners: IntArray
) -> int:
    """Replace frequencies `p` on ascending `x` by a distribution that is better, or worse, than all within `radius`.

    Better means a smaller mean shortfall below every threshold, which every worst case respects. Step 5.
    Returns how many outcomes it has, all of positive probability.
    """
    _bound_shortfalls(p, x, count, radius, upper, shortfall)
    hull = _lower_hull(x, shortfall, count, corners)
    kept, below = 0, 0.0
    for place in range(hull):
        here, cumulative = corners[place], 1.0
        if place + 1 < hull:  # the slope of the mean shortfall is the distribution function
            ahead = corners[place + 1]
            cumulative = min((shortfall[ahead] - shortfall[here]) / (x[ahead] - x[here]), 1.0)
        if cumulative > below:
            p[kept], x[kept] = cumulative - below, x[here]
            kept, below = kept + 1, cumulative
    return kept


@inner(forceinline=True)
def _bound_shortfalls(p: FloatArray, x: FloatArray, count: int, radius: float, upper: bool, bounds: FloatArray) -> None:
    """Bound the mean of `max(x[j] - outcome, 0)` for each j: from below if `upper`, else from above."""
    unit = x[count - 1] - x[0]  # squares of rewards could underflow
    below = mean = room = variance = bounds[0] = 0.0
    for place in range(1, count):
        gap = (x[place] - x[place - 1]) / unit if unit > 0 else 0.0
        below = min(below + p[place - 1], 1.0)
        variance += gap * (1 - below) * (2 * mean + gap * below)
        mean += gap * below
        room += gap * (1 - below)
        shift = -mean_shift(mean, variance, radius) if upper else mean_shift(room, variance, radius)
        bounds[place] = unit * (mean + shift)


@inner(forceinline=True)
def _lower_hull(x: FloatArray, y: FloatArray, count: int, corners: IntArray) -> int:
    """The corners of the largest convex function below the points, and how many there are."""
    corners[0], size = 0, 1
    for point in range(1, count):
        if x[point] == x[point - 1]:
            continue
        while size > 1:
            before, last = corners[size - 2], corners[size - 1]
            if (y[last] - y[before]) / (x[last] - x[before]) < (y[point] - y[last]) / (x[point] - x[last]):
                break
            size -= 1
        corners[size] = point
        size += 1
    return size
