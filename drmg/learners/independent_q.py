"""Decentralised Q-learning, in which each agent treats the others as part of the environment."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from drmg.game import GameSpec, Policy
from drmg.game.reading import state_of
from drmg.learners.baseline import Baseline
from drmg.support import checks
from drmg.support.arrays import FloatArray
from drmg.support.storage import Record


class IndependentQ(Baseline):
    """Each agent learns a Q of its own actions from its own rewards, and plays epsilon-greedily. It ignores the sets.

    Args:
        spec: The game's sizes.
        epsilon: The probability of a uniformly random action. The rest is shared evenly by the best actions.
        learning_rate: A constant rate; by default `(H + 1) / (H + visits)`.
        update_every: Q changes at every step, and play follows it once in so many episodes. Scoring costs a backward
            induction for each new policy.
        seed: Seeds its draws.

    Attributes:
        q: For each agent, `(H, S, A_i)`. It starts at 0.
    """

    name = "independent-q"

    def __init__(
        self,
        spec: GameSpec,
        epsilon: float = 0.1,
        learning_rate: float | None = None,
        update_every: int = 10,
        seed: int | None = None,
    ) -> None:
        super().__init__(spec, seed)
        self.epsilon = checks.number("epsilon", epsilon, 0, 1)
        self.learning_rate = None if learning_rate is None else checks.number("learning_rate", learning_rate, 0, 1)
        self.update_every = checks.integer("update_every", update_every, 1)
        self.q = [np.zeros((spec.horizon, spec.num_states, count)) for count in spec.num_actions]
        self._visits = [np.zeros(each.shape, np.int64) for each in self.q]
        self._greedy = [np.ones(each.shape, bool) for each in self.q]

    def start_episode(self) -> None:
        """Call it after every `reset`."""
        if self.episodes_played % self.update_every == 0:
            greedy = [each == each.max(axis=2, keepdims=True) for each in self.q]
            if not all(map(np.array_equal, greedy, self._greedy)):
                self._greedy = greedy
                self._player.follow(Policy.product([_exploring(each, self.epsilon) for each in greedy]))
        super().start_episode()

    def _learn(
        self, step: int, state: int, actions: dict[Any, int], rewards: Mapping[Any, Any], seen: Mapping[Any, Any] | None
    ) -> None:
        horizon, rate = self.spec.horizon, self.learning_rate
        following = None if seen is None else (step + 1, state_of(self.spec, seen))
        for agent, q, visits in zip(self.spec.agents, self.q, self._visits, strict=True):
            at = step, state, actions[agent]
            visits[at] = count = visits.item(at) + 1
            target = float(rewards[agent]) + (0.0 if following is None else max(q[following].tolist()))
            q[at] += ((horizon + 1) / (horizon + count) if rate is None else rate) * (target - q.item(at))

    def to_record(self) -> Record:
        """What `save` stores."""
        settings = {"epsilon": self.epsilon, "learning_rate": self.learning_rate, "update_every": self.update_every}
        return super().to_record() | {"settings": settings, "tables": [self.q, self._visits, self._greedy]}

    @classmethod
    def from_record(cls, record: Record, state_fn: Callable[[Any], int] | None = None) -> Self:
        """Rebuild what `to_record` gave."""
        learner = super().from_record(record, state_fn)
        learner.q, learner._visits, learner._greedy = ([np.array(each) for each in own] for own in record["tables"])
        return learner


def _exploring(greedy: np.ndarray, epsilon: float) -> FloatArray:
    """Epsilon-greedy play from a mask of the best actions, `(H, S, A_i)`."""
    return epsilon / greedy.shape[2] + (1 - epsilon) * greedy / greedy.sum(axis=2, keepdims=True)
