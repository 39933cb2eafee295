"""Where an optimistic planner gets its Q from."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from drmg.bellman.backup import rule_out
from drmg.estimation.estimate import Estimate
from drmg.support import checks
from drmg.support.arrays import FloatArray


class Later(NamedTuple):
    """The bounds on the next step's values, each `(n, S)`."""

    upper: FloatArray
    lower: FloatArray


@runtime_checkable
class Bounds(Protocol):
    """Upper and lower bounds on every agent's robust Q, for `Ronavi(spec, bounds=...)`.

    Both methods return an array that broadcasts to `(n, S, A)`, where A counts the joint actions.
    """

    def upper_q(self, estimate: Estimate, step: int, later: Later) -> FloatArray:
        """The Q that play is an equilibrium of, Eq. (7)."""

    def lower_q(self, estimate: Estimate, step: int, later: Later, policy: FloatArray) -> FloatArray:
        """Eq. (8). Only the entries that this step's `policy`, `(S, A)`, plays are read."""


@dataclass(frozen=True)
class CheckedBounds:
    """Bounds in plain NumPy, whose answers are checked and given the layout that compiled code takes."""

    bounds: Bounds

    def upper_q(self, estimate: Estimate, step: int, later: Later) -> FloatArray:
        return self._checked("upper_q", estimate, step, self.bounds.upper_q(estimate, step, later))

    def lower_q(self, estimate: Estimate, step: int, later: Later, policy: FloatArray) -> FloatArray:
        return self._checked("lower_q", estimate, step, self.bounds.lower_q(estimate, step, later, policy))

    def _checked(self, method: str, estimate: Estimate, step: int, given: ArrayLike) -> FloatArray:
        spec, name = estimate.spec, f"{type(self.bounds).__name__}.{method} at step {step}"
        q = np.empty((spec.num_agents, spec.num_states, spec.num_joint_actions))
        given = checks.finite(name, given)
        try:
            q[:] = given
        except ValueError:
            raise ValueError(f"{name} has shape {given.shape}, not (n, S, A) = {q.shape}") from None
        rule_out(q, spec.legal.at(step))
        return q
