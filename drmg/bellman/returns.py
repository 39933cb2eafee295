"""The lowest and the highest return that any run of possible outcomes pays."""

import numpy as np

from drmg.game.layout import Layout, row_number
from drmg.game.rows import Rows
from drmg.support.arrays import BoolArray, FloatArray, IntArray
from drmg.support.jit import compiled


def return_range(rows: Rows, layout: Layout, layers: IntArray, discount: float, terminal: BoolArray) -> FloatArray:
    """Over all paths from any step and live state to an end, each agent's extreme discounted returns, `(n, 2)`.

    `layers`, `(H,)`, gives each step's layer of `rows`. Where no path reaches an end, the range is `(inf, -inf)`.
    """
    return _return_range(rows, layers, layout.num_joint_actions, float(discount), terminal)


def endless_return_range(reward_range: FloatArray, discount: float, ends_early: bool) -> FloatArray:
    """A range that holds every return of an endless game, though not the narrowest. `(n, 2)` -> `(n, 2)`."""
    for_ever = reward_range / (1 - discount)
    extremes = np.hstack([for_ever, reward_range if ends_early else for_ever])
    return np.stack([extremes.min(axis=1), extremes.max(axis=1)], axis=1)


@compiled
def _return_range(
    rows: Rows, layers: IntArray, num_joint_actions: int, discount: float, terminal: BoolArray
) -> FloatArray:
    agents, states = rows.rewards.shape[1], len(terminal)
    extremes, now, later = np.empty((agents, 2)), np.empty((states, 2)), np.empty((states, 2))
    for agent in range(agents):
        extremes[agent, 0], extremes[agent, 1] = np.inf, -np.inf
        for step in range(len(layers) - 1, -1, -1):
            for state in range(states):
                first = row_number(layers[step], state, 0, states, num_joint_actions)
                low, high = np.inf, -np.inf
                for outcome in range(rows.start[first], rows.start[first + num_joint_actions]):
                    reward, reached = rows.rewards[outcome, agent], rows.next_state[outcome]
                    last = rows.ends[outcome] or step == len(layers) - 1
                    low = min(low, reward if last else reward + discount * later[reached, 0])
                    high = max(high, reward if last else reward + discount * later[reached, 1])
                now[state, 0], now[state, 1] = low, high
                if not terminal[state]:
                    extremes[agent, 0], extremes[agent, 1] = min(extremes[agent, 0], low), max(extremes[agent, 1], high)
            now, later = later, now
    return extremes
