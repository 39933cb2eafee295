"""Many one-shot games of one shape, as the solvers take them."""

from typing import NamedTuple

from drmg.support.arrays import BoolArray, FloatArray, IntArray


class MatrixGames(NamedTuple):
    """A game of n agents and A flat joint actions in each of S states. All arrays are C-contiguous and writable."""

    payoffs: FloatArray  # (S, n, A)
    num_actions: IntArray  # (n,)
    equilibrium: int  # the value of an `Equilibrium`; a team plays the joint action with the largest payoff sum
    visits: IntArray  # (S, A): of equally good pure answers the least visited is taken, then the first
    pending: BoolArray  # (S,): only these states are solved, and their flags are then cleared
    joint: FloatArray  # (S, A): receives the answers
