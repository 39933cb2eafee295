"""One agent's values in an endless game, by policy iteration against the worst kernel.

The iteration only proposes values. `fixed_point` accepts them, after a robust backup of its own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from drmg.bellman.backup import robust_q
from drmg.bellman.induction import fixed_point, spread
from drmg.bellman.model import Model, alone, model_of
from drmg.bellman.slopes import q_and_slopes
from drmg.bellman.values import best_deviation
from drmg.game import Game
from drmg.game.layout import row_number
from drmg.support.arrays import FloatArray, IntArray

#: A chain that mixes well is solved within this many sweeps. Any other is factorised, if it has few enough states.
_SWEEPS = 40
_MOST_FACTORISED = 2_000
#: How often the adversary may change its kernel against one play, once a single change has not been enough.
_KERNELS = 30


class Play(NamedTuple):
    """A stationary policy, as the R rows that it plays."""

    rows: IntArray
    weights: Any = None  # sparse, (S, R); None where each state has one row

    @classmethod
    def of(cls, joint: FloatArray) -> "Play":
        """From each state's distribution, `(S, A)`."""
        from scipy.sparse import csr_array  # slow to import, and games with a horizon never get here

        state, joint_action = np.nonzero(joint > 0)
        weights = csr_array((joint[state, joint_action], (state, np.arange(len(state)))))
        return cls(row_number(0, state, joint_action, *joint.shape), weights)

    def joint(self, shape: tuple[int, ...]) -> FloatArray:
        """Each state's distribution, as an array of `shape`."""
        joint = np.zeros(shape)
        joint.put(self.rows, 1.0 if self.weights is None else self.weights.sum(axis=0))
        return joint

    def average(self, by_row: Any) -> Any:
        """`(R, ...)` -> `(S, ...)`."""
        return by_row if self.weights is None else self.weights @ by_row


class Stationary:
    """An endless game as one agent sees it. Values are `(S,)`."""

    def __init__(self, game: Game, agent: int, model: Model | None = None) -> None:
        self._model = alone(model or model_of(game), agent)
        self._agent, self._num_actions = agent, np.array(game.num_actions)
        self._accuracy = game.uncertainty[agent].accuracy

    def values(self, joint: FloatArray) -> FloatArray:
        """The robust values of a policy, `(S, A)`."""
        chain = _Chain(self._model, Play.of(joint))
        return fixed_point(chain.backup, chain.improve, self._model, self._accuracy)

    def deviate(self, joint: FloatArray, concept: int) -> tuple[FloatArray, Play]:
        """`best`, among the agent's deviations from a policy, `(S, A)`."""
        return self.best(lambda q: Play.of(best_deviation(joint, self._num_actions, self._agent, concept, q)))

    def best(self, choose: Callable[[FloatArray], Play]) -> tuple[FloatArray, Play]:
        """The best robust values among some plays, and a play that has them. `choose(q)` is the best one for a Q."""
        play, swept = Play(np.empty(0, np.int64)), np.empty(0)
        nominal = None if self._model.balls.radius.any() else _nominal_slopes(self._model)

        def one_step(later: FloatArray) -> FloatArray:
            nonlocal play, swept
            q = robust_q(self._model, 0, later[None])
            play = choose(q[0])
            swept = play.average(q.ravel()[play.rows])
            return swept

        def improve(values: FloatArray, goal: float, thorough: bool) -> FloatArray:
            if nominal is not None:  # the kernel is known without another backup
                slopes = play.average(nominal[play.rows])
                return values + discounted_sum(slopes, swept - values, goal, self._model.ends_early)
            chain = _Chain(self._model, play)
            chain.backup(values)
            return chain.improve(values, goal, thorough)

        return fixed_point(one_step, improve, self._model, self._accuracy), play


def best_joint_action(q: FloatArray) -> Play:
    """The play that takes the first joint action with the highest Q, `(S, A)`."""
    return Play(row_number(0, np.arange(len(q)), q.argmax(axis=1), *q.shape))


class _Chain:
    """The Markov chain of one play under the kernel that was worst in the latest backup."""

    def __init__(self, model: Model, play: Play) -> None:
        self._model, self._play = model, play

    def backup(self, later: FloatArray) -> FloatArray:
        (q,), slopes = q_and_slopes(self._model, self._play.rows, later[None])
        self._swept, self._chain = self._play.average(q), self._play.average(slopes)
        return self._swept

    def improve(self, values: FloatArray, goal: float, thorough: bool) -> FloatArray:
        """From the `values` of the latest backup, ones that the next changes by a `spread` of about `goal`."""
        ends = self._model.ends_early
        for _ in range(_KERNELS):
            values = values + discounted_sum(self._chain, self._swept - values, goal, ends)
            if not thorough or spread(self.backup(values) - values, ends) <= 2 * goal:
                break
        return values


def discounted_sum(chain: Any, change: FloatArray, goal: float, ends: bool) -> FloatArray:
    """Solve `total = change + chain @ total` to a residual of spread `goal`; up to a constant, if nothing ends."""
    from scipy.sparse import identity, linalg

    change = change if ends else change - change.mean()
    total, term = change.copy(), change
    for _ in range(_SWEEPS):
        term = chain @ term
        total += term
        if spread(term, ends) <= goal:
            return total
    system = identity(len(change), format="csr") - chain
    if len(change) <= _MOST_FACTORISED:
        return linalg.splu(system.tocsc()).solve(change)
    with np.errstate(all="ignore"):  # it can break down, and its answer is then not taken
        scale = np.abs(change).max()
        guess = scale * linalg.bicgstab(system, change / scale, total / scale, atol=goal / scale, maxiter=300)[0]
        if spread(residual := change - system @ guess, ends) < spread(term, ends):
            total, term = guess + residual, residual
    while spread(term, ends) > goal:
        term = chain @ term
        total += term
    return total


def _nominal_slopes(model: Model) -> Any:
    """Every row's slopes at radius 0, `(S·A, S)`."""
    from scipy.sparse import csr_array

    rows = model.rows
    slopes = model.discount * rows.probability
    slopes[rows.ends] = 0.0
    return csr_array((slopes, rows.next_state, rows.start.astype(np.int32)), (len(rows.start) - 1, model.num_states))
