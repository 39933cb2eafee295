"""What the simple baselines share: they draw from `policy`, follow the episode, and save and load."""

from collections.abc import Callable, Mapping
from typing import Any, Self

from drmg.game import GameSpec, Policy
from drmg.game.reading import how_it_ends, state_of
from drmg.game.spec import check_spec
from drmg.learners.interface import Player
from drmg.learners.stored import Stored
from drmg.support.seeding import Stream, generator
from drmg.support.storage import Record


class Baseline(Stored):
    """A learner that starts with uniform play. A subclass learns in `_learn`, and adds what it keeps to the record."""

    def __init__(self, spec: GameSpec, seed: int | None = None) -> None:
        check_spec(spec)
        self.spec, self.episodes_played = spec, 0
        self._player = Player(spec, Policy.uniform(spec), generator(seed, Stream.LEARNER))
        self._step: int | None = None  # None between episodes
        self._move: tuple[int, dict[Any, int]] | None = None  # the state and actions, from `act` to `observe`

    @property
    def policy(self) -> Policy:
        """What the episode that has just started plays, exploration included."""
        return self._player.policy

    def start_episode(self) -> None:
        """Call it after every `reset`."""
        self._step, self._move = 0, None
        self.episodes_played += 1

    def act(self, observations: Mapping[Any, Any]) -> dict[Any, int]:
        """Draw one joint action from `policy`, and split it by agent."""
        if self._step is None:
            raise RuntimeError(
                f"no episode is running (the horizon is {self.spec.horizon}): call start_episode() first"
            )
        state = state_of(self.spec, observations)
        _, actions = self._player.draw(self._step, state)
        self._move = state, actions.copy()
        return actions

    def observe(
        self,
        observations: Mapping[Any, Any],
        rewards: Mapping[Any, Any],
        terminations: Mapping[Any, Any],
        truncations: Mapping[Any, Any],
    ) -> None:
        """Take what `step` returned for the actions that `act` gave."""
        step, move = self._step, self._move
        if step is None or move is None:
            raise RuntimeError("each observe() must follow one act()")
        terminated, over = how_it_ends(terminations, truncations)
        last = step + 1 == self.spec.horizon
        self._learn(step, *move, rewards, None if terminated or last else observations)
        self._step, self._move = None if over or last else step + 1, None

    def _learn(
        self, step: int, state: int, actions: dict[Any, int], rewards: Mapping[Any, Any], seen: Mapping[Any, Any] | None
    ) -> None:
        """Learn from one step. `seen` are the next observations, or None where nothing follows."""

    def to_record(self) -> Record:
        """What `save` stores. `settings` are the constructor's keywords."""
        self._check_between_episodes()
        return {
            "spec": self.spec.to_record(),
            "settings": {},
            "episodes": self.episodes_played,
            "policy": self.policy.joint,
            "random": self._player.random.bit_generator.state,
        }

    @classmethod
    def from_record(cls, record: Record, state_fn: Callable[[Any], int] | None = None) -> Self:
        """Rebuild what `to_record` gave."""
        learner = cls(GameSpec.from_record(record["spec"], state_fn), **record["settings"])
        learner.episodes_played = record["episodes"]
        learner._player.random.bit_generator.state = record["random"]
        learner._player.follow(Policy(record["policy"]))
        return learner


class Uniform(Baseline):
    """Plays uniformly at random, and learns nothing.

    Args:
        spec: The game's sizes.
        seed: Seeds its draws.
    """

    name = "uniform"
