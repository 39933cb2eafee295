"""The total variation ball."""

import math
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from drmg.support import checks
from drmg.support.arrays import FloatArray, IntArray
from drmg.support.jit import compiled, inner
from drmg.uncertainty.base import UncertaintySet
from drmg.uncertainty.dense import VECTORISE, DenseRows, checked_total, first_possible


class TV(UncertaintySet):
    """The distributions q with `sum(abs(q - p)) / 2 <= radius`.

    Args:
        radius: The mass that the adversary may move: a number, or a 2-D array that broadcasts to `(H, S)`.
        support: "full" lets it move mass to any state; "nominal" only to outcomes of positive probability.
    """

    name = "tv"
    respects_concave_order = True
    variants = MappingProxyType({"tv-nominal": {"support": "nominal"}})

    def __init__(self, radius: ArrayLike, support: str = "full") -> None:
        super().__init__(radius)
        self._set(leaves_support=checks.choice("support", support, ("full", "nominal")) == "full")

    @staticmethod
    def worst_case(
        p: FloatArray, x: FloatArray, floor: float, radius: float, table: FloatArray, q: FloatArray
    ) -> float:
        """Move mass `radius` from the highest outcomes to the floor."""
        moved = excess = 0.0
        for outcome in range(len(p) - 1, -1, -1):
            taken = min(p[outcome], max(radius - moved, 0.0)) if x[outcome] > floor else 0.0
            moved += taken
            q[outcome] = p[outcome] - taken
            excess += q[outcome] * (x[outcome] - floor)
        q[len(p)] = moved
        return floor + excess

    def _divergence(self, q: FloatArray, p: FloatArray) -> FloatArray:
        return np.abs(q - p).sum(axis=-1) / 2

    def _fast_values(self, rows: DenseRows, radius: float) -> FloatArray:
        return _worst_values(rows, min(radius, 1.0), self.leaves_support)

    def _spelling(self) -> str:
        return self.name if self.leaves_support else "tv-nominal"

    def __repr__(self) -> str:
        return super().__repr__() if self.leaves_support else f"TV({self._radius_text()}, support='nominal')"


@compiled
def _worst_values(rows: DenseRows, radius: float, leaves_support: bool) -> FloatArray:
    """The dual, Eq. (14): `E min(x, level) - radius * (level - floor)`, where mass `radius` lies above the level."""
    values, order = rows.values, rows.order
    # The level is sought from whichever end is nearer.
    walk, share = (order[::-1].copy(), radius) if radius < 0.5 else (order, 1 - radius)
    worst = np.empty(len(rows.p))
    for row in range(len(worst)):
        p = rows.p[row]
        total = checked_total(p)
        if math.isnan(total):
            worst[row] = math.nan
            continue
        floor = values[order[0 if leaves_support else first_possible(p, order)]]
        level = max(values[_quantile(p, walk, share * total)] - floor, 0.0)
        worst[row] = floor + max(_capped_sum(p, values, floor, level) / total - radius * level, 0.0)
    return worst


@inner
def _quantile(p: FloatArray, walk: IntArray, mass: float) -> int:
    """The state at which a walk has passed `mass`, which is at most half of all."""
    place = 0
    while place + 4 < len(walk):  # four at a time, since each subtraction waits for the last
        block = (p[walk[place]] + p[walk[place + 1]]) + (p[walk[place + 2]] + p[walk[place + 3]])
        if block >= mass:
            break
        mass -= block
        place += 4
    while place + 1 < len(walk) and p[walk[place]] < mass:
        mass -= p[walk[place]]
        place += 1
    return walk[place]


@inner(fastmath=VECTORISE)
def _capped_sum(p: FloatArray, values: FloatArray, floor: float, cap: float) -> float:
    total = 0.0
    for state in range(len(p)):
        total += p[state] * min(values[state] - floor, cap)
    return total
