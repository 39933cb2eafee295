"""Optimistic Nash value iteration that trusts the nominal kernel."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from drmg.game import GameSpec
from drmg.game.game import NOMINAL
from drmg.learners.bounds import Bounds
from drmg.learners.certified import CertifiedBounds
from drmg.learners.ronavi import Ronavi
from drmg.support.arrays import FloatArray, freeze
from drmg.support.storage import PathLike, read_archive, write_archive

_CERTIFIED = CertifiedBounds()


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
        bounds: Bounds = _CERTIFIED,
    ) -> None:
        nominal = dataclasses.replace(spec, uncertainty=NOMINAL) if isinstance(spec, GameSpec) else spec  # type: ignore[arg-type]
        super().__init__(nominal, equilibrium, delta, replan_growth, seed, bounds)

    @property
    def certificates(self) -> FloatArray:
        """`(S,)`, all NaN."""
        return self._unknown

    @certificates.setter
    def certificates(self, nominal: FloatArray) -> None:
        self._unknown = freeze(np.full_like(nominal, np.nan))

    def save(self, path: PathLike) -> None:
        """Write the learner to an `.npz` file, between episodes. Once loaded, it goes on exactly as it would have."""
        write_archive(path, self.name, self.to_record())

    @classmethod
    def load(cls, path: PathLike, state_fn: Callable[[Any], int] | None = None) -> Self:
        """Like `drmg.load`, but it can be given the spec's `state_fn`, which no file holds."""
        return read_archive(path, {cls.name: lambda record: cls.from_record(record, state_fn)})
