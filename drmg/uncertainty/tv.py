"""The total variation ball."""

from types import MappingProxyType

from numpy.typing import ArrayLike

from drmg.support import checks
from drmg.support.arrays import FloatArray
from drmg.uncertainty.base import UncertaintySet


class TV(UncertaintySet):
    """The distributions q with `sum(abs(q - p)) / 2 <= radius`.

    Args:
        radius: The mass that the adversary may move: a number, or a 2-D array that broadcasts to `(H, S)`.
        support: "full" lets it move mass to any state; "nominal" only to outcomes of positive probability.
    """

    name = "tv"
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

    def _spelling(self) -> str:
        return self.name if self.leaves_support else "tv-nominal"

    def __repr__(self) -> str:
        return super().__repr__() if self.leaves_support else f"TV({self._radius_text()}, support='nominal')"
