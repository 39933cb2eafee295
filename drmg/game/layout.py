"""Which row is which step, state and joint action, and which rows are legal.

A *layer* holds one row for each state and joint action. A stationary game has one layer, and any other one per step.
Joint actions are numbered as by `np.ravel_multi_index`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from drmg.game.legal import Legal
from drmg.support.arrays import BoolArray, IntArray
from drmg.support.jit import inner


@inner(inline="always")
def row_number(layer: Any, state: Any, joint_action: Any, num_states: int, num_joint_actions: int) -> Any:
    """The one formula for a row's number, for compiled code and for `Layout`."""
    return (layer * num_states + state) * num_joint_actions + joint_action


@inner(inline="always")
def state_in_layer(row: Any, num_joint_actions: int) -> Any:
    """The state of a row that is counted from the start of its layer."""
    return row // num_joint_actions


class Layout(NamedTuple):
    """How rows are numbered, and how messages name them. The methods take numbers or arrays of them."""

    steps: int | None  # how many layers there are; None where all steps share one
    num_states: int
    num_actions: tuple[int, ...]
    legal: Legal | None = None  # None where all actions are legal

    @property
    def shape(self) -> tuple[int, ...]:
        """`(layers, S, *A)`."""
        return (self.steps or 1, self.num_states, *self.num_actions)

    @property
    def num_joint_actions(self) -> int:
        return math.prod(self.num_actions)

    @property
    def rows_per_layer(self) -> int:
        return self.num_states * self.num_joint_actions

    @property
    def num_rows(self) -> int:
        return math.prod(self.shape)

    def layer(self, step: Any) -> Any:
        """The layer that a step is played from."""
        return step if self.steps else 0 * step

    def joint_action(self, actions: ArrayLike) -> Any:
        """The number of each joint action. `(..., n)` -> `(...)`."""
        return np.ravel_multi_index(tuple(np.moveaxis(np.asarray(actions), -1, 0)), self.num_actions)

    def actions(self, joint_action: Any) -> IntArray:
        """Each agent's part of joint actions. `(...)` -> `(..., n)`."""
        return np.stack(np.unravel_index(joint_action, self.num_actions), axis=-1)

    def row(self, step: Any, state: Any, joint_action: Any) -> Any:
        """The row of a step, state and joint action."""
        return row_number(self.layer(step), state, joint_action, self.num_states, self.num_joint_actions)

    def place(self, row: Any) -> tuple[Any, ...]:
        """The layer, state and joint action of a row."""
        return np.unravel_index(row, (self.steps or 1, self.num_states, self.num_joint_actions))

    def rows_of(self, step: int) -> slice:
        """All rows of one step."""
        return slice(self.row(step, 0, 0), self.row(step, self.num_states, 0))

    def unrolled(self, rows: IntArray, steps: int) -> tuple[IntArray, IntArray]:
        """Rows of a stationary game, repeated in a layer for each of `steps`; and the index in `rows` of each copy."""
        _, state, joint_action = self.place(rows)
        repeated = self._replace(steps=steps).row(np.arange(steps)[:, None], state, joint_action)
        return repeated.ravel(), np.tile(np.arange(len(rows)), steps)

    def rows_where(self, states: BoolArray) -> BoolArray:
        """For each row, what `states`, `(S,)`, says of its state."""
        return np.tile(np.repeat(states, self.num_joint_actions), self.steps or 1)

    def legal_rows(self) -> BoolArray:
        """Whether each row's joint action is legal."""
        if self.legal is None:
            return np.ones(self.num_rows, bool)
        return np.broadcast_to(self.legal.joint, (self.steps or 1, *self.legal.joint.shape[1:])).ravel()

    def describe(self, row: int | np.integer) -> str:
        step, state, joint_action = self.place(row)
        return f"{f'step {step}, ' if self.steps else ''}state {state}, actions {self.actions(joint_action).tolist()}"
