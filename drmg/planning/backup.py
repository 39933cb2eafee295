"""The robust Bellman backup of one row, Eq. (16)."""

from typing import NamedTuple

import numpy as np

from drmg.game import Game
from drmg.game.rows import Rows
from drmg.support.arrays import FloatArray, IntArray
from drmg.support.jit import compiled, inner
from drmg.support.sorting import sort_order
from drmg.uncertainty.balls import Balls, pack_balls, worst_case


class Model(NamedTuple):
    """A game as compiled code takes it."""

    rows: Rows
    balls: Balls
    num_actions: IntArray
    num_cells: int
    rows_per_step: int
    longest_row: int
    ends_early: bool


class Scratch(NamedTuple):
    """Room for one row. After `backup` at a positive radius, it holds that row's worst case."""

    worth: FloatArray  # in the row's own order
    order: IntArray  # the outcomes, lowest worth first; the arrays below follow it
    p: FloatArray
    x: FloatArray
    q: FloatArray


def model_of(game: Game) -> Model:
    """Compile the game's sets and gather its arrays."""
    balls = pack_balls(game.uncertainty, game.horizon, game.num_states)
    balls.radius[:, :, game.terminal_mask] = 0  # they are worth 0, so the adversary cannot move anyone out of them
    longest_row = int(np.diff(game.rows.start).max())
    num_actions = np.array(game.num_actions, dtype=np.int64)
    return Model(
        game.rows, balls, num_actions, game.num_joint_actions, game.rows_per_step, longest_row, game.ends_early
    )


def work_per_step(game: Game) -> int:
    """How many outcomes one step has, on average."""
    return len(game.rows.probability) // game.layout.shape[0]


def lowest_values(game: Game, values: FloatArray, step: int) -> FloatArray:
    """The least that each agent can be left with after `step`. `(n, H + 1, S)` -> `(n,)`."""
    return values[:, step + 1].min(axis=1, initial=0.0 if game.ends_early else np.inf)


@compiled
def new_scratch(longest_row: int) -> Scratch:
    size = longest_row + 1
    floats = np.empty((4, size))
    order = np.empty(size, np.int64)
    order[-1] = 0
    return Scratch(floats[0], order, floats[1], floats[2], floats[3])


@inner(inline="always")
def row_of(model: Model, step: int, state: int, cell: int) -> int:
    return step * model.rows_per_step + state * model.num_cells + cell


@inner(forceinline=True)
def backup(
    model: Model, row: int, agent: int, radius: float, later: FloatArray, lowest: float, scratch: Scratch
) -> float:
    """One agent's robust Q of a row. `later` (S,) holds its values at the next step, and `lowest` their floor."""
    rows = model.rows
    first, count = rows.start[row], rows.start[row + 1] - rows.start[row]
    lowest_reward, mean = np.inf, 0.0
    for index in range(count):
        outcome = first + index
        reward = rows.rewards[outcome, agent]
        scratch.worth[index] = reward if rows.ends[outcome] else reward + later[rows.next_state[outcome]]
        lowest_reward = min(lowest_reward, reward)
        mean += rows.probability[outcome] * (scratch.worth[index] - scratch.worth[0])
    if radius == 0:
        return scratch.worth[0] + mean

    sort_order(scratch.worth, count, scratch.order)
    for place in range(count):
        scratch.p[place] = rows.probability[first + scratch.order[place]]
        scratch.x[place] = scratch.worth[scratch.order[place]]
    floor = lowest_reward + lowest if model.balls.leaves_support[agent] else scratch.x[0]
    return worst_case(model.balls, agent, radius, scratch.p[:count], scratch.x[:count], floor, scratch.q)
