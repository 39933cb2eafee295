"""Robust Optimistic Nash Value Iteration, the paper's Algorithm 1."""

import dataclasses
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from drmg.bellman.induction import over_steps
from drmg.bellman.stage import Damper
from drmg.bellman.values import bounding_values
from drmg.equilibria.concepts import Deviation
from drmg.estimation.bounds import Bounds, CheckedBounds, Later
from drmg.estimation.estimate import Estimate
from drmg.estimation.paper_bonus import PaperBonus
from drmg.estimation.policy_bounds import CROSSED, bounds_over_steps
from drmg.estimation.q_bounds import CertifiedBounds, check_certifiable
from drmg.estimation.ranges import rounding_allowance, widest_gap
from drmg.game import GameSpec, Policy
from drmg.game.spec import check_spec
from drmg.learners.base import stored_policy
from drmg.learners.exploration import Explorer
from drmg.learners.model_based import ModelBased
from drmg.support import checks
from drmg.support.arrays import FloatArray, freeze
from drmg.support.storage import Record

CERTIFIED = CertifiedBounds()


def optimistic_plan(
    estimate: Estimate, bounds: Bounds, deviation: Deviation, equilibria: Callable[[int, FloatArray], FloatArray]
) -> tuple[Policy, FloatArray, FloatArray]:
    """Algorithm 1, between two episodes. Its first and last stages, counting and playing, are `observe` and `act`.

    Args:
        estimate: The counts and the empirical kernel, Eqs. (5) and (6).
        bounds: The robust backup with its bonus, such as Eq. (12) or (13).
        deviation: The deviations that the upper values must cover.
        equilibria: The EQUILIBRIUM subroutine: from a step and its Q, `(n, S, A)`, the play in every state, `(S, A)`.

    Returns:
        The policy, and the upper and the lower values, each `(n, H + 1, S)`; or `(n, 1, S)` in an endless game.
    """
    spec, num_actions = estimate.spec, estimate.model.num_actions
    policy = np.empty((spec.num_steps, spec.num_states, spec.num_joint_actions))

    def one_step(step: int, values: FloatArray, chooses: bool = True) -> FloatArray:
        later = Later(upper=values[1], lower=values[0])
        upper_q = bounds.upper_q(estimate, step, later)  # Eq. (7)
        policy[step] = play = equilibria(step, upper_q) if chooses else policy[step]  # Eq. (9)
        lower_q = bounds.lower_q(estimate, step, later, play)  # Eq. (8)
        return bounding_values(play, lower_q, upper_q, num_actions, int(deviation))  # Eqs. (10) and (11)

    lower, upper = over_steps(spec, one_step, (2, spec.num_agents, spec.num_states))
    if spec.horizon is None:  # those are the bounds of play that changes from step to step
        lower, upper = bounds_over_steps(spec, partial(one_step, chooses=False), 2)
    return Policy.made_for(spec, policy), upper, lower


class Ronavi(ModelBased):
    """Counts what it sees, bounds every agent's robust Q from both sides, and plays an equilibrium of the upper bounds.

    Args:
        spec: All that it knows in advance. `reward_range` must be finite.
        equilibrium: "nash", "ce", "cce" or "team".
        delta: The probability that any certificate of the whole run is false is at most this.
        replan_growth: A row has outgrown the plan once its visits have grown by this share. The learner plans again
            after an episode in which one has; in a large game, once enough steps have gone to such rows to be worth a
            plan's time. At 0 it plans after every episode.
        seed: Seeds its draws of joint actions.
        bounds: `CertifiedBounds()`, the paper's `PaperBonus(episodes)`, or a `Bounds` of your own. Only the first
            certifies.

    Attributes:
        policy: What the next episode will play, or the running one plays.
        episodes_played: How many episodes it has started.
        counts: What it has seen. `counts.game()` is the estimated game.
        plans: How often it has planned.
    """

    name = "ronavi"

    def __init__(
        self,
        spec: GameSpec,
        equilibrium: str = "cce",
        delta: float = 0.05,
        replan_growth: float = 0.05,
        seed: int | None = None,
        bounds: Bounds = CERTIFIED,
    ) -> None:
        if not isinstance(bounds, Bounds) or isinstance(bounds, type):
            raise ValueError(f"bounds must be CertifiedBounds(), or an object with upper_q and lower_q, not {bounds!r}")
        self.bounds, self._certified = bounds, type(bounds) is CertifiedBounds
        if self._certified:
            check_certifiable(check_spec(spec))
        self._bounds: Bounds = bounds if self._certified else CheckedBounds(bounds)
        self._widest, self._rounding = widest_gap(check_spec(spec)), rounding_allowance(spec)
        self._starts, self._best_certificate = np.array(spec.start_states), np.inf
        super().__init__(spec, equilibrium, delta, replan_growth, seed)

    def _plan(self, estimate: Estimate) -> None:
        explorer = Damper(self.spec, self._concept).around(Explorer(estimate, self._concept, self._schedule.slack))
        self._adopt(*optimistic_plan(estimate, self._bounds, self._concept.deviation, explorer))

    def _adopt(self, policy: Policy, upper: FloatArray, lower: FloatArray) -> None:
        self._follow(policy)
        self._upper, self._lower, widths = upper, lower, upper - lower
        if self._certified and widths.min() < -self._rounding:
            self._refuted = self._refuted or CROSSED
        self._certificates = freeze(np.minimum(widths[:, 0].max(axis=0) + self._rounding, self._widest))
        if (certificate := self._certificates[self._starts].max()) <= self._best_certificate:
            self._best, self._best_certificate = self.policy, float(certificate)

    def _played_policies(self) -> list[Policy]:
        return [self.policy] if np.array_equal(self._best.joint, self.policy.joint) else [self.policy, self._best]

    @property
    def withheld(self) -> str:
        """Why its certificates are NaN; empty if they are not."""
        return super().withheld if self._certified else f"{type(self.bounds).__name__} is not proved to bound anything"

    @property
    def certificates(self) -> FloatArray:
        """`(S,)`, bounds on the gap of `policy` from each state, Eq. (25). NaN where `withheld` says why."""
        return self._vouched(self._certificates)

    def certificate(self, state: int | None = None) -> float:
        """With probability `1 - delta`, at least the gap of `policy` from `state`, or else from any start state."""
        if self._certified and (reason := super().withheld):
            warnings.warn(f"there is no certificate: {reason}", RuntimeWarning, stacklevel=2)
        states = self._starts if state is None else checks.integer("state", state, 0, self.spec.num_states - 1)
        return float(self.certificates[states].max())

    def value_bounds(self) -> tuple[FloatArray, FloatArray]:
        """A lower bound on the values of `policy`, and an upper one on those and any deviation's, `(n, H + 1, S)`."""
        return self._trust() * self._lower, self._trust() * self._upper

    def q_bounds(self) -> tuple[FloatArray, FloatArray]:
        """The same bounds for Q, `(n, H, S, *A)`: one backup of `value_bounds` with the current counts."""
        estimate, everything = Estimate(self.counts, self.delta).update(), Policy.uniform(self.spec).flat
        later = [Later(self._upper[:, step], self._lower[:, step]) for step in range(-self.spec.num_steps, 0)]
        lower = [self._bounds.lower_q(estimate, step, each, everything[step]) for step, each in enumerate(later)]
        upper = [self._bounds.upper_q(estimate, step, each) for step, each in enumerate(later)]
        q = self._trust() * np.array([lower, upper]).swapaxes(1, 2).reshape(2, -1, *self.policy.joint.shape)
        return q[0], q[1]

    def _trust(self) -> float:
        """NaN once bounds that would be certified are known not to be, and otherwise 1."""
        return np.nan if self._certified and super().withheld else 1.0

    def to_record(self) -> Record:
        """What `save` stores. Bounds of your own are code, so it keeps only their name."""
        options = dataclasses.asdict(self.bounds) if type(self.bounds) is PaperBonus else {}
        return super().to_record() | {
            "bounds": {"name": _name_of(self.bounds), "options": options},
            "best_played": {"policy": self._best.joint, "certificate": self._best_certificate},
        }

    @classmethod
    def from_record(cls, record: Record, state_fn: Callable[[Any], int] | None = None, **code: Any) -> Self:
        """Rebuild what `to_record` gave."""
        if "bounds" not in code:
            name, options = record["bounds"]["name"], record["bounds"]["options"]
            if name not in _BUILT_IN:
                raise ValueError(
                    f"its bounds, {name}, are code, which no file holds: use Ronavi.load(path, bounds=...)"
                )
            code["bounds"] = _BUILT_IN[name](**options)
        return super().from_record(record, state_fn, **code)

    def _restore(self, record: Record) -> None:
        super()._restore(record)
        self._best = stored_policy(record["best_played"]["policy"], self.spec)
        self._best_certificate, played = record["best_played"]["certificate"], self.policy.flat
        self._adopt(
            *optimistic_plan(self._estimate, self._bounds, self._concept.deviation, lambda step, _: played[step].copy())
        )


_BUILT_IN: dict[str, Callable[..., Bounds]] = {"certified": CertifiedBounds, "paper": PaperBonus}


def _name_of(bounds: Bounds) -> str:
    kind = type(bounds)
    return next((name for name, each in _BUILT_IN.items() if each is kind), f"{kind.__module__}.{kind.__qualname__}")
