"""Scores each episode's policy exactly, and decides whether a learner's certificates speak of what is scored."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from drmg.equilibria.concepts import Equilibrium
from drmg.game import Game, GameSpec, Policy
from drmg.game.foreign import attribute
from drmg.game.reading import how_it_ends, state_of
from drmg.learners import Learner
from drmg.planning.evaluator import Evaluator


class Scorer:
    """Gives the gap and certificate of what a learner is about to play, and keeps the best-certified policy.

    Attributes:
        game: What is scored against, if anything.
        equilibrium: What is scored by.
        must_check_play: Whether the env is only claimed, and not known, to play `game`.
        policy: The best-certified policy so far, or without certificates the latest.
        certificate: Its certificate, the largest over the start states.
    """

    policy: Policy

    def __init__(self, learner: Learner, env: Any, game: Game | None, equilibrium: str | None) -> None:
        own_game = getattr(getattr(env, "unwrapped", None), "game", None)
        own_game = own_game if isinstance(own_game, Game) else None
        own_equilibrium = Equilibrium.parse(getattr(learner, "equilibrium", "cce"))
        scored_by = own_equilibrium if equilibrium is None else Equilibrium.parse(equilibrium)
        self._learner, self.equilibrium = learner, scored_by.name.lower()
        self.game = own_game if game is None else _checked(game)
        self._evaluator = (
            None if self.game is None else Evaluator(_sized_like(self.game, learner.spec), self.equilibrium)
        )

        nominal = attribute(env, "kernel") is None
        if not nominal and hasattr(learner, "played_nominal"):
            learner.played_nominal = False
        same_game = (
            game is None or own_game is None or game.rows is own_game.rows or game.checksum() == own_game.checksum()
        )
        self.must_check_play = (
            self.game is not None and nominal and same_game and not (own_game and env is env.unwrapped)
        )
        self._certifies = (
            hasattr(learner, "certificates")
            and nominal
            and getattr(learner, "played_nominal", True)
            and same_game
            and scored_by == own_equilibrium
            and (self.game is None or self.game.uncertainty == learner.spec.uncertainty)
        )
        self._starts = np.array(learner.spec.start_states)
        self.certificate = math.nan
        self._scored: Any = None
        self._bounds: Any = None
        self._gaps = self._certificates = np.full(learner.spec.num_states, math.nan).data

    def score(self, state: int) -> tuple[float, float]:
        """The gap and the certificate from `state`; NaN where there is none."""
        policy = self._learner.policy
        changed = policy is not self._scored
        if changed:
            self._scored = policy
            if self._evaluator is not None:
                self._evaluator.score(policy)
                self._gaps = self._evaluator.state_gaps.data
        if self._certifies and (changed or self._learner.certificates is not self._bounds):  # type: ignore[attr-defined]
            self._take_certificates(policy)
        if math.isnan(self.certificate):
            self.policy = policy
        return self._gaps[state], self._certificates[state]

    def _take_certificates(self, policy: Policy) -> None:
        self._bounds = self._learner.certificates  # type: ignore[attr-defined]
        bounds = np.ascontiguousarray(self._bounds, dtype=np.float64)
        self._certificates = bounds.data
        widest = float(bounds[self._starts].max()) if len(self._starts) > 1 else self._certificates[self._starts[0]]
        if widest <= self.certificate or math.isnan(self.certificate):
            self.policy, self.certificate = policy, widest


def _checked(game: Game) -> Game:
    if not isinstance(game, Game):
        raise ValueError(f"game must be a drmg.Game, not a {type(game).__name__}")
    return game


def _sized_like(game: Game, spec: GameSpec) -> Game:
    sizes = [(each.horizon, each.num_states, each.num_actions) for each in (game, spec)]
    if sizes[0] != sizes[1]:
        raise ValueError(f"the game has (horizon, states, actions) = {sizes[0]}, but the learner's spec has {sizes[1]}")
    return game


def check_play(
    game: Game, spec: GameSpec, step: int, state: int, actions: Mapping[Any, int], result: tuple[Any, ...]
) -> None:
    """Refuse a step that `game` cannot have made: gaps in another game or numbering of states mean nothing."""
    observations, rewards, terminations, truncations, _ = result
    joint = [int(actions[agent]) for agent in spec.agents]
    paid = [float(rewards[agent]) for agent in spec.agents]
    row = np.ravel_multi_index((0 if game.is_stationary else step, state, *joint), game.layout.shape)
    own = slice(game.rows.start[row], game.rows.start[row + 1])
    possible = np.isclose(game.rows.rewards[own], paid, rtol=1e-6, atol=1e-12).all(axis=1)
    seen = f"paid {paid}"
    if step + 1 < game.horizon:
        terminated, _ = how_it_ends(terminations, truncations)
        possible &= game.rows.ends[own] == terminated
        if not terminated:
            possible &= game.rows.next_state[own] == state_of(spec, observations)
        seen += " and terminated" if terminated else f" and led to state {state_of(spec, observations)}"
    if not possible.any():
        raise ValueError(
            f"the env does not play the game that is scored: at step {step}, state {state}, actions {joint} it {seen},"
            " which that game never does"
        )
