"""Optimistic Nash value iteration that trusts the nominal kernel."""

import dataclasses

from drmg.estimation.bounds import Bounds
from drmg.game import GameSpec
from drmg.game.spec import check_spec
from drmg.learners.ronavi import CERTIFIED, Ronavi
from drmg.uncertainty.parsing import NOMINAL


class NashVI(Ronavi):
    """RONAVI planning with radius 0, as if the model were right.

    It takes the arguments of `Ronavi`, and its `spec` has lost the sets. Its bounds say nothing about the robust gap,
    so its certificates are NaN.
    """

    name = "nash-vi"

    def __init__(
        self,
        spec: GameSpec,
        equilibrium: str = "cce",
        delta: float = 0.05,
        replan_growth: float = 0.05,
        seed: int | None = None,
        bounds: Bounds = CERTIFIED,
    ) -> None:
        nominal = dataclasses.replace(check_spec(spec), uncertainty=NOMINAL)  # type: ignore[arg-type]
        super().__init__(nominal, equilibrium, delta, replan_growth, seed, bounds)

    @property
    def withheld(self) -> str:
        """Why its certificates are NaN."""
        return "it plans with radius 0, so its bounds say nothing about the robust gap"
