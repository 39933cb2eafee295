"""Mixed Nash equilibria of two agents, by the pivoting method of Lemke and Howson."""

import numpy as np

from drmg.equilibria.easy import BATCH_CELLS, WORK
from drmg.equilibria.scaled import Scaled, accept, allocate_game, load, multiply
from drmg.equilibria.simplex import Tableau, allocate_tableau, pivot, read_variables
from drmg.support.arrays import BoolArray, FloatArray, IntArray
from drmg.support.jit import compiled, inner

#: Ties can make a path cycle or lose its digits, and a path from another action then often succeeds.
STARTS = 6
SMALLEST_PIVOT = 1e-11
RATIO_SLACK = 1e-13


@compiled
def solve_bimatrix_games(
    payoffs: FloatArray, num_actions: IntArray, equilibrium: int, pending: BoolArray, joint: FloatArray
) -> None:
    """Solve the pending states that it can, and clear their flags. The arguments are those of `solve_games`."""
    states, _, cells = payoffs.shape
    size = num_actions[0] + num_actions[1]
    game, tableau, weights = allocate_game(num_actions, cells), allocate_tableau(size + 1, size + 1), np.empty(size)
    pivots = min(20 * size, WORK // (STARTS * size * size) * cells // max(cells, BATCH_CELLS))
    for state in range(states):
        if pending[state] and load(game, payoffs[state]):
            for start in range(min(size, STARTS)):
                _write_polytopes(game, tableau)
                _walk(tableau, start * size // min(size, STARTS), pivots)
                read_variables(tableau, size + 1, weights)
                multiply(game, weights, joint[state])
                if accept(game, equilibrium, joint[state]):
                    pending[state] = False
                    break


@inner
def _write_polytopes(game: Scaled, tableau: Tableau) -> None:
    """Variable k is the weight of action k, and its slack is how far that action falls short of earning 1."""
    entries, size = tableau.entries, len(tableau.entries)
    for row in range(size):
        for column in range(size):
            entries[row, column] = column == 0
        tableau.basic[row], tableau.nonbasic[row] = ~(row - 1), row - 1
    for cell in range(len(game.welfare)):
        first, second = 1 + game.actions[0, cell], 1 + game.num_actions[0] + game.actions[1, cell]
        entries[first, second] = -2 - game.advantages[0, cell]
        entries[second, first] = -2 - game.advantages[1, cell]


@inner
def _walk(tableau: Tableau, start: int, pivots: int) -> None:
    """Raise the weight of `start`, then always the partner of what fell to zero, until no weighted action has slack."""
    size, entering = len(tableau.entries), start
    for _ in range(pivots):
        column = 1
        while tableau.nonbasic[column] != entering:
            column += 1
        row = _blocking_row(tableau.entries, column)
        if row == 0:
            return
        entering = ~tableau.basic[row]
        pivot(tableau, size, size, row, column)
        if entering == start or entering == ~start:
            return


@inner
def _blocking_row(entries: FloatArray, column: int) -> int:
    """Of the rows that reach zero first as the column's variable rises, the one with the largest pivot; or 0."""
    limit = np.inf
    for row in range(1, len(entries)):
        if entries[row, column] < -SMALLEST_PIVOT:
            limit = min(limit, (max(entries[row, 0], 0.0) + RATIO_SLACK) / -entries[row, column])
    best, largest = 0, SMALLEST_PIVOT
    for row in range(1, len(entries)):
        fall = -entries[row, column]
        if fall > largest and entries[row, 0] / fall <= limit:
            best, largest = row, fall
    return best
