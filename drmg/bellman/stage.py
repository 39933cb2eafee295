"""The one-shot games of a step: in each state, the agents' Q are the payoffs."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from drmg.equilibria import MatrixGames, run_first_stage, solve_games
from drmg.support import threads
from drmg.support.arrays import BoolArray, FloatArray, IntArray

#: Named here, since the annotation of a nested function is built anew on every call.
_Remainder: TypeAlias = Callable[[], None] | None


def equilibria(
    q: FloatArray, num_actions: IntArray, concept: int, legal: BoolArray, visits: IntArray | None = None
) -> FloatArray:
    """An equilibrium of the legal joint actions in every state, Eq. (9). q: (n, S, A) -> (S, A).

    Args:
        q: Every agent's Q.
        num_actions: `(n,)`.
        concept: The value of an `Equilibrium`.
        legal: `(S, A)`, or `ALL_LEGAL`.
        visits: `(S, A)`. Of equally good pure equilibria, the least visited is taken.
    """
    shape = q.shape[1:]
    # A read-only array of visits would make the solver compile a second time.
    policy, ranks = np.empty(shape), np.zeros(shape, np.int64) if visits is None else visits.copy()

    def solve_block(first: int, stop: int) -> _Remainder:
        payoffs, pending = q[:, first:stop].swapaxes(0, 1).copy(), np.empty(stop - first, bool)
        pending.fill(True)
        games = MatrixGames(payoffs, num_actions, concept, ranks[first:stop], pending, policy[first:stop])
        return partial(solve_games, games, legal[first:stop]) if run_first_stage(games, legal[first:stop]) else None

    threads.over_blocks(threads.state_blocks(shape[0], q.size), solve_block)
    return policy
