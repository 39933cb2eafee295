"""The linear program of the CE or CCE with the largest payoff sum, and the proof that an answer attains it."""

import numpy as np

from drmg.equilibria.concepts import Equilibrium, stride
from drmg.equilibria.scaled import Scaled
from drmg.equilibria.simplex import Tableau
from drmg.support.arrays import FloatArray, IntArray
from drmg.support.jit import compiled, inner

#: How far an answer's payoff sum may lie below the optimum, in units of the widest payoff range.
SUBOPTIMALITY = 1e-8
ROUNDING = float(np.finfo(np.float64).eps)


@compiled
def count_constraints(num_actions: IntArray, equilibrium: int) -> int:
    """One per action for a CCE, one per ordered pair of actions for a CE."""
    count = 0
    for agent in range(len(num_actions)):
        own = num_actions[agent]
        count += own * (own - 1) if equilibrium == Equilibrium.CE else own
    return count


@inner
def write_gains(game: Scaled, payoffs: FloatArray, equilibrium: int, gains: FloatArray) -> None:
    """What each deviation gains in each cell, (constraints, A). An equilibrium has `gains @ joint <= 0`.

    They come from the raw payoffs, so that the gain of a near-tie keeps all its digits.
    """
    agents, cells = payoffs.shape
    row = 0
    for agent in range(agents):
        own, apart, scale = game.num_actions[agent], stride(game.num_actions, agent), game.scales[agent]
        for replacement in range(own):
            for recommended in range(own if equilibrium == Equilibrium.CE else 1):
                if equilibrium == Equilibrium.CE and recommended == replacement:
                    continue
                for cell in range(cells):
                    action = game.actions[agent, cell]
                    gain = (payoffs[agent, cell + (replacement - action) * apart] - payoffs[agent, cell]) * scale
                    gains[row, cell] = gain if equilibrium != Equilibrium.CE or action == recommended else 0.0
                row += 1


@inner
def write_program(welfare: FloatArray, gains: FloatArray, top: int, tableau: Tableau) -> None:
    """Start with all mass on `top`, a cell of the largest sum, and minimise the loss against it.

    The tableau is (constraints + 2, A): the loss, each constraint's slack, and the mass left on `top`.
    """
    constraints, cells = gains.shape
    entries, last = tableau.entries, constraints + 1
    for column in range(1, cells):
        tableau.nonbasic[column] = cell = 0 if column == top else column
        entries[0, column], entries[last, column] = welfare[top] - welfare[cell], -1.0
    entries[0, 0], entries[last, 0], tableau.basic[last] = 0.0, 1.0, top
    for row in range(constraints):
        for column in range(1, cells):
            entries[row + 1, column] = gains[row, top] - gains[row, column]
        entries[row + 1, top] = gains[row, top] - gains[row, 0]
        entries[row + 1, 0], tableau.basic[row + 1] = -gains[row, top], ~row


@inner
def welfare_bound(game: Scaled, gains: FloatArray, tableau: Tableau) -> float:
    """A payoff sum that no exact equilibrium exceeds, however inaccurate the tableau has become.

    With any prices >= 0, an equilibrium's sum is at most `(welfare - prices @ gains) @ joint`, so at most the largest
    entry of that vector. The tableau only suggests the prices, and each term is moved by more than its rounding.
    """
    constraints, cells = gains.shape
    bounds, rounding = game.scratch, (min(constraints, cells) + 4) * ROUNDING
    for cell in range(cells):
        bounds[cell] = game.welfare[cell]
    for column in range(1, cells):
        row, price = ~tableau.nonbasic[column], tableau.entries[0, column]
        if row >= 0 and 0 < price < 1e100:
            for cell in range(cells):
                bounds[cell] -= price * (gains[row, cell] - rounding * abs(gains[row, cell]))
    bound = bounds[0]
    for cell in range(cells):
        bound = max(bound, bounds[cell])
    return bound
