"""The Kullback-Leibler ball."""

import math

import numpy as np

from drmg.support.arrays import FloatArray
from drmg.support.jit import inner
from drmg.uncertainty import kl_dense, tilting
from drmg.uncertainty.base import UncertaintySet
from drmg.uncertainty.dense import DenseRows


class KL(UncertaintySet):
    """The distributions q with `sum(q * log(q / p)) <= radius`. They stay within the support of p.

    Args:
        radius: In nats: a number, or a 2-D array that broadcasts to `(H, S)`.
    """

    name = "kl"
    respects_concave_order = True

    @staticmethod
    def worst_case(
        p: FloatArray, x: FloatArray, floor: float, radius: float, table: FloatArray, q: FloatArray
    ) -> float:
        """Tilt p toward its low outcomes, `q ~ p * exp(-t * x)`, until the divergence is the radius."""
        q[len(p)] = 0.0
        total = lowest = 0.0
        for outcome in range(len(p)):
            total += p[outcome]
            lowest += p[outcome] if x[outcome] == x[0] else 0.0
        if tilting.reaches_lowest(lowest / total, radius):
            for outcome in range(len(p)):
                q[outcome] = p[outcome] / lowest if x[outcome] == x[0] else 0.0
            return x[0]

        scale = 1 / max(x[-1] - x[0], tilting.SMALLEST)
        search = tilting.start(_cumulants(p, 1.0, x, scale, 1.0), radius)
        for _ in range(tilting.MAX_STEPS):
            weight, log_mean = _weigh(p, total, x, scale, search.tilt, q)
            cumulants = _cumulants(q, 1 / weight, x, scale, search.tilt)
            search = tilting.advance(search, log_mean, cumulants, radius)
            if search.done:
                return _finish(q, 1 / weight, x, scale, search.tilt, search.last_step)
        return math.nan

    def _divergence(self, q: FloatArray, p: FloatArray) -> FloatArray:
        # log1p, and the terms p - q that sum to 0, keep the digits of a small divergence.
        log_ratio = np.where(np.abs(q - p) < p / 2, np.log1p((q - p) / p), np.log(q) - np.log(p))
        return (np.where(q > 0, q * log_ratio, 0.0) + (p - q)).sum(axis=-1)

    def _fast_values(self, rows: DenseRows, radius: float) -> FloatArray:
        return kl_dense.worst_values(rows, radius)


@inner(forceinline=True)
def _weigh(p: FloatArray, total: float, x: FloatArray, scale: float, tilt: float, q: FloatArray) -> tuple[float, float]:
    """Fill q with the tilted weights. Return their sum, and the log of the mean of `exp(-tilt * scaled x)` under p."""
    if tilt < tilting.SMALL_TILT:
        lost = 0.0
        for outcome in range(len(p)):
            change = p[outcome] * math.expm1((x[0] - x[outcome]) * scale * tilt)
            q[outcome] = p[outcome] + change
            lost += change
        return total + lost, math.log1p(lost / total)
    # Weights as small as a subnormal mass would lose their digits.
    lift = 50.0 if p[0] < tilting.SMALLEST and tilt > 500 else 0.0
    weight = q[0] = p[0] * math.exp(lift) if lift else p[0]
    for outcome in range(1, len(p)):
        q[outcome] = p[outcome] * math.exp(lift + (x[0] - x[outcome]) * scale * tilt)
        weight += q[outcome]
    return weight, math.log(weight * (1 / total)) - lift


@inner(forceinline=True)
def _exponent(excess: float, scale: float, tilt: float) -> float:
    return min(excess * scale * tilt, tilting.WEIGHTLESS)


@inner(forceinline=True)
def _cumulants(weights: FloatArray, normaliser: float, x: FloatArray, scale: float, tilt: float) -> tilting.Cumulants:
    """The cumulants of `tilt * scaled x` under the weights."""
    mean = second = third = fourth = 0.0
    for outcome in range(1, len(x)):
        mean += weights[outcome] * _exponent(x[outcome] - x[0], scale, tilt)
    mean *= normaliser
    for outcome in range(len(x)):
        deviation = _exponent(x[outcome] - x[0], scale, tilt) - mean
        square = weights[outcome] * normaliser * deviation * deviation
        second += square
        third += square * deviation
        fourth += square * deviation * deviation
    return tilting.Cumulants(mean, second, third, fourth - 3 * second * second)


@inner(forceinline=True)
def _finish(q: FloatArray, normaliser: float, x: FloatArray, scale: float, tilt: float, step: float) -> float:
    """Raise the tilt by the tiny share `step`, for which a cubic serves as exp. Normalise q and return its mean."""
    weight = excess = 0.0
    for outcome in range(len(x)):
        change = -step * _exponent(x[outcome] - x[0], scale, tilt)
        q[outcome] *= normaliser * (1 + change + change * change * (1 / 2 + change * (1 / 6)))
        weight += q[outcome]
        excess += q[outcome] * (x[outcome] - x[0])
    for outcome in range(len(x)):
        q[outcome] *= 1 / weight
    return x[0] + excess * (1 / weight)
