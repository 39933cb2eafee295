"""Which actions each agent may take in each step and state."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from drmg.equilibria import ALL_LEGAL
from drmg.support import checks
from drmg.support.arrays import BoolArray, freeze


class Legal(tuple[BoolArray, ...]):
    """One read-only mask per agent, `(1, S, A_i)`, or `(H, S, A_i)` for all where any differs by step.

    A joint action is legal if each agent's part of it is.
    """

    def __new__(cls, masks: Sequence[BoolArray]) -> Self:
        steps = max(len(mask) if (mask != mask[0]).any() else 1 for mask in masks)
        whole = (np.broadcast_to(mask[:steps], (steps, *mask.shape[1:])) for mask in masks)
        return super().__new__(cls, (freeze(np.array(mask, order="C")) for mask in whole))

    @classmethod
    def checked(
        cls,
        masks: Sequence[ArrayLike] | None,
        horizon: int,
        num_actions: Sequence[int],
        terminal: BoolArray,
    ) -> Self:
        """A user's masks; None allows everything. Nobody acts in a terminal state, so there all count as legal."""
        if masks is None or (isinstance(masks, Legal) and not masks.unavailable):
            return cls([np.ones((1, len(terminal), count), bool) for count in num_actions])
        if not isinstance(masks, list | tuple) or len(masks) != len(num_actions):
            raise ValueError(f"legal must be a list with one mask for each of the {len(num_actions)} agents")
        read = []
        for agent, (given, count) in enumerate(zip(masks, num_actions, strict=True)):
            mask, shape = checks.flags(f"legal[{agent}]", given), (len(terminal), count)
            if mask.shape not in (shape, (1, *shape), (horizon, *shape)):
                raise ValueError(
                    f"legal[{agent}] must have shape (S, A_i) = {shape} or (H, S, A_i) = {(horizon, *shape)},"
                    f" not {mask.shape}"
                )
            read.append(mask.reshape(-1, *shape) | terminal[:, None])
            if (stuck := read[-1].sum(axis=2) == 0).any():
                step, state = checks.first(stuck)
                place = f"step {step}, state {state}" if len(stuck) > 1 else f"state {state}"
                raise ValueError(f"agent {agent} has no legal action at {place}: give it one, or make that terminal")
        return cls(read)

    @cached_property
    def unavailable(self) -> int:
        """How many actions the masks rule out, over all agents and states, and over the steps where those differ."""
        return sum(mask.size - int(np.count_nonzero(mask)) for mask in self)

    @cached_property
    def joint(self) -> BoolArray:
        """The legal joint actions, `(1, S, A)` or `(H, S, A)`."""
        joint = self[0]
        for mask in self[1:]:
            joint = (joint[..., None] & mask[:, :, None]).reshape(*mask.shape[:2], -1)
        return freeze(joint)

    def at(self, step: int) -> BoolArray:
        """The legal joint actions of one step, `(S, A)`; or `ALL_LEGAL` if the game has no illegal action."""
        return self.joint[step % len(self.joint)] if self.unavailable else ALL_LEGAL

    def own(self, agent: int, step: int, state: int | slice = slice(None)) -> BoolArray:
        """One agent's legal actions: `(A_i,)`, or without a state `(S, A_i)`. Later steps have those of the last."""
        return self[agent][min(step, len(self[agent]) - 1), state]

    def padded(self, horizon: int) -> BoolArray:
        """All masks in one array `(H, n, S, B)`, where B is the most actions that an agent has."""
        masks = np.zeros((horizon, len(self), self[0].shape[1], max(mask.shape[2] for mask in self)), bool)
        for agent, mask in enumerate(self):
            masks[:, agent, :, : mask.shape[2]] = mask
        return masks

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, tuple) and len(self) == len(other) and all(map(np.array_equal, self, other))

    def __ne__(self, other: Any) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(tuple(mask.tobytes() for mask in self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Legal, (tuple(self),)
