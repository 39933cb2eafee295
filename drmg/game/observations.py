"""How our environments show the step and state, and how a learner reads the state from anyone's observations."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces

from drmg.game.horizon import Horizon
from drmg.support.arrays import IntArray

#: Maps every agent's observation, by name, to the state.
StateReader: TypeAlias = Callable[[Mapping[Any, Any]], int]


@dataclass(frozen=True)
class Encoding:
    """What every agent of one of our environments sees. Calling it reads the state back from what `agent` saw.

    An endless game shows no step.
    """

    name: ClassVar[str]
    horizon: Horizon
    num_states: int
    agent: str = "player_0"

    def space(self) -> spaces.Space[Any]:
        """A new space that holds the observations."""
        raise NotImplementedError

    def encode(self, step: int, state: int) -> Any:
        """A new observation."""
        raise NotImplementedError

    def encode_many(self, steps: IntArray, states: IntArray) -> np.ndarray:
        """`(B,)`, `(B,)` -> `(B, ...)`."""
        raise NotImplementedError

    def __call__(self, observations: Mapping[Any, Any]) -> int:
        raise NotImplementedError

    def _mismatch(self, seen: Any) -> ValueError:
        shown = f"a {type(seen).__name__} of shape {np.shape(seen)}"
        return ValueError(
            f"the spec reads {self.name} observations, {self.space()}, but {self.agent} saw {shown}: make"
            " the spec from the env that is played"
        )


class OneHot(Encoding):
    """A float32 Box: the state's one-hot (S places), then the step's (H + 1 places) if there is a horizon."""

    name = "one-hot"

    def _size(self) -> int:
        return self.num_states if self.horizon is None else self.num_states + self.horizon + 1

    def space(self) -> spaces.Box:
        return spaces.Box(0, 1, (self._size(),), np.float32)

    def encode(self, step: int, state: int) -> np.ndarray:
        observation = np.zeros(self._size(), "f")
        observation[state] = 1.0
        if self.horizon:
            observation[self.num_states + step] = 1.0
        return observation

    def encode_many(self, steps: IntArray, states: IntArray) -> np.ndarray:
        observations = np.zeros((len(states), self._size()), np.float32)
        batch = np.arange(len(states))
        observations[batch, states] = 1
        if self.horizon:
            observations[batch, self.num_states + steps] = 1
        return observations

    def __call__(self, observations: Mapping[Any, Any]) -> int:
        seen = observations[self.agent]
        if getattr(seen, "size", 0) != self._size():
            raise self._mismatch(seen)
        return int(seen.argmax())  # the first 1 is the state's


class Index(Encoding):
    """`Discrete((H + 1) * S)`, with value `step * S + state`; without a horizon, `Discrete(S)`."""

    name = "index"

    def space(self) -> spaces.Discrete:
        return spaces.Discrete(((self.horizon or 0) + 1) * self.num_states)

    def encode(self, step: int, state: int) -> np.int64:
        return np.int64(step * self.num_states + state if self.horizon else state)

    def encode_many(self, steps: IntArray, states: IntArray) -> np.ndarray:
        return steps * self.num_states + states if self.horizon else states.copy()

    def __call__(self, observations: Mapping[Any, Any]) -> int:
        try:
            return operator.index(observations[self.agent]) % self.num_states
        except TypeError:
            raise self._mismatch(observations[self.agent]) from None


ENCODINGS: dict[str, type[Encoding]] = {each.name: each for each in (OneHot, Index)}


@dataclass(frozen=True)
class DiscreteTuple:
    """The state is the tuple of all Discrete observations, numbered as by `np.ravel_multi_index`."""

    name: ClassVar[str] = "discrete-tuple"
    #: For each agent its name, and the `start` and `n` of each part of its observation.
    parts: tuple[tuple[Any, tuple[tuple[int, int], ...]], ...]

    def __call__(self, observations: Mapping[Any, Any]) -> int:
        state = 0
        for agent, ranges in self.parts:
            seen = observations[agent]
            for part, (start, size) in zip(seen if np.ndim(seen) else (seen,), ranges, strict=True):
                if not 0 <= int(part) - start < size or int(part) != part:
                    raise ValueError(f"{agent} observed {seen!r}, which is outside its observation space")
                state = state * size + int(part) - start
        return state


@dataclass(frozen=True)
class UserFunction:
    """A user's `state_fn`. It gets the dict of observations, or in a Gymnasium env the only one."""

    name: ClassVar[str] = "state_fn"
    state_fn: Callable[[Any], int]
    only_agent: str | None = None

    def __call__(self, observations: Mapping[Any, Any]) -> int:
        state = self.state_fn(observations if self.only_agent is None else observations[self.only_agent])
        try:
            return operator.index(state)
        except TypeError:
            raise ValueError(f"state_fn must return an integer, not {state!r}") from None


#: For each agent that is present, its observation and an info that holds any `action_mask`. A Gymnasium env has one.
Sight: TypeAlias = dict[Any, tuple[Any, dict[str, Any]]]


class Origin(NamedTuple):
    """An env's own observations and action numbers, for each state of its game. No file holds them."""

    agents: tuple[Any, ...]  # as the env calls them
    #: Whether the env gives observations and takes actions in a dict by agent, in a tuple, or bare for its only agent.
    packing: Literal["dict", "tuple", "bare"]
    #: Lists of one observation per agent, which is None for an agent that does not act.
    observations: Sequence[tuple[Any, ...]]
    #: `(1, S)` or `(H, S)`: which of those lists a state shows; -1 where nobody acts.
    shown: IntArray
    #: How many actions each agent has in the env, and the env's number for each action of the game.
    widths: tuple[int, ...]
    actions: tuple[tuple[int, ...], ...]
    #: Why the state does not fix the observations, if it does not.
    flaw: str = ""
    #: What the env calls each agent's action 0; empty if all call it 0.
    first_actions: tuple[int, ...] = ()
    #: All that the env shows with each list of `observations`, and the `build_of` that env.
    sights: Sequence[Sight] = ()
    build: tuple[str, ...] = ()
    #: Whether a Gymnasium env gives a list of rewards.
    pays_each: bool = False
