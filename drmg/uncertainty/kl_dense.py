"""KL worst values of long dense rows: the search of `tilting`, with every pass over a row in vector registers."""

import math

import numpy as np

from drmg.support.arrays import FloatArray, IntArray
from drmg.support.jit import compiled, inner
from drmg.uncertainty import tilting
from drmg.uncertainty.dense import VECTORISE, DenseRows, checked_total, first_possible

#: `_weigh` builds no subnormal numbers, so it caps exponents. That matters only if the lowest outcomes are so rare.
_LARGEST_EXPONENT, _RAREST = 700.0, 1e-280
#: The series of (2 ** r - 1) / r, highest power first. It is exact to rounding for abs(r) <= 1 / 2.
_SERIES = tuple(math.log(2) ** power / math.factorial(power) for power in range(12, 0, -1))


@compiled
def worst_values(rows: DenseRows, radius: float) -> FloatArray:
    """The worst values `(N,)`, with NaN for rows that are no distributions or need `KL.worst_case`."""
    worst, scaled, weights = np.empty(len(rows.p)), np.empty(len(rows.values)), np.empty(len(rows.values))
    for row in range(len(worst)):
        worst[row] = _worst_value(rows.p[row], rows.values, rows.order, radius, scaled, weights)
    return worst


@inner
def _worst_value(
    p: FloatArray, values: FloatArray, order: IntArray, radius: float, scaled: FloatArray, weights: FloatArray
) -> float:
    total = checked_total(p)
    if math.isnan(total):
        return math.nan
    place = first_possible(p, order)
    floor, lowest = values[order[place]], 0.0
    while place < len(p) and values[order[place]] == floor:
        lowest += p[order[place]]
        place += 1
    top = len(p) - 1
    while p[order[top]] == 0:
        top -= 1
    if top < place or tilting.reaches_lowest(lowest / total, radius):
        return floor
    if lowest < _RAREST:
        return math.nan

    span = max(values[order[top]] - floor, tilting.SMALLEST)
    mean = _scale(p, values, floor, 1 / span, scaled) / total
    search = tilting.start(_cumulants(p, 1 / total, scaled, 1.0, mean), radius)
    for _ in range(tilting.MAX_STEPS):
        weight, moment, lost = _weigh(p, scaled, search.tilt, weights)
        log_mean = math.log1p(lost / total) if search.tilt < tilting.SMALL_TILT else math.log(weight / total)
        tilted = _cumulants(weights, 1 / weight, scaled, search.tilt, moment / weight)
        search = tilting.advance(search, log_mean, tilted, radius)
        if search.done:
            step = search.last_step
            mean = tilted.mean - step * (tilted.second - step * (tilted.third / 2 - step * tilted.fourth / 6))
            return floor + span * (mean / search.tilt)
    return math.nan


@inner(fastmath=VECTORISE)
def _scale(p: FloatArray, values: FloatArray, floor: float, scale: float, scaled: FloatArray) -> float:
    """Bring the values into [0, 1], clipping only those outside the support. Return their sum under p."""
    moment = 0.0
    for state in range(len(p)):
        value = min(max((values[state] - floor) * scale, 0.0), 1.0)
        scaled[state] = value
        moment += p[state] * value
    return moment


@inner(fastmath=VECTORISE)
def _weigh(p: FloatArray, scaled: FloatArray, tilt: float, weights: FloatArray) -> tuple[float, float, float]:
    """Fill in `p * exp(-u)`. Return its sum, that of u times it, and for small tilts that of `p * expm1(-u)`."""
    weight = moment = lost = 0.0
    for state in range(len(p)):
        exponent = min(scaled[state] * tilt, _LARGEST_EXPONENT)
        whole, rest = _split_exp(-exponent)
        change = p[state] * rest
        tilted = (p[state] + change) * whole
        weights[state] = tilted
        weight += tilted
        moment += tilted * exponent
        lost += change
    return weight, moment, lost


@inner(fastmath={"contract"})
def _split_exp(exponent: float) -> tuple[float, float]:
    """`exp(exponent)` as `whole * (1 + rest)`, with `whole` a power of 2. A call of libm's would not vectorise."""
    binary = exponent * (1 / math.log(2))
    power = np.rint(binary)
    fraction = binary - power
    odd = even = 0.0
    for term in range(0, len(_SERIES), 2):  # two short chains in place of one long one
        odd = odd * (fraction * fraction) + _SERIES[term]
        even = even * (fraction * fraction) + _SERIES[term + 1]
    # Adding 2 ** 52 leaves the biased power in the lowest bits, from where it moves into the exponent's.
    bits = np.float64(power + (2.0**52 + 1023)).view(np.int64) << 52
    return np.int64(bits).view(np.float64), (even + odd * fraction) * fraction


@inner(fastmath=VECTORISE)
def _cumulants(
    weights: FloatArray, normaliser: float, scaled: FloatArray, tilt: float, mean: float
) -> tilting.Cumulants:
    second = third = fourth = 0.0
    for state in range(len(weights)):
        deviation = min(scaled[state] * tilt, _LARGEST_EXPONENT) - mean
        square = weights[state] * deviation * deviation
        second += square
        third += square * deviation
        fourth += square * deviation * deviation
    second *= normaliser
    return tilting.Cumulants(mean, second, third * normaliser, fourth * normaliser - 3 * second * second)
