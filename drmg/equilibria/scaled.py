"""A one-shot game in units of its payoff range: its pure equilibria, and the check that every answer passes."""

from typing import NamedTuple

import numpy as np

from drmg.equilibria.concepts import Equilibrium, deviation_value, expectation, stride
from drmg.support.arrays import FloatArray, IntArray
from drmg.support.jit import compiled, inner

#: The most that an agent may gain by deviating. Half of what is promised, so that others' rounding cannot break that.
EXPLOITABILITY = 5e-10
#: Payoffs this close differ by rounding alone.
TIE = 1e-12
#: A probability below this is what rounding left of a zero.
DUST = 1e-12
#: A smaller range has no finite reciprocal.
SMALLEST_RANGE = 1e-300


class Scaled(NamedTuple):
    """Room for one game of n agents and A cells. `load` fills it, game after game."""

    num_actions: IntArray
    actions: IntArray  # (n, A): each agent's action in each cell
    scales: FloatArray  # (n,): 1 / each agent's payoff range
    advantages: FloatArray  # (n, A): payoff minus the best reply's, in [-1, 0]. It has the same equilibria.
    welfare: FloatArray  # (A,): the payoff sum, up to a constant, in units of the widest range
    scratch: FloatArray  # (A,)


@compiled
def allocate_game(num_actions: IntArray, cells: int) -> Scaled:
    """Make room for games of one shape."""
    agents = len(num_actions)
    actions = np.empty((agents, cells), np.int64)
    for agent in range(agents):
        own, apart = num_actions[agent], stride(num_actions, agent)
        action = repeats = 0
        for cell in range(cells):
            actions[agent, cell] = action
            repeats += 1
            if repeats == apart:
                action, repeats = (action + 1 if action + 1 < own else 0), 0
    return Scaled(num_actions, actions, np.empty(agents), np.empty((agents, cells)), np.empty(cells), np.empty(cells))


@inner
def load(game: Scaled, payoffs: FloatArray) -> bool:
    """Fill `game` from `payoffs` (n, A). False if they, or their range, are not finite."""
    agents, cells = payoffs.shape
    welfare, best = game.welfare, game.scratch
    widest = SMALLEST_RANGE
    for cell in range(cells):
        welfare[cell] = 0.0
    for agent in range(agents):
        apart = stride(game.num_actions, agent)
        low = high = payoffs[agent, 0]
        for cell in range(cells):
            payoff, action = payoffs[agent, cell], game.actions[agent, cell]
            low, high = min(low, payoff), max(high, payoff)
            first = cell - action * apart
            best[first] = max(best[first], payoff) if action else payoff
        widest = max(widest, high - low)
        game.scales[agent] = scale = 1 / max(high - low, SMALLEST_RANGE)
        for cell in range(cells):
            payoff = payoffs[agent, cell]
            game.advantages[agent, cell] = (payoff - best[cell - game.actions[agent, cell] * apart]) * scale
            welfare[cell] += payoff - low
    total, scale = 0.0, 1 / widest
    for cell in range(cells):
        welfare[cell] *= scale
        total += welfare[cell]
    return total < np.inf


@inner
def best_pure(game: Scaled, visits: IntArray, equilibrium: int) -> int:
    """The pure equilibrium with the largest sum, then the fewest visits, then the first; -1 if there is none."""
    agents, cells = game.advantages.shape
    if equilibrium == Equilibrium.TEAM:
        agents = 0
    worth, top = game.scratch, -1.0
    for cell in range(cells):
        worst = 0.0
        for agent in range(agents):
            worst = min(worst, game.advantages[agent, cell])
        worth[cell] = game.welfare[cell] if worst >= -TIE else -2.0
        top = max(top, worth[cell])
    best = -1
    for cell in range(cells):
        if worth[cell] >= top - TIE and (best < 0 or visits[cell] < visits[best]):
            best = cell
    return best


@inner
def multiply(game: Scaled, weights: FloatArray, joint: FloatArray) -> None:
    """Write the product of the agents' strategies, which lie end to end in `weights`, into `joint`."""
    for cell in range(len(joint)):
        product, first = 1.0, 0
        for agent in range(len(game.num_actions)):
            product *= weights[first + game.actions[agent, cell]]
            first += game.num_actions[agent]
        joint[cell] = product


@inner
def accept(game: Scaled, equilibrium: int, joint: FloatArray) -> bool:
    """Scale `joint` to sum to 1, and say whether no agent gains by deviating from it. NaN fails."""
    total = 0.0
    for cell in range(len(joint)):
        total += joint[cell]
    if not 0 < total < np.inf:
        return False
    for cell in range(len(joint)):
        joint[cell] /= total
    for agent in range(len(game.num_actions)):
        payoffs = game.advantages[agent]
        deviation = deviation_value(payoffs, joint, game.num_actions, agent, equilibrium, game.scratch)
        if not deviation - expectation(payoffs, joint) <= EXPLOITABILITY:
            return False
    return True
