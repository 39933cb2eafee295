"""The first stage, which settles nearly every game: a scan for pure equilibria, then the simplex method."""

import numpy as np

from drmg.equilibria.concepts import Equilibrium, expectation
from drmg.equilibria.correlated import SUBOPTIMALITY, count_constraints, welfare_bound, write_gains, write_program
from drmg.equilibria.scaled import DUST, Scaled, accept, allocate_game, best_pure, load
from drmg.equilibria.simplex import Tableau, allocate_tableau, minimise, read_variables
from drmg.support.arrays import BoolArray, FloatArray, IntArray
from drmg.support.jit import compiled, inner

#: Payoff sums this close count as equal, in units of the widest payoff range.
SAME_SUM = 1e-10
#: Python hears Ctrl-C only between compiled calls. A call on this many cells updates at most `WORK` tableau entries.
BATCH_CELLS = 100_000
WORK = 3_000_000_000
#: The largest tableau, in entries.
MAX_TABLEAU = 4_000_000


@compiled
def solve_easy_games(
    payoffs: FloatArray,
    num_actions: IntArray,
    equilibrium: int,
    visits: IntArray,
    pending: BoolArray,
    joint: FloatArray,
) -> int:
    """Do what `solve_games` can do at once, and return how many states are still pending. Compiled code may call it.

    The arguments are those of `solve_games`. The `joint` of a state that is still pending holds nothing of use.
    """
    states, agents, cells = payoffs.shape
    correlated = equilibrium == Equilibrium.CE or equilibrium == Equilibrium.CCE
    # Nash needs a tableau only for constant-sum games, and a CCE's is large enough for those.
    constraints = count_constraints(num_actions, equilibrium)
    if equilibrium == Equilibrium.TEAM or constraints > MAX_TABLEAU // cells:
        constraints = 0
    game, gains = allocate_game(num_actions, cells), np.empty((constraints, cells))
    tableau = allocate_tableau(constraints + 2, cells)
    pivots = min(20 + 10 * constraints, WORK // ((constraints + 2) * max(cells, BATCH_CELLS)))
    left = 0
    for state in range(states):
        if not pending[state]:
            continue
        if not load(game, payoffs[state]):
            left += 1
            continue
        answer = joint[state]
        pure = best_pure(game, visits[state], equilibrium)
        top, spread = top_cell(game.welfare, visits[state])
        loss = game.welfare[top] - game.welfare[pure] if pure >= 0 else np.inf
        if pure >= 0 and (loss <= SAME_SUM or not correlated):
            solved = _play(pure, answer)
        elif constraints == 0:
            solved = False
        elif agents == 2 and spread <= SAME_SUM:
            _minimax(game, payoffs[state, 0], tableau, pivots, answer)
            solved = accept(game, equilibrium, answer)
        elif correlated:
            write_gains(game, payoffs[state], equilibrium, gains)
            write_program(game.welfare, gains, top, tableau)
            minimise(tableau, constraints + 2, cells, loss - SAME_SUM, pivots)
            solved = read_answer(game, gains, tableau, equilibrium, pure, answer)
        else:
            solved = False
        pending[state] = not solved
        left += not solved
    return left


@inner
def top_cell(welfare: FloatArray, visits: IntArray) -> tuple[int, float]:
    """The least visited cell with the largest sum, and how much lower the smallest sum is."""
    top, lowest = 0, welfare[0]
    for cell in range(len(welfare)):
        lowest = min(lowest, welfare[cell])
        if welfare[cell] > welfare[top] or (welfare[cell] == welfare[top] and visits[cell] < visits[top]):
            top = cell
    return top, welfare[top] - lowest


@inner(inline="always")
def read_answer(
    game: Scaled, gains: FloatArray, tableau: Tableau, equilibrium: int, pure: int, joint: FloatArray
) -> bool:
    """Write the CE or CCE, and say whether it is one and is optimal. The cell `pure` wins where it is as good."""
    bound = welfare_bound(game, gains, tableau)
    if pure >= 0 and game.welfare[pure] >= bound - SAME_SUM:
        return _play(pure, joint)
    read_variables(tableau, len(gains) + 2, joint)
    return accept(game, equilibrium, joint) and expectation(game.welfare, joint) >= bound - SUBOPTIMALITY


@inner
def _play(cell: int, joint: FloatArray) -> bool:
    for other in range(len(joint)):
        joint[other] = other == cell
    return True


@inner(inline="always")
def _minimax(game: Scaled, payoffs: FloatArray, tableau: Tableau, pivots: int, joint: FloatArray) -> None:
    """Write a multiple of the minimax strategies' product. In a constant-sum game it is Nash, a best CE and a best CCE.

    With agent 0's payoffs moved into [1, 3], find its least total weight that earns 1 against every reply.
    The prices of those constraints are the weights of agent 1.
    """
    own, replies = game.num_actions[0], game.num_actions[1]
    entries, weights = tableau.entries, game.scratch
    entries[0, 0] = 0.0
    for action in range(own):
        entries[0, action + 1], tableau.nonbasic[action + 1] = 1.0, action
    for reply in range(replies):
        entries[reply + 1, 0], tableau.basic[reply + 1] = -1.0, ~reply
        for action in range(own):
            entries[reply + 1, action + 1] = 2 + (payoffs[action * replies + reply] - payoffs[0]) * game.scales[0]
    minimise(tableau, replies + 1, own + 1, np.inf, pivots)
    read_variables(tableau, replies + 1, weights)
    for cell in range(len(joint)):
        joint[cell] = 0.0
    for column in range(1, own + 1):
        reply, price = ~tableau.nonbasic[column], entries[0, column]
        if reply >= 0 and price > DUST:
            for action in range(own):
                joint[action * replies + reply] = weights[action] * price
