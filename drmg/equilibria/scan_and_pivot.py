"""The first stage, which settles nearly every game: a scan for pure equilibria, then the simplex method."""

from functools import partial
from typing import Any

import numpy as np
from numba.extending import register_jitable

from drmg.equilibria.concepts import Equilibrium, MatrixGames
from drmg.equilibria.correlated import (
    SAME_SUM,
    count_constraints,
    is_near,
    largest_sum,
    read_answer,
    write_gains,
    write_minimax,
    write_program,
)
from drmg.equilibria.normal_form import (
    LEAST_RANGE,
    TIE,
    TIE_STAKES,
    NormalForm,
    accept,
    allocate_game,
    best_pure,
    least_visited,
    load,
    play,
    sum_share,
)
from drmg.equilibria.simplex import allocate_tableau, minimise
from drmg.equilibria.subgames import find_run, gather, scatter
from drmg.support.arrays import BoolArray, FloatArray, IntArray
from drmg.support.jit import compiled, inner

#: Python hears Ctrl-C only between compiled calls. One on this many joint actions updates at most `WORK` entries.
BATCH_SIZE = 100_000
WORK = 3_000_000_000
#: The largest tableau, in entries.
MAX_TABLEAU = 4_000_000


def run_first_stage(games: MatrixGames, legal: BoolArray) -> int:
    """Do what `solve_games` can do at once, and return how many states are still pending.

    The `joint` of a state that is still pending holds nothing of use.
    """
    # Several entry points, so that only those in use are compiled. They take the fields, which Numba types faster.
    if len(legal):
        return _solve_subgames(legal, *games)
    return _solve_whole(games)


@register_jitable
def _solve_whole(games: MatrixGames) -> int:
    """The first stage where all joint actions are legal."""
    if games.equilibrium == Equilibrium.TEAM or len(games.num_actions) == 1:
        return _solve_teams(games.payoffs, games.visits, games.pending, games.joint)
    return _pivot(*games) if _scan(*games) else 0


@partial(compiled, short_loops=True)
def _scan(*fields: Any) -> int:
    """Settle the states in which no mixture can be better than a pure equilibrium."""
    payoffs, num_actions, equilibrium, visits, pending, joint = fields
    game, left = allocate_game(num_actions, payoffs.shape[2]), 0
    for state in range(len(pending)):
        if pending[state] and load(game, payoffs[state]):
            pure, _, _, loss = _survey(game, visits[state])
            if loss == 0 or equilibrium == Equilibrium.NASH:
                pending[state] = not play(pure, joint[state])
        left += pending[state]
    return left


@compiled
def _pivot(*fields: Any) -> int:
    """Solve what the scan has left: constant-sum games of two agents, and the best CE or CCE."""
    payoffs, num_actions, equilibrium, visits, pending, joint = fields
    states, agents, size = payoffs.shape
    correlated = equilibrium != Equilibrium.NASH
    constraints = count_constraints(num_actions, equilibrium)
    if not correlated or constraints > MAX_TABLEAU // size:
        constraints = 0
    game, gains = allocate_game(num_actions, size), np.empty((constraints, size))
    tableau = allocate_tableau(constraints + 2, size)
    pivots = min(20 + 10 * constraints, WORK // ((constraints + 2) * max(size, BATCH_SIZE)))
    # A constant-sum game needs only a tableau of its own size, so `MAX_TABLEAU` does not bind it.
    own, replies = (num_actions[0], num_actions[1]) if agents == 2 else (0, 0)
    minimax = allocate_tableau(replies + 1, own + 1)
    minimax_pivots = min(20 + 10 * (own + replies), WORK // max(size, BATCH_SIZE))
    left = 0
    for state in range(states):
        if (constraints or agents == 2) and pending[state] and load(game, payoffs[state]):
            answer, (pure, top, spread, loss) = joint[state], _survey(game, visits[state])
            if agents == 2 and spread <= SAME_SUM:
                write_minimax(game, minimax, minimax_pivots, answer)
                is_stable = accept(game, equilibrium, answer)
                pending[state] = not (is_stable and (not correlated or is_near(game, answer, game.welfare[top])))
            elif constraints:
                write_gains(game, equilibrium, gains)
                write_program(game.welfare, gains, top, tableau)
                enough = loss - SAME_SUM * min(1.0, LEAST_RANGE * game.scales[-1])
                minimise(tableau, constraints + 2, size, enough, pivots)
                pending[state] = not read_answer(game, gains, tableau, equilibrium, pure, answer)
        left += pending[state]
    return left


@inner
def _survey(game: NormalForm, visits: IntArray) -> tuple[int, int, float, float]:
    """The `best_pure` equilibrium, the two results of `largest_sum`, and how much of that sum the equilibrium loses."""
    pure, (top, spread) = best_pure(game, visits), largest_sum(game.welfare, visits)
    loss = game.welfare[top] - game.welfare[pure] if pure >= 0 else np.inf
    if 0 < loss <= SAME_SUM and loss <= SAME_SUM * sum_share(game, pure, TIE_STAKES):
        loss = 0.0
    return pure, top, spread, loss


@compiled
def _solve_teams(payoffs: FloatArray, visits: IntArray, pending: BoolArray, joint: FloatArray) -> int:
    means, left = np.empty(payoffs.shape[2]), 0
    for state in range(len(pending)):
        if pending[state]:
            pending[state] = not play(_best_together(payoffs[state], visits[state], means), joint[state])
            left += pending[state]
    return left


@compiled
def _solve_subgames(legal: BoolArray, *fields: Any) -> int:
    """Copy out each run of states whose subgames have one shape, and solve it as a batch."""
    games = MatrixGames(*fields)
    counts, first, left = np.empty_like(games.num_actions), 0, 0
    while first < len(games.pending):
        stop, size = find_run(legal, games.pending, first, games.num_actions, counts)
        payoffs, joint = np.empty((stop - first, len(counts), size)), np.empty((stop - first, size))
        visits = np.empty((stop - first, size), np.int64)
        run = MatrixGames(payoffs, counts, games.equilibrium, visits, games.pending[first:stop], joint)
        gather(games, legal, first, run)
        left += _solve_whole(run)
        scatter(legal, first, joint, games.joint)
        first = stop
    return left


@inner
def _best_together(payoffs: FloatArray, visits: IntArray, means: FloatArray) -> int:
    """The joint action with the largest mean payoff, then the fewest visits, then the first; -1 if not finite."""
    agents, size = payoffs.shape
    low, high, finite, weight = np.inf, -np.inf, True, 1 / agents
    for joint_action in range(size):
        mean = payoffs[0, joint_action] * weight
        for agent in range(1, agents):
            mean += payoffs[agent, joint_action] * weight
        means[joint_action], low, high = mean, min(low, mean), max(high, mean)
        finite &= abs(mean) < np.inf
    return least_visited(means, high - TIE * min(high - low, TIE_STAKES * abs(high)), visits) if finite else -1
