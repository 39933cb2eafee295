"""What `train` needs of a learner, and the pieces of the step API that every learner shares."""

from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, Protocol, TypeAlias

import numpy as np

from drmg.game import GameSpec, Policy

#: The cells that are played, and the thresholds between them.
_Choices: TypeAlias = tuple[list[int], list[float]]


class Learner(Protocol):
    """Anything that `train` can run and score.

    Two more attributes are optional. `equilibrium` names what to score by; it is "cce" otherwise. `certificates`,
    `(S,)`, bounds the gap of `policy` from each start state; to change it, replace the array.
    """

    @property
    def spec(self) -> GameSpec:
        """All that the learner knows in advance."""

    @property
    def policy(self) -> Policy:
        """What the episode that has just started plays, exploration included."""

    def start_episode(self) -> None:
        """Called after every `reset`."""

    def act(self, observations: Mapping[Any, Any]) -> dict[Any, int]:
        """Each agent's action."""

    def observe(
        self,
        observations: Mapping[Any, Any],
        rewards: Mapping[Any, Any],
        terminations: Mapping[Any, Any],
        truncations: Mapping[Any, Any],
    ) -> None:
        """Called with what `step` returned."""


class Player:
    """Draws joint actions from a policy, and splits them by agent."""

    def __init__(self, spec: GameSpec, policy: Policy, random: np.random.Generator) -> None:
        self.random, self._spec = random, spec
        self._actions: dict[int, dict[Any, int]] = {}
        self.follow(policy)

    def follow(self, policy: Policy) -> None:
        """Play `policy` from now on."""
        self.policy, self._flat = policy, policy.flat
        self._choices: dict[tuple[int, int], _Choices] = {}

    def draw(self, step: int, state: int) -> tuple[int, dict[Any, int]]:
        """One joint action: its cell, and a new dict of each agent's action."""
        cells, thresholds = self._choices.get((step, state)) or self._read(step, state)
        cell = cells[bisect_right(thresholds, self.random.random())] if thresholds else cells[0]
        return cell, (self._actions.get(cell) or self._split(cell)).copy()

    def _read(self, step: int, state: int) -> _Choices:
        play = self._flat[step, state].tolist()
        if 1.0 in play:
            choices: _Choices = [play.index(1.0)], []
        else:
            cells = [cell for cell, probability in enumerate(play) if probability]
            choices = cells, list(accumulate(filter(None, play)))[:-1]
        self._choices[step, state] = choices
        return choices

    def _split(self, cell: int) -> dict[Any, int]:
        actions = map(int, np.unravel_index(cell, self._spec.num_actions))
        self._actions[cell] = dict(zip(self._spec.agents, actions, strict=True))
        return self._actions[cell]

    def __reduce__(self) -> tuple[Any, ...]:
        return Player, (self._spec, self.policy, self.random)
