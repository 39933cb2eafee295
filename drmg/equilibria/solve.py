"""Solve one-shot games: each method's answer is checked, and what fails goes on to the next."""

import math
from collections import defaultdict

import numpy as np
from numpy.typing import ArrayLike

from drmg.equilibria.barrier import follow_barrier
from drmg.equilibria.concepts import Equilibrium, MatrixGames
from drmg.equilibria.correlated import count_constraints
from drmg.equilibria.decimal_simplex import solve_in_decimals
from drmg.equilibria.double_double import solve_double_double
from drmg.equilibria.lemke_howson import solve_bimatrix_games
from drmg.equilibria.scan_and_pivot import MAX_TABLEAU, run_first_stage
from drmg.equilibria.selection import WELFARE, Rule, solve_by_program
from drmg.equilibria.subgames import ALL_LEGAL, subgame, unfined
from drmg.support import checks
from drmg.support.arrays import BoolArray, FloatArray, IntArray, freeze

#: The most payoffs in one game, of all agents together.
MAX_PAYOFFS = 10_000_000
#: For a mixed Nash equilibrium: the most actions of all agents together, and the most payoffs.
MAX_NASH_ACTIONS = 400
MAX_NASH_PAYOFFS = 1_000_000
#: For a CE or CCE that is too large for a tableau: the most constraints, and the most of those times joint actions.
MAX_CONSTRAINTS = 500
MAX_GAINS = 50_000_000


def solve_matrix_game(
    payoffs: ArrayLike, equilibrium: str = "cce", *, select: str = WELFARE, weights: ArrayLike | None = None
) -> FloatArray:
    """Find an equilibrium of a one-shot game.

    No agent gains more than 1e-9 of its payoff range by deviating from the answer. A huge fine that nobody pays does
    not count toward that range. docs/solvers.md has the rule, and says how near the answer is to the best one.

    Args:
        payoffs: Shape `(n, *A)`: the agent, then one axis of actions per agent. At most 20 agents and 10 million
            numbers.
        equilibrium: `"cce"` or `"ce"`. `"nash"` for the pure equilibrium with the largest sum, or else a mixed one.
            `"team"` for the best joint action of agents that share their payoffs.
        select: Which CE or CCE. "welfare" has the largest payoff sum. "egalitarian" pays the poorest agent most, and
            then has the largest sum. "entropy" is the most evenly spread, so it is symmetric in a symmetric game.
        weights: A positive number for each agent, which multiplies its payoffs in "welfare" and "egalitarian".

    Returns:
        The probability of each joint action, shape `A`.

    Raises:
        ValueError: On bad input, or if no pure equilibrium settles a game that is too large to mix in.
        RuntimeError: If no method's answer passes the checks.
    """
    concept = Equilibrium.parse(equilibrium)
    table = _checked_payoffs(payoffs)
    rule = Rule.parse(select, weights, concept, len(table))
    if concept == Equilibrium.TEAM and (differs := table != table[0]).any():
        agent, *actions = index = checks.first(differs)
        raise ValueError(
            f"a team shares its payoffs, but at actions {actions} agent {agent} gets {table[index]} "
            f"and agent 0 gets {table[0][index[1:]]}"
        )
    # A power of two changes no digit, and keeps ranges and their reciprocals finite.
    exponent = math.frexp(np.abs(table).max())[1]
    scaled = rule.weighted(np.ldexp(table, min(max(exponent, 0), 900) - exponent))
    flat = np.ascontiguousarray(scaled).reshape(1, len(table), -1)
    joint = np.empty((1, flat.shape[2]))
    num_actions, visits = np.array(table.shape[1:], np.int64), np.zeros(joint.shape, np.int64)
    solve_games(MatrixGames(flat, num_actions, int(concept), visits, np.ones(1, bool), joint), ALL_LEGAL, rule.select)
    return joint.reshape(table.shape[1:])


def solve_games(games: MatrixGames, legal: BoolArray, select: str = WELFARE) -> None:
    """Solve a batch of games as `solve_matrix_game` does, without checking the arguments.

    A state's answer depends on its own payoffs and visits alone. Ctrl-C is heard within two seconds if the batch
    has at most 100,000 joint actions, or one game.

    Args:
        games: The batch.
        legal: Shape `(S, A)`, in each state all combinations of some actions of each agent; or `ALL_LEGAL`. Other
            joint actions get probability 0, and their payoffs are not read.
        select: The rule for a CE or CCE.
    """
    if select == WELFARE and run_first_stage(games, legal) == 0:
        return
    if not len(legal):
        _run_later_stages(games, select)
        return
    payoffs, num_actions, equilibrium, visits, pending, joint = games
    alike = defaultdict(list)
    for state in pending.nonzero()[0]:
        alike[legal[state].tobytes()].append(state)
    for states in alike.values():
        chosen, counts = subgame(legal[states[0]], num_actions)
        own_payoffs = payoffs[np.ix_(states, np.arange(len(counts)), chosen)]
        own_visits, answers = visits[np.ix_(states, chosen)], np.empty((len(states), len(chosen)))
        _run_later_stages(MatrixGames(own_payoffs, counts, equilibrium, own_visits, pending[states], answers), select)
        joint[states] = 0.0
        joint[np.ix_(states, chosen)], pending[states] = answers, False


def _run_later_stages(games: MatrixGames, select: str) -> None:
    """Solve what the first stage left, in games whose joint actions are all legal."""
    payoffs, num_actions, equilibrium, visits, pending, joint = games
    nash = equilibrium == Equilibrium.NASH
    if nash and len(num_actions) == 2 and num_actions.sum() <= MAX_NASH_ACTIONS:
        solve_bimatrix_games(games)
    if not pending.any():
        return
    unsolved = payoffs[pending]
    for game in unsolved:
        if not math.isfinite(len(game) * (float(game.max()) - float(game.min()))):
            raise ValueError(f"payoffs from {game.min()} to {game.max()} are too large to add up, or are not numbers")

    kept = np.ones(joint.shape, bool)
    kept[pending] = unfined(unsolved, num_actions, equilibrium)
    fined = np.logical_not(kept.all(axis=1))
    if fined.any():
        solve_games(games._replace(pending=fined.copy()), freeze(kept), select)
        pending[fined] = False

    for state in pending.nonzero()[0]:
        fits_tableau = count_constraints(num_actions, equilibrium) * payoffs.shape[2] <= MAX_TABLEAU
        if nash or not fits_tableau:
            _check_size(num_actions, payoffs.shape[2], equilibrium)
        game = payoffs[state]
        if nash:
            solved = follow_barrier(game, num_actions, joint[state])
        elif select != WELFARE or not fits_tableau:
            solved = solve_by_program(select, game, num_actions, equilibrium, joint[state])
        else:
            arguments = game, num_actions, equilibrium, visits[state], joint[state]
            solved = solve_double_double(*arguments) or solve_in_decimals(*arguments)
        if not solved:
            raise RuntimeError(
                f"found no {Equilibrium(equilibrium).name} equilibrium that passes the checks, in the game with "
                f"payoffs {np.array2string(game.reshape(-1, *num_actions), separator=', ', floatmode='unique')}"
            )
        pending[state] = False


def _checked_payoffs(payoffs: ArrayLike) -> FloatArray:
    # An array's size is checked before it is converted, which could copy it.
    table = payoffs if isinstance(payoffs, np.ndarray) else checks.floats("payoffs", payoffs)
    if table.ndim < 2 or len(table) != table.ndim - 1 or table.size == 0:
        raise ValueError(
            f"payoffs must have shape (n, *A), with an axis of at least one action for each of n agents, "
            f"not {table.shape}"
        )
    checks.integer("the number of agents", len(table), 1, checks.MAX_AGENTS)
    if table.size > MAX_PAYOFFS:
        raise ValueError(f"payoffs of shape {table.shape} are {table.size:,} numbers; the limit is {MAX_PAYOFFS:,}")
    return checks.finite("payoffs", table)


def _check_size(num_actions: IntArray, size: int, equilibrium: int) -> None:
    """Refuse a game that is too large for anything but the scan for pure equilibria."""
    actions = tuple(num_actions.tolist())
    if equilibrium == Equilibrium.NASH:
        sizes = [
            ("actions", sum(actions), MAX_NASH_ACTIONS),
            ("payoffs", len(actions) * size, MAX_NASH_PAYOFFS),
        ]
    else:
        constraints = count_constraints(num_actions, equilibrium)
        sizes = [
            ("constraints times joint actions", constraints * size, MAX_GAINS),
            ("constraints", constraints, MAX_CONSTRAINTS),
        ]
    for what, count, limit in sizes:
        if count > limit:
            raise ValueError(
                f"a game with actions {actions} that no pure equilibrium settles is too large for "
                f"{Equilibrium(equilibrium).name.lower()!r}: it has {count:,} {what}, and the limit is {limit:,}"
            )
